"""One row of a form for each kind of field: a switch, a choice or a number."""

import re

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSlider, QToolButton, QWidget

from gatescope.edits.fields import Field
from gatescope.layers import RUNTIMES
from gatescope_app.views.settings.fields import OWN_RUNTIME
from gatescope_app.views.settings.slider_scales import (
    TICKS_PER_OCTAVE,
    OctaveTrack,
    SliderTrack,
    track_for,
)
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Role,
    column,
    keeping_room,
    label,
    named,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.controls import SteadyComboBox
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.theme import GAP

CHOICE_NAMES = {
    **{str(runtime): build.label or build.name for runtime, build in RUNTIMES.items()},
    OWN_RUNTIME: "The file's own",
    "shipped": "The file's own",
    "minmax": "Min/max",
    "percentile": "Percentile",
    "requantized": "Rounded afresh",
    "reference": "The reference's",
    "nearest": "Nearest",
    "error_feedback": "Error feedback",
    "portable": "Portable (16-bit)",
    "simulated": "Simulated",
    "reset": "Reset each call",
    "carry": "Carried over",
}
_LEFT_ALONE = {"parameters": "trained", "probes": "free"}
_NUMBER_WIDTH, _CHOICE_WIDTH, _RESET_WIDTH = 82, 134, 16
_BUILD_WIDTH = 196
_RANGE_HEIGHT = 14
_COST_TIP = (
    "What the edits of options, weights and gates do in float, against the unedited model: in "
    "accuracy or RMSE, or else the output's SQNR."
)


class FieldRow(QWidget):
    """Shows a field and asks for changes; it never assumes that they were made."""

    requested = Signal(str, object)  # the field's name, and its new value or None to reset it
    dragged = Signal(str, object)
    released = Signal()

    def __init__(self, field: Field, editor: QWidget, caption: QWidget | None) -> None:
        super().__init__()
        self.field, self.editor = field, editor
        self._caption = caption or editor
        self._is_current = False
        editor.setAccessibleName(field.key.label)
        self.reset = keeping_room(named(QToolButton(), f"Reset {field.key.label}"))
        self.reset.setToolTip("Reset")
        self.reset.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.reset.clicked.connect(lambda: self.requested.emit(self.field.name, None))
        set_role(self.reset, "inline")
        self.cost = named(label(), f"Cost of {field.key.label}")
        self.cost.setToolTip(tooltip(_COST_TIP))
        self.cost.hide()
        parts = (caption, self.cost, editor) if caption else (editor, self.cost)
        first = row(*parts, self.reset, spacing=GAP)
        first.setStretch(0, 1)
        self.box = column(first, spacing=1)
        self.setLayout(self.box)
        self.restyle()

    def restyle(self) -> None:
        side = theme.current().scaled(_RESET_WIDTH)
        self.reset.setFixedSize(side, side)
        self.reset.setIconSize(QSize(side - 2, side - 2))
        self._is_current = False

    def present(self, field: Field) -> None:
        if self._is_current and field == self.field:
            return
        has_icon = self._is_current and self.field.edited
        self.field, self._is_current = field, True
        self.reset.setVisible(field.edited)
        if field.edited and not has_icon:
            self.reset.setIcon(theme.icon("restore", theme.current().warning))
        set_role(self._caption, "warning" if field.edited else "")
        for widget in (self._caption, self.editor):
            widget.setEnabled(field.disabled is None)
        self.setToolTip(tooltip(field.disabled or field.key.help))
        self.editor.setAccessibleDescription(field.disabled or field.key.help)
        with QSignalBlocker(self.editor):
            self.show_value()

    def show_cost(self, text: str, role: Role = "") -> None:
        if text or self.cost.text():
            self.cost.setText(text)
            self.cost.setVisible(bool(text))
            set_role(self.cost, role)

    def revert(self) -> None:
        """Go back to the value in force."""
        self._is_current = False
        self.present(self.field)

    def show_value(self) -> None:
        raise NotImplementedError

    def request(self, value: object) -> None:
        self._is_current = False
        self.requested.emit(self.field.name, value)


class SwitchRow(FieldRow):
    def __init__(self, field: Field) -> None:
        self.switch = QCheckBox(field.key.label)
        self.switch.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        super().__init__(field, self.switch, None)
        self.switch.toggled.connect(self.request)

    def show_value(self) -> None:
        self.switch.setChecked(bool(self.field.value))


class ChoiceRow(FieldRow):
    def __init__(self, field: Field) -> None:
        self.choices = SteadyComboBox()
        self.choices.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        # A build's name needs the whole row, and its place beneath the target says what it is.
        caption = "" if field.name == "runtime" else field.key.label
        super().__init__(field, self.choices, ElidedLabel(caption))
        self.choices.currentIndexChanged.connect(lambda: self.request(self.choices.currentData()))

    def restyle(self) -> None:
        super().restyle()
        width = _BUILD_WIDTH if self.field.name == "runtime" else _CHOICE_WIDTH
        self.choices.setFixedWidth(theme.current().scaled(width))

    def show_value(self) -> None:
        listed = tuple(map(self.choices.itemData, range(self.choices.count())))
        if listed != tuple(self.field.key.choices):
            self.choices.clear()
            for choice in self.field.key.choices:
                self.choices.addItem(CHOICE_NAMES.get(choice, choice), choice)
        self.choices.setCurrentIndex(self.choices.findData(self.field.value))


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class _Entry(QLineEdit):
    nudged = Signal(int)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.nudged.emit(1 if event.key() == Qt.Key.Key_Up else -1)
        else:
            super().keyPressEvent(event)


