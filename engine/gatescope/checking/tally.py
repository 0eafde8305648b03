"""Counts the differences in a stream of blocks, and keeps the first in computation order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gatescope.checking.lines import SignalBlock, directions
from gatescope.checking.results import (
    Comparison,
    Divergence,
    FirstQuantity,
    SideValue,
    SignalDifference,
)
from gatescope.checking.tolerance import allowed_error, code_size, describe_tolerance
from gatescope.layers import Array, Tensor
from gatescope.layers.metrics import ErrorStats, absolute_error

Index = tuple[int, int, int]  # batch, time and unit within a block
#: Sorts as computed: sequence, call, layer, row, direction, step, stage, unit.
_Order = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Theirs:
    """The other side's values for one signal of a block."""

    values: Tensor
    present: Array | bool = True  # broadcasts against the values
    rounding: float = 0.0  # how far printing may have moved them
    label: str = ""  # if not the signal's own key
    explain: Callable[[Index], FirstQuantity | None] | None = None


@dataclass
class _Count:
    place: tuple[int, int]  # of the signal in the order of computation
    is_model_output: bool
    stats: ErrorStats = field(default_factory=ErrorStats)
    differing: int = 0
    max_codes: int | None = None
    top1_changes: int | None = None
    vectors: int = 0
    first: tuple[_Order, Divergence] | None = None


class Tally:
    """The differences found so far, signal by signal."""

    def __init__(self, tolerance: float) -> None:
        self.peak = 0.0  # the largest magnitude among our values
        self._tolerance = tolerance
        self._counts: dict[str, _Count] = {}
        self._first: tuple[_Order, Divergence] | None = None
        self._sequences: set[int] = set()

    @property
    def is_empty(self) -> bool:
        return not self._counts

    @property
    def differs(self) -> bool:
        return self._first is not None

    @property
    def totals(self) -> ErrorStats:
        return sum((count.stats for count in self._counts.values()), ErrorStats())

    def add(self, block: SignalBlock, signal: str, theirs: Theirs) -> None:
        ours = block.signals[signal]
        present = np.broadcast_to(theirs.present, ours.shape)
        if not present.any():
            return
        place = block.rank, list(block.signals).index(signal)
        count = self._counts.setdefault(
            theirs.label or block.key(signal), _Count(place, block.runner is None)
        )
        self._sequences.update(np.unique(block.sequence[present.any(2)]).tolist())
        a, b, code = ours.real, theirs.values.real, code_size(ours, theirs.values)
        self.peak = float(np.abs(a).max(initial=self.peak))
        error = absolute_error(a, b)
        error[~present | (a == b) | (np.isnan(a) & np.isnan(b))] = 0
        differs = error > allowed_error(a, code, self._tolerance) + theirs.rounding
        count.stats += ErrorStats(
            float(np.square(a, dtype=np.float64).sum(where=present)),
            float(np.square(error).sum()),
            float(error.max()),
            int(present.sum()),
        )
        count.differing += int(differs.sum())
        if code is not None:
            codes = np.divide(error, code, np.zeros_like(error), where=differs & (code > 0))
            most = round(float(codes.max(initial=0, where=np.isfinite(codes))))
            count.max_codes = max(count.max_codes or 0, most)
        whole = present.all(2)
        count.vectors += int(whole.sum())
        if count.is_model_output and ours.shape[2] > 1:
            changes = (a.argmax(2) != b.argmax(2)) & whole & differs.any(2)
            count.top1_changes = (count.top1_changes or 0) + int(changes.sum())
        for order, index in _firsts(block, signal, differs):
            self._keep_if_first(count, order, _divergence(block, signal, theirs, index))
            if self._first and self._first[0] == order and theirs.explain:
                self._first = order, replace(self._first[1], operation=theirs.explain(index))

    def result(self, ours: str, theirs: str, notes: tuple[str, ...] = ()) -> Comparison:
        counts = sorted(self._counts.items(), key=lambda item: item[1].place)
        signals = tuple(_difference(*item) for item in counts)
        floats = [signal.max_codes is None for signal in signals]
        tolerance = describe_tolerance(not all(floats), any(floats), self._tolerance)
        first = self._first[1] if self._first else None
        return Comparison(ours, theirs, signals, first, len(self._sequences), tolerance, notes)

    def _keep_if_first(self, count: _Count, order: _Order, found: Divergence) -> None:
        if count.first is None or order < count.first[0]:
            count.first = order, found
        if self._first is None or order < self._first[0]:
            self._first = order, found


def _firsts(block: SignalBlock, signal: str, differs: Array) -> Iterator[tuple[_Order, Index]]:
    """The first differing value of each direction."""
    stage = list(block.signals).index(signal)
    for k, (units, backward) in enumerate(directions(block.runner, signal, differs.shape[2])):
        at = np.nonzero(differs[:, :, units].any(2))
        if not at[0].size:
            continue
        call, row, step = (part[at] for part in block.coordinates)
        keys = block.sequence[at], block.first_call + call, row, -step if backward else step
        n = np.lexsort(keys[::-1])[0]
        ranks = [int(key[n]) for key in keys]
        batch, time = int(at[0][n]), int(at[1][n])
        unit = units.start + int(differs[batch, time, units].argmax())
        yield (*ranks[:2], block.rank, ranks[2], k, ranks[3], stage, unit), (batch, time, unit)


def _divergence(block: SignalBlock, signal: str, theirs: Theirs, index: Index) -> Divergence:
    call, row, step = (int(part[index[:2]]) for part in block.coordinates)
    ours, unit, row = block.signals[signal], index[2], row % block.rows_per_sequence
    call += block.first_call
    if block.calls.carried and block.runner is None:
        step, unit = call, step * ours.shape[2] + unit
    elif block.calls.carried:
        step += call * block.calls.steps
    elif block.sequences[0] == block.sequences[-1]:  # an episode's calls, lying along batch
        row += call * block.rows_per_sequence
    layer = block.runner.layer.index if block.runner else None
    values = _value(ours, index), _value(theirs.values, index)
    return Divergence(int(block.sequence[index[:2]]), row, step, layer, unit, signal, *values)


def _value(tensor: Tensor, index: Index) -> SideValue:
    code = None if tensor.quantization is None else int(tensor.data[index])
    return SideValue(float(tensor[index[:2]].real[index[2]]), code)


def _difference(key: str, count: _Count) -> SignalDifference:
    return SignalDifference(
        key,
        count.is_model_output,
        count.stats.count,
        count.differing,
        count.stats.max_error,
        count.max_codes,
        count.stats.sqnr_db,
        count.top1_changes,
        count.vectors,
        count.first[1] if count.first else None,
    )
