"""Recovers from a trace the state in which each step was entered."""

import numpy as np

from gatescope.layers import Array, State, Tensor
from gatescope.layers.trace import Feed, Trace
from gatescope.runtimes.layer_runner import LayerRunner

#: In place of the step that left a state: the feed's own state, and a state of zero.
_OWN, _ZERO = -1, -2


def single_steps(runner: LayerRunner, feed: Feed, trace: Trace, start: int, stop: int) -> Feed:
    """Steps `start` to `stop` of a traced feed as separate calls of one step, each in its state.

    The result's row `k * feed.batch + r` is step `start + k` of row `r`.
    """
    steps, rows = np.divmod(np.arange(start * feed.batch, stop * feed.batch), feed.batch)
    pick = rows[:, None], steps[:, None]
    states = []
    for k, cell in enumerate(runner.layer.cells):
        sources = _previous_steps(feed, cell.reverse)[rows, steps]
        if runner.forgets_state:
            taken = feed.steps - 1 - steps if cell.reverse else steps
            into_call = (feed.steps_into_call(cell.reverse) + taken) % (
                feed.call_steps or feed.steps
            )
            sources = np.where(into_call == 0, _ZERO, sources)
        states.append(_entering_state(feed, trace, k, rows, sources))
    return Feed(
        feed.input[pick],
        tuple(states),
        None if feed.mask is None else feed.mask[pick],
        feed.aux and feed.aux[pick],
        feed.batch,
        call_steps=3,  # in the middle of a call, no runtime drops these states
        first_step=1,
    )


def _previous_steps(feed: Feed, reverse: bool) -> Array:
    """[batch, time]: the last unmasked step that ran before each one, or -1."""
    mask = np.ones((feed.batch, feed.steps), bool) if feed.mask is None else feed.mask
    order = np.s_[:, ::-1] if reverse else np.s_[:, :]
    ran = np.maximum.accumulate(np.where(mask[order], np.arange(feed.steps), -1), axis=1)
    before = np.pad(ran[:, :-1], ((0, 0), (1, 0)), constant_values=-1)[order]
    return np.where(before < 0, -1, feed.steps - 1 - before) if reverse else before


def _entering_state(feed: Feed, trace: Trace, k: int, rows: Array, sources: Array) -> State:
    """Direction k's state after steps `sources` of `rows`."""
    initial, final = feed.state[k] if feed.state else None, trace.state[k]

    def gather(name: str, first: Tensor | None, like: Tensor) -> Tensor:
        # The state's codes are the signal's, though a file may give the two different scales.
        width = like.shape[1]
        signal = trace.signals[name][:, :, k * width : (k + 1) * width][rows, sources.clip(0)]
        same_codes = signal.data.dtype == like.data.dtype
        data = signal.data if same_codes else signal.encoded(like.quantization)
        zero = Tensor(np.zeros(like.shape, np.float32))
        for source, state in (_OWN, first or zero), (_ZERO, zero):
            data[sources == source] = state.encoded(like.quantization)[rows[sources == source]]
        return Tensor(data, like.quantization)

    return State(
        gather("output", initial.output if initial else None, final.output),
        final.cell and gather("cell", initial.cell if initial else None, final.cell),
    )
