"""Signals pooled into bins of steps, and the pictures and series that are read from them."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gatescope.kernels import pooling
from gatescope.layers import Array, Saturation
from gatescope.layers.metrics import ErrorStats, sqnr_db
from gatescope.recording.overlap import Overlap
from gatescope.run.saturation import EVENTS, KINDS, EventCount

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

    def painted(self, colors: Array, low: float, high: float) -> Array:
        """Pixels [rows, columns], from uint32 `colors` that span `low` to `high`."""
        pixels = np.empty(self.values.shape[::-1], np.uint32)
        values = np.require(self.values, np.float32, ["C", "W"])
        pooling.paint(values, float(low), float(high), colors, pixels)
        return pixels


class SignalBins:
    """One signal's arrays; `pooling.accumulate` describes them."""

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


class Summary:
    """Bins of `span` steps from `start` on. One thread may add while others read.

    Readers look only below `filled`, which moves after the steps are in.
    """

    def __init__(self, widths: Mapping[str, int], start: int, steps: int, span: int) -> None:
        bins = -(-steps // span)
        self.start, self.filled, self.span = start, start, span
        self.capacity = bins * span
        self.signals = {name: SignalBins(bins, units) for name, units in widths.items()}

    @property
    def used(self) -> int:
        """How many bins hold steps."""
        return -(-(self.filled - self.start) // self.span)

    def add(self, overlap: Overlap) -> None:
        """Pooling takes longer than the run itself, so a second thread does half the signals."""
        names = list(self.signals)
        other_half = _HELPER.submit(self._add_signals, overlap, names[1::2])
        self._add_signals(overlap, names[::2])
        other_half.result()
        self.filled = overlap.stop

    def _add_signals(self, overlap: Overlap, names: list[str]) -> None:
        first, mask = overlap.start - self.start, overlap.mask
        for name in names:
            bins = self.signals[name]
            variant, flags = overlap.variant_values(name)
            arrays = variant, overlap.reference_values(name), flags, mask
            steps = tuple(np.require(array, requirements=["C", "W"]) for array in arrays)
            maps = tuple(bins.maps.values())
            outputs = maps, bins.totals, bins.peaks, bins.extremes
            pooling.accumulate(steps, first, self.span, *outputs)  # type: ignore[arg-type]

    def grown(self, steps: int, span: int) -> "Summary":
        """A copy with room for `steps`, in bins of a multiple of the present span."""
        widths = {name: bins.units for name, bins in self.signals.items()}
        grown = Summary(widths, self.start, steps, span)
        if self.filled == self.start:
            return grown
        used, factor = self.used, span // self.span
        firsts = np.arange(0, used, factor)
        for name, bins in self.signals.items():
            target = grown.signals[name]
            for quantity, values in bins.maps.items():
                pooled = _pool(values[:used], quantity, factor, np.arange(bins.units), 1)
                target.maps[quantity][: len(firsts)] = pooled
            target.totals[: len(firsts)] = np.add.reduceat(bins.totals[:used], firsts)
            target.peaks[: len(firsts)] = np.maximum.reduceat(bins.peaks[:used], firsts)
            target.extremes[:] = bins.extremes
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
        flags, members = signal.maps["flags"][bins], _members(order, units, signal.units)
        counts = signal.totals[bins, KINDS.index(kind)].copy()
        sums = np.empty((-(-len(flags) // factor), members.shape[1]), np.float32)
        pooling.pool_share(flags, int(kind), counts, factor, members, sums)
        picture = Pooled(sums, start, stop, factor * self.span, units)
        sums /= np.outer(np.diff(picture.edges), (members < signal.units).sum(axis=0))
        return picture

    def curve(self, name: str, quantity: Quantity, window: Window, unit: int) -> Pooled:
        bins, factor, (start, stop) = self._select(window)
        column = self.signals[name].maps[quantity][bins, unit : unit + 1].copy()
        values = _pool(column, quantity, factor, np.arange(1), 1)[:, 0]
        return Pooled(values, start, stop, factor * self.span)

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
        signal = self.signals[name]
        return ErrorStats(
            float(signal.totals[:, pooling.REFERENCE_ENERGY].sum()),
            float(signal.totals[:, pooling.ERROR_ENERGY].sum()),
            float(signal.peaks[:, pooling.MAX_ERROR].max(initial=0.0)),
            (self.filled - self.start) * signal.units,
        )

    def saturated(self, name: str, kind: Saturation) -> int:
        """How many of a signal's values have one kind of saturation."""
        return int(self.signals[name].totals[:, KINDS.index(kind)].sum())

    def events(self, name: str) -> EventCount:
        signal = self.signals[name]
        columns = [*map(KINDS.index, EVENTS), pooling.ANY_EVENT]
        counts = (int(signal.totals[:, column].sum()) for column in columns)
        return EventCount((self.filled - self.start) * signal.units, *counts)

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


def _members(order: Array, units: int, width: int) -> Array:
    """[units, rows]: the units of each row, with `width` for none."""
    padded = np.full(-(-len(order) // units) * units, width, np.uint32)
    padded[: len(order)] = order
    return padded.reshape(-1, units).T.copy()


def _pool(values: Array, quantity: Quantity, factor: int, order: Array, units: int) -> Array:
    members = _members(order, units, values.shape[1])
    out = np.empty((-(-len(values) // factor), members.shape[1]), values.dtype)
    if quantity == "flags":
        pooling.pool_flags(values, factor, members, out)
    else:
        pooling.pool_values(values, factor, members, quantity == "error", out)
    return out


def load_kernels() -> None:
    """Compile or load what reading uses, so that the first picture does not wait for it."""
    _pool(np.zeros((1, 1), np.uint8), "flags", 1, np.arange(1), 1)
    _pool(np.zeros((1, 1), np.float32), "error", 1, np.arange(1), 1)
    Pooled(np.zeros((1, 1)), 0, 1, 1).painted(np.zeros(2, np.uint32), 0, 1)
    Summary({"": 1}, 0, 0, 1).share_image("", Saturation.CLIP, Window(0, 0, 1), np.arange(1), 1)
