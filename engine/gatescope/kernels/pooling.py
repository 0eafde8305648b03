"""Pools signals over steps and units for drawing.

Activations pool by mean. Errors keep their largest magnitude, and flags their union or their share,
so that a lone bad value survives any amount of pooling.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gatescope.layers.signals import Saturation
from gatescope.simd import LANES, Data, Memory, Variable, Vector, kernel, span, traced, when
from gatescope.simd import ops as v

#: Columns of `totals`, which add up over a bin, and of `peaks`, which keep its worst step.
#: In both, the first four count the units that have each `Saturation` bit.
KIND_COUNT = 4
ERROR_ENERGY, REFERENCE_ENERGY, ANY_EVENT, TOTAL_COLUMNS = 4, 5, 6, 7
MAX_ERROR, PEAK_COLUMNS = 4, 5

_EVENT_BITS = int(Saturation.CLIP | Saturation.CLAMP | Saturation.WRAP)

#: Gives what is held once further values have joined it.
Fold = Callable[[Vector, Vector], Vector]


class NewSteps(NamedTuple):
    """Consecutive steps of one signal. The first four are [steps, units]."""

    subject: Data  # float32; empty if it comes as codes
    codes: Data  # int16
    reference: Data
    events: Data  # uint8 `Saturation` flags
    mask: Data  # uint8 [steps]
    format: Data  # float32: the codes' scale and zero point
    flat_limits: Data  # float32 [2, units]: at or beyond these the subject is flat


class Bins(NamedTuple):
    """One signal in bins of steps. The first four are [bins, units]."""

    subject: Data
    reference: Data
    error: Data
    flags: Data
    totals: Data  # these three start at zero
    peaks: Data
    overall: Data  # float64: the totals of all bins, then their largest error
    extremes: Data  # [4, units]: the subject's lowest and highest value, then the reference's


class Grid(NamedTuple):
    """How bins and units become the columns and rows of a picture."""

    bins: Data  # in each column
    members: Data  # [units in a row, rows]; the number of units stands for none
    column: Data  # scratch [units + 1], whose last element stays zero


def _stretches(count: Vector) -> Iterator[tuple[int, Iterator[Vector]]]:
    """The lanes and the loop of a row's whole vectors, then of what is left over."""
    whole = count - count % LANES
    yield LANES, span(0, whole, LANES)
    yield 1, span(whole, count)


def _mean(seen: Vector, mean: Vector, values: Vector) -> Vector:
    new = 1 / (seen + 1).astype(np.float32)
    return mean * (1 - new) + values * new


def _peak(held: Vector, values: Vector) -> Vector:
    return v.select(v.absolute(values) > v.absolute(held), values, held)


def _union(held: Vector, flags: Vector) -> Vector:
    return held | flags


def _has(flags: Vector, bits: int | Vector) -> Vector:
    return ((flags & bits) != 0).astype(np.float32)


def _read(steps: NewSteps, step: Vector, unit: Vector, lanes: int) -> tuple[Vector, Vector]:
    """The subject's real values, and all their flags."""
    real, is_real = Variable(v.broadcast(0, np.float32, lanes)), steps.subject.shape[0] > 0
    with when(is_real):
        real.value = v.load(steps.subject, (step, unit), lanes)
    with when(~is_real):
        codes = v.load(steps.codes, (step, unit), lanes).astype(np.float32)
        real.value = (codes - steps.format[1]) * steps.format[0]
    low, high = (v.load(steps.flat_limits, (end, unit), lanes) for end in range(2))
    is_flat = ((real.value <= low) | (real.value >= high)) & (steps.mask[step] != 0)
    events = v.load(steps.events, (step, unit), lanes)
    return real.value, v.select(is_flat, events | int(Saturation.FLAT), events)


def _add_step(steps: NewSteps, step: Vector, bins: Bins, at: Vector, seen: Vector) -> None:
    """Add a step to bin `at`, which has `seen` others."""
    folds: tuple[Fold, ...] = partial(_mean, seen), partial(_mean, seen), _peak, _union
    sums = [Variable(v.broadcast(0, np.float32, 0)) for _ in range(TOTAL_COLUMNS)]
    for lanes, units in _stretches(steps.reference.shape[1]):
        *parts, largest = (Variable(v.broadcast(0, np.float32, lanes)) for _ in range(8))
        for unit in units:
            subject, flags = _read(steps, step, unit, lanes)
            reference = v.load(steps.reference, (step, unit), lanes)
            error = subject - reference
            error = v.select(error == error, error, np.inf)
            new = subject, reference, error, flags
            with when(seen == 0):
                for held, values in zip(bins[:4], new, strict=True):
                    v.store(held, (at, unit), values)
            with when(seen > 0):
                for held, values, fold in zip(bins[:4], new, folds, strict=True):
                    v.store(held, (at, unit), fold(v.load(held, (at, unit), lanes), values))
            with when(steps.mask[step] != 0):
                _widen(bins.extremes, 0, unit, subject)
                _widen(bins.extremes, 2, unit, reference)
            kinds = [_has(flags, 1 << kind) for kind in range(KIND_COUNT)]
            terms = *kinds, error * error, reference * reference, _has(flags, _EVENT_BITS)
            for part, term in zip(parts, terms, strict=True):
                part.value += term
            largest.value = v.maximum(largest.value, v.absolute(error))
        for total, part in zip(sums, parts, strict=True):
            total.value += v.total(part.value)
        bins.peaks[at, MAX_ERROR] = v.maximum(bins.peaks[at, MAX_ERROR], v.largest(largest.value))
    for column, total in enumerate(sums):
        bins.totals[at, column] += total.value
        bins.overall[column] += total.value
    bins.overall[TOTAL_COLUMNS] = v.maximum(bins.overall[TOTAL_COLUMNS], bins.peaks[at, MAX_ERROR])
    for kind in range(KIND_COUNT):
        bins.peaks[at, kind] = v.maximum(bins.peaks[at, kind], sums[kind].value)


