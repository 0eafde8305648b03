"""How much each earlier step moves one value of a recorded sequence, ready to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.gradients.backward import Backpropagation, Seed
from gatescope.gradients.head import DenseHead
from gatescope.layers import Array, Layer, Tensor
from gatescope.layers.output_map import original_output
from gatescope.recording import Pooled, Track, Window
from gatescope.util.progress import Progress, silent

#: A gradient is followed for this many values of the layer's widest signal, within these steps.
_REACH_VALUES, _REACH_STEPS = 1 << 19, (256, 16_384)


@dataclass(frozen=True, eq=False)
class Influence:
    """A gradient over the steps from `start` on. A size is the length of one step's vector."""

    start: int
    origins: tuple[int, ...]  # the steps that it sets out from
    input_size: Array  # [steps]
    state_size: Array
    stopped: Array  # the share of `state_size` that a clip, clamp or probe lets no further
    left_out: int  # steps beyond the reach, from which something might still have come
    by_input: Array | None  # float32 [steps, features], if asked for
    by_state: Array | None  # float32 [steps, units of both directions]

    @property
    def stop(self) -> int:
        return self.start + len(self.input_size)

    def pooled(
        self, values: Array, window: Window, order: Array | None = None, rows: int = 1
    ) -> Pooled:
        """One of its arrays in a window. A column or row shows its value of the greatest size."""
        span = -(-(window.stop - window.start) // window.columns)
        start = max(window.start, self.start)
        stop = max(min(window.stop, self.stop), start)
        part = _greatest(values[start - self.start : stop - self.start], span)
        if order is None:
            return Pooled(part, start, stop, span)
        units = -(-len(order) // rows)
        return Pooled(_greatest(part.T[order], units).T, start, stop, span, units)

    def steps_above(self, sizes: Array, share: float) -> range:
        """From the origin out to the furthest steps at which sizes have a share of their peak."""
        found = self.start + np.flatnonzero((sizes >= share * sizes.max()) & (sizes > 0))
        steps = [*self.origins, *found[:1].tolist(), *found[-1:].tolist()]
        return range(min(steps), max(steps) + 1)

    def distance_above(self, sizes: Array, share: float) -> int:
        steps, origin = self.steps_above(sizes, share), self.origins[0]
        return max(origin - steps[0], steps[-1] - origin)


def reach_of(layer: Layer) -> int:
    """How many steps a gradient is followed for, which bounds its memory and time."""
    width = max(layer.inputs, layer.units * len(layer.cells), layer.outputs)
    return int(np.clip(_REACH_VALUES // width, *_REACH_STEPS))


def influence_of(
    back: Backpropagation, seeds: Sequence[Seed], with_maps: bool, progress: Progress = silent
) -> Influence:
    """Of the seeds' sum, on one row. They are of different directions, and within reach."""
    layer, reach = back.track.layer, reach_of(back.track.layer)
    spans = [back.steps_before(seed, reach) for seed in seeds]
    start, stop = min(span.start for span in spans), max(span.stop for span in spans)
    by_input, left_out = np.zeros((stop - start, layer.inputs)), 0
    by_state = np.zeros(((stop - start) * with_maps, len(layer.cells), layer.units), np.float32)
    carried, stopped = np.zeros((2, stop - start))
    with np.errstate(all="ignore"):
        for seed, span in zip(seeds, spans, strict=True):
            followed = 0
            for leg in back.follow(seed, reach, progress):
                steps, state = (
                    slice(leg.steps.start - start, leg.steps.stop - start),
                    leg.by_state[0],
                )
                by_input[steps] += leg.by_input[0]
                carried[steps] += np.vecdot(state, state)
                held = np.flatnonzero(~leg.state_passes[0].all(axis=1))
                stopped[steps][held] += np.vecdot(state[held] ** 2, ~leg.state_passes[0, held])
                if with_maps:
                    by_state[steps, seed.direction] = state
                followed += len(state)
            left_out += (len(back.steps_before(seed)) - len(span)) * (followed == len(span))
        return Influence(
            start,
            tuple(seed.step for seed in seeds),
            np.sqrt(np.vecdot(by_input, by_input)),
            np.sqrt(carried),
            np.nan_to_num(np.sqrt(stopped / carried)),
            left_out,
            by_input.astype(np.float32) if with_maps else None,
            by_state.reshape(stop - start, -1) if with_maps else None,
        )


def length_seeds(track: Track, step: int) -> list[Seed]:
    """For the length of the whole output, which does not depend on how units are numbered."""
    output = track.trace(step, step + 1).real("output").ravel()
    with np.errstate(all="ignore"):
        parts = np.split(output / (np.linalg.norm(output) or 1), len(track.layer.cells))
    return [Seed(k, step, part) for k, part in enumerate(parts)]


class HeadReading:
    """What a head reads of a track at a step.

    One that reads only the end is given this step, as if the sequence stopped here. That cannot be
    done with a backward direction, or a head that reads every step: they ignore the step.
    """

    def __init__(self, head: DenseHead, track: Track, step: int) -> None:
        self._head, self._layer = head, track.layer
        cells, last = track.layer.cells, track.steps - 1
        self._reads_all = head.reads in ("mean", "all")
        self.is_fixed = self._reads_all or (head.reads != "each" and any(c.reverse for c in cells))
        self._steps = [step] * len(cells)
        if self.is_fixed:
            self._steps = [0 if c.reverse and head.reads != "last" else last for c in cells]
        if (self._reads_all or len(set(self._steps)) > 1) and track.steps > reach_of(track.layer):
            raise UnsupportedError("The class is read from more steps than can be followed.")
        if self._reads_all:
            traces = (track.trace(b.start, b.stop, b) for b in track.between(0, track.steps))
            outputs = np.concatenate([trace.real("output")[0] for trace in traces])
        else:
            outputs = np.hstack([self._output(track, *each) for each in enumerate(self._steps)])
        self._outputs = original_output(self._layer, Tensor(outputs)).real
        self._read = self._outputs.mean(axis=0) if head.reads == "mean" else self._outputs.ravel()
        if len(self._read) != head.width:
            raise UnsupportedError("The head takes a sequence of another length.")

    @property
    def top_class(self) -> int:
        return int(self._head.scores(self._read).argmax())

    def seeds(self, index: int) -> list[Seed]:
        """For one class's score."""
        layer, outputs, slope = self._layer, self._outputs, self._head.slope(self._read, index)
        if self._head.reads == "mean":
            slope = np.tile(slope / len(outputs), len(outputs))
        both = slope.reshape(outputs.shape), outputs
        parts, values = (np.split(each, len(layer.cells), axis=-1) for each in both)
        for k, mapping in enumerate(layer.output_maps):
            parts[k] = parts[k] * (np.abs(values[k]) < (mapping.clip or np.inf)) @ mapping.matrix
        signal: Literal["state", "output"] = "state" if self._head.reads == "final" else "output"
        return [Seed(k, self._steps[k], part, signal) for k, part in enumerate(parts)]

    def _output(self, track: Track, k: int, step: int) -> Array:
        """A final state is that of the last real step, where padding outputs zero."""
        trace = track.trace(step, step + 1)
        if self._head.reads == "final" and trace.mask is not None and not trace.mask.all():
            feed, row = track.step_feed(step)
            state = feed.state[k] if feed.state else None
            assert state is not None
            return np.asarray(state.output.real[row])
        return np.split(trace.real("output").ravel(), len(self._layer.cells))[k]


def _greatest(values: Array, count: int) -> Array:
    """Of every `count` entries along the first axis, the one of the greatest size."""
    if count == 1:
        return values
    high, low = values[::count].copy(), values[::count].copy()
    for offset in range(1, min(count, len(values))):
        part = values[offset::count]
        np.maximum(high[: len(part)], part, out=high[: len(part)])
        np.minimum(low[: len(part)], part, out=low[: len(part)])
    return np.where(high >= -low, high, low)
