"""Uses the real window at random. It finds its menus and controls by looking, not from a list."""

import random
import sys
import traceback
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from PySide6.QtCore import QEvent, QPoint, Qt, QThread, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QLineEdit,
    QSlider,
    QTabBar,
    QToolButton,
    QWidget,
)
from shiboken6 import isValid

from gatescope.api.jobs import examine
from gatescope.api.samples import samples
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.keys import keys_of
from gatescope.units import silencing
from gatescope_app.controllers import output_scores
from gatescope_app.views.repair.writing_dialog import OutputFileField
from gatescope_app.views.settings.fields import OPTIONS
from gatescope_app.views.settings.rows import ChoiceRow
from gatescope_app.views.signals.drawing_pad import PAUSE_MILLISECONDS, DrawingPad
from tests.support.freshness import assert_fresh
from tests.support.samples import small_copy
from tests.support.window import type_path

_TYPED = ("", "0", "1", "2", "-3", "0.05", "0.5", "12", "1e-30", "1e30", "nan", "½ <b>")
_CONTROLS = (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QSlider,
    QTabBar,
)
#: Each takes as long as a hundred other actions, so once is enough.
_SLOW = {"Light", "Dark", "Follow the System", "Switch Light and Dark", "Presentation Mode"}
_LEFT = Qt.MouseButton.LeftButton


