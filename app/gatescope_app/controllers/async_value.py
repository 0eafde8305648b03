"""A result that a worker computes for the window's present state."""

from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import LRUCache
from PySide6.QtCore import QObject, Signal

from gatescope.errors import GatescopeError
from gatescope_app.controllers.tasks import Task, TaskQueue

T = TypeVar("T")

_NO_KEY = object()


class AsyncValue(QObject, Generic[T]):
    """The result of some work, for the key that was last requested.

    A key holds everything that the work depends on, and a result is current while its key equals
    the requested one. A stale result is dropped at once, unless both requests name the same
    `subject`: then it stands in until the new one comes. Whatever the work hands to
    `Task.publish` is the value meanwhile, so a result can fill in as it arrives.

    No signal is emitted from within a request, so a view may make one whenever it draws.
    """

    changed = Signal()  # after each of the next three, and when work that was put off starts
    arrived = Signal()  # there is a new value: whole or partial, current or standing in
    failed = Signal(GatescopeError)
    cancelled = Signal()
    progressed = Signal()

    def __init__(
        self,
        queue: TaskQueue,
        name: str,
        *,
        debounce: int = 0,
        drag_interval: int | None = None,
        is_brief: bool = False,
        keep: int = 0,
    ) -> None:
        """`name` must be the queue's only one of that name. Times are in milliseconds.

        Work starts once its key has stood for `debounce`. It waits for the end of a drag, unless
        a `drag_interval` says how often it may start during one. Work that follows a drag, or that
        `is_brief`, may still finish and stand in after a newer key has overtaken it. The subject's
        last `keep` results are remembered, for which keys must be hashable.
        """
        super().__init__(queue)
        self.value: T | None = None
        self.failure = ""
        self.is_cancelled = False
        self.task: Task | None = None
        self._queue, self._name = queue, name
        self._drag_interval, self._is_brief = drag_interval, is_brief
        self._key = self._value_key = _NO_KEY
        self._subject: object = None
        self._is_whole = False
        self._due: tuple[Callable[[Task], T], str] | None = None  # work and title, put off
        self._kept: LRUCache[object, T] = LRUCache(keep)
        self._debounce = queue.scheduler.timer(self, debounce, self._resume)
        self._drag_pause = queue.scheduler.timer(self, drag_interval or 0, self._resume)
        queue.drag_ended.connect(self._resume)

    @property
    def is_current(self) -> bool:
        return self._value_key is not _NO_KEY and self._value_key == self._key

    @property
    def is_complete(self) -> bool:
        """Whether the value is current, and has finished filling in."""
        return self._is_whole and self.is_current

    @property
    def is_stopped(self) -> bool:
        """Whether the key's work failed or was cancelled."""
        return self.is_cancelled or bool(self.failure)

    @property
    def is_due(self) -> bool:
        """Whether work has been put off, and will start by itself."""
        return self._due is not None

    @property
    def follows_drags(self) -> bool:
        return self._drag_interval is not None

    @property
    def is_debouncing(self) -> bool:
        return self._debounce.isActive()

    def request(
        self,
        key: object,
        work: Callable[[Task], T],
        *,
        subject: object = None,
        title: str = "",
        start: bool = True,
    ) -> T | None:
        """The value as it is now. If `start`, work that the key still lacks is set going.

        Work that failed or was cancelled is not repeated for the same key, except by `run`.
        """
        self.turn_to(key, subject)
        if not start:
            self._drop_due()
        elif not (self.is_complete or self.task or self.is_due or self.is_stopped):
            self._due = work, title
            if self._debounce.interval():
                self._debounce.start()
            self._start_if_free()
        return self.value

    def run(
        self, key: object, work: Callable[[Task], T], *, subject: object = None, title: str = ""
    ) -> None:
        """Start the work now, whatever is at hand or under way."""
        self.turn_to(key, subject)
        self.failure, self.is_cancelled = "", False
        self._start(work, title)

    def turn_to(self, key: object, subject: object = None) -> None:
        """Make `key` the requested one, without starting any work."""
        if key == self._key:
            return
        is_related = subject is not None and subject == self._subject
        self._key, self._subject = key, subject
        self.task, self.failure, self.is_cancelled = None, "", False
        self._drop_due()
        self._queue.withdraw(self._name, with_grace=is_related and self._has_grace)
        if not is_related:
            self._kept.clear()
            self.drop_stale()
        elif self._kept and key in self._kept:
            self.value, self._value_key, self._is_whole = self._kept[key], key, True

    def drop_stale(self) -> None:
        if not self.is_current:
            self.value, self._value_key = None, _NO_KEY

    def clear(self) -> None:
        """Stop the work, and let go of every result and key."""
        self.turn_to(_NO_KEY)

    def discard(self) -> None:
        """For an owner that goes before the queue does."""
        self.clear()
        self.deleteLater()

    @property
    def _has_grace(self) -> bool:
        return self._is_brief or (self._queue.is_dragging and self.follows_drags)

    def _drop_due(self) -> None:
        self._due = None
        self._debounce.stop()

    def _start_if_free(self) -> bool:
        is_held = self._drag_interval is None or self._drag_pause.isActive()
        if self._due is None or self.is_debouncing or (self._queue.is_dragging and is_held):
            return False
        self._start(*self._due)
        return True

    def _resume(self) -> None:
        if self._start_if_free():
            self.changed.emit()

    def _start(self, work: Callable[[Task], T], title: str) -> None:
        self._drop_due()
        if self._drag_interval and self._queue.is_dragging:
            self._drag_pause.start()
        key = self._key

        def take(value: T, is_whole: bool = True) -> None:
            is_wanted = task is self.task
            if not is_wanted and self.is_current:
                return
            self.value, self._value_key, self._is_whole = value, key, is_whole
            if is_wanted and is_whole:
                self.task = None
                if self._kept.maxsize:
                    self._kept[key] = value
            self.arrived.emit()
            self.changed.emit()

        def fail(error: GatescopeError) -> None:
            if task is self.task:
                self.task, self.failure = None, str(error)
                self.value, self._value_key = None, _NO_KEY
                self.failed.emit(error)
                self.changed.emit()

        def stop() -> None:
            if task is self.task:
                self.task, self.is_cancelled = None, True
                self.cancelled.emit()
                self.changed.emit()

        task = self.task = self._queue.submit(
            self._name,
            work,
            take,
            failed=fail,
            partial=lambda value: take(value, is_whole=False),
            progressed=self.progressed.emit,
            cancelled=stop,
            title=title,
            with_grace=self._has_grace,
        )
