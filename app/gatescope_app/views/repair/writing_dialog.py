"""The base of the dialogs that write a file: where it goes, and then what was written."""

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QApplication,
    QGridLayout,
    QLineEdit,
    QPlainTextEdit,
    QWidget,
)

from gatescope.api.result import JobResult, TextGrid, Tone
from gatescope.graph.model import Model
from gatescope.util.files import bundled
from gatescope_app.dialogs.base import Dialog
from gatescope_app.dialogs.prompts import ask, choose_path
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Role, button, column, framed, label, named, row, scrolling
from gatescope_app.widgets.theme import GAP, SPACE

_ROLES: dict[Tone, Role] = {
    "strong": "strong",
    "muted": "muted",
    "warning": "warning",
    "error": "error",
}


class OutputFileField(QWidget):
    """A file's path, to type or to browse for. It follows suggestions until the user names one."""

    def __init__(self, model: Model) -> None:
        super().__init__(accessibleName="File")
        source = (model.path or Path("model")).absolute()
        is_sample = source.is_relative_to(bundled("sample_models"))
        self._folder, self._stem = Path.home() if is_sample else source.parent, source.stem
        self._suggested, self._description = Path(), ""
        self.browsed: Path | None = None  # the file chooser has already asked about replacing it
        self.entry = named(QLineEdit(), "File")
        self.setLayout(row(self.entry, button("Browse…", self._browse), spacing=GAP))

    @property
    def path(self) -> Path | None:
        """A bare name goes beside the model, unless that is one of the samples."""
        text = self.entry.text().strip()
        if not Path(text).name:
            return None
        path = self._folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib raises for "~x")
        if os.path.isdir(path):  # noqa: PTH112 (pathlib raises for a name that is too long)
            return path / self._suggested.name
        return path if path.suffix else path.with_name(path.name + self._suggested.suffix)

    def suggest(self, part: str, suffix: str, description: str) -> None:
        own = self.path if self.entry.isModified() else None
        self._suggested = self._folder / f"{self._stem}_{part}{suffix}"
        self._description = description
        if own:
            self.choose(own.with_suffix(suffix))
        else:
            folder = Path("~") if self._folder == Path.home() else self._folder
            self.entry.setText(str(folder / self._suggested.name))

    def choose(self, path: Path) -> None:
        self.entry.setText(str(path))
        self.entry.setModified(True)

    def _browse(self) -> None:
        def take(path: Path) -> None:
            self.browsed = path
            self.choose(path)

        filters = {self._description: (self._suggested.suffix,)}
        choose_path(self, "Choose the file", take, filters, mode="save", start=self.path)


class WritingDialog(Dialog):
    """Its choices give way to the report of the written file, with the firmware's constants."""

    def __init__(self, parent: QWidget, title: str, sentence: str, model: Model) -> None:
        super().__init__(parent, title, sentence, "Write")
        self.written: JobResult | None = None
        self.destination, self.choices = OutputFileField(model), column()
        self._source, self._room, self._page = model.path, parent.size() * 0.9, framed(self.choices)
        self.content.addWidget(self._page)

    def write(self, path: Path) -> None:
        """Start the work, which ends in `report`."""
        raise NotImplementedError

    def accept(self) -> None:
        path = self.destination.path
        if self.written:
            super().accept()
        elif path is None:
            self.destination.entry.setFocus()
        elif os.path.lexists(path) and path not in (self.destination.browsed, self._source):
            detail = f"{path.parent} already has a file of this name."
            ask(self, f"Replace {path.name}?", detail, {"Replace": lambda: self.write(path)})
        else:
            self.write(path)

    def report(self, result: JobResult, constants: str) -> None:
        """In the words of the result's command."""
        self.written, parts, lines = result, column(), []
        for part in result.account():
            if isinstance(part, TextGrid):
                parts.addLayout(_grid(part))
                lines += ["\t".join(map(str, row)) for row in (part.columns, *part.rows)]
            else:
                parts.addWidget(
                    label(part.text, _ROLES.get(part.tone, ""), wrap=True, selectable=True)
                )
                lines.append(part.text)
        parts.addStretch(1)
        scroll = scrolling(framed(parts), "Report")
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)  # for the tables
        self._page.hide()
        self.content.addWidget(scroll, 1)
        self.copy = button("Copy Report", _copier("\n".join(lines)))
        self.buttons.insertWidget(0, self.copy)
        if constants:
            self._offer_constants(constants)
        self.end_choosing()
        scaled = theme.current().scaled
        width = min(scaled(680), self._room.width())
        height = parts.heightForWidth(width - 6 * SPACE) + scaled(410 if constants else 160)
        self.resize(QSize(width, height).boundedTo(self._room))

    def _offer_constants(self, constants: str) -> None:
        shown = named(QPlainTextEdit(constants, readOnly=True), "Constants for the firmware")
        shown.setFont(theme.font(mono=True))
        shown.setTabChangesFocus(True)
        shown.setFixedHeight(theme.current().scaled(210))
        self.copy_constants = button("Copy Constants", _copier(constants))
        self.content.addLayout(
            row(label(shown.accessibleName(), "strong"), None, self.copy_constants)
        )
        self.content.addWidget(shown)


def _copier(text: str) -> Callable[[], None]:
    return lambda: QApplication.clipboard().setText(text)


def _grid(table: TextGrid) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(2 * SPACE)
    grid.setVerticalSpacing(GAP)
    for k, cells in enumerate((table.columns, *table.rows)):
        for j, cell in enumerate(cells):
            grid.addWidget(label(str(cell), "" if k else "muted", selectable=True), k, j)
    grid.setColumnStretch(len(table.columns), 1)
    return grid
