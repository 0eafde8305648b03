"""What a float layer's signals do on the user's data, over all steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.layers import Array, Cell, Layer, State, raw_sum_of, signals_of
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.layers.output_map import adapted_feed
from gatescope.layers.trace import Feed, Trace
from gatescope.runtimes.blocks import Block, Walk, block_capacity
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.memo import Memo
from gatescope.util.progress import checkpoint

_SAMPLE_VALUES = 1 << 20  # of one signal, kept for percentiles and fits


@dataclass(frozen=True, eq=False)
class Statistics:
    """One cell's signals: exact extremes, and a sample of whole steps.

    Besides the trace's signals there are "previous_output" and, for an LSTM, "previous_cell".
    """

    extremes: Mapping[str, tuple[float, float]]
    samples: Mapping[str, Array]  # [steps, width]; a row is the same step in every signal

    def range(self, signal: str, percentile: float) -> tuple[float, float]:
        """The range left after cutting 100 - percentile per cent from each end."""
        if percentile >= 100:
            return self.extremes[signal]
        low, high = np.percentile(self.samples[signal], [100 - percentile, percentile])
        return float(low), float(high)

    def peak(self, signal: str) -> float:
        return max(map(abs, self.extremes[signal]))


@dataclass(frozen=True, eq=False)
class CalibrationData:
    """A layer's input in the float reference."""

    feeds: Sequence[Feed]
    complete: bool  # False if the data was too much, and this is a part of it


class Calibration:
    """A layer's float input, and the cache of all that is derived from it.

    `data` is called only if an edit needs it. `source` is the matching layer of a reference.
    """

    def __init__(self, data: Callable[[], CalibrationData], source: Layer | None = None) -> None:
        self._data = data
        self.source = source
        self.memo = Memo(96)
        self._measured = Memo(4)

    def measure(self, layer: Layer) -> tuple[Statistics, ...]:
        """Statistics for each cell of a float layer."""
        return self._measured.get(layer, lambda: _measure(layer, self._data().feeds))

    @cached_property
    def is_constant(self) -> bool:
        """Whether the input has several steps, and the same values at all of them."""
        inputs = [feed.input.data for feed in self._data().feeds]
        several = sum(x.shape[0] * x.shape[1] for x in inputs) > 1
        return several and all((x == inputs[0][0, 0]).all() for x in inputs)

    def coverage(self) -> str:
        """In words, how much of the input is measured."""
        data = self._data()
        steps = sum(feed.batch * feed.steps for feed in data.feeds)
        return "the input" if data.complete else f"{steps:,} steps of the input"


def _measure(layer: Layer, feeds: Sequence[Feed]) -> tuple[Statistics, ...]:
    width = max(layer.inputs, layer.units, layer.outputs)
    share = _SAMPLE_VALUES / width / sum(feed.batch * feed.steps for feed in feeds)
    rng = np.random.default_rng(0)
    extremes: list[dict[str, tuple[float, float]]] = [{} for _ in layer.cells]
    samples: list[dict[str, list[Array]]] = [{} for _ in layer.cells]
    for block in _blocks(layer, feeds):
        for k, cell in enumerate(layer.cells):
            steps = _steps_of(cell, k, block.feed, block.trace)
            count = len(steps["input"])
            kept = rng.permutation(count)[: int(np.ceil(share * count))]
            for name, values in steps.items():
                low, high = extremes[k].get(name, (np.inf, -np.inf))
                extremes[k][name] = float(values.min(initial=low)), float(values.max(initial=high))
                samples[k].setdefault(name, []).append(values[kept])
    return tuple(
        Statistics(limits, {name: np.concatenate(parts) for name, parts in sample.items()})
        for limits, sample in zip(extremes, samples, strict=True)
    )


def _blocks(layer: Layer, feeds: Sequence[Feed]) -> Iterator[Block]:
    """Whole rows where they fit, since in plain float arithmetic a row does not need its call."""
    runner = LayerRunner(layer, "textbook")
    for feed in feeds:
        rows = max(block_capacity(layer) // feed.steps, 1)
        for start in range(0, feed.batch, rows):
            part = adapted_feed(layer, feed.rows(start, start + rows))
            yield from Walk(runner).blocks(part, checkpoint)


def _steps_of(cell: Cell, direction: int, feed: Feed, trace: Trace) -> dict[str, Array]:
    """One cell's signals as rows, without masked steps."""
    directions = len(trace.state)
    signals = {"input": (feed.aux if cell.reads_aux and feed.aux else feed.input).real}
    if feed.aux is not None:
        signals["aux"] = feed.aux.real
    for name in signals_of(cell.kind)[1:]:
        signals[name] = np.split(trace.real(name), directions, axis=2)[direction]
    state: State | None = feed.state[direction] if feed.state else None
    for name in {"output", "cell"} & signals.keys():
        previous = np.roll(signals[name], -1 if cell.reverse else 1, axis=1)
        entering = getattr(state, name, None)
        previous[:, -1 if cell.reverse else 0] = 0 if entering is None else entering.real
        signals[f"previous_{name}"] = previous
    mask = np.ones((feed.batch, feed.steps), bool) if feed.mask is None else feed.mask
    steps = {name: values[mask] for name, values in signals.items()}
    if cell.layer_norm:
        maths = NumpyCell(cell, np.float32)
        steps |= {raw_sum_of(gate): maths.raw_sum(gate, steps) for gate in cell.gates}
    return steps
