"""Cuts an experiment's data into the chunks that go through the graph together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gatescope.graph.program import Values, calls_in
from gatescope.host.execution import Run
from gatescope.layers import Tensor
from gatescope.run.sampling import time_axes
from gatescope.util.progress import Progress, portion

if TYPE_CHECKING:
    from gatescope.run.experiment import Experiment

CHUNK_VALUES = 1 << 20  # unit-steps of a layer that one chunk aims for
CHUNK_CALLS = 512


@dataclass(frozen=True)
class Division:
    """How a model's long calls can be cut in time, with the state carried between the pieces."""

    steps: int  # in each piece
    final_outputs: frozenset[int] = frozenset()  # those that only the last piece gives


@dataclass(frozen=True, eq=False)
class ChunkInput:
    """One chunk of the data, and its place in a pass."""

    group: Values  # the calls of one shape that it is from
    values: Values
    episodes: tuple[int, ...]
    is_fresh: bool  # it does not go on from the last one, and so needs a new `Execution`
    carry: bool
    first_call: int
    done: float  # the share of the pass that is done after it
    progress: Progress  # for work within an `Execution`
    steps: range | None = None  # for a piece of a call: which of its steps
    unfinished: frozenset[int] = frozenset()  # the outputs that mean nothing yet

    def placed(self, run: Run) -> Run:
        outputs = tuple(
            Tensor(y.data.reshape(1, -1)[:, :0], y.quantization) if j in self.unfinished else y
            for j, y in enumerate(run.outputs)
        )
        place = replace(run, episodes=self.episodes, first_call=self.first_call, steps=self.steps)
        return replace(place, outputs=outputs, calls=calls_in(self.values), done=self.done)


def chunk_inputs(
    experiment: Experiment, episodes: Sequence[int] | None, progress: Progress
) -> Iterator[ChunkInput]:
    wanted, carry = range(experiment.episodes) if episodes is None else episodes, experiment.carry
    total, done = experiment.count_calls(episodes), 0
    for number, group in enumerate(experiment.data.calls_of(wanted, carry)):
        count = calls_in(group)
        size = min(max(CHUNK_VALUES * count // experiment.unit_steps_of(group), 1), CHUNK_CALLS)
        within = portion(progress, done / total, (done + count) / total)
        division = None if carry and count > 1 else experiment.division
        for first in range(0, count, size):
            progress(done / total, "Running the model")
            values = {name: x[first : first + size] for name, x in group.items()}
            before, done = done, done + calls_in(values)
            own = (wanted[number],) if carry else tuple(wanted[before:done])
            whole = ChunkInput(
                group, values, own, first == 0, carry, first * carry, done / total, within
            )
            if division is None or size > 1:
                yield whole
                continue
            for piece in _pieces(whole, time_axes(experiment, values), division, before / total):
                yield piece
                progress(piece.done, "Running the model")


def _pieces(
    call: ChunkInput, axes: Mapping[str, int], division: Division, before: float
) -> Iterator[ChunkInput]:
    (length,) = {call.values[name].shape[axis] for name, axis in axes.items()}
    for number, start in enumerate(range(0, length, division.steps)):
        steps = range(start, min(start + division.steps, length))
        cut = {n: np.split(call.values[n], [start, steps.stop], a)[1] for n, a in axes.items()}
        yield replace(
            call,
            values={**call.values, **cut},
            is_fresh=number == 0,
            carry=True,
            first_call=number,
            done=before + (call.done - before) * steps.stop / length,
            steps=steps,
            unfinished=division.final_outputs if steps.stop < length else frozenset(),
        )
