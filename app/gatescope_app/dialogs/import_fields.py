"""A form with one field for each of `ImportOptions`."""

from collections.abc import Mapping
from dataclasses import Field, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPlainTextEdit, QToolButton, QWidget

from gatescope.data import ImportOptions, ImportPreview
from gatescope.data.fitting import located, reading
from gatescope.data.options import Scaler, flag
from gatescope.data.scaler import parse_scaler, read_scaler, scaler_text
from gatescope.errors import DataError
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import Task, TaskQueue
from gatescope_app.dialogs.base import FieldForm
from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import button, column, label, named, row
from gatescope_app.widgets.controls import SteadyComboBox
from gatescope_app.widgets.theme import GAP, SPACE

#: Each group's heading, in the form's order.
_HEADINGS = {
    "arrays": "Arrays",
    "raw": "Bare values",
    "table": "Table",
    "audio": "Audio",
    "spectrum": "Spectrum",
    "mel": "Mel bands",
    "mfcc": "MFCC",
    "text": "Text",
    "scaling": "Scaling",
    "windows": "Windows",
    "targets": "Regression targets",
}
_LABELS = {
    "codes": "Integer codes",
    "audio": "Features",
    "pad": "Pad with zeros",
    "raw_dtype": "Value type",
    "fft_size": "FFT size",
    "fft_padding": "FFT padding",
    "top_db": "Top dB",
    "dct": "DCT",
    "whole_text": "One sequence",
}
_CHOICES = {
    "auto": "Automatic",
    "minmax": "Min/max",
    "logmel": "Log-mel",
    "raw": "Raw frames",
    "mfcc": "MFCC",
    "tensorflow": "TensorFlow",
    "htk": "HTK",
    "db": "dB",
    "wordpieces": "WordPieces",
} | {name: name for name in ("librosa", "torchaudio", "ln")}
_EMPTY = {
    "columns": "all with numbers",
    "window": "whole",
    "hop": "the window",
    "duration": "whole; or seconds",
    "text_length": "as it is",
    "first_id": "0",
    "start_token": "none",
    "end_token": "none",
}
_ENCODINGS = ("utf-8", "cp1252", "utf-16", "latin-1", "shift_jis", "gb18030")


def option_label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " ").capitalize())


class PathField(QWidget):
    """A file's path, typed or chosen."""

    changed = Signal()

    def __init__(
        self, name: str, path: Path | None, start: Path | None, empty: str = "none"
    ) -> None:
        super().__init__()
        self.entry = named(QLineEdit(str(path or ""), placeholderText=empty), name)
        self.entry.textChanged.connect(self.changed)
        self.chooser = named(QToolButton(), f"Choose a file for {name.lower()}")
        self.chooser.setIcon(theme.icon("folder-open-outline", theme.current().text))
        self.chooser.clicked.connect(lambda: choose_path(self, name, self._use, start=start))
        self.setLayout(row(self.entry, self.chooser, spacing=GAP))

    def _use(self, path: Path) -> None:
        self.entry.setText(str(path))

    def value(self) -> Path | None:
        text = self.entry.text().strip()
        return Path(text).absolute() if text else None


class ScalerField(QWidget):
    """A scaler as text, which is typed, pasted or filled in from a file."""

    changed = Signal()
    refused = Signal(str)

    def __init__(
        self, name: str, scaler: Scaler | None, start: Path | None, queue: TaskQueue
    ) -> None:
        super().__init__()
        self._filling: AsyncValue[str] = AsyncValue(queue, f"scaler {id(self)}")
        self._filling.arrived.connect(self._fill)
        self._filling.failed.connect(self._refuse)
        self.destroyed.connect(self._filling.discard)
        self.entry = named(
            QPlainTextEdit(scaler_text(scaler) if scaler else ""), option_label(name)
        )
        self.entry.setPlaceholderText("none; or paste, as in\nmean: 20.5, 1013\nscale: 6.2, 8.4")
        self.entry.setTabChangesFocus(True)
        self.entry.setFixedHeight(5 * self.fontMetrics().height())
        self.entry.textChanged.connect(self.changed)
        self.chooser = button(
            "From a File…", lambda: choose_path(self, "Open a Scaler", self.fill_from, start=start)
        )
        self.setLayout(column(self.entry, self.chooser, spacing=GAP))

    def fill_from(self, path: Path) -> None:
        def read(_: Task) -> str:
            with reading(path.name):
                return scaler_text(read_scaler(path))

        self._filling.run(path, read)

    def _fill(self) -> None:
        self.entry.setPlainText(self._filling.value or "")

    def _refuse(self) -> None:
        self.refused.emit(self._filling.failure)


def with_scalers(options: ImportOptions, texts: Mapping[str, str]) -> ImportOptions:
    """With the scalers of `OptionFields.scaler_texts`. A long one takes a while to parse."""
    scalers: dict[str, Any] = {}
    for name, text in texts.items():
        with located(flag(name)):
            scalers[name] = parse_scaler(text)
    return replace(options, **scalers)


_Editor = QCheckBox | QComboBox | QLineEdit | PathField | ScalerField


