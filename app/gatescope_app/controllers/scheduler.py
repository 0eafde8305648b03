"""The window's clock, timers and threads, in one object so that a test can replace them."""

import threading
import time
from collections.abc import Callable

from PySide6.QtCore import QCoreApplication, QEventLoop, QObject, QTimer


class Scheduler:
    """Real time and real threads. Whatever depends on either goes through here."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []

    def now(self) -> float:
        """In seconds, from no moment in particular."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Hold the calling worker."""
        time.sleep(seconds)

    def timer(
        self, owner: QObject, milliseconds: int, fire: Callable[[], object], repeats: bool = False
    ) -> QTimer:
        """A timer that has yet to be started."""
        timer = QTimer(owner, singleShot=not repeats, interval=milliseconds)
        timer.timeout.connect(fire)
        return timer

    def spawn(self, name: str, run: Callable[[], None]) -> None:
        # A daemon, because compiling a kernel cannot be interrupted and must not delay quitting.
        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self._threads = [*(other for other in self._threads if other.is_alive()), thread]

    def wait(self) -> None:
        """Handle events, after waiting for one if there is none."""
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def join(self, seconds: float) -> None:
        """Wait at most this long for the threads, once the window has gone."""
        deadline = self.now() + seconds
        for thread in self._threads:
            thread.join(max(deadline - self.now(), 0.0))
