"""Finds the next or previous step at which something happens. Replays, so it is for a worker."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gatescope.kernels.pooling import MAX_ERROR
from gatescope.layers import Array, Saturation
from gatescope.layers.metrics import absolute_error
from gatescope.recording.overlap import Overlap
from gatescope.recording.recording import Recording
from gatescope.recording.summary import SignalBins
from gatescope.run.saturation import EVENTS, KINDS
from gatescope.util.progress import Progress, silent

_SCAN_STEPS = 1024


@dataclass(frozen=True)
class Hit:
    """A place where a condition holds."""

    step: int
    signal: str
    unit: int


class Condition(Protocol):
    """Something to search a recording for."""

    @property
    def signals(self) -> tuple[str, ...]: ...

    def possible(self, bins: SignalBins) -> Array:
        """bool [bins]: False where the overview rules a hit out."""

    def strength(self, overlap: Overlap, name: str) -> Array:
        """[steps, units]: above zero where the condition holds. The largest names the unit."""


@dataclass(frozen=True)
class Saturates:
    """A value saturates in one of these ways."""

    signals: tuple[str, ...]
    kinds: Saturation = EVENTS

    def possible(self, bins: SignalBins) -> Array:
        return np.asarray(bins.peaks[:, [KINDS.index(kind) for kind in self.kinds]].any(axis=1))

    def strength(self, overlap: Overlap, name: str) -> Array:
        return overlap.flags(name) & np.uint8(self.kinds)


@dataclass(frozen=True)
class ErrorAbove:
    """A value is further than `limit` from the reference's."""

    signals: tuple[str, ...]
    limit: float

    def possible(self, bins: SignalBins) -> Array:
        return bins.peaks[:, MAX_ERROR] >= np.float32(self.limit)

    def strength(self, overlap: Overlap, name: str) -> Array:
        variant = overlap.variant_values(name)
        return absolute_error(overlap.reference_values(name), variant) - self.limit


@dataclass(frozen=True)
class Passes:
    """The variant lies above a value, or below it: in one unit, or in any."""

    signals: tuple[str, ...]
    value: float
    above: bool = True
    unit: int | None = None

    def possible(self, bins: SignalBins) -> Array:
        lowest, highest = bins.extremes[:2, slice(None) if self.unit is None else self.unit]
        reached = np.max(highest) > self.value if self.above else np.min(lowest) < self.value
        return np.full(len(bins.peaks), reached)

    def strength(self, overlap: Overlap, name: str) -> Array:
        beyond = (overlap.variant_values(name) - self.value) * (1 if self.above else -1)
        counts = overlap.mask[:, None]
        if self.unit is not None:
            counts = counts & (np.arange(beyond.shape[1]) == self.unit)
        return np.where(counts & (beyond > 0), beyond, 0)


def find(
    recording: Recording,
    condition: Condition,
    start: int = 0,
    backward: bool = False,
    progress: Progress = silent,
) -> Hit | None:
    """The nearest filled step, from `start` on or back, at which the condition holds."""
    overview = recording.overview
    filled, span = overview.filled, overview.span
    possible = [condition.possible(overview.signals[name]) for name in condition.signals]
    bins = np.flatnonzero(np.any(possible, axis=0))
    low, high = (0, min(start + 1, filled)) if backward else (max(start, 0), filled)
    scan = max(_SCAN_STEPS, span)
    firsts = np.unique(bins * span // scan) * scan
    firsts = firsts[(firsts + scan > low) & (firsts < high)] if low < high else firsts[:0]
    for done, first in enumerate(firsts[::-1] if backward else firsts):
        hits = []
        for overlap in recording.replay(max(int(first), low), min(int(first) + scan, high)):
            progress(done / len(firsts), "Searching")
            hits += _hits(overlap, condition, backward)
        if hits:
            return min(hits, key=lambda hit: -hit.step if backward else hit.step)
    return None


def _hits(overlap: Overlap, condition: Condition, backward: bool) -> list[Hit]:
    """Each signal's first or last hit."""
    hits = []
    for name in condition.signals:
        strength = condition.strength(overlap, name)
        steps = np.flatnonzero((strength > 0).any(axis=1))
        if len(steps):
            step = int(steps[-1 if backward else 0])
            hits.append(Hit(overlap.start + step, name, int(strength[step].argmax())))
    return hits
