"""Driving the views of the diagnosis."""

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope_app.views.diagnosis.service import DiagnosisService
from tests.support.window import opened


def open_part_of_sample(window, key, folder, count=40):
    """A sample on its first few sequences, which is quicker to diagnose."""
    found, data, labels = sample(key), folder / "input.npy", folder / "labels.npy"
    np.save(data, np.load(found.input)[:count])
    np.save(labels, np.load(found.labels)[:count])
    return opened(window, Sources(model=found.model, data=data, labels=labels))


def diagnosed(window):
    """The diagnosis of what is open, run now."""
    service = DiagnosisService.of(window.controller)
    service.run()
    window.controller.wait_until_idle()
    assert service.is_current(service.diagnosed), service.failure
    return service.diagnosed.diagnosis


def view_of(window, name):
    window.controller.show_view(name)
    window.controller.wait_until_idle()
    return window.view(name)


def panel_of(window, name):
    window.docks[name].raise_()
    window.controller.wait_until_idle()
    return window.docks[name].widget().view


def cells(table, title):
    """A column's texts, from top to bottom."""
    model = table.model()
    titles = [model.headerData(k, Qt.Orientation.Horizontal) for k in range(model.columnCount())]
    return [model.index(line, titles.index(title)).data() for line in range(model.rowCount())]


def grip_of(view, signal, name):
    return next(grip for grip in view.plots[signal].grips if grip.limit.name == name)


def drag(view, signal, name, *values, release=True):
    """Drag a limit through these values with the mouse."""
    plot, grip = view.plots[signal], grip_of(view, signal, name)
    QTest.mousePress(grip, Qt.MouseButton.LeftButton, pos=grip.rect().center())
    for value in values:
        at = QPointF(float(plot.axis.at(value)), grip.geometry().center().y()).toPoint()
        QTest.mouseMove(grip, grip.mapFromParent(at))
        view.controller.wait_until_idle()
    if release:
        QTest.mouseRelease(grip, Qt.MouseButton.LeftButton)
        view.controller.wait_until_idle()
    return grip
