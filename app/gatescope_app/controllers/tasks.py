"""Work off the UI thread. Callbacks always run on the UI thread."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from gatescope.errors import CancelledError, GatescopeError
from gatescope.util.child import own_child
from gatescope.util.progress import TimeLeft, stoppable
from gatescope_app.controllers.scheduler import Scheduler

T = TypeVar("T")

REPORT_SECONDS = 0.05
#: A result that takes longer is shown while it fills in, this often.
PUBLISH_SECONDS = 0.2
#: How long work may go on after a drag has moved past it. Without this, a steady drag would
#: cancel every run and show nothing until it stopped.
GRACE_SECONDS = 0.25


class Task:
    """One piece of work. It is a `Progress`: calling it reports and cancels."""

    def __init__(
        self, title: str, now: Callable[[], float], post: Callable[[Callable[[], None]], None]
    ) -> None:
        self.title = title
        self.share = 0.0
        self.activity = ""
        self.time_left = ""  # in words, once it is known
        self._estimate = TimeLeft()
        self.on_report: Callable[[], None] = _nothing  # called on the worker
        self.on_partial: Callable[[Any], None] | None = None
        self._now, self._post = now, post
        self._deadline, self._reported = math.inf, -math.inf
        self._published: float | None = None

    @property
    def cancelled(self) -> bool:
        return self._now() >= self._deadline

    def cancel(self, after: float = 0.0) -> None:
        self._deadline = min(self._deadline, self._now() + after)

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError("cancelled")

    def __call__(self, share: float, activity: str) -> None:
        self.check()
        is_news = activity != self.activity or self._now() > self._reported + REPORT_SECONDS
        self.share, self.activity = share, activity
        if is_news:
            self.time_left = self._estimate.after(share, self._now())
            self._reported = self._now()
            self.on_report()

    def publish(self, value: object) -> None:
        """Hand an unfinished result to the `partial` callback."""

        def deliver() -> None:
            if self.on_partial and not self.cancelled:
                self.on_partial(value)

        self._post(deliver)

    def publish_if_slow(self, value: object) -> None:
        """As `publish`, for a result that grows all the time: at most every PUBLISH_SECONDS."""
        if self._published is None:
            self._published = self._now()
        if self._now() >= self._published + PUBLISH_SECONDS:
            self._published = self._now()
            self.publish(value)


@dataclass(frozen=True)
class _Submission:
    task: Task
    work: Callable[[Task], Any]
    done: Callable[[Any], None]
    failed: Callable[[GatescopeError], None]
    cancelled: Callable[[], None]


def _nothing() -> None:
    pass


class TaskQueue(QObject):
    """Runs one task at a time for each name; a newer task replaces the older one.

    A replaced task calls nothing back. An exception that is not a `GatescopeError` is raised
    again on the UI thread, after `failed` has had the chance to remove outdated results.
    """

    changed = Signal()  # a task started, advanced or ended
    failed = Signal(GatescopeError)  # from tasks with no `failed` callback of their own
    drag_ended = Signal()
    _posted = Signal(object)

    def __init__(self, scheduler: Scheduler, parent: QObject | None = None, name: str = "") -> None:
        """With a `name`, its tasks never wait for another queue's call to a native runtime."""
        super().__init__(parent)
        self._name = name
        self.scheduler = scheduler
        self.is_dragging = False
        self._running: dict[str, _Submission] = {}
        self._waiting: dict[str, _Submission] = {}
        self._closed = False
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def submit(
        self,
        name: str,
        work: Callable[[Task], T],
        done: Callable[[T], None],
        *,
        failed: Callable[[GatescopeError], None] | None = None,
        partial: Callable[[Any], None] | None = None,
        progressed: Callable[[], None] = _nothing,
        cancelled: Callable[[], None] = _nothing,
        title: str = "",
        with_grace: bool = False,
    ) -> Task:
        """Run `work`, which must capture all it needs and touch no widget.

        The status bar shows tasks that have a `title`, with a button to cancel them. `with_grace`,
        the task being replaced still delivers its result if it ends soon.
        """
        task = Task(title, self.scheduler.now, self._post)

        def show_progress() -> None:
            if not task.cancelled:
                progressed()
                self.changed.emit()

        task.on_report, task.on_partial = lambda: self._post_news(show_progress), partial
        submission = _Submission(task, work, done, failed or self.failed.emit, cancelled)
        if self._closed:
            return task
        if name in self._running:
            self._running[name].task.cancel(GRACE_SECONDS if with_grace else 0.0)
            self._waiting[name] = submission
        else:
            self._start(name, submission)
        # Later: a plot may submit while it is painted, and a progress bar repaints at once.
        self._post_news(self.changed.emit)
        return task

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def tasks(self) -> dict[str, Task]:
        """By name, the tasks whose results are still wanted."""
        return {name: submission.task for name, submission in self._wanted().items()}

    def set_dragging(self, is_dragging: bool) -> None:
        has_ended, self.is_dragging = self.is_dragging and not is_dragging, is_dragging
        if has_ended:
            self.drag_ended.emit()

    def withdraw(self, name: str, *, with_grace: bool = False) -> None:
        """Stop a name's tasks, as replacing them would."""
        if name in self._running:
            self._running[name].task.cancel(GRACE_SECONDS if with_grace else 0.0)
            self._waiting.pop(name, None)
            self._post_news(self.changed.emit)  # later, since a successor mostly follows at once

    def cancel(self, name: str | None = None) -> None:
        """Stop one name's tasks, or all, and call their `cancelled`."""
        stopped = {key: item for key, item in self._wanted().items() if name in (None, key)}
        for key in stopped:
            self.withdraw(key)
        for submission in stopped.values():
            submission.cancelled()
        if stopped:
            self.changed.emit()

    def close(self) -> None:
        """Stop everything, with no callback, and accept no more."""
        self._closed = True
        for name in self._running:
            self.withdraw(name)

    def _wanted(self) -> dict[str, _Submission]:
        newest = self._running | self._waiting
        return {name: item for name, item in newest.items() if not item.task.cancelled}

    def _start(self, name: str, submission: _Submission) -> None:
        self._running[name] = submission
        self.scheduler.spawn(name, lambda: self._run(name, submission))

    def _run(self, name: str, submission: _Submission) -> None:
        result: object
        try:
            with stoppable(submission.task.check), own_child(self._name):
                submission.task.check()
                result = submission.work(submission.task)
        except MemoryError:
            result = GatescopeError("There is not enough memory for this model and input.")
        except Exception as error:
            result = error
        self._post(lambda: self._finish(name, submission, result))

    def _finish(self, name: str, submission: _Submission, result: object) -> None:
        del self._running[name]
        if name in self._waiting:
            self._start(name, self._waiting.pop(name))
        try:
            if submission.task.cancelled:
                return
            if isinstance(result, CancelledError):
                submission.cancelled()
            elif isinstance(result, GatescopeError):
                submission.failed(result)
            elif isinstance(result, Exception):
                submission.failed(GatescopeError("This stopped because of a defect in Gatescope."))
                raise result
            else:
                submission.done(result)
        finally:
            self.changed.emit()

    def _post_news(self, callback: Callable[[], None]) -> None:
        if not self.is_dragging:  # no progress shows then, and a busy UI thread slows the work
            self._post(callback)

    def _post(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the window has been deleted meanwhile
            self._posted.emit(callback)

    def _call(self, callback: Callable[[], None]) -> None:
        callback()