class NumberRow(FieldRow):
    """A number to type, nudge with Up and Down, or drag; with the real range that it gives."""

    def __init__(self, field: Field) -> None:
        self.entry = _Entry(alignment=Qt.AlignmentFlag.AlignRight)
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.range = label(role="caption")
        #: Beside its long name there is no room, so the cost takes the range's place.
        self._has_cost_below = field.key.group in _LEFT_ALONE
        super().__init__(field, self.entry, ElidedLabel(field.key.label))
        self._track: SliderTrack | None = None
        self._unedited: float | None = None
        self._was_dragged = False
        self.slider.setAccessibleName(field.key.label)
        set_role(self.slider, "inline")
        self.range.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.range.setAccessibleName(f"Real range of {field.key.label}")
        self._second_line = QWidget()
        beside = row(self.slider, self.range, spacing=GAP)
        if self._has_cost_below:
            self.cost.setAlignment(self.range.alignment())
            beside.addWidget(self.cost)
        self._second_line.setLayout(beside)
        self._second_line.setContentsMargins(0, 0, _RESET_WIDTH + GAP, 0)
        self.box.insertWidget(1, self._second_line)
        self.entry.setPlaceholderText(_LEFT_ALONE.get(field.key.group, ""))
        self.entry.setAcceptDrops(False)  # files go to the window
        self.entry.editingFinished.connect(self._enter)
        self.entry.nudged.connect(self._nudge)
        self.slider.valueChanged.connect(self._slide)
        self.slider.sliderReleased.connect(self.released)

    def restyle(self) -> None:
        super().restyle()
        self.entry.setFixedWidth(theme.current().scaled(_NUMBER_WIDTH))
        # With both sides fixed, a new text does not lay out the whole panel again.
        self.range.setFixedSize(*map(theme.current().scaled, (_NUMBER_WIDTH + 22, _RANGE_HEIGHT)))
        if self._has_cost_below:
            self.cost.setFixedSize(self.range.size())
            self.cost.setFont(theme.font(0.84))

    def show_cost(self, text: str, role: Role = "") -> None:
        super().show_cost(text, role)
        self._show_range()

    def _show_range(self) -> None:
        is_wanted = not self.cost.text() if self._has_cost_below else bool(self.range.text())
        self.range.setVisible(is_wanted)

    def present(self, field: Field) -> None:
        super().present(field)
        if self._was_dragged and not self.slider.isSliderDown():
            self._was_dragged = False
            self.show_value()  # the dragged value may have been refused or undone before it ran

    def show_value(self) -> None:
        field = self.field
        self.range.setText(_range_text(field))
        self._show_range()
        if self.slider.isSliderDown():
            return
        self.entry.setText("" if field.value is None else _value_text(field, float(field.value)))
        self._place_handle()

    def centre_on(self, unedited: float) -> None:
        if unedited != self._unedited and not self.slider.isSliderDown():
            self._unedited = unedited
            self._place_handle()

    def _place_handle(self) -> None:
        field = self.field
        if field.value is not None and not (field.edited and self._unedited):
            self._unedited = float(field.value)
        self._track = track_for(field, self._unedited)
        self._second_line.setVisible(self._track is not None and field.disabled is None)
        if (track := self._track) is not None:
            at = track.ticks // 2 if field.value is None else track.position(float(field.value))
            with QSignalBlocker(self.slider):
                self.slider.setRange(0, track.ticks)
                self.slider.setPageStep(max(track.ticks // 16, 1))
                self.slider.setValue(at)

    def _enter(self) -> None:
        if self.entry.isModified():  # else a rounded display would become an edit
            self.entry.setModified(False)
            text = self.entry.text().strip().replace("−", "-")
            self.request(text.replace(",", ".") if _has_decimal_comma(text) else text or None)

    def _nudge(self, by: int) -> None:
        if self._track is not None:
            stride = TICKS_PER_OCTAVE // 8 if isinstance(self._track, OctaveTrack) else 1
            position = self._track.position(float(self.field.value or 0))
            if 0 <= position <= self._track.ticks:
                self.slider.setValue(self.slider.value() + by * stride)
            else:  # typed beyond the slider's end
                self.request(self._track.value(position + by * stride))
        elif self.field.value is not None:
            step = 1 if self.field.key.type is int else 0.01
            self.request(round(float(self.field.value) + by * step, 6))

    def _slide(self, position: int) -> None:
        if self._track is not None:
            value = self._track.value(position)
            self.entry.setText(_value_text(self.field, value))
            if self.slider.isSliderDown():
                self._was_dragged = True
                self.dragged.emit(self.field.name, value)
            else:
                self.request(value)


def row_for(field: Field) -> FieldRow:
    if field.key.type is bool:
        return SwitchRow(field)
    return ChoiceRow(field) if field.key.choices else NumberRow(field)


def _has_decimal_comma(text: str) -> bool:
    """Not so "1,000", which may be a thousand."""
    return text.count(",") == 1 and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)


def _value_text(field: Field, value: float) -> str:
    return number(value, 6 if field.key.type is int else 4)


def _range_text(field: Field) -> str:
    if field.real_range is None:
        return "no clip" if field.key.group == "clips" else ""
    low, high = (number(limit) for limit in field.real_range)
    return f"±{high}" if low == f"−{high}" else f"{low} … {high}"