class OptionFields(QWidget):
    changed = Signal()
    refused = Signal(str)  # a file that was chosen for a field cannot be read

    def __init__(self, options: ImportOptions, folder: Path | None, queue: TaskQueue) -> None:
        """File choosers start in `folder`."""
        super().__init__()
        self.editors: dict[str, _Editor] = {}
        self._groups: dict[str, QWidget] = {}
        self._forms: dict[str, FieldForm] = {}
        self._folder, self._options, self._queue = folder, options, queue
        by_name = {option.name: option for option in fields(ImportOptions)}
        for group, heading in _HEADINGS.items():
            layout = column(label(heading, "heading"), spacing=GAP)
            form, self._groups[group] = FieldForm(layout), QWidget()
            self._forms[group] = form
            self._groups[group].hide()
            self._groups[group].setLayout(layout)
            for name in ImportOptions.names(group):
                editor = self.editors[name] = self._editor(by_name[name], getattr(options, name))
                form.add(option_label(name), editor, by_name[name].metadata["help"])
                caption = form.labelForField(editor)
                caption.setMinimumWidth(self.fontMetrics().horizontalAdvance("Sequence column"))
        self.setLayout(column(*self._groups.values(), None, spacing=SPACE + GAP))
        self.setContentsMargins(0, 0, GAP, 0)

    def offer(self, preview: ImportPreview) -> None:
        """Show the groups that apply to the file or are in use, and suggest the file's names."""
        scalers = self.scaler_texts().keys()
        for name, group in self._groups.items():
            has_choice = name != "arrays" or len(preview.arrays) > 1
            is_used = self._options.given(name) or scalers & {*ImportOptions.names(name)}
            group.setVisible((name in preview.groups and has_choice) or bool(is_used))
        has_axes = not {"audio", "text"} & set(preview.groups) or "table" in preview.groups
        transpose = self.editors["transpose"]
        self._forms["windows"].setRowVisible(transpose, has_axes or self._options.transpose)
        suggestions = {"array": preview.arrays, "encoding": _ENCODINGS}
        for name, box in self.editors.items():
            if isinstance(box, QComboBox) and box.isEditable() and not box.hasFocus():
                with QSignalBlocker(box):
                    text = box.currentText()
                    box.clear()
                    box.addItems(suggestions.get(name, ("", *preview.columns)))
                    box.setEditText(text)
        self._show_automatic(preview.front_end)

    def _show_automatic(self, front_end: Mapping[str, Any]) -> None:
        """Let each field that is left automatic say what that came to."""
        for name, editor in self.editors.items():
            value = front_end.get(name) if getattr(self._options, name) in (None, "auto") else None
            if isinstance(editor, QLineEdit):
                shown = _EMPTY.get(name, "automatic") if value is None else f"{value:g} (auto)"
                editor.setPlaceholderText(shown)
            elif isinstance(editor, QComboBox) and editor.itemData(0) == "auto":
                with QSignalBlocker(editor):
                    editor.setItemText(0, f"{_choice(value)} (auto)" if value else "Automatic")

    def set_columns(self, indices: list[int]) -> None:
        """Write ascending indices as the user would: "2-4, 7"."""
        runs = ([index + 1 for _, index in run] for _, run in groupby(enumerate(indices), _offset))
        text = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)
        self.editors["columns"].setProperty("text", text)

    def scaler_texts(self) -> dict[str, str]:
        return {
            name: text
            for name, editor in self.editors.items()
            if isinstance(editor, ScalerField) and (text := editor.entry.toPlainText().strip())
        }

    def value(self) -> ImportOptions:
        """All but the scalers. Raises `DataError`, naming the field, for text that is no value."""
        self._options = ImportOptions(
            **{item.name: _read(item, self.editors[item.name]) for item in fields(ImportOptions)}
        )
        return self._options

    def _editor(self, option: Field[Any], value: Any) -> _Editor:
        if option.type == Scaler | None:
            scaler = ScalerField(option.name, value, self._folder, self._queue)
            scaler.changed.connect(self.changed)
            scaler.refused.connect(self.refused)
            return scaler
        if option.type == Path | None:
            chooser = PathField(option_label(option.name), value, self._folder)
            chooser.changed.connect(self.changed)
            return chooser
        if option.type is bool:
            switch = QCheckBox()
            switch.setChecked(value)
            switch.toggled.connect(self.changed)
            return switch
        is_name = option.type in (str, str | None) and option.metadata["group"] != "text"
        if get_origin(option.type) is Literal or is_name:
            box = SteadyComboBox(editable=is_name)
            box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            box.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
            if box.isEditable():
                box.setEditText(value or "")
            else:
                for choice in get_args(option.type):
                    box.addItem(_choice(choice), choice)
                box.setCurrentIndex(box.findData(value))
            box.currentTextChanged.connect(self.changed)
            return box
        text = ", ".join(value) if isinstance(value, tuple) else "" if value is None else f"{value}"
        entry = QLineEdit(text, placeholderText=_EMPTY.get(option.name, "automatic"))
        entry.textChanged.connect(self.changed)
        return entry


def _choice(value: str) -> str:
    return _CHOICES.get(value, value if value[-1].isdigit() else value.capitalize())


def _offset(numbered: tuple[int, int]) -> int:
    """The same for all indices of a consecutive run."""
    return numbered[1] - numbered[0]


def _read(option: Field[Any], editor: _Editor) -> Any:
    if isinstance(editor, ScalerField):
        return None
    if isinstance(editor, PathField):
        return editor.value()
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    if isinstance(editor, QComboBox):
        return (
            editor.currentData()
            if not editor.isEditable()
            else editor.currentText() or option.default
        )
    text = editor.text().strip()
    if not text or option.type == str | None:
        return text or option.default
    if option.name == "columns":
        return tuple(part.strip() for part in text.split(",") if part.strip())
    is_float = option.type in (float, float | None)
    try:
        return float(text) if is_float else int(text)
    except ValueError:
        kind = "number" if is_float else "whole number"
        raise DataError(f"“{option_label(option.name)}” must be a {kind}, not '{text}'") from None
