"""Signals pooled into bins of steps, and the pictures and series that are read from them."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Literal

import numpy as np

from gatescope.kernels import pooling
from gatescope.layers import Array, Saturation
from gatescope.layers.metrics import ErrorStats, sqnr_db
from gatescope.recording.overlap import Overlap
from gatescope.run.saturation import EVENTS, KINDS, EventCount, counted_signals

#: "error" is the variant minus the reference. Saved workspaces call the variant "subject".
Quantity = Literal["subject", "reference", "error", "flags"]
QUANTITIES: tuple[Quantity, ...] = ("subject", "reference", "error", "flags")
Measure = Literal["sqnr", "rms", "max"]

_HELPER = ThreadPoolExecutor(1, "pooling")


@dataclass(frozen=True)
class Window:
    """Steps `start` to `stop`, to be pooled into at most `columns` columns."""

    start: int
    stop: int
    columns: int


@dataclass(frozen=True, eq=False)
class Pooled:
    """Values pooled into columns of steps.

    Column c of `values` covers `span` steps from `start + c * span`, but none past `stop`.
    """

    values: Array  # [columns] or [columns, rows]
    start: float
    stop: float
    span: float
    units: int = 1  # in each row

    @property
    def edges(self) -> Array:
        """The first step of each column, and `stop`."""
        return np.minimum(self.start + self.span * np.arange(len(self.values) + 1), self.stop)

    def covers(self, step: int) -> bool:
        return self.start <= step < self.stop

    def at(self, step: int) -> Array:
        """The column that holds a step, or else the last."""
        column = min(int((step - self.start) / self.span), len(self.values) - 1)
        found: Array = self.values[column]
        return found

    def cut(self, window: Window) -> tuple["Pooled", Array]:
        """The values in a window, and where each of the columns that it can show begins in them.

        The result has the span of those columns, so its values are yet to be pooled.
        """
        start, stop = ((edge - self.start) / self.span for edge in (window.start, window.stop))
        factor = max(int((stop - start) / window.columns), 1)
        first = min(max(int(start), 0), len(self.values) - 1) // factor * factor
        values = self.values[first : max(math.ceil(stop), first + 1)]
        left, right = (self.start + edge * self.span for edge in (first, first + len(values)))
        part = Pooled(values, left, min(right, self.stop), factor * self.span)
        return part, np.arange(0, len(values), factor)

    def means_within(self, window: Window) -> "Pooled":
        """The columns in a window, averaged where there are more than it can show."""
        part, firsts = self.cut(window)
        counts = np.diff(firsts, append=len(part.values))
        return replace(part, values=(np.add.reduceat(part.values, firsts).T / counts).T)

    def painted(self, colors: Array, low: float, high: float) -> Array:
        """Pixels [rows, columns], from uint32 `colors` that span `low` to `high`."""
        pixels = np.empty(self.values.shape[::-1], np.uint32)
        is_ready = self.values.dtype == np.float32 and self.values.flags.carray
        values = self.values if is_ready else self.values.astype(np.float32, order="C")
        pooling.paint(values, float(low), float(high), colors, pixels)
        return pixels


class SignalBins:
    """One signal's arrays; `pooling.Bins` describes them."""

    def __init__(self, bins: int, units: int) -> None:
        self.units = units
        self.maps = {
            quantity: np.empty((bins, units), np.uint8 if quantity == "flags" else np.float32)
            for quantity in QUANTITIES
        }
        self.totals = np.zeros((bins, pooling.TOTAL_COLUMNS))
        self.peaks = np.zeros((bins, pooling.PEAK_COLUMNS), np.float32)
        self.extremes = np.full((4, units), np.inf, np.float32)
        self.extremes[1::2] = -np.inf
        self.overall = np.zeros(pooling.TOTAL_COLUMNS + 1)

    def add(self, steps: pooling.NewSteps, first: int = 0, span: int = 1) -> None:
        figures = self.totals, self.peaks, self.overall, self.extremes
        pooling.accumulate(steps, first, span, pooling.Bins._make([*self.maps.values(), *figures]))


class _Signals(dict[str, SignalBins]):
    """Each signal's bins, made when first wanted. What was `put_off` for one is pooled then."""

    def __init__(self, widths: Mapping[str, int], bins: int) -> None:
        self.put_off: dict[str, Overlap] = {}
        self._widths, self._bins = widths, bins

    def __missing__(self, name: str) -> SignalBins:
        made = SignalBins(self._bins, self._widths[name])
        if name in self.put_off:
            made.add(self.put_off[name].to_pool(name))
        return self.setdefault(name, made)  # two threads may ask at once


