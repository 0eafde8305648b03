"""Whether a window at rest shows the data that a new window would, given the same workspace."""

import hashlib
from collections import Counter
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QSpinBox,
    QToolBar,
    QTreeWidget,
    QTreeWidgetItemIterator,
    QWidget,
)

from gatescope.run.experiment import Experiment
from gatescope_app.views.cell.canvas import Canvas
from gatescope_app.views.cell.stage_list import ListHead
from gatescope_app.views.diagnosis.causes import CausesView
from gatescope_app.views.diagnosis.matrix import WeightMapPlot
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.model.canvas import OutlineCanvas
from gatescope_app.views.signals.drawing_pad import DrawingPad
from gatescope_app.views.signals.maps import SignalMap
from gatescope_app.views.signals.pin_bar import PinBar
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.units.text import ColouredText
from gatescope_app.widgets.controls import Section, Segments
from gatescope_app.widgets.plot_stack import MapLane, PlotStack
from gatescope_app.widgets.small_chart import SmallChart
from gatescope_app.widgets.table import Table
from gatescope_app.window.main import MainWindow
from tests.support.scheduler import ManualScheduler

BARS = ("status bar", "toolbar")
#: What has something to say while the model is refused.
_JUDGING = ("status bar", "model panel")
_WITHOUT_PREVIEW = ("model panel", "support panel")


def parts_of(window):
    return [*BARS, *window.view_names, *(f"{name} panel" for name in window.docks)]


def assert_fresh(window, parts=None):
    """Compare some parts, or all, with a new window's. Returns the names of those compared.

    Both windows might be wrong alike, so the Gates view is also held against the engine.
    """
    controller = window.controller
    _rest(window)
    parts = parts or parts_of(window)
    if (preview := controller.preview) is None:
        assert controller.failure or controller.session is None, "nothing is shown, for no reason"
        parts = [part for part in parts if part in _WITHOUT_PREVIEW and controller.session]
    else:
        assert preview.session is controller.session
        assert preview.settings == controller.settings
        assert preview.place == controller.selection.place
        _ask_for_a_withheld_diagnosis(window)
    # Those in sight come first, since showing a part again might mend it.
    # Last come those that take their figures from a diagnosis that the others may start.
    parts = sorted(parts, key=lambda part: (part in _JUDGING, not _is_in_sight(window, part)))
    with _layout_restored(window):
        found, sizes = {}, {}
        for part in parts:
            if part in _JUDGING:
                _renew_an_unwatched_diagnosis(window)
            widget = _shown(window, part)
            found[part] = shown_data(widget)
            sizes |= {one: one.size() for one in (widget, *widget.findChildren(PlotStack))}
        with _new_window_like(window) as new:
            if preview is None and (new.controller.preview or new.controller.session is None):
                return []  # the run was cancelled, or the edits no longer fit the sources
            expected = {}
            for part in parts:
                widget = _shown(new, part)
                if part not in BARS:
                    _copy_choices(_view(window, part), widget, sizes)
                    _rest(new)
                expected[part] = shown_data(widget)
            strips = _strips(window), _strips(new)
        stale = [part for part in parts if found[part] != expected[part]]
        assert not stale, "\n".join(_difference(p, found[p], expected[p]) for p in stale)
        assert preview is None or strips[0] == strips[1], _difference("a strip", *strips)
        if "gates" in parts:
            _shown(window, "gates")
            _compare_maps(window, *_fresh_traces(preview))
    return parts


def shown_data(root):
    """Every text, table row and plotted value in sight within a widget, in no order."""
    if isinstance(root, QToolBar):  # its figures, also those that a narrow window folds away
        boxes = root.findChildren(QSpinBox)
        return Counter(f"{box.accessibleName()}: {box.value()} of {box.maximum()}" for box in boxes)
    widgets = (widget for widget in root.findChildren(QWidget) if widget.isVisibleTo(root))
    return Counter(
        f"{widget.accessibleName() or type(widget).__name__}: {item!r}"
        for widget in widgets
        if not _is_passing(widget)
        for item in _data_of(widget)
    )


def _strips(window):
    """What stands below the views, at times: the drawn input and the pins."""
    strips = (*window.findChildren(DrawingPad), *window.findChildren(PinBar))
    return sum((shown_data(strip) for strip in strips if strip.isVisible()), Counter())


