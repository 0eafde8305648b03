"""A run as a stream of pieces, each of which knows where its values belong.

A *line* is one signal's units at one step of one row. Lines are numbered call by call, then row
by row, then step by step, so a line keeps its number whether state is carried or reset.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.host.execution import Run, is_one_sequence
from gatescope.layers import Array, Tensor
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress, silent

_BLOCK_VALUES = 1 << 19


@dataclass(frozen=True)
class CallSpan:
    """The shape of some consecutive calls, as one layer or output sees them."""

    count: int
    rows: int  # in each call
    steps: int  # likewise
    carried: bool  # they continue one another in time

    @property
    def lines(self) -> int:
        return self.count * self.rows * self.steps


@dataclass(frozen=True, eq=False)
class Piece:
    """Signals of one layer, or one output of the model. Valid until the next piece is drawn."""

    owner: str  # "layer0" or "model_output0"
    rank: int  # the owner's place in the order of computation
    signals: Mapping[str, Tensor]  # [batch, time, unit]; an output has one, named as its owner
    calls: CallSpan
    joined: bool  # the calls lie along time here, not along batch
    first_line: int
    first_call: int  # within its episode
    sequences: Array  # of each call's first row
    sequence_rows: int  # how many sequences a call holds
    start: int = 0  # the step of `calls` at which a block of a long run starts
    runner: LayerRunner | None = None
    feed: Feed | None = None  # reproduces the signals

    def key(self, signal: str) -> str:
        """The signal's name in a trace file."""
        return f"{self.owner}_{signal}" if self.runner else signal

    @cached_property
    def coordinates(self) -> tuple[Array, Array, Array]:
        """For each [batch, time]: its call, its row in that call and its step in that call."""
        batch, time = np.indices(next(iter(self.signals.values())).shape[:2])
        time += self.start
        if self.joined:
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


def chunks_of_pieces(
    experiment: Experiment, variant: Variant, first_sequence: int = 0, progress: Progress = silent
) -> Iterator[Iterator[Piece]]:
    """For each chunk of calls, its pieces. Variants of one shape are cut alike."""
    lines = [0] * (len(variant.runners) + len(variant.program.outputs))
    rows = experiment.data.rows

    def pieces(run: Run) -> Iterator[Piece]:
        count = len(run.outputs[0].data)
        sequences = first_sequence + np.broadcast_to(run.episodes, count) * rows
        for rank in range(len(lines)):
            owner, calls, joined, signals = _whole(experiment, variant.runners, run, rank)
            piece = Piece(
                owner, rank, signals, calls, joined, lines[rank], run.first_call, sequences, rows
            )
            lines[rank] += calls.lines
            if rank < len(variant.runners):
                yield from _with_layer(piece, variant.runners[rank], run.feeds[rank])
            else:
                yield piece

    return map(pieces, experiment.chunks(variant, traced=True, progress=progress))


def pieces_of(
    experiment: Experiment, variant: Variant, first_sequence: int = 0, progress: Progress = silent
) -> Iterator[Piece]:
    """In the order computed. `first_sequence` is the number of the data's first one."""
    share = 0.0

    def report(done: float, activity: str) -> None:
        nonlocal share
        share = done
        progress(done, activity)

    for chunk in chunks_of_pieces(experiment, variant, first_sequence, report):
        for piece in chunk:
            progress(share, "Comparing")
            yield piece


def _whole(
    experiment: Experiment, runners: Sequence[LayerRunner], run: Run, rank: int
) -> tuple[str, CallSpan, bool, Mapping[str, Tensor]]:
    """An owner's name and calls, whether they are joined in time, and the signals at hand."""
    count = len(run.outputs[0].data)
    if rank >= len(runners):
        j = rank - len(runners)
        output, name, rows = run.outputs[j], f"model_output{j}", experiment.data.rows
        shape = output.shape[1:]
        leads_with_rows = not experiment.model.graph.outputs[j].batch_axis and shape[:1] == (rows,)
        rows = rows if leads_with_rows else 1
        width = (1, *shape[leads_with_rows:])[-1]
        values = output.reshaped(count * rows, -1, width)
        return name, CallSpan(count, rows, values.shape[1], experiment.carry), False, {name: values}
    feed, carried = run.feeds[rank], rank in run.along_time
    joined = carried and is_one_sequence(runners[rank])
    rows, steps = (feed.batch, feed.steps // count) if joined else (feed.batch // count, feed.steps)
    trace = run.traces.get(rank) if joined == carried else None
    signals = trace.signals if trace is not None else {}
    return runners[rank].layer.id, CallSpan(count, rows, steps, carried), joined, signals


def _with_layer(piece: Piece, runner: LayerRunner, feed: Feed) -> Iterator[Piece]:
    """The piece itself, or block by block where the run kept no trace."""
    if piece.signals:
        yield replace(piece, runner=runner, feed=feed)
        return
    for block in runner.blocks(feed, max(_BLOCK_VALUES // (feed.batch * runner.layer.units), 1)):
        signals = block.trace.signals
        yield replace(piece, signals=signals, start=block.start, runner=runner, feed=block.feed)