class Summary:
    """Bins of `span` steps from `start` on. One thread may add while others read.

    Readers look only below `filled`, which moves after the steps are in.
    """

    def __init__(self, widths: Mapping[str, int], start: int, steps: int, span: int) -> None:
        bins = -(-steps // span)
        self.start, self.filled, self.span = start, start, span
        self.capacity = bins * span
        self._widths, self.signals = widths, _Signals(widths, bins)

    @property
    def used(self) -> int:
        """How many bins hold steps."""
        return -(-(self.filled - self.start) // self.span)

    def add(self, overlap: Overlap) -> None:
        """Pooling takes longer than the run itself, so a second thread does half the signals.

        A short run comes in one piece, and its traces last. Its gates' sums, which few look at,
        then wait until they are wanted.
        """
        names = list(self._widths)
        if self.span == 1 and overlap.stop - overlap.start == self.capacity:
            unread = self._widths.keys() - counted_signals(overlap.layer) - self.signals.keys()
            self.signals.put_off = dict.fromkeys(unread, overlap)
            names = [name for name in names if name not in unread]

        def pool(part: list[tuple[SignalBins, pooling.NewSteps]]) -> None:
            for bins, steps in part:
                bins.add(steps, overlap.start - self.start, self.span)

        def prepared(part: list[str]) -> list[tuple[SignalBins, pooling.NewSteps]]:
            return [(self.signals[name], overlap.to_pool(name)) for name in part]

        # The helper gets only kernels: Python in two threads would mostly wait for its lock.
        other_half = _HELPER.submit(pool, prepared(names[::2]))
        pool(prepared(names[1::2]))
        other_half.result()
        self.filled = overlap.stop

    def grown(self, steps: int, span: int) -> "Summary":
        """A copy with room for `steps`, in bins of a multiple of the present span."""
        grown = Summary(self._widths, self.start, steps, span)
        if self.filled == self.start:
            return grown
        used, factor = self.used, span // self.span
        firsts = np.arange(0, used, factor)
        for name in self._widths:
            bins, target = self.signals[name], grown.signals[name]
            for quantity, values in bins.maps.items():
                pooled = _pool(values[:used], quantity, factor, np.arange(bins.units), 1)
                target.maps[quantity][: len(firsts)] = pooled
            target.totals[: len(firsts)] = np.add.reduceat(bins.totals[:used], firsts)
            target.peaks[: len(firsts)] = np.maximum.reduceat(bins.peaks[:used], firsts)
            target.overall[:], target.extremes[:] = bins.overall, bins.extremes
        grown.filled = self.filled
        return grown

    def image(
        self, name: str, quantity: Quantity, window: Window, order: Array, rows: int
    ) -> Pooled:
        """The units in `order`, pooled into at most `rows` rows."""
        bins, factor, (start, stop) = self._select(window)
        units = max(1, -(-len(order) // max(rows, 1)))
        values = _pool(self.signals[name].maps[quantity][bins], quantity, factor, order, units)
        return Pooled(values, start, stop, factor * self.span, units)

    def share_image(
        self, name: str, kind: Saturation, window: Window, order: Array, rows: int
    ) -> Pooled:
        """As `image`: the share of each pixel's values that have one kind of saturation."""
        bins, factor, (start, stop) = self._select(window)
        signal, units = self.signals[name], max(1, -(-len(order) // max(rows, 1)))
        flags, counts = signal.maps["flags"][bins], signal.totals[bins, KINDS.index(kind)].copy()
        grid, sizes = _grid(signal.maps["subject"], factor, order, units)
        sums = np.empty((-(-len(flags) // factor), len(sizes)), np.float32)
        pooling.pool_share(flags, int(kind), counts, grid, sums)
        picture = Pooled(sums, start, stop, factor * self.span, units)
        sums /= np.outer(np.diff(picture.edges), sizes)
        return picture

    def curve(self, name: str, quantity: Quantity, window: Window, unit: int) -> Pooled:
        bins, factor, (start, stop) = self._select(window)
        column = self.signals[name].maps[quantity][bins, unit : unit + 1].copy()
        values = column if factor == 1 else _pool(column, quantity, factor, np.arange(1), 1)
        return Pooled(values[:, 0], start, stop, factor * self.span)

    def error_series(self, name: str, measure: Measure, window: Window) -> Pooled:
        """Over all units, and over the steps of each column."""
        bins, factor, (start, stop) = self._select(window)
        signal, span = self.signals[name], factor * self.span
        if measure == "max":
            values = _reduce(np.maximum, signal.peaks[bins, pooling.MAX_ERROR], factor)
            return Pooled(values, start, stop, span)
        error = _reduce(np.add, signal.totals[bins, pooling.ERROR_ENERGY], factor)
        if measure == "rms":
            steps = np.diff(Pooled(error, start, stop, span).edges)
            return Pooled(np.sqrt(error / (steps * signal.units)), start, stop, span)
        reference = _reduce(np.add, signal.totals[bins, pooling.REFERENCE_ENERGY], factor)
        return Pooled(sqnr_db(reference, error), start, stop, span)

    def saturation_series(self, name: str, kind: Saturation, window: Window) -> Pooled:
        """The share of units with one kind of saturation, at each column's worst step."""
        bins, factor, (start, stop) = self._select(window)
        signal = self.signals[name]
        counts = _reduce(np.maximum, signal.peaks[bins, KINDS.index(kind)], factor)
        return Pooled(counts / signal.units, start, stop, factor * self.span)

    def stats(self, name: str) -> ErrorStats:
        *totals, max_error = self.signals[name].overall.tolist()
        energies = totals[pooling.REFERENCE_ENERGY], totals[pooling.ERROR_ENERGY]
        return ErrorStats(*energies, max_error, self._count(name))

    def saturated(self, name: str, kind: Saturation) -> int:
        """How many of a signal's values have one kind of saturation."""
        return int(self.signals[name].overall[KINDS.index(kind)])

    def events(self, name: str) -> EventCount:
        totals, columns = self.signals[name].overall, (*map(KINDS.index, EVENTS), pooling.ANY_EVENT)
        return EventCount(self._count(name), *(int(totals[column]) for column in columns))

    def _count(self, name: str) -> int:
        return (self.filled - self.start) * self._widths[name]

    def _select(self, window: Window) -> tuple[slice, int, tuple[int, int]]:
        """The filled bins in a window, how many make a column, and the steps that they cover.

        Columns start at multiples of their span, so the picture does not shimmer as it pans.
        """
        filled = self.filled
        factor = max(1, -(-(window.stop - window.start) // (self.span * max(window.columns, 1))))
        span = factor * self.span
        used = -(-(filled - self.start) // self.span)
        last = min(max(-(-(window.stop - self.start) // span), 0) * factor, used)
        first = min(max((window.start - self.start) // span, 0) * factor, last)
        start, stop = (min(self.start + edge * self.span, filled) for edge in (first, last))
        return slice(first, last), factor, (start, stop)


def _reduce(operation: np.ufunc, values: Array, factor: int) -> Array:
    reduced: Array = operation.reduceat(values, np.arange(0, len(values), factor))
    return reduced


def _grid(source: Array, factor: int, order: Array, units: int) -> tuple[pooling.Grid, Array]:
    """The grid of a picture of `source`, and how many units each of its rows has."""
    width = source.shape[1]
    members, sizes = _rows(order.astype(np.uint32).tobytes(), units, width)
    return pooling.Grid(factor, members, np.zeros(width + 1, source.dtype)), sizes


@lru_cache(maxsize=32)
def _rows(order: bytes, units: int, width: int) -> tuple[Array, Array]:
    """Most maps of a frame have the same, and keep them in the next."""
    shown = np.frombuffer(order, np.uint32)
    members = np.full((-(-len(shown) // units), units), width, np.uint32)
    members.flat[: len(shown)] = shown
    return members.T.copy(), np.count_nonzero(members < width, axis=1).astype(np.float32)


def _pool(values: Array, quantity: Quantity, factor: int, order: Array, units: int) -> Array:
    grid, sizes = _grid(values, factor, order, units)
    out = np.empty((-(-len(values) // factor), len(sizes)), values.dtype)
    if quantity == "flags":
        pooling.pool_flags(values, grid, out)
    elif quantity == "error":
        pooling.pool_peaks(values, grid, out)
    else:
        pooling.pool_means(values, grid, 1 / sizes, out)
    return out


@cache
def load_kernels() -> None:
    """Compile or load the pooling kernels, so that the first picture does not wait for them."""
    values, codes, flags = (np.zeros((0, 1), dtype) for dtype in ("f4", "i2", "u1"))
    steps = pooling.NewSteps(values, codes, values, flags, flags.ravel(), values.ravel(), values)
    SignalBins(0, 1).add(steps)
    empty, window, order = Summary({"": 1}, 0, 0, 1), Window(0, 0, 1), np.arange(1)
    for quantity in QUANTITIES:
        empty.image("", quantity, window, order, 1)
    empty.share_image("", Saturation.CLIP, window, order, 1).painted(np.zeros(2, np.uint32), 0, 1)
