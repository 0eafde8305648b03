"""The dialog that names the model's classes."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from gatescope.data.fitting import reading
from gatescope.data.labels import check_class_names, parse_class_names, read_class_names
from gatescope.errors import DataError
from gatescope.util.text import counted
from gatescope_app.dialogs.base import Dialog
from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.widgets.basic import button, label, named, sentence_case, set_role, tooltip


class ClassesDialog(Dialog):
    def __init__(
        self, parent: QWidget, names: Sequence[str], width: int | None, folder: Path | None
    ) -> None:
        """`width` is that of the model's output, if it is known."""
        sentence = "One name on each line, in the order of the model's outputs."
        super().__init__(parent, "The model's classes", sentence, "Apply")
        self._width = width
        self.entry = named(QPlainTextEdit("\n".join(names)), "Class names")
        self.entry.setTabChangesFocus(True)
        self.entry.textChanged.connect(self._check)
        self.verdict = label(wrap=True)
        self.content.addWidget(self.entry)
        self.content.addWidget(self.verdict)

        def choose() -> None:
            choose_path(self, "Open Class Names", self.fill_from, start=folder)

        self.buttons.insertWidget(0, button("From a File…", choose))
        self._check()

    def names(self) -> tuple[str, ...]:
        lines = [line.strip() for line in self.entry.toPlainText().splitlines() if line.strip()]
        return parse_class_names(lines[0]) if len(lines) == 1 else tuple(lines)

    def fill_from(self, path: Path) -> None:
        try:
            with reading(path.name):
                self.entry.setPlainText("\n".join(read_class_names(path)))
        except DataError as error:
            self._say(str(error), fits=False)

    def _check(self) -> None:
        try:
            check_class_names(names := self.names(), self._width)
        except DataError as error:
            self._say(sentence_case(f"{error}."), fits=False)
        else:
            self._say(f"{counted(len(names), 'name')}." if names else "The classes go by number.")

    def _say(self, message: str, fits: bool = True) -> None:
        self.verdict.setText(message)
        set_role(self.verdict, "muted" if fits else "danger")
        self.confirm.setEnabled(fits)
        self.confirm.setToolTip("" if fits else tooltip(message))