def _data_of(widget):
    if isinstance(widget, PlotStack):
        widget.settle()
        yield widget.timeline.marked_steps, widget.time_axis.name_of(1)
        for lane in widget.lanes:
            texts = lane.title, lane.edits, lane.message, lane.notes(widget.timeline.cursor)
            yield *texts, _plotted(lane)
    elif isinstance(widget, WeightMapPlot):
        yield widget.message, widget.matrix and _digest(widget.matrix.values)
    elif isinstance(widget, SmallChart):
        yield from (widget.accessibleDescription(), *widget.plotted_rows())
    elif isinstance(widget, Canvas):
        yield from (widget.snapshot.place, widget.snapshot.note, *widget.snapshot.values.items())
    elif isinstance(widget, OutlineCanvas):
        yield from (widget.current, widget.is_stale, *widget.captions.values())
        yield from (card.tip for card in widget.cards)
    elif isinstance(widget, ColouredText):
        yield from (widget.accessibleDescription(), *widget.plotted_rows())
    elif isinstance(widget, ListHead):
        yield widget.title
    elif isinstance(widget, QTreeWidget):
        for at in QTreeWidgetItemIterator(widget):
            yield at.value().text(0), at.value().text(1), at.value() is widget.currentItem()
    elif isinstance(widget, Table):
        yield from (widget.row, *enumerate(widget.plotted_rows()))
    elif isinstance(widget, QAbstractItemView) and not isinstance(widget, QHeaderView):
        model = widget.model()
        yield from ((row, model.index(row, 0).data()) for row in range(model.rowCount()))
    elif isinstance(widget, QAbstractButton):
        yield widget.text(), widget.isChecked(), widget.isEnabled()
    elif isinstance(widget, QComboBox):
        yield widget.currentText()
    elif isinstance(widget, QLabel | QLineEdit):
        yield widget.text()


def _plotted(lane):
    if isinstance(lane, MapLane):
        return _digest(lane.picture.values), _digest(lane.order), lane.marked_row()
    curves = [(curve.name, _digest(curve.data.values)) for curve in lane.series()]
    return curves, getattr(lane, "guides", ())


def _digest(array):
    return array.shape, hashlib.sha1(np.ascontiguousarray(array)).hexdigest()[:8]


def _is_passing(widget):
    """Whether it tells of what the user last did, and not of the workspace."""
    is_refusal = widget is getattr(widget.parent(), "problem", None)
    return is_refusal or widget is widget.window().status.readout


def _difference(part, found, expected):
    shows, lacks = (list(a - b)[:6] for a, b in ((found, expected), (expected, found)))
    return "\n".join([f"{part} was stale. It shows", *shows, "in place of", *lacks])


def _rest(window):
    for _ in range(2):  # a plot asks the workers for more when it pulls its data
        window.controller.wait_until_idle()
        for stack in window.findChildren(PlotStack):
            if stack.isVisible():
                stack.settle()
    window.controller.wait_until_idle()


def _ask_for_a_withheld_diagnosis(window):
    """An old diagnosis rightly stays on show, marked, where the user has stopped the new one."""
    service = DiagnosisService.of(window.controller)
    is_kept_old = service.ranked and not (
        service.is_automatic or service.is_current(service.diagnosed)
    )
    if service.is_stopped or is_kept_old:
        service.run()
        _rest(window)


def _renew_an_unwatched_diagnosis(window):
    """The new window is diagnosed if this one ever was, and then judges the diagnosis's sample."""
    service = DiagnosisService.of(window.controller)
    if service.diagnosed and not service.is_current(service.diagnosed):
        service.run()


def _view(window, part):
    name = part.removesuffix(" panel")
    return window.view(name) if name == part else window.dock_view(name)


def _is_in_sight(window, part):
    return part in BARS or _view(window, part).isVisible()


def _shown(window, part):
    """A part, brought into sight and to rest."""
    if part in BARS:
        return window.status if part == "status bar" else window.toolbar
    if part in window.view_names:
        window.controller.show_view(part)
    else:
        dock = window.docks[part.removesuffix(" panel")]
        dock.show()
        dock.raise_()
    _rest(window)
    if part == "units":  # what the user stopped or walked away from rightly stays as it was
        window.view(part).results.end_visit()
        window.view(part).results.resume()
        _rest(window)
    assert _view(window, part).isVisible(), part
    return _view(window, part)


