"""Work off the UI thread. Callbacks always run on the UI thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from gatescope.errors import CancelledError, GatescopeError
from gatescope.util.progress import stoppable

T = TypeVar("T")

REPORT_SECONDS = 0.05
#: How long work may go on after a drag has moved past it. Without this, a steady drag would
#: cancel every run and show nothing until it stopped.
DRAG_GRACE_SECONDS = 0.25


class Task:
    """One piece of work. It is a `Progress`: calling it reports and cancels."""

    def __init__(self, title: str, post: Callable[[Callable[[], None]], None]) -> None:
        self.title = title
        self.share = 0.0
        self.activity = ""
        self.on_report: Callable[[], None] = lambda: None
        self.on_partial: Callable[[Any], None] | None = None
        self._post = post
        self._deadline = float("inf")
        self._reported = 0.0

    @property
    def cancelled(self) -> bool:
        return time.monotonic() >= self._deadline

    def cancel(self, after: float = 0.0) -> None:
        self._deadline = min(self._deadline, time.monotonic() + after)

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError("cancelled")

    def __call__(self, share: float, activity: str) -> None:
        self.check()
        is_news = activity != self.activity or time.monotonic() > self._reported + REPORT_SECONDS
        self.share, self.activity = share, activity
        if is_news:
            self._reported = time.monotonic()
            self._post(self.on_report)

    def publish(self, value: object) -> None:
        """Hand an unfinished result to the `partial` callback."""

        def deliver() -> None:
            if self.on_partial and not self.cancelled:
                self.on_partial(value)

        self._post(deliver)


@dataclass(frozen=True)
class _Request:
    task: Task
    work: Callable[[Task], Any]
    done: Callable[[Any], None]
    failed: Callable[[GatescopeError], None]


class TaskQueue(QObject):
    """Runs one task at a time for each key; a newer task replaces the older one.

    A replaced or cancelled task calls nothing back. An exception that is not a `GatescopeError`
    is raised again on the UI thread, after `failed` has had the chance to remove outdated results.
    """

    changed = Signal()  # a task started, advanced or ended
    failed = Signal(GatescopeError)  # from tasks with no `failed` callback of their own
    _posted = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._running: dict[str, tuple[_Request, threading.Thread]] = {}
        self._waiting: dict[str, _Request] = {}
        self._closed = False
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def submit(
        self,
        key: str,
        work: Callable[[Task], T],
        done: Callable[[T], None],
        *,
        failed: Callable[[GatescopeError], None] | None = None,
        partial: Callable[[Any], None] | None = None,
        title: str = "",
        dragging: bool = False,
    ) -> Task:
        """Run `work`, which must capture all it needs and touch no widget.

        The status bar shows tasks that have a `title`, with a button to cancel them. While
        `dragging`, the task being replaced still delivers its result if it ends soon.
        """
        task = Task(title, self._post)
        task.on_report, task.on_partial = self.changed.emit, partial
        request = _Request(task, work, done, failed or self.failed.emit)
        if key in self._running:
            self._running[key][0].task.cancel(DRAG_GRACE_SECONDS if dragging else 0.0)
            self._waiting[key] = request
        elif not self._closed:
            self._start(key, request)
        return task

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def tasks(self) -> dict[str, Task]:
        """By key, the tasks whose results are still wanted."""
        requests = {key: request for key, (request, _) in self._running.items()} | self._waiting
        return {key: item.task for key, item in requests.items() if not item.task.cancelled}

    def cancel(self, key: str | None = None) -> None:
        """Cancel one key's tasks, or all."""
        for name, (request, _) in self._running.items():
            if key in (None, name):
                request.task.cancel()
                self._waiting.pop(name, None)
        if key is None or key in self._running:
            self.changed.emit()

    def close(self) -> None:
        """Cancel everything and accept no more."""
        self._closed = True
        self.cancel()

    def join(self, seconds: float) -> bool:
        """Wait for the threads, once the window has gone. Returns whether they all ended."""
        deadline = time.monotonic() + seconds
        threads = [thread for _, thread in self._running.values()]
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0.0))
        return not any(thread.is_alive() for thread in threads)

    def _start(self, key: str, request: _Request) -> None:
        # A daemon, because compiling a kernel cannot be interrupted and must not delay quitting.
        thread = threading.Thread(target=self._run, args=(key, request), name=key, daemon=True)
        self._running[key] = (request, thread)
        thread.start()
        self.changed.emit()

    def _run(self, key: str, request: _Request) -> None:
        result: object
        try:
            with stoppable(request.task.check):
                result = request.work(request.task)
        except MemoryError:
            result = GatescopeError("There is not enough memory for this model and input.")
        except Exception as error:
            result = error
        self._post(lambda: self._finish(key, request, result))

    def _finish(self, key: str, request: _Request, result: object) -> None:
        del self._running[key]
        if key in self._waiting:
            self._start(key, self._waiting.pop(key))
        try:
            if request.task.cancelled or isinstance(result, CancelledError):
                return
            if isinstance(result, GatescopeError):
                request.failed(result)
            elif isinstance(result, Exception):
                request.failed(GatescopeError("This stopped because of a defect in Gatescope."))
                raise result
            else:
                request.done(result)
        finally:
            self.changed.emit()

    def _post(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the window has been deleted meanwhile
            self._posted.emit(callback)

    def _call(self, callback: Callable[[], None]) -> None:
        callback()
