"""Runs one layer over a long feed in bounded memory, block by block.

This is the lower half of the stream over a run; `run/stream.py` drives it with a whole model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gatescope.layers import Layer, State
from gatescope.layers.trace import Feed, Trace
from gatescope.runtimes.layer_runner import LayerRunner, States
from gatescope.util.progress import Progress, silent

#: A block holds this many values of a layer's widest signal.
BLOCK_VALUES = 1 << 19


@dataclass(frozen=True, eq=False)
class Block:
    """The rows and steps of one layer that are held at once.

    The next block of its walk may overwrite the trace's buffers.
    """

    start: int  # steps, counted from the start of the rows
    stop: int
    feed: Feed  # the input with the entering state: running it gives the trace again
    trace: Trace
    #: Each direction's state after the feed so far. A backward one ends in the first block.
    final_state: tuple[State, ...]


def block_capacity(layer: Layer) -> int:
    """How many steps a block holds, over all its rows."""
    return BLOCK_VALUES // max(layer.inputs, layer.units, layer.outputs)


def block_steps(runners: Sequence[LayerRunner], feed: Feed, most: int | None = None) -> int:
    """The steps in each block, for arithmetics of one layer that go side by side.

    `most` is for callers that must answer sooner than a full block allows.
    """
    if not all(runner.resumable for runner in runners):
        return feed.steps
    steps = max(block_capacity(runners[0].layer) // feed.batch, 2)
    return min(steps, most or steps)


class Walk:
    """One arithmetic's way along some rows, feed after feed.

    A feed without a state of its own continues from the one before.
    """

    def __init__(self, runner: LayerRunner) -> None:
        self._runner = runner
        self._step = 0
        self._state: States | None = None

    def blocks(
        self, feed: Feed, progress: Progress = silent, steps: int | None = None
    ) -> Iterator[Block]:
        """The feed's blocks in time order. `steps` comes from `block_steps`."""
        runner, cells = self._runner, self._runner.layer.cells
        steps = steps or block_steps([runner], feed)
        starts = range(0, feed.steps, steps)
        forward: States = feed.state or self._state or (None,) * len(cells)
        backward, trace = {starts[-1]: forward}, None
        # A backward cell needs a first pass from the end, to find its state at each boundary.
        for start in reversed(starts[1:]) if any(cell.reverse for cell in cells) else ():
            progress(0.0, "Running the backward direction")
            trace = runner.trace(feed.between(start, start + steps, backward[start]), trace)
            backward[start - steps] = trace.state
        first: tuple[State, ...] = ()
        for start in starts:
            progress(start / feed.steps, f"Running {runner.layer.id}")
            entering = (
                backward[start][k] if c.reverse else forward[k] for k, c in enumerate(cells)
            )
            part = feed.between(start, start + steps, tuple(entering))
            trace = runner.trace(part, trace)
            forward, first = trace.state, first or trace.state
            final = (first[k] if c.reverse else trace.state[k] for k, c in enumerate(cells))
            yield replace(self.take(part, trace), final_state=tuple(final))

    def take(self, feed: Feed, trace: Trace) -> Block:
        """Pass over a feed whose trace is already at hand, as one block."""
        start, self._step, self._state = self._step, self._step + feed.steps, trace.state
        return Block(start, self._step, feed, trace, trace.state)
