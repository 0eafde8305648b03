"""Pools signals over steps and units for drawing.

Activations pool by mean. Errors keep their largest magnitude, and flags their union or their share,
so that a lone bad value survives any amount of pooling.
"""

import numpy as np

from gatescope.layers.tensor import Array
from gatescope.simd import kernel, stage, unordered_stage

#: Columns of `totals`, which add up over a bin, and of `peaks`, which keep its worst step.
#: In both, the first four count the units that have each `Saturation` bit.
KIND_COUNT = 4
ERROR_ENERGY, REFERENCE_ENERGY, ANY_EVENT, TOTAL_COLUMNS = 4, 5, 6, 7
MAX_ERROR, PEAK_COLUMNS = 4, 5

_EVENT_BITS = 0b111  # clip, clamp and wrap
_MAGNITUDE_BITS = 0x7FFFFFFF


@unordered_stage
def _energy(values: Array) -> np.float32:
    total = np.float32(0)
    for unit in range(len(values)):
        total += values[unit] * values[unit]
    return total


@stage
def _largest_magnitude(bits: Array) -> np.int32:
    """Float magnitudes order as their bits do, and only an integer maximum runs in vectors."""
    largest = np.int32(0)
    for unit in range(len(bits)):
        largest = max(largest, np.int32(bits[unit] & _MAGNITUDE_BITS))
    return largest


@stage
def _count_any(flags: Array, bits: int) -> np.int32:
    count = np.int32(0)
    for unit in range(len(flags)):
        count = np.int32(count + (flags[unit] & bits != 0))
    return count


@stage
def _copy(target: Array, values: Array) -> None:
    """Compiles far sooner than a slice assignment."""
    for unit in range(len(values)):
        target[unit] = values[unit]


@stage
def _fold_mean(mean: Array, values: Array, seen: int) -> None:
    new = np.float32(1 / (seen + 1))
    for unit in range(len(values)):
        mean[unit] = mean[unit] * (np.float32(1) - new) + values[unit] * new


@stage
def _fold_peak(peak: Array, values: Array) -> None:
    for unit in range(len(values)):
        value, held = values[unit], peak[unit]
        peak[unit] = value if abs(value) > abs(held) else held


@stage
def _fold_union(union: Array, flags: Array) -> None:
    for unit in range(len(flags)):
        union[unit] |= flags[unit]


@stage
def _fold_extremes(lowest: Array, highest: Array, values: Array) -> None:
    for unit in range(len(values)):
        value, low, high = values[unit], lowest[unit], highest[unit]
        lowest[unit] = value if value < low else low
        highest[unit] = value if value > high else high


@stage
def _subtract(subject: Array, reference: Array, error: Array) -> None:
    for unit in range(len(error)):
        difference = subject[unit] - reference[unit]
        error[unit] = difference if difference == difference else np.float32(np.inf)


@kernel
def accumulate(
    steps: tuple[Array, Array, Array, Array],
    first: int,
    span: int,
    maps: tuple[Array, Array, Array, Array],
    totals: Array,
    peaks: Array,
    extremes: Array,
) -> None:
    """Add consecutive steps, of which the first is number `first`, to bins of `span` steps.

    `steps` is subject, reference and flags [steps, units], and the mask [steps]. `maps` is
    subject, reference, error and flags [bins, units]; `totals` and `peaks` start at zero.
    `extremes` [4, units] is the subject's lowest and highest value, then the reference's.
    """
    subject, reference, flags, mask = steps
    subject_map, reference_map, error_map, flag_map = maps
    error = np.empty(subject.shape[1], np.float32)
    largest = np.empty(1, np.float32)
    error_bits, largest_bits = error.view(np.int32), largest.view(np.int32)
    for step in range(len(subject)):
        at, seen = divmod(first + step, span)
        _subtract(subject[step], reference[step], error)
        if seen == 0:
            _copy(subject_map[at], subject[step])
            _copy(reference_map[at], reference[step])
            _copy(error_map[at], error)
            _copy(flag_map[at], flags[step])
        else:
            _fold_mean(subject_map[at], subject[step], seen)
            _fold_mean(reference_map[at], reference[step], seen)
            _fold_peak(error_map[at], error)
            _fold_union(flag_map[at], flags[step])
        totals[at, ERROR_ENERGY] += _energy(error)
        totals[at, REFERENCE_ENERGY] += _energy(reference[step])
        largest_bits[0] = _largest_magnitude(error_bits)
        peaks[at, MAX_ERROR] = max(peaks[at, MAX_ERROR], largest[0])
        totals[at, ANY_EVENT] += _count_any(flags[step], _EVENT_BITS)
        for kind in range(KIND_COUNT):
            count = _count_any(flags[step], 1 << kind)
            totals[at, kind] += count
            peaks[at, kind] = max(peaks[at, kind], count)
        if mask[step]:
            _fold_extremes(extremes[0], extremes[1], subject[step])
            _fold_extremes(extremes[2], extremes[3], reference[step])


