"""The arithmetic inspector: every stage of the selected unit at the cursor."""

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QAction, QGuiApplication, QKeySequence

from gatescope_app.controllers.controller import Controller
from gatescope_app.views.cell.readout import TABLE_HEADER, table_row
from gatescope_app.views.cell.snapshot import Snapshot
from gatescope_app.views.cell.snapshot_service import SnapshotService, SnapshotView
from gatescope_app.views.cell.stage_list import ListHead, StageList, StageRow
from gatescope_app.views.cell.wiring import group_of
from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import button, column, label, named, row, tooltip
from gatescope_app.widgets.theme import GAP, SPACE

#: Four columns of numbers fit in this.
_LEAST_WIDTH = 270


class Inspector(SnapshotView):
    def __init__(self, controller: Controller, snapshots: SnapshotService) -> None:
        super().__init__(controller, snapshots)
        self.setAccessibleName("Arithmetic")
        self.list = self._make_list()
        self.head, self.note = ListHead(self.list), label(role="muted", wrap=True)
        self.note.setMargin(SPACE)
        self._snapshot: Snapshot | None = None
        self._group = group_of(controller.selection.signal)
        copy = named(button("Copy", self.copy_all, "link"), "Copy all stages")
        copy.setToolTip(tooltip("Copy every stage as a table. Ctrl+C copies the selected rows."))
        self.head.setLayout(column(row(None, copy), None, margin=GAP))
        self.setLayout(column(self.head, self.note, self.list, spacing=0))
        self.watch(controller.selection_changed, self._follow_signal)

    def restyle(self) -> None:
        self.list.delegate.restyle()
        self.head.restyle()
        self.setMinimumWidth(theme.current().scaled(_LEAST_WIDTH))
        self.list.doItemsLayout()

    def present(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.head.set_title(snapshot.place)
        self.note.setText(snapshot.note or snapshot.caveat)
        self.note.setVisible(bool(self.note.text()))
        self.list.present(snapshot)

    def copy_all(self) -> None:
        self._copy(self.list.stages.entries)

    def copy_selected(self) -> None:
        """A selected heading stands for all its stages, and no selection for everything."""
        entries, rows = (
            self.list.stages.entries,
            {index.row() for index in self.list.selectedIndexes()},
        )
        groups = {entries[k].group for k in rows if entries[k].line is None}
        self._copy([e for k, e in enumerate(entries) if not rows or k in rows or e.group in groups])

    def _copy(self, entries: list[StageRow]) -> None:
        """Separated by tabs, which spreadsheets paste as cells."""
        rows: list[tuple[object, ...]] = [("signal", "step", "operation", *TABLE_HEADER)]
        for entry in entries:
            if line := entry.line:
                # A spreadsheet would read "+ the bias" as a formula.
                operation = line.stage.operation.replace("+", "add", line.stage.operation[0] == "+")
                title = signal_title(entry.group)
                rows.append((title, line.stage.step, operation, *table_row(line.value)))
        QGuiApplication.clipboard().setText("".join("\t".join(map(str, r)) + "\n" for r in rows))

    def _make_list(self) -> StageList:
        stages = named(StageList(), "Stages of the arithmetic")
        stages.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        stages.activated.connect(self._plot)
        selected, everything = QAction("&Copy", stages), QAction("Copy &All Stages", stages)
        selected.setShortcut(QKeySequence.StandardKey.Copy)
        selected.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        selected.triggered.connect(self.copy_selected)
        everything.triggered.connect(self.copy_all)
        stages.addActions([selected, everything])
        return stages

    def _plot(self, index: QModelIndex) -> None:
        entry, snapshot = self.list.stages.entries[index.row()], self._snapshot
        signal = entry.line.stage.signal if entry.line else entry.group
        if snapshot:
            self._group = entry.group
            unit = snapshot.spot.index(snapshot.layer, signal)
            self.controller.select(signal=signal, unit=unit)

    def _follow_signal(self) -> None:
        """Scroll to the stages of a newly selected signal."""
        before, self._group = self._group, group_of(self.controller.selection.signal)
        if self._group != before:
            self.list.scroll_to_group(self._group)
