import gc

import pytest
from PySide6.QtCore import QEvent

from gatescope_app.models.preferences import Preferences
from gatescope_app.widgets import theme
from gatescope_app.window.launch import collect_garbage_on_ui_thread
from gatescope_app.window.main import MainWindow
from tests.support.scheduler import ManualScheduler


@pytest.fixture(autouse=True)
def config_folder(tmp_path, monkeypatch):
    """No test reads or writes the user's own settings."""
    folder = tmp_path / "config"
    monkeypatch.setenv("GATESCOPE_CONFIG", str(folder))
    return folder


@pytest.fixture
def make_window(qapp, qtbot):
    """Makes shown windows with every feature, and closes them whatever state they are in.

    Their work and timers are a `ManualScheduler`'s, unless another is given.
    """
    windows = []

    def make(preferences=None, scheduler=None):
        window = MainWindow(preferences or Preferences(), scheduler or ManualScheduler())
        windows.append(window)
        window.resize(1280, 720)
        window.install_features()
        window.show()
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        return window

    theme.manager().set_mode("light")
    gc.freeze()  # as at launch: a window's full collections skip what earlier tests compiled
    with collect_garbage_on_ui_thread():
        yield make
        for window in windows:
            window.close_without_asking()
            window.controller.wait_until_idle()
            window.deleteLater()
        qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
    gc.unfreeze()
    theme.manager().set_font_scale(1.0)


@pytest.fixture
def window(make_window):
    """With nothing open; see `tests.support.window` for opening something."""
    return make_window()