@kernel
def pool_values(values: Array, bins: int, members: Array, peak: bool, out: Array) -> None:
    """Pool `values` [bins, units] into `out` [columns, rows], by peak or by mean.

    A column takes `bins` bins, and row r the units `members[:, r]`. The number of units stands
    for none, in a last row that is not full.
    """
    units, rows = values.shape[1], out.shape[1]
    padded, gathered = np.zeros(units + 1, np.float32), np.empty(rows, np.float32)
    counts = np.zeros(rows, np.float32)
    for member in members:
        for row in range(rows):
            counts[row] += member[row] < units
    for column in range(len(out)):
        _copy(padded, values[column * bins])
        for at in range(column * bins + 1, min((column + 1) * bins, len(values))):
            if peak:
                _fold_peak(padded, values[at])
            else:
                _fold_mean(padded, values[at], at - column * bins)
        pooled = out[column]
        pooled[:] = 0
        for member in members:
            for row in range(rows):
                gathered[row] = padded[member[row]]
            if peak:
                _fold_peak(pooled, gathered)
            else:
                for row in range(rows):
                    pooled[row] += gathered[row] / counts[row]


@kernel
def pool_flags(flags: Array, bins: int, members: Array, out: Array) -> None:
    """As `pool_values`, by union."""
    padded = np.zeros(flags.shape[1] + 1, np.uint8)
    for column in range(len(out)):
        _copy(padded, flags[column * bins])
        for at in range(column * bins + 1, min((column + 1) * bins, len(flags))):
            _fold_union(padded, flags[at])
        pooled = out[column]
        pooled[:] = 0
        for member in members:
            for row in range(len(pooled)):
                pooled[row] |= padded[member[row]]


@kernel
def pool_share(
    flags: Array, bit: int, counts: Array, bins: int, members: Array, out: Array
) -> None:
    """As `pool_values`, by adding up the values that have one flag.

    A bin keeps only which units have it, and `counts` of how many values do. Those are spread
    evenly over the units, so each column's sum is exact.
    """
    padded = np.zeros(flags.shape[1] + 1, np.float32)
    for column in range(len(out)):
        padded[:] = 0
        for at in range(column * bins, min((column + 1) * bins, len(flags))):
            if counts[at] > 0:
                each = np.float32(counts[at] / max(_count_any(flags[at], bit), 1))
                for unit in range(flags.shape[1]):
                    padded[unit] += each if flags[at, unit] & bit else np.float32(0)
        pooled = out[column]
        pooled[:] = 0
        for member in members:
            for row in range(len(pooled)):
                pooled[row] += padded[member[row]]


@kernel
def paint(values: Array, low: float, high: float, colors: Array, out: Array) -> None:
    """Look up `values` [columns, rows] in `colors`, which span `low` to `high`, into `out`
    [rows, columns]. What is not a number takes the last colour."""
    last = np.float32(len(colors) - 1)
    offset, gain = np.float32(low), np.float32(last / (high - low))
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            place = (values[column, row] - offset) * gain + np.float32(0.5)
            place = place if place < last else last
            out[row, column] = colors[np.uint32(max(place, np.float32(0)))]
