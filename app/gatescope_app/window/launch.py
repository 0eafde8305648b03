"""Starts Qt, or says what it lacks. Qt is imported only inside these functions."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gatescope.errors import GatescopeError
from gatescope.util import child
from gatescope.util.files import bundled
from gatescope_app.exit_status import BAD_INPUT
from gatescope_app.models.preferences import read_preferences
from gatescope_app.window.first_start import compile_ahead
from gatescope_app.window.heap import release_memory, share_one_heap

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from gatescope_app.window.main import MainWindow

QT_PACKAGES = """Qt needs some system libraries. Install them with
  Debian, Ubuntu:  sudo apt install libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 \\
                     libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
  Fedora:          sudo dnf install libglvnd-egl libglvnd-glx fontconfig dbus-libs \\
                     libxkbcommon-x11 xcb-util-cursor xcb-util-wm xcb-util-keysyms"""
WITHOUT_WINDOW = "The commands need no display: see `gatescope --help`."
#: How long cancelled jobs may take to remove their half-written files after the window has gone.
QUIT_SECONDS = 3.0


class DisplayError(GatescopeError):
    """The window cannot be shown on this machine."""


def start_qt(offscreen: bool = False) -> QApplication:
    if offscreen:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        if sys.platform == "win32":  # where that platform finds no fonts by itself
            fonts = Path(os.environ.get("WINDIR", "C:/Windows"), "Fonts")
            os.environ.setdefault("QT_QPA_FONTDIR", str(fonts))
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise DisplayError(
            "there is no display: neither DISPLAY nor WAYLAND_DISPLAY is set. "
            f"Over SSH, connect with `ssh -X`.\n{WITHOUT_WINDOW}"
        )
    try:
        from PySide6.QtCore import qInstallMessageHandler
        from PySide6.QtGui import QIcon
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise DisplayError(f"Qt cannot be loaded: {error}\n{QT_PACKAGES}") from error
    app = QApplication.instance()
    if not isinstance(app, QApplication):
        app = _new_application()
    if offscreen:  # that platform warns of every window feature that it lacks
        qInstallMessageHandler(lambda *_: None)
    app.setApplicationName("Gatescope")
    app.setWindowIcon(QIcon(str(bundled("resources") / "icon.svg")))
    return app


def run_window(open_first: Callable[[MainWindow], None]) -> NoReturn:
    """Paint the window, and only then load the plots' libraries and start opening."""
    share_one_heap()
    compile_ahead()
    app = start_qt()
    child.start()  # the child loads its libraries while this process loads its own
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Each Qt call may hand over the GIL; the UI thread must get it back well within a frame.
    sys.setswitchinterval(0.0005)
    with collect_garbage_on_ui_thread():
        window = _new_window(open_first)
        status = app.exec()
        window.controller.scheduler.join(QUIT_SECONDS)
        child.stop()
        # All is saved. Python's own ending is slow, and may crash under a compiler that still runs.
        sys.stdout.flush()
        os._exit(status)


def _new_window(open_first: Callable[[MainWindow], None]) -> MainWindow:
    from PySide6.QtCore import QTimer

    from gatescope_app.dialogs.crash import CrashReporter
    from gatescope_app.widgets import theme
    from gatescope_app.window.main import MainWindow

    preferences = read_preferences()
    theme.manager().set_mode(preferences.theme)
    window = MainWindow(preferences)
    sys.excepthook = CrashReporter(window)

    def finish_starting() -> None:
        open_first(window)
        gc.freeze()  # the modules loaded so far stay for good, so collections can skip them

    def tidy() -> None:
        if not window.controller.is_dragging:  # drawing makes a session at every move
            QTimer.singleShot(0, release_memory)

    window.controller.session_changed.connect(tidy)
    window.painted.connect(lambda: window.load_features(finish_starting))
    window.show()
    return window


@contextmanager
def collect_garbage_on_ui_thread() -> Iterator[None]:
    """A collection on a worker would destroy plot items there, which Qt does not allow."""
    from PySide6.QtCore import QTimer

    def collect() -> None:
        for generation in (2, 1, 0):
            if gc.get_count()[generation] > gc.get_threshold()[generation]:
                gc.collect(generation)
                return

    gc.disable()
    timer = QTimer(interval=500)
    timer.timeout.connect(collect)
    timer.start()
    try:
        yield
    finally:
        timer.stop()
        gc.enable()


def _new_application() -> QApplication:
    """Qt aborts the process when it cannot reach a screen, so its last words are caught."""
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    warnings: list[str] = []

    def listen(kind: QtMsgType, _: object, message: str) -> None:
        if kind != QtMsgType.QtFatalMsg:
            warnings.append(f"  {message}")
            return
        said = "\n".join(warnings)
        advice = f"Check that the display can be reached. If it can:\n{QT_PACKAGES}"
        text = f"gatescope: the window cannot open. Qt says:\n{said}\n{advice}\n{WITHOUT_WINDOW}"
        print(text, file=sys.stderr, flush=True)
        os._exit(BAD_INPUT)

    previous = qInstallMessageHandler(listen)
    app = QApplication(sys.argv[:1])
    qInstallMessageHandler(previous)
    return app
