"""The `Runnable`s of a split program. Each keeps in `memory` what its next calls need."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gatescope.graph.program import Feedback, Memory, Segment, Values
from gatescope.host.loaded import call_loaded, key_of
from gatescope.layers import Array
from gatescope.util.child import still_working


@dataclass(frozen=True, eq=False)
class DelayLine:
    """Picks one tensor out of the present and earlier values of others.

    A call's inputs and `constants`, flattened and side by side, make one row of the line.
    """

    slot: int  # its key in the memory
    shape: tuple[int, ...]
    picks: Array  # among a call's row and those of `past` before it, counted in runs
    run_length: int
    past: Array  # the rows before the first call
    constants: tuple[Array, ...]

    @classmethod
    def of(cls, slot: int, picks: Array, past: Array, constants: Sequence[Array]) -> "DelayLine":
        """From a pick for each element. Neighbours are copied together, which is far quicker."""
        flat = picks.ravel()
        starts = np.flatnonzero(np.diff(flat, prepend=-2) != 1)
        length = int(np.gcd.reduce([len(flat), past.shape[1], *starts, *flat[starts]]))
        return cls(slot, picks.shape, flat[::length] // length, length, past, tuple(constants))

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        assert memory is not None
        depth, width = self.past.shape
        line, start = np.empty((depth + calls, width), self.past.dtype), 0
        line[:depth] = memory.get(self.slot, self.past)
        for part in (*inputs, *(constant[None] for constant in self.constants)):
            rows = part.reshape(len(part), -1)
            line[depth:, start : start + rows.shape[1]] = rows
            start += rows.shape[1]
        memory[self.slot] = line[calls:].copy()
        if not (depth == 0 and self.run_length == width and len(self.picks) == 1):
            places = np.arange(calls)[:, None] * (width // self.run_length) + self.picks
            line = line.reshape(-1, self.run_length).take(places, axis=0)
        return [line.reshape(calls, *self.shape)]


def _through(segments: Sequence[Segment], given: Values, calls: int, memory: Memory) -> Values:
    values = dict(given)
    for segment in segments:
        values |= segment.run(values, calls, memory)
    return values


@dataclass(frozen=True, eq=False)
class CallLoop:
    """Segments that feed themselves, and so take the calls one by one."""

    segments: tuple[Segment, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    feedback: tuple[Feedback, ...]

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        assert memory is not None
        results = []
        for call in range(calls):
            given = {key: x[call : call + 1] for key, x in zip(self.inputs, inputs, strict=True)}
            given |= {f.target: memory.get(f.target, f.initial[None]) for f in self.feedback}
            values = _through(self.segments, given, 1, memory)
            memory |= {link.target: values[link.source] for link in self.feedback}
            results.append([values[key] for key in self.outputs])
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Segments that run in one trip to the child, which keeps what passes between them."""

    segments: tuple[Segment, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    most_calls: int  # at once

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        assert memory is not None
        key, content = key_of(self), partial(pickle.dumps, self)
        request = inputs, calls, memory.get(key, {})
        outputs, memory[key] = call_loaded(key, content, pickle.loads, _run, request)
        return outputs


def _run(
    bundle: Bundle, request: tuple[Sequence[Array], int, Memory]
) -> tuple[list[Array], Memory]:
    (inputs, calls, memory), results = request, []
    size = -(-calls // -(-calls // bundle.most_calls))  # evenly
    for first in range(0, calls, size):
        given = {key: x[first : first + size] for key, x in zip(bundle.inputs, inputs, strict=True)}
        values = _through(bundle.segments, given, min(size, calls - first), memory)
        results.append([values[key] for key in bundle.outputs])
        still_working()
    if len(results) == 1:
        return results[0], memory
    return [np.concatenate(parts) for parts in zip(*results, strict=True)], memory
