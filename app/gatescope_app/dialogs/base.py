"""The frame that all dialogs share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QSpinBox,
    QWidget,
)

from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import button, column, label, row, tooltip
from gatescope_app.widgets.theme import GAP, SPACE

W = TypeVar("W", bound=QWidget)


class Dialog(QDialog):
    """A title, a sentence, the content, and the buttons. It deletes itself when closed.

    With a `verb`, that is the default button and Cancel stands beside it; else there is Close.
    """

    def __init__(self, parent: QWidget, title: str, sentence: str = "", verb: str = "") -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(title)
        self.setMinimumWidth(theme.current().scaled(400))
        self.confirm = button(verb or "Close", self.accept)
        self.confirm.setDefault(True)
        self._cancel = [button("Cancel", self.reject)] if verb else []
        self.buttons = row(None, *self._cancel, self.confirm)
        self.content = column()
        heading = column(label(title, "title", wrap=True), spacing=GAP)
        if sentence:
            heading.addWidget(label(sentence, "muted", wrap=True))
        frame = column(heading, self.content, self.buttons, margin=2 * SPACE, spacing=2 * SPACE)
        frame.setStretchFactor(self.content, 1)
        self._frame = frame

    def end_choosing(self) -> None:
        """The deed is done, so only Close is left."""
        for cancel in self._cancel:
            cancel.hide()
        self.confirm.setText("Close")
        self.confirm.setEnabled(True)
        self.confirm.setFocus()

    def setVisible(self, visible: bool) -> None:
        if visible and self.layout() is None:
            # Set last, so that the Tab key goes through the content before the buttons.
            self.setLayout(self._frame)
        super().setVisible(visible)


class FieldForm(QFormLayout):
    """Labelled fields, each named for screen readers."""

    def __init__(self, within: QBoxLayout) -> None:
        super().__init__()
        self.setHorizontalSpacing(2 * SPACE)
        self.setVerticalSpacing(SPACE - 2)
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        within.addLayout(self)

    def add(self, name: str, field: W, tip: str = "") -> W:
        caption = label(name)
        field.setAccessibleName(field.accessibleName() or name or field.property("text"))
        for widget in (caption, field):
            widget.setToolTip(tooltip(tip))
        self.addRow(caption, field)
        return field


def number_box(value: int, lowest: int, highest: int, lowest_means: str = "") -> QSpinBox:
    box = QSpinBox(minimum=lowest, maximum=highest)
    box.setSpecialValueText(lowest_means)
    box.setValue(value)
    return box


def choice_box(texts: Mapping[Any, str]) -> QComboBox:
    """A list of values, each under its text."""
    box = QComboBox()
    for value, text in texts.items():
        box.addItem(text, value)
    return box


def switch(text: str, is_on: bool) -> QCheckBox:
    box = QCheckBox(text)
    box.setChecked(is_on)
    return box
