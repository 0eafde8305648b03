"""The strip below the views in which the input is drawn or typed. It shows while there is one."""

import re
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QSizePolicy, QSpinBox, QWidget

from gatescope.data import DrawnInput
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import quoted
from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.views.signals.drawing_lane import HINT, DrawingLane, Pen, feature_names
from gatescope_app.views.signals.state import PlotState
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, button, column, named, row, tooltip
from gatescope_app.widgets.controls import Chooser
from gatescope_app.widgets.plot_stack import PlotStack, Pointer
from gatescope_app.widgets.theme import GAP, SPACE

#: Keys that follow one another within this time are one step to undo.
PAUSE_MILLISECONDS = 800
_LANE_HEIGHT = 78
#: What a number looks like while it is still being typed.
_UNFINISHED = re.compile(r"(?<![^\s,;])[-+.]{1,2}$|(?<=[\d.])e[-+]?$", re.IGNORECASE)
_VALUES_TIP = (
    "Numbers with spaces between them. They take the place of this feature's values from the "
    "cursor on, as you type. Enter moves the cursor past them."
)


class DrawingPad(View):
    needs_preview = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.setAccessibleName("Your input")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._state = state = PlotState.of(controller)
        self._pause = controller.scheduler.timer(self, PAUSE_MILLISECONDS, self._end_stroke)
        #: While numbers are typed: what lies under them, and their first step.
        self._under: tuple[DrawnInput, int] | None = None
        self._is_drawing = False
        self.lane = DrawingLane(state)
        self.figure = PlotStack(controller, "drawing", has_axis=False)
        self.figure.setAccessibleName("The drawn input")
        self.figure.set_lanes([self.lane])
        Pointer(self.figure).hinted.connect(lambda text: controller.show_readout(text and HINT))
        Pen(self.figure, self.lane, self._stroke, self._end_stroke)
        self.text = named(QPlainTextEdit(), "The typed text")
        self.text.setPlaceholderText("Type, and the gates answer at each key.")
        self.text.setTabChangesFocus(True)
        self.text.setAcceptDrops(False)  # files go to the window
        self.text.textChanged.connect(self._type_text)
        self.problem = ElidedLabel(role="warning")
        self.problem.setContentsMargins(SPACE, 0, SPACE, 0)
        self.feature = Chooser("The feature to draw", lambda k: state.set(feature=int(k)))
        self.values = named(QLineEdit(), "Values from the cursor on")
        self.values.setToolTip(tooltip(_VALUES_TIP))
        self.values.setAcceptDrops(False)
        self.values.textEdited.connect(self._type_values)
        self.values.editingFinished.connect(self._finish_values)
        self.steps = named(QSpinBox(suffix=" steps"), "Length")
        self.steps.setKeyboardTracking(False)
        self.steps.setToolTip("The length of the sequence. Further steps start as zeros.")
        self.steps.valueChanged.connect(self._resize)
        self.silence = button("Silence", self._silence)
        self.silence.setToolTip("Set every feature to zero.")
        self.back = button("Done", lambda: controller.draw(None, "Stop drawing"))
        self._numbers = QWidget()
        self._numbers.setLayout(row(self.feature, self.values, self.steps, self.silence))
        controls = row(self._numbers, self.text, self.back)
        controls.setAlignment(self.back, Qt.AlignmentFlag.AlignTop)
        controls.setContentsMargins(SPACE, 0, SPACE, 0)
        layout = column(self.figure, controls, self.problem, spacing=GAP)
        layout.setContentsMargins(0, GAP, 0, GAP)
        self.setLayout(layout)
        for part in (self.problem, self.text, self.figure):
            part.hide()  # until it is known which is wanted, lest they all enlarge the window
        for signal in (controller.session_changed, state.options_changed):
            self.watch(signal, self.refresh)
        self.watch(controller.time_range_changed, self.figure.invalidate)
        self.watch(controller.markup_changed, self.figure.invalidate)
        self.watch(controller.cursor_changed, self._follow_cursor)
        controller.session_changed.connect(self._forget_typing)

    def restyle(self) -> None:
        self.figure.restyle()
        self.figure.setFixedHeight(theme.current().scaled(_LANE_HEIGHT))
        self.text.setFixedHeight(3 * self.text.fontMetrics().lineSpacing() + 2 * SPACE)

    def refresh(self) -> None:
        session, slate = self.controller.session, self.controller.slate
        if session is None or slate is None or (drawn := session.sources.drawn) is None:
            return
        source = session.experiment.calibrated_on.data.name
        self.back.setToolTip(tooltip(f"Go back to {source}. Undo brings your input back."))
        self.text.setVisible(slate.text is not None)
        for part in (self.figure, self._numbers):
            part.setVisible(slate.text is None)
        if slate.text is not None:
            self._show_text(slate.text if drawn.text is None else drawn.text)
            return
        self.figure.invalidate()
        self.figure.settle()
        steps, width = self.lane.values.shape
        names = {str(k): name for k, name in enumerate(feature_names(session, width))}
        self.feature.show_value(str(self.lane.feature), names)
        self.feature.setVisible(width > 1)
        self.steps.setVisible(slate.has_free_length)
        with QSignalBlocker(self.steps):
            self.steps.setRange(slate.step_unit, slate.most_steps)
            self.steps.setSingleStep(slate.step_unit)
            self.steps.setValue(steps)
        self._follow_cursor()

    def take_focus(self) -> None:
        """For typing. What is there is selected, so that the first key replaces it."""
        if self.text.isVisible():
            self.text.selectAll()
        (self.text if self.text.isVisible() else self.values).setFocus()

    @property
    def _drawn(self) -> DrawnInput:
        return self.controller.workspace.sources.drawn or DrawnInput()

    def _show_text(self, text: str) -> None:
        """Text that was refused stays, so that it can be mended."""
        if text != self.text.toPlainText() and self.problem.isHidden():
            with QSignalBlocker(self.text):
                self.text.setPlainText(text)
                self.text.moveCursor(QTextCursor.MoveOperation.End)

    def _follow_cursor(self) -> None:
        self.figure.move_cursors()
        first = self.lane.index_at(self.controller.cursor + 0.5)
        self.values.setPlaceholderText(f"Type values from step {first:,} on")

    def _forget_typing(self) -> None:
        """The input has changed by other means, such as Undo."""
        if not self._is_drawing:
            self._under = None
            self._pause.stop()
            self.values.clear()
            self.problem.hide()
            self.refresh()

    def _draw(self, drawn: DrawnInput, title: str, step: int | None = None) -> None:
        self._is_drawing = True
        self.problem.hide()
        try:
            self.controller.draw(drawn, title, step=step, dragging=True)
        except DataError as error:
            self._refuse(str(error))
        finally:
            self._is_drawing = False

    def _refuse(self, reason: str) -> None:
        self.problem.setText(f"Not run: {reason}.")
        self.problem.setToolTip(tooltip(reason))
        self.problem.show()

    def _stroke(self, start: int, values: Array) -> None:
        slate = self.controller.slate
        is_whole = slate and slate.takes_whole_numbers
        rounded = np.rint(values).tolist() if is_whole else [float(f"{v:.3g}") for v in values]
        self._under = None
        self.values.clear()
        self._pause.stop()
        self._draw(self._drawn.with_stroke(self.lane.feature, start, rounded), "Drawing")

    def _end_stroke(self) -> None:
        self._pause.stop()
        self.controller.end_drag()

    def _silence(self) -> None:
        self._end_stroke()
        self._draw(replace(self._drawn, silent=True, strokes=()), "Silence")
        self._end_stroke()

    def _resize(self, steps: int) -> None:
        self._draw(replace(self._drawn, steps=steps), "Length")
        self._pause.start()

    def _type_values(self, text: str) -> None:
        if self._under is None:
            self._under = self._drawn, self.lane.index_at(self.controller.cursor + 0.5)
        (under, first), count = self._under, len(self.lane.values)
        try:
            numbers = _numbers_in(text)
        except DataError as error:
            self._refuse(str(error))
            return
        if first + len(numbers) > count:
            self._refuse(f"the sequence ends at step {count - 1:,}")
            return
        self._draw(under.with_stroke(self.lane.feature, first, numbers), "Typing")
        self._pause.start()

    def _finish_values(self) -> None:
        if self._under is not None and self.problem.isHidden():
            past = self._under[1] + len(_numbers_in(self.values.text()))
            self.controller.set_cursor(past * self.controller.steps // len(self.lane.values))
            self._end_stroke()
        self._under = None
        self.values.clear()

    def _type_text(self) -> None:
        """The cursor goes to the character just typed, or else to the last step."""
        text, session = self.text.toPlainText(), self.controller.session
        if not text:
            self._refuse("there is no text, so the plots still show the last one")
            return
        by_character = session and session.data.front_end.get("tokens") in ("characters", "bytes")
        step = self.text.textCursor().position() - 1 if by_character else len(text)
        self._draw(replace(self._drawn, text=text), "Typing", max(step, 0))
        self._pause.start()


def _numbers_in(text: str) -> list[float]:
    """A comma counts only as a separator, and only before a space: "0,5" could mean either."""
    numbers = []
    for word in re.split(r",?[\s;]+|,$", _UNFINISHED.sub("", text.replace("−", "-"))):
        try:
            numbers += [float(word)] if word else []
        except ValueError:
            raise DataError(f"{quoted(word)} is not a number like -0.5") from None
    return numbers
