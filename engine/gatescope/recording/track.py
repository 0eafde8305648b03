"""One arithmetic's pass over one sequence, kept as checkpoints from which any stretch replays."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

from gatescope.layers import Layer
from gatescope.layers.trace import Feed, Trace
from gatescope.recording.states import single_steps
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress

#: Steps times units of the traces that a track keeps at hand; a shorter run is kept whole.
KEPT_CELLS = 1 << 20
#: A block is as long as both limits allow, which holds it to a few tens of milliseconds.
_BLOCK_CELLS, _BLOCK_PRODUCTS = 1 << 18, 1 << 27
_LEAST_KEPT = 2  # a passage for each cursor


@dataclass(frozen=True, eq=False)
class Passage:
    """A traced stretch of the sequence."""

    start: int
    stop: int
    feed: Feed
    trace: Trace
    row: int  # the sequence's, in a call
    #: If not zero, every step is a call of its own with this many rows; see `single_steps`.
    stride: int = 0

    def code(self, name: str, step: int, unit: int) -> int | None:
        """One value's code, where it is an integer."""
        tensor, at = self.trace.signals[name], step - self.start
        index = (at * self.stride + self.row, 0) if self.stride else (self.row, at)
        return None if tensor.quantization is None else int(tensor.data[*index, unit])

    def excerpt(self, start: int, stop: int) -> Trace:
        """The sequence alone over some steps. Its arrays reshape to [steps, units]."""
        first, last, trace = start - self.start, stop - self.start, self.trace
        index = slice(self.row, self.row + 1), slice(first, last)
        if self.stride:
            index = slice(first * self.stride + self.row, last * self.stride, self.stride), slice(1)
        return Trace(
            trace.kind,
            {name: tensor[index] for name, tensor in trace.signals.items()},
            tuple(words[index] for words in trace.event_words),
            trace.state,
            None if trace.input_clamped is None else trace.input_clamped[index],
            None if trace.mask is None else trace.mask[index],
        )


class Track:
    """A runner with its input. `feeds()` yields feeds that follow one another in time.

    A later feed without a state continues from the one before. Recordings may share a track, as
    when only the variant was edited, but one thread at a time makes the first pass.
    """

    def __init__(
        self, runner: LayerRunner, feeds: Callable[[], Iterable[Feed]], row: int = 0
    ) -> None:
        self.runner = runner
        self.row = row
        self.steps = 0  # in the feeds seen so far
        self.complete = False
        self._feeds = feeds
        self._starts: list[int] = []
        self._checkpoints: list[Feed] = []
        self._kept: dict[int, Passage] = {}  # least recently replayed first
        self._lock = threading.Lock()

    @property
    def layer(self) -> Layer:
        return self.runner.layer

    def passages(self, progress: Progress) -> Iterator[Passage]:
        """The whole sequence in order. Each passage may reuse the last one's buffers."""
        if self.complete:
            yield from self.between(0, self.steps)
            return
        offset, state = 0, None
        for whole in self._feeds():
            feed = self._own_call(whole)
            feed = replace(feed, state=feed.state or state)
            self.steps = max(self.steps, offset + feed.steps)
            block_steps = self._block_steps(feed)
            for block in self.runner.blocks(feed, block_steps, progress):
                passage = self._passage(offset + block.start, block.feed, block.trace)
                self._remember(passage, shares_buffers=feed.steps > block_steps)
                state = block.trace.state
                yield passage
            offset += feed.steps
        self.complete = True

    def between(self, start: int, stop: int) -> Iterator[Passage]:
        """Replay the passages that overlap these steps."""
        for index in range(self._index(start), self._index(stop - 1) + 1):
            yield self._replay(index)

    def at(self, step: int) -> Passage:
        """The passage that holds a step, replayed if need be."""
        return self._replay(self._index(step))

    def at_hand(self, step: int) -> Passage | None:
        """The passage that holds a step, if that takes no replay. Safe on any thread."""
        passage = self._kept.get(self._index(step))
        return passage if passage and passage.start <= step < passage.stop else None

    def step_feed(self, step: int) -> tuple[Feed, int]:
        """One step's input with its entering state, and the sequence's row in it. May replay."""
        passage = self.at(step)
        at = step - passage.start
        return single_steps(self.layer, passage.feed, passage.trace, at, at + 1), passage.row

    def _own_call(self, feed: Feed) -> Feed:
        """All rows of the sequence's call: some runtimes' results depend on a row's place."""
        rows = feed.call_rows or feed.batch
        first = self.row - self.row % rows
        return feed if rows == feed.batch else feed.rows(first, first + rows)

    def _cells(self, rows: int) -> int:
        return rows * max(self.layer.units * len(self.layer.cells), self.layer.inputs // 8)

    def _block_steps(self, feed: Feed) -> int:
        if self.runner.needs_whole_calls:
            return feed.steps
        cells = self._cells(feed.batch)
        products = cells * (self.layer.units + self.layer.inputs)
        return max(1, min(_BLOCK_CELLS // cells, _BLOCK_PRODUCTS // products))

    def _index(self, step: int) -> int:
        return max(bisect_right(self._starts, step) - 1, 0)

    def _passage(self, start: int, feed: Feed, trace: Trace) -> Passage:
        return Passage(start, start + feed.steps, feed, trace, self.row % feed.batch)

    def _remember(self, passage: Passage, shares_buffers: bool) -> None:
        if self._starts and passage.start <= self._starts[-1]:
            return  # from a pass that was cancelled
        self._checkpoints.append(passage.feed)
        self._starts.append(passage.start)
        if self.steps * self._cells(passage.feed.batch) <= KEPT_CELLS:
            if shares_buffers:
                passage = replace(passage, trace=deepcopy(replace(passage.trace, records=())))
            self._keep(len(self._starts) - 1, passage)

    def _replay(self, index: int) -> Passage:
        passage = self._kept.get(index) or self._run_again(index)
        self._keep(index, passage)
        return passage

    def _run_again(self, index: int) -> Passage:
        feed = self._checkpoints[index]
        return self._passage(self._starts[index], feed, self.runner.trace(feed))

    def _keep(self, index: int, passage: Passage) -> None:
        with self._lock:
            kept = {other: held for other, held in self._kept.items() if other != index}
            kept[index] = passage
            sizes = [self._cells(held.feed.batch * held.feed.steps) for held in kept.values()]
            while len(kept) > _LEAST_KEPT and sum(sizes[-len(kept) :]) > KEPT_CELLS:
                del kept[next(iter(kept))]
            self._kept = kept  # replaced whole, so that readers need no lock


class OneStepTrack(Track):
    """A runner that takes every step from another track's input and state, so no error carries."""

    def __init__(self, runner: LayerRunner, guide: Track) -> None:
        super().__init__(runner, tuple, guide.row)
        self.steps, self.complete = guide.steps, True
        self._guide = guide
        self._starts = guide._starts

    def _run_again(self, index: int) -> Passage:
        guide = self._guide._replay(index)
        feed = single_steps(self._guide.layer, guide.feed, guide.trace, 0, guide.feed.steps)
        trace = self.runner.trace(feed)
        return Passage(guide.start, guide.stop, feed, trace, guide.row, guide.feed.batch)
