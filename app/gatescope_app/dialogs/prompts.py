"""Questions and file choosers."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QHeaderView, QTreeView, QWidget

from gatescope_app.dialogs.base import Dialog
from gatescope_app.widgets.basic import button

Answers = Mapping[str, Callable[[], object]]

_SIZE_COLUMN = 1
_MODES = {
    "open": QFileDialog.FileMode.ExistingFile,
    "save": QFileDialog.FileMode.AnyFile,
    "folder": QFileDialog.FileMode.Directory,
}


class Question(Dialog):
    """Offers some answers, the first as the default, and Cancel."""

    def __init__(self, parent: QWidget, question: str, detail: str, answers: Answers) -> None:
        first, *others = answers
        super().__init__(parent, question, detail, first)
        self.setWindowTitle("Gatescope")
        self._chosen = answers[first]
        for text in others:
            self.buttons.insertWidget(0, button(text, partial(self._choose, answers[text])))
        self.accepted.connect(lambda: self._chosen())

    def _choose(self, answer: Callable[[], object]) -> None:
        self._chosen = answer
        self.accept()


def ask(parent: QWidget, question: str, detail: str, answers: Answers) -> None:
    shown = Question(parent, question, detail, answers)
    shown.open()
    shown.confirm.setFocus()


def choose_path(
    parent: QWidget,
    title: str,
    then: Callable[[Path], object],
    filters: Mapping[str, tuple[str, ...]] | None = None,
    *,
    mode: Literal["open", "save", "folder"] = "open",
    start: Path | None = None,
) -> None:
    """`filters` maps a description to its suffixes; a saved name without one gets the first."""
    dialog = QFileDialog(parent, title, str(start or ""))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(_MODES[mode])
    names = [f"{name} (*{' *'.join(suffixes)})" for name, suffixes in (filters or {}).items()]
    if mode == "save":
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(next(iter(filters.values()))[0] if filters else "")
    dialog.setNameFilters(names if mode == "save" else [*names, "All files (*)"])
    dialog.accepted.connect(lambda: then(Path(dialog.selectedFiles()[0])))
    dialog.resize(820, 520)
    dialog.open()
    if files := dialog.findChild(QTreeView, "treeView"):  # only Qt's own chooser has it
        files.header().setSectionResizeMode(_SIZE_COLUMN, QHeaderView.ResizeMode.ResizeToContents)
