"""Reports a written file, in the words of its command."""

from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QApplication, QFrame, QGridLayout, QLabel, QScrollArea, QWidget

from gatescope.api.result import JobResult, TextGrid, Tone
from gatescope.graph.model import Model
from gatescope.util.files import bundled
from gatescope_app.dialogs.base import Dialog
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Role, button, column, label
from gatescope_app.widgets.theme import GAP, SPACE

_ROLES: dict[Tone, Role] = {
    "strong": "strong",
    "muted": "muted",
    "warning": "warning",
    "error": "error",
}


def suggested_path(model: Model, part: str, suffix: str) -> Path:
    """Beside the model, unless that is one of the samples."""
    source = model.path or Path("model")
    start = source.with_name(f"{source.stem}_{part}{suffix}")
    return Path.home() / start.name if source.is_relative_to(bundled("sample_models")) else start


class WrittenDialog(Dialog):
    """Its scales and zero points can be copied into firmware."""

    def __init__(self, parent: QWidget, title: str, result: JobResult) -> None:
        super().__init__(parent, title)
        self.result_shown, parts, lines = result, column(), []
        for part in result.account():
            if isinstance(part, TextGrid):
                parts.addLayout(_grid(part))
                lines += ["\t".join(map(str, row)) for row in (part.columns, *part.rows)]
            else:
                parts.addWidget(_text(part.text, _ROLES.get(part.tone, ""), wrap=True))
                lines.append(part.text)
        parts.addStretch(1)
        page, scroll = QWidget(), QScrollArea(widgetResizable=True)
        page.setLayout(parts)
        scroll.setWidget(page)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        self.content.addWidget(scroll)
        self.copy = button("Copy", lambda: QApplication.clipboard().setText("\n".join(lines)))
        self.buttons.insertWidget(self.buttons.count() - 1, self.copy)
        width = min(theme.current().scaled(680), int(0.9 * parent.width()))
        height = parts.heightForWidth(width - 6 * SPACE) + theme.current().scaled(130)
        self.resize(QSize(width, height).boundedTo(parent.size() * 0.9))


def _text(text: str, role: Role = "", wrap: bool = False) -> QLabel:
    shown = label(text, role, wrap=wrap)
    shown.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return shown


def _grid(table: TextGrid) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(2 * SPACE)
    grid.setVerticalSpacing(GAP)
    for k, cells in enumerate((table.columns, *table.rows)):
        for j, cell in enumerate(cells):
            grid.addWidget(_text(str(cell), "" if k else "muted"), k, j)
    grid.setColumnStretch(len(table.columns), 1)
    return grid
