"""Drives the window, started as the command starts it, through a scenario."""

import time
import traceback

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import Settings
from gatescope_app.window.launch import run_window

SIZE = 1600, 1000
#: Long enough for the views to ask for detail, and for the automatic diagnosis to start.
REST_MILLISECONDS = 700


def drive(scenario):
    def play(window):
        try:
            window.resize(*SIZE)
            scenario(window)
        except Exception:
            traceback.print_exc()  # the window would show it in a dialog, and wait
        window.close_without_asking()

    run_window(lambda window: QTimer.singleShot(0, lambda: play(window)))


def clocks():
    return time.perf_counter(), time.process_time()


def since(start):
    return [now - then for now, then in zip(clocks(), start, strict=True)]


def wait_for(condition):
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def rest(controller):
    controller.wait_until_idle(3600)
    loop = QEventLoop()
    QTimer.singleShot(REST_MILLISECONDS, loop.quit)
    loop.exec()
    controller.wait_until_idle(3600)


def start_run(window, steps, units):
    """An int8 LSTM of 40 inputs beside its float reference, on noise."""
    sources = Sources(recipe=LayerSpec(inputs=40, units=units), signal=Signal("noise", steps, 1))
    window.controller.open(sources, Settings(precision="int8"))


def finish_run(window, steps, units):
    start_run(window, steps, units)
    rest(window.controller)
    assert window.controller.preview.recording.filled == steps, window.controller.failure
    return window.controller
