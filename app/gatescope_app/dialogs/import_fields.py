"""A form with one field for each of `ImportOptions`."""

from dataclasses import Field, fields
from itertools import groupby
from typing import Any, Literal, get_args, get_origin

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from gatescope.data import ImportOptions, ImportPreview
from gatescope.errors import DataError
from gatescope_app.dialogs.base import FieldForm
from gatescope_app.widgets.basic import column, label
from gatescope_app.widgets.theme import GAP, SPACE

Editor = QCheckBox | QComboBox | QLineEdit

_LABELS = {"codes": "Integer codes", "audio": "Features", "pad": "Pad with zeros"}
_CHOICES = {"auto": "Automatic", "minmax": "Min/max", "logmel": "Log-mel", "raw": "Raw frames"}
_EMPTY = {"columns": "all with numbers", "window": "whole", "hop": "the window"}
_ENCODINGS = ("utf-8", "cp1252", "utf-16", "latin-1", "shift_jis", "gb18030")


def option_label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " ").capitalize())


class OptionFields(QWidget):
    changed = Signal()

    def __init__(self, options: ImportOptions) -> None:
        super().__init__()
        self.editors: dict[str, Editor] = {}
        self._groups: dict[str, QWidget] = {}
        forms: dict[str, FieldForm] = {}
        for option in fields(ImportOptions):
            group = option.metadata["group"]
            if group not in forms:
                layout = column(label(group.capitalize(), "heading"), spacing=GAP)
                forms[group], self._groups[group] = FieldForm(layout), QWidget()
                self._groups[group].hide()
                self._groups[group].setLayout(layout)
            editor = self.editors[option.name] = self._editor(option, getattr(options, option.name))
            forms[group].add(option_label(option.name), editor, option.metadata["help"])
            caption = forms[group].labelForField(editor)
            caption.setMinimumWidth(self.fontMetrics().horizontalAdvance("Sequence column"))
        self.setLayout(column(*self._groups.values(), None, spacing=SPACE + GAP))
        self.setContentsMargins(0, 0, GAP, 0)

    def offer(self, preview: ImportPreview) -> None:
        """Show the groups that apply to the file, and suggest its names."""
        for name, group in self._groups.items():
            has_choice = name != "arrays" or len(preview.arrays) > 1
            group.setVisible(name in preview.groups and has_choice)
        suggestions = {"array": preview.arrays, "encoding": _ENCODINGS}
        for name, box in self.editors.items():
            if isinstance(box, QComboBox) and box.isEditable() and not box.hasFocus():
                with QSignalBlocker(box):
                    text = box.currentText()
                    box.clear()
                    box.addItems(suggestions.get(name, ("", *preview.columns)))
                    box.setEditText(text)

    def set_columns(self, indices: list[int]) -> None:
        """Write ascending indices as the user would: "2-4, 7"."""
        runs = ([index + 1 for _, index in run] for _, run in groupby(enumerate(indices), _offset))
        text = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)
        self.editors["columns"].setProperty("text", text)

    def value(self) -> ImportOptions:
        """Raises `DataError`, naming the field, for text that is no valid value."""
        return ImportOptions(
            **{item.name: _read(item, self.editors[item.name]) for item in fields(ImportOptions)}
        )

    def _editor(self, option: Field[Any], value: Any) -> Editor:
        if option.type is bool:
            switch = QCheckBox()
            switch.setChecked(value)
            switch.toggled.connect(self.changed)
            return switch
        if get_origin(option.type) is Literal or option.type in (str, str | None):
            box = QComboBox(editable=get_origin(option.type) is not Literal)
            box.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
            if box.isEditable():
                box.setEditText(value or "")
            else:
                for choice in get_args(option.type):
                    box.addItem(_CHOICES.get(choice, choice.capitalize()), choice)
                box.setCurrentIndex(box.findData(value))
            box.currentTextChanged.connect(self.changed)
            return box
        text = ", ".join(value) if isinstance(value, tuple) else "" if value is None else f"{value}"
        entry = QLineEdit(text, placeholderText=_EMPTY.get(option.name, "automatic"))
        entry.textChanged.connect(self.changed)
        return entry


def _offset(numbered: tuple[int, int]) -> int:
    """The same for all indices of a consecutive run."""
    return numbered[1] - numbered[0]


def _read(option: Field[Any], editor: Editor) -> Any:
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    if isinstance(editor, QComboBox):
        return (
            editor.currentData()
            if not editor.isEditable()
            else editor.currentText() or option.default
        )
    text = editor.text().strip()
    if not text:
        return option.default
    if option.name == "columns":
        return tuple(part.strip() for part in text.split(",") if part.strip())
    try:
        return float(text) if option.type is float else int(text)
    except ValueError:
        kind = "number" if option.type is float else "whole number"
        raise DataError(f"“{option_label(option.name)}” must be a {kind}, not '{text}'") from None
