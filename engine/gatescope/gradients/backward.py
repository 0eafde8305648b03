"""Follows a gradient back along a track, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from gatescope.gradients.slopes import Slopes, computed_cell, slopes_of, transposed, width_of
from gatescope.kernels.floating.layout import PANEL
from gatescope.kernels.gradient import IS_REAL, KERNELS, Flow, Results, Room
from gatescope.layers import Array, Layer
from gatescope.recording.track import Track
from gatescope.runtimes.blocks import Block
from gatescope.runtimes.float_packing import padded
from gatescope.util.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Seed:
    """What is differentiated: a weighted sum of one direction's signal at one step.

    Weights [steps, width] take the output of every step, and `step` is the direction's last.
    """

    direction: int
    step: int
    weights: Array  # [width]
    #: "state" is the output as it is fed back, which a masked step holds whatever it outputs.
    signal: Literal["output", "state", "cell"] = "output"

    @classmethod
    def of_unit(
        cls, layer: Layer, step: int, unit: int, signal: Literal["output", "cell"] = "output"
    ) -> "Seed":
        """`unit` counts through both directions, as in a trace."""
        width = layer.units if signal == "cell" else layer.cells[0].outputs
        return cls(unit // width, step, np.arange(width) == unit % width, signal)


@dataclass(frozen=True, eq=False)
class Leg:
    """The gradient over the steps of one block, each [batch, time, width] in input order."""

    steps: slice
    by_input: Array
    by_state: Array  # an LSTM's cell, or another cell's output
    state_passes: Array  # false where a clip, a clamp or a probe holds the state


class Backpropagation:
    """Gradients along a complete track: of all rows of its call, or with `one_row` of its own.

    A block's slopes are kept for as long as the track keeps the block.
    """

    def __init__(self, track: Track, one_row: bool = False) -> None:
        self.track, self._one_row = track, one_row
        self._cells = [computed_cell(track.runner, k) for k in range(len(track.layer.cells))]
        self._weights = [transposed(cell) for cell in self._cells]
        self._slopes: list[WeakKeyDictionary[Block, Slopes]]
        self._slopes = [WeakKeyDictionary() for _ in self._cells]

    def steps_before(self, seed: Seed, reach: int | None = None) -> range:
        """The seed's step and those that its direction took earlier, at most `reach` of them."""
        steps = self.track.steps
        if self._cells[seed.direction].reverse:
            return range(seed.step, min(seed.step + (reach or steps), steps))
        return range(max(seed.step + 1 - (reach or steps), 0), seed.step + 1)

    def follow(
        self, seed: Seed, reach: int | None = None, progress: Progress = silent
    ) -> Iterator[Leg]:
        """Away from the seed through `steps_before` it, or until nothing is left of it."""
        k, steps = seed.direction, self.steps_before(seed, reach)
        cell, left, flow = self._cells[k], steps, None
        order = np.s_[:, ::-1] if cell.reverse else np.s_[:, :]
        is_spread = seed.weights.ndim == 2
        while left and (flow is None or is_spread or flow.output.any() or flow.cell.any()):
            progress(1 - len(left) / len(steps), "Following the gradient")
            block = self.track.at(left[0] if cell.reverse else left[-1])
            start, stop = max(block.start, left.start), min(block.stop, left.stop)
            taken = block.stop - start if cell.reverse else stop - block.start
            slopes = self._slopes_of(block, k)
            flow = flow or self._no_flow(k, len(slopes.flags))
            if is_spread:
                weights = seed.weights[None, block.start : block.stop][order][0, :taken]
                results = self._run_step_by_step(seed, weights, slopes, flow)
            else:
                if left == steps:
                    self._add(seed, seed.weights, slopes.flags[:, taken - 1], flow)
                results = self._run(k, slopes.planes, slopes.flags, flow, taken)
            own = np.s_[:, taken - (stop - start) : taken]
            by_input = results.by_input[own][order][:, :, : self.track.layer.inputs]
            if (clamped := block.trace.input_clamped) is not None:
                by_input[clamped[self._rows(block), start - block.start : stop - block.start]] = 0
            by_state = results.by_state[own][order][:, :, : cell.units]
            yield Leg(slice(start, stop), by_input, by_state, slopes.state_passes[own][order])
            left = range(stop, left.stop) if cell.reverse else range(left.start, start)

    def _rows(self, block: Block) -> slice:
        row = self.track.row % block.feed.batch
        return slice(row, row + 1) if self._one_row else slice(0, block.feed.batch)

    def _slopes_of(self, block: Block, k: int) -> Slopes:
        if (slopes := self._slopes[k].get(block)) is None:
            rows = self._rows(block)
            feed, trace = (
                block.feed.rows(rows.start, rows.stop),
                block.trace.part(rows, slice(None)),
            )
            slopes = self._slopes[k][block] = slopes_of(self.track.runner, k, feed, trace)
        return slopes

    def _no_flow(self, k: int, batch: int) -> Flow:
        output, cell = np.zeros((2, batch, width_of(self._cells[k])), np.float32)
        return Flow(output, cell, np.ones(batch))

    def _add(self, seed: Seed, weights: Array, flags: Array, flow: Flow) -> None:
        """Let a step's weights join the flow."""
        for part in (flow.output, flow.cell):
            part *= flow.scale[:, None]
        flow.scale.fill(1)
        hides_masked = seed.signal == "output" and self.track.layer.masked_output == "zero"
        rows = flags & IS_REAL != 0 if hides_masked else slice(None)
        (flow.cell if seed.signal == "cell" else flow.output)[rows, : len(weights)] += weights

    def _run_step_by_step(self, seed: Seed, weights: Array, slopes: Slopes, flow: Flow) -> Results:
        parts = []
        for step in reversed(range(len(weights))):
            self._add(seed, weights[step], slopes.flags[:, step], flow)
            planes, flags = (each[:, step, None].copy() for each in (slopes.planes, slopes.flags))
            parts.append(self._run(seed.direction, planes, flags, flow, 1))
        return Results(*(np.concatenate(part[::-1], 1) for part in zip(*parts, strict=True)))

    def _run(self, k: int, planes: Array, flags: Array, flow: Flow, steps: int) -> Results:
        """Back through the first `steps` that the direction takes in the block."""
        cell, weights, (batch, width) = self._cells[k], self._weights[k], flow.output.shape
        features = padded(self.track.layer.inputs)
        columns = padded(width + features, PANEL)
        shapes = weights.peepholes.shape, width, columns, columns
        room = Room(*(np.zeros(shape, np.float32) for shape in shapes))
        results = Results(np.zeros((batch, steps, features)), np.zeros((batch, steps, width)))
        KERNELS[cell.kind](weights, planes, flags, flow, room, results)
        return results