def _copy_choices(old, new, sizes):
    """What the user chose within a view, and the sizes that its plots were pooled for."""

    def pairs(kind):
        return zip(old.findChildren(kind), new.findChildren(kind), strict=False)

    new.setFixedSize(sizes[old])
    if isinstance(old, CausesView) and old.swap.text() != new.swap.text():
        new.swap.click()
    for theirs, ours in pairs(Section):
        ours.header.setChecked(theirs.header.isChecked())
    for theirs, ours in pairs(Segments):
        for value, button in theirs.buttons.items():
            if button.isChecked() and not ours.buttons[value].isChecked():
                ours.buttons[value].click()
    for theirs, ours in pairs(Table):
        new.controller.wait_until_idle()
        ours.sort(*theirs.sorting)
        if theirs.row not in (None, ours.row) and theirs.row in ours.order:
            ours.selectRow(ours.order.tolist().index(theirs.row))
    for theirs, ours in pairs(PlotStack):
        ours.setFixedSize(sizes[theirs])
        if theirs.enlarged and len(theirs.lanes) == len(ours.lanes):
            ours.toggle_enlarged(ours.lanes[theirs.lanes.index(theirs.enlarged)])


@contextmanager
def _layout_restored(window):
    view, layout = window.controller.workspace.view, window.saveState()
    yield
    window.controller.show_view(view)
    window.restoreState(layout)


@contextmanager
def _new_window_like(window):
    """It reads the files again, so it shares no cache that is keyed by the model."""
    new = MainWindow(scheduler=ManualScheduler())
    new.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
    new.install_features()
    try:
        _open_like(window.controller, new.controller)
        new.resize(window.size())
        new.show()
        _rest(new)
        yield new
    finally:
        new.close_without_asking()
        new.controller.wait_until_idle()
        new.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def _open_like(old, new):
    DiagnosisService.of(new).set_automatic(False)
    new.is_teaching = old.is_teaching
    new.open(old.workspace.sources, old.settings, old.selection)
    new.wait_until_idle()
    if new.preview is None:
        return
    new.pin_runs([pin.run for pin in old.pins])
    new.wait_until_idle()
    PlotState.of(new).set(**asdict(PlotState.of(old).options))
    new.set_markers(old.markers)
    new.keep_units(old.kept_units)
    new.set_arrangements(old.arrangements)
    new.set_cursor(old.cursor)
    new.set_second_cursor(old.second_cursor)
    new.set_time_range(*old.time_range)
    if results := DiagnosisService.of(old).diagnosed:
        DiagnosisService.of(new).run(whole=results.diagnosed.is_whole)
    new.wait_until_idle()


def _fresh_traces(preview):
    session, settings = preview.session, preview.settings
    read = session.experiment.calibrated_on.data  # under any drawing
    calibrated = Experiment(session.model, read, session.reference, session.sources.state)
    experiment = calibrated.on_part(session.data)
    variants = experiment.variant(settings), experiment.reference(settings)
    runs = (experiment.run(variant, [preview.episode]) for variant in variants)
    return [run.traces[preview.layer.index] for run in runs]


def _compare_maps(window, subject, reference):
    controller = window.controller
    preview = controller.preview
    row = preview.sequence % preview.session.data.rows * preview.rows + preview.row
    ours, theirs = subject.real("output")[row], reference.real("output")[row]
    last = preview.recording.steps - 1
    preview.recording.load(last)
    reading = preview.recording.reading("output", last, 0)
    np.testing.assert_equal((reading.variant, reading.reference), (ours[-1, 0], theirs[-1, 0]))
    showing = PlotState.of(controller).options.showing
    if showing not in ("subject", "reference", "error"):
        return
    lanes = [lane for lane in window.view("gates").figure.lanes if type(lane) is SignalMap]
    unpooled = [lane for lane in lanes if (lane.picture.span, lane.picture.units) == (1, 1)]
    for lane in unpooled:
        ours, theirs = subject.real(lane.signal)[row], reference.real(lane.signal)[row]
        expected = {"subject": ours, "reference": theirs, "error": ours - theirs}[showing]
        picture = lane.picture
        shown = expected[picture.start : picture.stop, lane.order]
        np.testing.assert_array_equal(picture.values, shown, lane.signal)
