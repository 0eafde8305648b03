"""How far one signal lies from another. Errors pool by energy, never by averaging decibels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gatescope.layers import Array

#: From here on, a square no longer fits float32.
OVERFLOWING = 1e19


def sqnr_db(reference_energy: ArrayLike, error_energy: ArrayLike) -> Array:
    """The ratio in dB, elementwise. No error gives +inf, and one that is not a number -inf."""
    error = np.asarray(error_energy, np.float64)
    with np.errstate(all="ignore"):
        ratio = 10 * np.log10(np.asarray(reference_energy, np.float64) / error)
    return np.where(error == 0, np.inf, np.where(np.isnan(ratio), -np.inf, ratio))


@dataclass(frozen=True)
class ErrorStats:
    """Sums over any number of values. Adding two pools them; `ErrorStats()` is the empty sum."""

    reference_energy: float = 0.0
    error_energy: float = 0.0
    max_error: float = 0.0
    count: int = 0

    def __add__(self, other: "ErrorStats") -> "ErrorStats":
        return ErrorStats(
            self.reference_energy + other.reference_energy,
            self.error_energy + other.error_energy,
            max(self.max_error, other.max_error),
            self.count + other.count,
        )

    @property
    def sqnr_db(self) -> float:
        return float(sqnr_db(self.reference_energy, self.error_energy))

    @property
    def rms(self) -> float:
        return float(np.sqrt(self.error_energy / max(self.count, 1)))


def absolute_error(reference: Array, subject: Array) -> Array:
    """The size of each difference. NaN becomes infinite, so that a maximum cannot hide it."""
    with np.errstate(invalid="ignore"):
        error = np.abs(np.subtract(subject, reference, dtype=np.float64))
    error[np.isnan(error)] = np.inf
    return error


def measure(reference: Array, subject: Array) -> ErrorStats:
    """Pool the error of real values of one shape."""
    error = absolute_error(reference, subject)
    return ErrorStats(
        float(np.square(reference, dtype=np.float64).sum()),
        float(np.square(error).sum()),
        float(error.max(initial=0.0)),
        error.size,
    )


def energies(reference: Array, subject: Array, keep: int | tuple[int, ...]) -> tuple[Array, Array]:
    """The reference's and the error's energy, summed over every axis but those in `keep`."""
    kept = np.atleast_1d(keep) % reference.ndim
    others = tuple(axis for axis in range(reference.ndim) if axis not in kept)
    error = absolute_error(reference, subject)
    return np.square(reference, dtype=np.float64).sum(others), np.square(error).sum(others)


def format_db(decibels: float) -> str:
    """A ratio in words: "31.2 dB", or "exact" where there is no error."""
    return "exact" if decibels == np.inf else f"{decibels:.1f} dB".replace("-inf", "-∞")
