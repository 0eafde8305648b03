"""How long jobs report progress and are cancelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: Called often with the share done (0 to 1) and what is happening.
#: It stops the job by raising `CancelledError`.
Progress = Callable[[float, str], None]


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
