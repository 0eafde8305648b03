"""One arithmetic's pass over one sequence, kept as checkpoints from which any block replays."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace

from cachetools import LRUCache

from gatescope.layers import Layer
from gatescope.layers.trace import Feed, Trace
from gatescope.recording.states import single_steps
from gatescope.runtimes.blocks import Block, Walk, block_steps
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress

#: Steps times units of the traces that a track keeps at hand; a shorter run is kept whole.
KEPT_CELLS = 1 << 20
#: A block is within both limits, which holds it to a few tens of milliseconds.
_BLOCK_CELLS, _BLOCK_PRODUCTS = 1 << 18, 1 << 27
_LEAST_KEPT = 2  # a block for each cursor


class Track:
    """A runner with its input, followed along one row.

    `feeds()` yields feeds that follow one another in time, as a `Walk` takes them. Recordings may
    share a track, as when only the variant was edited, but one thread at a time makes the first
    pass.
    """

    def __init__(
        self, runner: LayerRunner, feeds: Callable[[], Iterable[Feed]], row: int = 0
    ) -> None:
        self.runner = runner
        self.row = row
        self.steps = 0  # as far as the feeds have told
        self.complete = False
        self._feeds = feeds
        self._starts: list[int] = []
        self._checkpoints: list[Feed] = []
        self._kept: LRUCache[int, Block] = LRUCache(KEPT_CELLS, _room_for)
        self._lock = threading.Lock()

    @property
    def layer(self) -> Layer:
        return self.runner.layer

    def blocks(self, progress: Progress) -> Iterator[Block]:
        """The whole sequence in order. Each block may reuse the last one's buffers."""
        if self.complete:
            yield from self.between(0, self.steps)
            return
        walk, seen = Walk(self.runner), 0
        for feed in map(self._own_call, self._feeds()):
            seen += feed.steps
            self.steps = max(self.steps, seen + feed.steps_to_come)
            steps = block_steps([self.runner], feed, self._quick_steps(feed))
            for block in walk.blocks(feed, progress, steps):
                self._remember(block, shares_buffers=feed.steps > steps)
                yield block
        self.complete = True

    def between(self, start: int, stop: int) -> Iterator[Block]:
        """Replay the blocks that overlap these steps."""
        for index in range(self._index(start), self._index(stop - 1) + 1):
            yield self._replay(index)

    def at(self, step: int) -> Block:
        """The block that holds a step, replayed if need be."""
        return self._replay(self._index(step))

    def at_hand(self, step: int) -> Block | None:
        """The block that holds a step, if that takes no replay. Safe on any thread."""
        block = self._held(self._index(step))
        return block if block and block.start <= step < block.stop else None

    def trace(self, start: int, stop: int, block: Block | None = None) -> Trace:
        """The sequence alone over some steps of one block. Its arrays reshape to [steps, units].

        Without `block`, it is the one at `start`, which may replay.
        """
        block = block or self.at(start)
        return block.trace.part(*self._place(block, start - block.start, stop - block.start))

    def code(self, block: Block, name: str, step: int, unit: int) -> int | None:
        """One value's code, where it is an integer."""
        tensor, at = block.trace.signals[name], step - block.start
        if tensor.quantization is None:
            return None
        return int(tensor.data[self._place(block, at, at + 1)][0, 0, unit])

    def step_feed(self, step: int) -> tuple[Feed, int]:
        """One step's input with its entering state, and the sequence's row in it. May replay."""
        block = self.at(step)
        at, row = step - block.start, self.row % block.feed.batch
        return single_steps(self.runner, block.feed, block.trace, at, at + 1), row

    def _place(self, block: Block, first: int, last: int) -> tuple[slice, slice]:
        """Where a block's trace holds the sequence, between two of the block's own steps."""
        row = self.row % block.feed.batch
        return slice(row, row + 1), slice(first, last)

    def _own_call(self, feed: Feed) -> Feed:
        """All rows of the sequence's call: some runtimes' results depend on a row's place."""
        rows = feed.call_rows or feed.batch
        first = self.row - self.row % rows
        return feed if rows == feed.batch else feed.rows(first, first + rows)

    def _quick_steps(self, feed: Feed) -> int:
        layer = self.layer
        cells = feed.batch * _width(layer.units * len(layer.cells), layer.inputs)
        products = cells * (layer.units + layer.inputs)
        return max(1, min(_BLOCK_CELLS // cells, _BLOCK_PRODUCTS // products))

    def _index(self, step: int) -> int:
        return max(bisect_right(self._starts, step) - 1, 0)

    def _remember(self, block: Block, shares_buffers: bool) -> None:
        if self._starts and block.start <= self._starts[-1]:
            return  # from a pass that was cancelled
        self._checkpoints.append(block.feed)
        self._starts.append(block.start)
        if self.steps * _cells(block) <= KEPT_CELLS * block.feed.steps:
            if shares_buffers:
                block = replace(block, trace=deepcopy(replace(block.trace, records=())))
            self._keep(len(self._starts) - 1, block)

    def _replay(self, index: int) -> Block:
        return self._held(index) or self._keep(index, self._run_again(index))

    def _run_again(self, index: int) -> Block:
        feed, start = self._checkpoints[index], self._starts[index]
        trace = self.runner.trace(feed)
        return Block(start, start + feed.steps, feed, trace, trace.state)

    def _held(self, index: int) -> Block | None:
        with self._lock:
            return self._kept.get(index)

    def _keep(self, index: int, block: Block) -> Block:
        with self._lock:
            self._kept[index] = block
        return block


class OneStepTrack(Track):
    """A runner that takes every step from another track's input and state, so no error carries.

    In its blocks, every step is a call of its own; see `single_steps`.
    """

    def __init__(self, runner: LayerRunner, guide: Track) -> None:
        super().__init__(runner, tuple, guide.row)
        self.steps, self.complete = guide.steps, True
        self._guide = guide
        self._starts = guide._starts

    def _place(self, block: Block, first: int, last: int) -> tuple[slice, slice]:
        rows = block.feed.batch // (block.stop - block.start)
        return slice(first * rows + self.row % rows, last * rows, rows), slice(1)

    def _run_again(self, index: int) -> Block:
        guide = self._guide._replay(index)
        feed = single_steps(self.runner, guide.feed, guide.trace, 0, guide.feed.steps)
        trace = self.runner.trace(feed)
        return Block(guide.start, guide.stop, feed, trace, trace.state)


def _width(units: int, inputs: int) -> int:
    """A unit has about eight signals, and an input feature one."""
    return max(units, inputs // 8)


def _cells(block: Block) -> int:
    rows, steps, inputs = block.feed.input.shape
    units = max(signal.shape[2] for name, signal in block.trace.signals.items() if name != "input")
    return rows * steps * _width(units, inputs)


def _room_for(block: Block) -> int:
    """Its size in the cache, where even the largest blocks leave room for each cursor's."""
    return min(_cells(block), KEPT_CELLS // _LEAST_KEPT)