class Monkey:
    """Acts on a window with a `ManualScheduler`.

    The seed fixes its choices, and also when work is done and time passes, so a run replays.
    """

    def __init__(self, make_window, folder, seed):
        self._make_window, self._folder = make_window, folder
        self.window = self._new_window()
        self.log, self.triggered, self.compared = [], set(), set()
        self._random = random.Random(seed)
        self._names = count()
        self._errors = []
        self._models = [small_copy(sample, folder) for sample in samples()]
        (folder / "broken.tflite").write_bytes(b"not a model")
        self._weights = {
            self.trigger_command: 30,
            self.use_control: 16,
            self.point: 10,
            self.toggle: 8,
            self.edit_weights: 3,
            self.draw_or_type: 4,
            self.drag: 7,
            self.change_view: 6,
            self.choose_arithmetic: 5,
            self.undo_or_redo: 6,
            self.open_model: 3,
            self.open_layer: 1,
            self.open_text_layer: 0.7,
            self.search_spans: 1.5,
            self.pin_and_open: 1.5,
            self.play: 2,
            self.cancel: 3,
            self.tune: 0.5,
            self.close_while_busy: 0.15,
        }

    def run(self, actions, check_every=200):
        with self._watching():
            self.open_model()
            for number in range(1, actions + 1):
                self._act()
                if number % check_every == 0:
                    self._check()
                assert not self._errors, self._errors[0]

    @property
    def controller(self):
        return self.window.controller

    def trigger_command(self):
        """Those not yet triggered come first, so that a run reaches every one."""
        commands = self.window.commands
        usable = [name for name, action in commands.items() if _is_command(name, action)]
        new = [name for name in usable if name not in self.triggered]
        name = self._pick(new or [name for name in usable if name not in _SLOW])
        self.triggered.add(name)
        self._trigger(name)

    def use_control(self, within=None):
        widgets = (within or self.window).findChildren(QWidget)
        if controls := [widget for widget in widgets if _is_usable(widget)]:
            control = self._pick(controls)
            self._note(type(control).__name__, control.accessibleName() or control.property("text"))
            self._use(control)

    def point(self):
        page = self.window.tabs.page
        start, end = self._place_in(page), self._place_in(page)
        if page.isVisible() and (target := page.childAt(start)) and not _has_popup(target):
            start, end = target.mapFrom(page, start), target.mapFrom(page, end)
            end = self._pick([start, end])
            self._note(type(target).__name__, start.toTuple(), end.toTuple())
            QTest.mousePress(target, _LEFT, pos=start)
            QTest.mouseMove(target, end)
            QTest.mouseRelease(target, _LEFT, pos=end)

    def toggle(self):
        name = f"layer{self.controller.selection.layer}.{self._pick(OPTIONS)}"
        value = self._pick([True, False, None])
        self._note(name, value)
        self.controller.edit({name: value})

    def edit_weights(self):
        if preview := self.controller.preview:
            keys = [k for k in keys_of(preview.layer.kind).values() if k.group == "parameters"]
            name, value = self._pick(keys).name, self._pick([0, 0.5, 3, 100, None])
            self._note(name, value)
            self.controller.edit({f"{preview.layer.id}.{name}": value})

    def draw_or_type(self):
        pad = self.window.findChild(DrawingPad)
        if pad is None or not pad.isVisible():
            self._trigger("Draw or Type the Input")
        elif pad.text.isVisible():
            pad.text.insertPlainText(self._pick(_TYPED))
            self._note(repr(pad.text.toPlainText()[-20:]))
        else:
            paper = pad.figure.viewport()
            start, end = self._place_in(paper), self._place_in(paper)
            self._note(start.toTuple(), end.toTuple())
            QTest.mousePress(paper, _LEFT, pos=start)
            if self._random.random() < 0.3:
                self._let_workers_on()
            QTest.mouseMove(paper, end)
            QTest.mouseRelease(paper, _LEFT, pos=end)

    def open_text_layer(self):
        self.window.files.open_sources(Sources(recipe=LayerSpec("gru", 128, 5), text="a (b)\nc"))

    def drag(self):
        if sliders := [s for s in self.window.findChildren(QSlider) if _is_usable(s)]:
            slider = self._pick(sliders)
            self._note(slider.accessibleName())
            self._use(slider)

    def change_view(self):
        name = self._pick(self.window.view_names)
        self._note(name)
        self.controller.show_view(name)

    def choose_arithmetic(self):
        name = self._pick(["precision", "precision", "target", "runtime"])
        for row in self.window.findChildren(ChoiceRow):
            if row.field.name == name and row.isVisible():
                self._use(row.choices)

    def undo_or_redo(self):
        self._trigger(self._pick(["Undo", "Undo", "Redo"]))

    def open_model(self):
        paths = self._pick(self._models)
        self._note(paths[0].name)
        self.window.files.open_paths(paths)

    def pin_and_open(self):
        """A model alone, which takes over the input if that fits."""
        self._trigger("Pin Run as A")
        model = self._pick(self._models)[0]
        self._note(model.name)
        self.window.files.open_paths([model])

    def open_layer(self):
        kind = self._pick(["lstm", "lstm", "gru", "rnn"])
        recipe = LayerSpec(kind, 3, self._pick([1, 5]), bidirectional=self._pick([False, True]))
        signal = Signal("noise", self._pick([1, 30, 3000]), 2)
        self._note(recipe, signal)
        self.window.files.open_sources(Sources(recipe=recipe, signal=signal))

    def search_spans(self):
        """Selects a span in the Units view, or goes to one that it has found."""
        controller = self.controller
        controller.show_view("units")
        if (table := self.window.view("units").matches.table).isVisible():
            self._use(table)
        else:
            controller.set_second_cursor(controller.cursor + self._random.randint(-9, 9))

    def play(self):
        self._trigger("Play")

    def cancel(self):
        self._trigger("Cancel the Work")
        if task := self.controller.main_task:
            self.controller.cancel(task)

    def tune(self):
        self._trigger("Tune")

    def close_while_busy(self):
        self.controller.run()
        self.window.close_without_asking()
        self.window = self._new_window()
        self.open_model()

    def answer_dialog(self):
        dialog = self._dialog()
        self._note(dialog.windowTitle())
        for destination in dialog.findChildren(OutputFileField):  # never outside the test's folder
            name = f"written {next(self._names)}"
            destination.entry.setText(str(self._folder / name))
        if self._random.random() < 0.2:
            dialog.reject()
        elif isinstance(dialog, QFileDialog):
            self._choose_file(dialog)
        elif self._random.random() < 0.5:
            self.use_control(dialog)
        else:
            dialog.confirm.click()

    def _new_window(self):
        window = self._make_window()
        window.resize(1000, 620)  # painting is most of the cost
        return window

    def _act(self):
        (action,) = self._random.choices(list(self._weights), list(self._weights.values()))
        action = self.answer_dialog if self._dialog() else action
        self.log.append(action.__name__)
        action()
        if popup := QApplication.activePopupWidget():
            popup.close()
        patience = self._random.random()
        if patience > 0.95 or self.controller.session is None:
            self._note("(waits)")
            while self.controller.previews.busy:
                self.controller.scheduler.wait()
            _handle_events()
        elif patience > 0.8:
            self._let_workers_on()

    def _let_workers_on(self):
        """Some of the work ends, in any order, and its results may still be on their way."""
        scheduler = self.controller.scheduler
        milliseconds = self._pick([0, 20, 20, 120, 600])
        self._note(f"({milliseconds} ms, {len(scheduler.pending)} at work)")
        scheduler.advance(milliseconds)
        for _ in range(self._random.randint(0, len(scheduler.pending))):
            scheduler.work(self._random.randrange(len(scheduler.pending)))
        if self._random.random() < 0.7:
            _handle_events()

    def _check(self):
        self.log.append("check")
        self.window.transport.pause()
        if self.controller.is_dragging:  # typing is a drag until its pause, and work waits for that
            self.controller.scheduler.advance(PAUSE_MILLISECONDS)
        self.controller.wait_until_idle()
        while dialog := self._dialog():
            dialog.reject()
            self.controller.wait_until_idle()
        self.compared.update(assert_fresh(self.window))

    def _use(self, control):
        if isinstance(control, QAbstractButton):
            control.click()
        elif isinstance(control, QComboBox):
            control.setCurrentIndex(self._random.randrange(max(control.count(), 1)))
            control.activated.emit(control.currentIndex())
            self._note(control.currentText())
        elif isinstance(control, QTabBar):
            control.setCurrentIndex(self._random.randrange(max(control.count(), 1)))
        elif isinstance(control, QAbstractSpinBox):
            control.stepBy(self._random.randint(-3, 3))
        elif isinstance(control, QSlider):
            self._slide(control)
        elif isinstance(control, QLineEdit):
            control.selectAll()
            control.insert(self._pick(_TYPED))
            self._note(repr(control.text()))
            control.editingFinished.emit()
        else:
            click = self._pick([QTest.mouseClick, QTest.mouseClick, QTest.mouseDClick])
            click(control.viewport(), _LEFT, pos=self._place_in(control.viewport()))

    def _slide(self, slider):
        slider.setSliderDown(True)
        for _ in range(self._random.randint(1, 2)):
            slider.setValue(self._random.randint(slider.minimum(), slider.maximum()))
            self._note(slider.value())
            if self._random.random() < 0.2:
                self._let_workers_on()
            if not isValid(slider):  # another model has opened meanwhile
                return
        slider.setSliderDown(False)

    def _choose_file(self, dialog):
        if dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            path = self._folder / f"saved {next(self._names)}.{dialog.defaultSuffix()}"
        elif dialog.fileMode() == QFileDialog.FileMode.Directory:
            path = self._folder
        else:
            path = self._pick(sorted(path for path in self._folder.glob("[!.]*.*")))
        self._note(path.name)
        type_path(dialog, path)

    def _dialog(self):
        shown = [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]
        return shown[-1] if shown else None

    def _trigger(self, name):
        self._note(name)
        self.window.commands[name].trigger()

    def _place_in(self, widget):
        return QPoint(*(int(self._random.random() * side) for side in widget.size().toTuple()))

    def _pick(self, choices):
        return self._random.choice(choices)

    def _note(self, *details):
        self.log[-1:] = [" ".join(map(str, [*self.log[-1:], *details]))]

    @contextmanager
    def _watching(self):
        """Collects exceptions from slots, and ends whatever would wait for a user.

        It also shrinks the background measurements, which would take most of the time.
        """

        def collect(kind, error, trace):
            self._errors.append("".join(traceback.format_exception(kind, error, trace)))

        guard = QTimer(interval=10)
        guard.timeout.connect(_end_nested_loop)
        guard.start()
        try:
            with (
                patch.object(output_scores, "MAX_EPISODES", 4),
                patch.multiple(examine, RANKING_BUDGET=1 << 14, DIAGNOSIS_BUDGET=1 << 12),
                patch.object(silencing, "_ALL_UNIT_STEPS", 1 << 16),
                patch.object(sys, "excepthook", collect),
                patch("gatescope.tuning.procedure.MAX_TRIALS", 10),
            ):
                yield
        except Exception as error:
            error.add_note("The last actions:\n" + "\n".join(self.log[-25:]))
            raise
        finally:
            guard.stop()


def _is_command(name, action):
    return action.isEnabled() and action.menu() is None and name != "Quit"


def _has_popup(widget):
    return isinstance(widget, QComboBox) or (isinstance(widget, QToolButton) and widget.menu())


def _is_usable(widget):
    if not (isinstance(widget, _CONTROLS) and widget.isVisible() and widget.isEnabled()):
        return False
    return not isinstance(widget.parent(), QAbstractSpinBox)


def _handle_events():
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def _end_nested_loop():
    blocking = QApplication.activePopupWidget() or QApplication.activeModalWidget()
    if blocking and QThread.currentThread().loopLevel():
        blocking.close()