def _widen(extremes: Memory, lowest: int, unit: Vector, values: Vector) -> None:
    for row, keep in (lowest, v.minimum), (lowest + 1, v.maximum):
        v.store(extremes, (row, unit), keep(v.load(extremes, (row, unit), values.lanes), values))


@traced
def _accumulate(steps: NewSteps, first: Data, length: Data, bins: Bins) -> None:
    for step in span(0, steps.reference.shape[0]):
        _add_step(steps, step, bins, (first + step) // length, (first + step) % length)


@kernel
def accumulate(steps: NewSteps, first: int, length: int, bins: Bins) -> None:
    """Add steps, of which the first is number `first`, to bins that hold `length` each."""
    _accumulate(steps, first, length, bins)


def _bins_of(column: Vector, grid: Grid, source: Memory) -> tuple[Vector, Vector]:
    first = column * grid.bins
    return first, v.minimum(first + grid.bins, source.shape[0])


def _pool_bins(source: Memory, column: Vector, grid: Grid, fold: Fold | None) -> None:
    """Pool a column's bins into `grid.column`; without a `fold`, by their mean."""
    first, stop = _bins_of(column, grid, source)
    for lanes, units in _stretches(source.shape[1]):
        for unit in units:
            held = Variable(v.load(source, (first, unit), lanes))
            for at in span(first + 1, stop):
                values = v.load(source, (at, unit), lanes)
                held.value = (fold or partial(_mean, at - first))(held.value, values)
            v.store(grid.column, unit, held.value)


def _pool_units(grid: Grid, fold: Fold, out: Memory, shares: Memory | None = None) -> None:
    """Pool `grid.column` into rows. Each unit counts by its row's share, if there are any."""
    for lanes, rows in _stretches(out.shape[0]):
        for row in rows:
            held = Variable(v.broadcast(0, out.dtype, lanes))
            for member in span(0, grid.members.shape[0]):
                values = v.gather(grid.column, v.load(grid.members, (member, row), lanes))
                values = values if shares is None else values * v.load(shares, row, lanes)
                held.value = fold(held.value, values)
            v.store(out, row, held.value)


@traced
def _pool(source: Data, grid: Grid, how: str, shares: Data, out: Data) -> None:
    fold = {"mean": None, "peak": _peak, "union": _union}[how]
    for column in span(0, out.shape[0]):
        _pool_bins(source, column, grid, fold)
        _pool_units(grid, fold or Vector.__add__, out.at(column), shares)


@kernel
def pool_means(values: Data, grid: Grid, shares: Data, out: Data) -> None:
    """Pool [bins, units] into `out` [columns, rows]. `shares` is one over each row's units."""
    _pool(values, grid, "mean", shares, out)


@kernel
def pool_peaks(values: Data, grid: Grid, out: Data) -> None:
    _pool(values, grid, "peak", None, out)


@kernel
def pool_flags(flags: Data, grid: Grid, out: Data) -> None:
    _pool(flags, grid, "union", None, out)


@traced
def _pool_share(flags: Data, bit: Data, counts: Data, grid: Grid, out: Data) -> None:
    width = flags.shape[1]
    for column in span(0, out.shape[0]):
        for unit in span(0, width):
            grid.column[unit] = 0
        for at in span(*_bins_of(column, grid, flags)):
            with when(counts[at] > 0):
                having = Variable(v.broadcast(0, np.float32, 0))
                for lanes, units in _stretches(width):
                    for unit in units:
                        having.value += v.total(_has(v.load(flags, (at, unit), lanes), bit))
                each = counts[at] / v.maximum(having.value, 1)
                for lanes, units in _stretches(width):
                    for unit in units:
                        share = _has(v.load(flags, (at, unit), lanes), bit) * each
                        v.store(grid.column, unit, v.load(grid.column, unit, lanes) + share)
        _pool_units(grid, Vector.__add__, out.at(column))


@kernel
def pool_share(flags: Data, bit: int, counts: Data, grid: Grid, out: Data) -> None:
    """Pool by adding up the values that have one flag.

    A bin keeps only which units have it, and `counts` of how many values do. Those are spread
    evenly over the units, so each column's sum is exact.
    """
    _pool_share(flags, bit, counts, grid, out)


@traced
def _paint(values: Data, low: Data, high: Data, colors: Data, out: Data) -> None:
    last = (colors.shape[0] - 1).astype(np.float32)
    gain = last / (high - low)
    for lanes, rows in _stretches(out.shape[0]):
        for row in rows:
            for column in span(0, out.shape[1]):
                place = (v.load(values, (column, row), lanes) - low) * gain + 0.5
                entries = v.maximum(v.select(place < last, place, last), 0).astype(np.int32)
                for k in range(lanes):
                    out[row + k, column] = colors[v.lane(entries, k)]


@kernel
def paint(values: Data, low: float, high: float, colors: Data, out: Data) -> None:
    """Look up `values` [columns, rows] in `colors`, which span `low` to `high`, into `out`
    [rows, columns]. What is not a number takes the last colour."""
    _paint(values, low, high, colors, out)
