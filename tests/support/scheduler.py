"""A scheduler with no threads and no real time, so that a test replays exactly."""

from collections import deque

from PySide6.QtCore import QCoreApplication, QObject, Signal
from shiboken6 import isValid

from gatescope_app.controllers.scheduler import Scheduler


class ManualScheduler(Scheduler):
    """Work runs on the test's thread, and time passes, only when the test says so or waits."""

    def __init__(self):
        super().__init__()
        self.pending = deque()  # work that has been spawned and has not run
        self.is_working = False
        self.deadlines = {}  # of the active timers, in the order in which they were started
        self._milliseconds = 0
        self._has_posted = False

    def now(self):
        return self._milliseconds / 1000

    def sleep(self, seconds):
        self._milliseconds += round(1000 * seconds)

    def timer(self, owner, milliseconds, fire, repeats=False):
        timer = _ManualTimer(self, owner, milliseconds, repeats)
        timer.timeout.connect(fire)
        return timer

    def spawn(self, name, run):
        self.pending.append(run)

    def wait(self):
        """Deliver what is posted, then do the oldest work; with neither, go to the next timer."""
        if not self.pending and not self._has_posted and self.deadlines:
            self.advance(min(self.deadlines.values()) - self._milliseconds)
        self._has_posted = False
        QCoreApplication.processEvents()
        if self.pending:
            self.work()

    def work(self, index=0):
        """Run one piece of work. Its callbacks follow with the next events."""
        run = self.pending[index]
        del self.pending[index]
        self.is_working = self._has_posted = True
        try:
            run()
        finally:
            self.is_working = False

    def advance(self, milliseconds):
        """Let time pass, firing each timer at its moment."""
        end = self._milliseconds + max(milliseconds, 0)
        while self.deadlines:
            timer = min(self.deadlines, key=self.deadlines.get)
            if self.deadlines[timer] > end:
                break
            self._milliseconds = max(self._milliseconds, self.deadlines.pop(timer))
            if isValid(timer):
                if timer.repeats:
                    timer.start()
                timer.timeout.emit()
        self._milliseconds = max(self._milliseconds, end)

    def start(self, timer):
        self.deadlines.pop(timer, None)
        self.deadlines[timer] = self._milliseconds + timer.interval()


class _ManualTimer(QObject):
    """The part of a QTimer that the window uses."""

    timeout = Signal()

    def __init__(self, scheduler, owner, milliseconds, repeats):
        super().__init__(owner)
        self._scheduler, self._milliseconds, self.repeats = scheduler, milliseconds, repeats

    def interval(self):
        return self._milliseconds

    def start(self):
        self._scheduler.start(self)

    def stop(self):
        self._scheduler.deadlines.pop(self, None)

    def isActive(self):
        return self in self._scheduler.deadlines
