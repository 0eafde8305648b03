"""How long jobs report progress and are cancelled."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, pairwise

#: Called often with the share done (0 to 1) and what is happening.
#: It stops the job by raising `CancelledError`.
Progress = Callable[[float, str], None]

_OBSERVED_SECONDS = 2.0


def silent(share: float, activity: str) -> None:
    """The progress callback of a job that nobody watches."""


_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def stoppable(check: Callable[[], None]) -> Iterator[None]:
    """Within this, on this thread, `checkpoint` calls `check`, which may raise `CancelledError`."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def checkpoint(share: float = 0.0, activity: str = "") -> None:
    """The progress callback of cached work, such as calibration, that any job may set off."""
    _check.get()()


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a part of a job that fills `start` to `stop` of the whole."""
    return lambda share, activity: progress(start + share * (stop - start), activity)


def portions(progress: Progress, *weights: float) -> list[Progress]:
    """The callbacks for consecutive parts of a job, each as long as its weight."""
    ends = [end / sum(weights) for end in accumulate(weights, initial=0.0)]
    return [portion(progress, start, stop) for start, stop in pairwise(ends)]


class TimeLeft:
    """Estimates from a job's shares how long it has to go. Preparations do not count."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None  # the time and share of its first advance
        self._share = 0.0

    def after(self, share: float, now: float) -> str:
        """As in "about 40 s left"; empty while that is unknown or not worth saying."""
        self._share = max(self._share, share)
        if self._share <= 0:
            return ""
        start, before = self._first = self._first or (now, self._share)
        if now - start < _OBSERVED_SECONDS or not before < self._share < 1:
            return ""
        seconds = (now - start) * (1 - self._share) / (self._share - before)
        if seconds <= 55:
            return f"about {math.ceil(seconds / 5) * 5} s left"
        minutes = round(seconds / 60)
        return (
            f"about {minutes} min left" if minutes < 100 else f"about {round(minutes / 60)} h left"
        )
