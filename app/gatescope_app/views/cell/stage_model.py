"""The inspector's rows: the stages, under the headings of their gates."""

from dataclasses import dataclass
from itertools import groupby

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QWidget

from gatescope_app.views.cell import readout
from gatescope_app.views.cell.snapshot import Line
from gatescope_app.views.cell.wiring import group_of
from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets.basic import tooltip

Index = QModelIndex | QPersistentModelIndex


@dataclass(frozen=True)
class Entry:
    """A stage, or the heading of a gate's stages."""

    group: str  # the signal that the stages lead to
    line: Line | None
    event: str  # what cut its value, or any value under the heading

    @property
    def words(self) -> str:
        if self.line is None:
            return ", ".join(filter(None, (signal_title(self.group), self.event)))
        stage, facts = self.line.stage, readout.in_words(self.line.value)
        return f"{stage.step}, {stage.operation}: {facts}"


class StageModel(QAbstractListModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.entries: list[Entry] = []

    def present(self, lines: tuple[Line, ...]) -> bool:
        """Returns whether the rows are other ones, and not the same with new numbers."""
        entries = []
        for group, members in groupby(lines, lambda line: group_of(line.stage.signal)):
            rows = [Entry(group, line, readout.event_word(line.value)) for line in members]
            entries += [Entry(group, None, next((r.event for r in rows if r.event), "")), *rows]
        is_new = [e.group for e in entries] != [e.group for e in self.entries]
        if is_new:
            self.beginResetModel()
            self.entries = entries
            self.endResetModel()
        elif entries:
            self.entries = entries
            self.dataChanged.emit(self.index(0), self.index(len(entries) - 1))
        return is_new

    def heading(self, group: str) -> QModelIndex:
        """Invalid if there is no such group."""
        return self.index(next((k for k, e in enumerate(self.entries) if e.group == group), -1))

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.entries)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            return self.entries[index.row()].words
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(self.entries[index.row()].words)
        return None
