"""Driving the real window."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QPushButton

from gatescope.api.samples import sample
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope_app.dialogs.prompts import Question
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.settings.panel import ModelPanel


def opened(window, sources, *arguments, diagnose=False):
    """Open the sources, wait for the run, and return the controller.

    A small built layer is diagnosed after each change, as in a user's window. Anything else would
    take seconds each time, so it is only if `diagnose`.
    """
    is_small = sources.recipe and (sources.signal is None or (sources.signal.steps or 0) <= 200)
    if not (diagnose or is_small):
        diagnose_only_when_asked(window)
    controller = window.controller
    controller.open(sources, *arguments)
    controller.wait_until_idle()
    assert controller.preview, controller.failure or window.stage.banner.message.text()
    return controller


def open_sample(window, key="lstm"):
    return opened(window, Sources.of_sample(sample(key)))


def diagnose_only_when_asked(window):
    DiagnosisService.of(window.controller).set_automatic(False)


def wait(window, milliseconds):
    """Let time pass in frames, with all the work that each sets off."""
    for _ in range(0, milliseconds, 33):
        window.controller.scheduler.advance(33)
        window.controller.wait_until_idle()


def open_layer(window, steps=30, sequences=3, **recipe):
    """A built layer: quick, and it needs no native runtime."""
    signal = Signal("noise", steps, sequences)
    return opened(window, Sources(recipe=LayerSpec(**recipe), signal=signal))


def field(window, name):
    """A row of the model panel, such as "layer0.cifg" or "precision"."""
    return window.findChild(ModelPanel).form.row(name)


def shown_docks(window):
    return {name for name, dock in window.docks.items() if not dock.isHidden()}


def dialog(window, kind):
    """The one visible dialog of a class."""
    (shown,) = (found for found in window.findChildren(kind) if found.isVisible())
    return shown


def answer(window, text):
    """Click a button of the question that is showing, and wait for what follows."""
    buttons = dialog(window, Question).findChildren(QPushButton)
    (chosen,) = (button for button in buttons if button.text() == text)
    chosen.click()
    window.controller.wait_until_idle()


def type_path(chooser, path):
    chooser.findChild(QLineEdit, "fileNameEdit").setText(str(path))
    chooser.accept()


def choose(window, path):
    """Answer the file chooser that is showing, and wait for what follows."""
    type_path(dialog(window, QFileDialog), path)
    window.controller.wait_until_idle()


def banner(window):
    """The message above the views, if there is one."""
    shown = window.stage.banner
    return shown.message.text() if shown.isVisible() else ""


def recorded(controller, signal="output"):
    """[step, unit] of a short run, in its own dtype: what the plots are drawn from."""
    track = controller.preview.recording.variant
    return track.trace(0, track.at(0).stop)[signal][0].copy()


def press(window, key, modifier=Qt.KeyboardModifier.NoModifier):
    """A key as the user presses it: to whatever has the focus, shortcuts included."""
    QTest.keyClick(window.windowHandle(), key, modifier)
    window.controller.wait_until_idle()


def drop(window, *paths):
    content = QMimeData()
    content.setUrls([QUrl.fromLocalFile(path) for path in paths])
    buttons, keys = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, content, buttons, keys))
    window.controller.wait_until_idle()
