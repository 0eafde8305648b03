"""Results that a view asks for while it draws, and that a worker then provides."""

from collections.abc import Callable
from typing import Generic, TypeVar

from gatescope.errors import GatescopeError
from gatescope_app.controllers.tasks import Task, TaskQueue

T = TypeVar("T")


class Demand(Generic[T]):
    """Holds the result for one key, and calls `arrived` when there is more to show."""

    def __init__(self, queue: TaskQueue, name: str, arrived: Callable[[], None]) -> None:
        self._queue, self._name, self._arrived = queue, name, arrived
        self._key: object = None
        self._result: T | None = None
        self.failure = ""

    def get(self, key: object, work: Callable[[Task], T], *, start: bool = True) -> T | None:
        """The result for `key`, or what `work` has published so far. A new key starts the work."""
        if key != self._key:
            self.forget()
            if start:
                self._key = key
                self._queue.submit(
                    self._name, work, self._keep, failed=self._fail, partial=self._keep
                )
        return self._result

    def forget(self) -> None:
        if self._key is not None:
            self._key, self._result, self.failure = None, None, ""
            self._queue.cancel(self._name)

    def _keep(self, result: T) -> None:
        self._result = result
        self._arrived()

    def _fail(self, error: GatescopeError) -> None:
        self._result, self.failure = None, str(error)
        self._arrived()
