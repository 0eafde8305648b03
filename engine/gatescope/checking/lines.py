"""The stream's blocks and the model's outputs, with a number and a place for every value.

A *line* is one signal's units at one step of one row. Lines are numbered call by call, then row
by row, then step by step, so a line keeps its number whether state is carried or reset.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.layers import Array, Tensor
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.stream import CallSpan, Chunk, stream
from gatescope.run.variant import Variant
from gatescope.runtimes.blocks import Block
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class SignalBlock:
    """The signals of one block, or one output of a chunk. Valid until the next is drawn."""

    owner: str  # "layer0" or "model_output0"
    rank: int  # the owner's place in the order of computation
    signals: Mapping[str, Tensor]  # [batch, time, unit]; an output has one, named as its owner
    calls: CallSpan
    first_line: int
    first_call: int  # within its episode
    sequences: Array  # of each call's first row
    sequence_rows: int  # how many sequences a call holds
    start: int = 0  # the step of `calls` at which a block of a long run starts
    runner: LayerRunner | None = None
    feed: Feed | None = None  # reproduces the signals

    def holding(self, signals: Mapping[str, Tensor]) -> "SignalBlock":
        """Other values for the same place."""
        return replace(self, signals=signals)

    def key(self, signal: str) -> str:
        """The signal's name in a trace file."""
        return f"{self.owner}_{signal}" if self.runner else signal

    @cached_property
    def coordinates(self) -> tuple[Array, Array, Array]:
        """For each [batch, time]: its call, its row in that call and its step in that call."""
        batch, time = np.indices(next(iter(self.signals.values())).shape[:2])
        time += self.start
        if self.calls.joined:
            return time // self.calls.steps, batch, time % self.calls.steps
        return batch // self.calls.rows, batch % self.calls.rows, time

    @cached_property
    def lines(self) -> Array:
        call, row, step = self.coordinates
        numbers: Array = self.first_line + (call * self.calls.rows + row) * self.calls.steps + step
        return numbers

    @property
    def rows_per_sequence(self) -> int:
        return max(self.calls.rows // self.sequence_rows, 1)

    @cached_property
    def sequence(self) -> Array:
        """For each [batch, time]."""
        call, row, _ = self.coordinates
        numbers: Array = self.sequences[call] + row // self.rows_per_sequence
        return numbers


def directions(runner: LayerRunner | None, signal: str, width: int) -> list[tuple[slice, bool]]:
    """Each direction's units of a signal, and whether it runs backward."""
    backward = [cell.reverse for cell in runner.layer.cells] if runner else [False]
    backward = backward[:1] if signal == "input" else backward
    share = width // len(backward)
    return [(slice(k * share, (k + 1) * share), back) for k, back in enumerate(backward)]


def signal_chunks(
    experiment: Experiment,
    variants: Sequence[Variant],
    first_sequence: int = 0,
    progress: Progress = silent,
    layers: bool = True,
) -> Iterator[Iterator[tuple[SignalBlock, ...]]]:
    """For each chunk, its signals in the order computed, side by side under each variant.

    `first_sequence` is the number of the data's first one. Without `layers`, only outputs come.
    """
    count, rows = len(variants[0].runners), experiment.data.rows
    lines: Counter[int] = Counter()

    def signals(chunk: Chunk) -> Iterator[tuple[SignalBlock, ...]]:
        run = chunk.run
        sequences = first_sequence + np.broadcast_to(run.episodes, run.calls) * rows

        def numbered(owner: str, rank: int, span: CallSpan) -> SignalBlock:
            chunk.progress(0.0, "Comparing")
            first = lines[rank]
            lines[rank] += span.lines
            return SignalBlock(owner, rank, {}, span, first, run.first_call, sequences, rows)

        for k in range(count) if layers else ():
            place = numbered(variants[0].layers[k].id, k, chunk.spans[k])
            for blocks in chunk.blocks(k, *variants):
                pairs = zip(blocks, variants, strict=True)
                yield tuple(_of_block(place, block, each.runners[k]) for block, each in pairs)
        for j in range(len(run.outputs)):
            sides = [_by_row(experiment, j, chunk.runs[each].outputs[j]) for each in variants]
            batch, steps, _ = sides[0].shape
            span = CallSpan(run.calls, batch // run.calls, steps, experiment.carry)
            place = numbered(f"model_output{j}", count + j, span)
            yield tuple(place.holding({place.owner: values}) for values in sides)

    return map(signals, stream(experiment, *variants, traced=layers, progress=progress))


def signal_blocks(
    experiment: Experiment,
    variant: Variant,
    first_sequence: int = 0,
    progress: Progress = silent,
    layers: bool = True,
) -> Iterator[SignalBlock]:
    """All of `signal_chunks` for one variant."""
    for chunk in signal_chunks(experiment, [variant], first_sequence, progress, layers):
        yield from (block for (block,) in chunk)


def _of_block(place: SignalBlock, block: Block, runner: LayerRunner) -> SignalBlock:
    start = block.start - place.calls.first_step if place.calls.joined else block.start
    return replace(place, signals=block.trace.signals, start=start, runner=runner, feed=block.feed)


def _by_row(experiment: Experiment, j: int, output: Tensor) -> Tensor:
    """An output [calls, ...] as [calls * rows, vectors, width]; one row if they do not lead."""
    calls, shape, rows = len(output.data), output.shape[1:], experiment.data.rows
    leads_with_rows = not experiment.model.graph.outputs[j].batch_axis and shape[:1] == (rows,)
    width = (1, *shape[leads_with_rows:])[-1]
    return output.reshaped(calls * rows if leads_with_rows else calls, -1, width)
