"""A cache that belongs to one object, and computes each result once however many threads ask."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

from gatescope.util.progress import checkpoint

T = TypeVar("T")

_CHECK_SECONDS = 0.05


class _StoppableCondition(threading.Condition):
    """A condition whose waiters can be cancelled."""

    def wait(self, timeout: float | None = None) -> bool:
        checkpoint()
        return super().wait(_CHECK_SECONDS)


class Memo:
    """The `size` most recently used results, by key.

    A thread that wants what another is computing waits for it. If that one fails or is cancelled,
    nothing is kept, and a waiter computes the result itself.
    """

    def __init__(self, size: int) -> None:
        results: LRUCache[Any, Any] = LRUCache(size)
        once = cached(results, lambda key, _: key, condition=_StoppableCondition())
        self._get = once(lambda _, compute: compute())

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        return cast(T, self._get(key, compute))
