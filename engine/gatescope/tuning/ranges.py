"""Promising formats for a signal, found from its values alone, without running the model."""

from itertools import product

import numpy as np

from gatescope.layers import Array, Quantization

_SAMPLE = 1 << 15
_END_SHARES = (1.0, 0.97, 0.93, 0.88, 0.82, 0.75, 0.65, 0.5, 0.35, 0.2, 0.1, 0.03)


def covering(low: float, high: float, like: Quantization) -> Quantization:
    if like.bits == 16:  # int16x8 has no zero points
        return Quantization.symmetric(max(-low, high), 16)
    return Quantization.covering(low, high, like.bits)


def _own_error(values: Array, quantization: Quantization) -> float:
    return float(np.square(quantization.dequantize(quantization.quantize(values)) - values).sum())


def _on_lattice(values: Array, whole: Quantization) -> Quantization | None:
    """A format that holds evenly spaced values, such as pixel levels, exactly."""
    levels = np.unique(values)
    if not 1 < len(levels) < 1 << (whole.bits - 1) or whole.bits == 16:
        return None
    gap = float(np.diff(levels).min())
    coarser = gap / np.arange(max(int(gap / whole.scale), 1), 0, -1)[:8]
    lowest = min(float(levels[0]), 0.0)
    formats = (
        Quantization(scale, whole.limits[0] - round(lowest / scale), bits=whole.bits)
        for scale in coarser.tolist()
    )
    fitting = [q for q in formats if q.zero_point <= whole.limits[1]]
    return min(fitting, key=lambda q: _own_error(levels, q), default=None)


def promising_formats(values: Array, like: Quantization) -> list[Quantization]:
    """The whole range, the range with the least error, ranges without outliers, and a lattice."""
    values = values[np.isfinite(values)].ravel()
    if not values.size:
        return []
    low, high = float(values.min()), float(values.max())
    sample = np.append(
        values[:: max(values.size // _SAMPLE, 1) | 1], np.array([low, high], np.float32)
    )
    whole = covering(low, high, like)
    narrowed = (covering(a * low, b * high, like) for a, b in product(_END_SHARES, repeat=2))
    formats = [whole, min(narrowed, key=lambda q: _own_error(sample[::4], q))]
    for tail in (0.01, 0.1, 1.0):
        lower, upper = np.percentile(values, [tail, 100 - tail]).tolist()
        formats.append(covering(lower, upper, like))
    if lattice := _on_lattice(sample, whole):
        formats.insert(0, lattice)
    return list(dict.fromkeys(formats))


def nearby_formats(present: Quantization) -> list[Quantization]:
    """The present range with either end, or both, moved a little."""
    low, high = present.real_range
    moves = ((0.94, 1.0), (1.0, 0.94), (1.06, 1.0), (1.0, 1.06), (0.97, 0.97), (1.02, 1.02))
    return list(dict.fromkeys(covering(a * low, b * high, present) for a, b in moves))


def safe_format(values: Array, like: Quantization) -> Quantization:
    """The format with the least expected error on new data, which reaches further than this.

    Each tail is taken to decay exponentially, at the rate that its outermost values show.
    """
    ordered = np.sort(values[np.isfinite(values)], axis=None).astype(np.float64)
    count = min(max(len(ordered) // 50, 8), len(ordered) - 1)

    def ends(outward: Array) -> tuple[Array, Array]:
        """Candidate limits, and the mean squared error of clamping at each."""
        start = outward[-count - 1]
        decay = max(float(np.mean(outward[-count:] - start)), 1e-30)
        limits = outward[-1] + decay * np.linspace(0, 8, 33)
        beyond = count / len(outward) * np.exp((start - limits) / decay)
        return limits, 2 * decay**2 * beyond

    (highs, above), (lows, below) = ends(ordered), ends(-ordered[::-1])
    step = np.add.outer(np.maximum(lows, 0), np.maximum(highs, 0)) / (2**like.bits - 1)
    expected = step**2 / 12 + np.add.outer(below, above)
    low, high = np.unravel_index(expected.argmin(), expected.shape)
    return covering(-float(lows[low]), float(highs[high]), like)
