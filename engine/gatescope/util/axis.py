"""A linear axis and its round ticks, for the report's plots and the window's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def round_step(least: float) -> float:
    """The smallest step of 1, 2 or 5 times a power of ten that is about `least` or more."""
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least * 0.999)


def round_values(low: float, high: float, least_step: float) -> list[float]:
    """The multiples of a round step from `low` to `high`."""
    step = round_step(least_step)
    counts = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
    return [count * step for count in counts]


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto positions from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    @classmethod
    def around(cls, values: NDArray[Any], start: float, stop: float, margin: float = 0.0) -> "Axis":
        """One that holds the finite values, with a share of their span to spare at each end."""
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        room = margin * (high - low) if high > low else max(abs(low), 1.0) / 2
        return cls(low - room, high + room, start, stop)

    def at(self, values: NDArray[Any] | float) -> NDArray[Any]:
        """The positions of values. Those beyond the axis lie on its ends."""
        ends = (self.low, self.high), (self.start, self.stop)
        return np.asarray(np.interp(np.nan_to_num(values), *ends))

    def value_at(self, position: float) -> float:
        """The value at a position, also beyond the ends."""
        return self.low + (position - self.start) / (self.stop - self.start) * (
            self.high - self.low
        )

    def ticks(self, most: int, least_step: float = 0.0) -> list[tuple[float, float]]:
        """The position and value of each tick, with no more than `most` gaps between them."""
        values = round_values(self.low, self.high, max((self.high - self.low) / most, least_step))
        return [(round(float(self.at(value)), 1), value) for value in values]


def thinned(xs: NDArray[Any], ys: NDArray[Any], most: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """At most so many points: each column's lowest and highest value, so that no spike is lost."""
    if len(xs) <= most:
        return xs, ys
    starts = np.linspace(0, len(xs), max(most // 2, 1), endpoint=False).astype(int)
    ends = np.minimum.reduceat(ys, starts), np.maximum.reduceat(ys, starts)
    return xs[starts].repeat(2), np.stack(ends, axis=1).ravel()
