"""Keeps a snapshot of the selected unit at the cursor, for whichever views are showing."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QShowEvent

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.views.cell.snapshot import CellUnit, Snapshot, SnapshotKey

#: Outdated numbers stay this long, under their own heading, so that play does not flicker.
PATIENCE_MILLISECONDS = 150
#: During a drag the numbers follow only this often, which leaves the time to the plots.
_DRAG_PAUSE_MILLISECONDS = 100
_KEY = "cell snapshot"


def _take(request: SnapshotKey) -> Snapshot:
    from gatescope_app.views.cell.snapshot_builder import take_snapshot  # imports Numba

    return take_snapshot(request)


class SnapshotService(QObject):
    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._answer: Snapshot | None = None
        self._asked: SnapshotKey | None = None
        self._answered: SnapshotKey | None = None
        self._patience = QTimer(self, singleShot=True, interval=PATIENCE_MILLISECONDS)
        self._patience.timeout.connect(self.drop_outdated)
        self._pause = QTimer(self, singleShot=True, interval=_DRAG_PAUSE_MILLISECONDS)
        self._pause.timeout.connect(self.ask)
        for signal in (controller.cursor_changed, controller.selection_changed):
            signal.connect(self._lose_patience)
        controller.preview_changed.connect(self._follow_preview)
        controller.workspace_changed.connect(self._follow_drag)

    @property
    def snapshot(self) -> Snapshot | None:
        """Without values while they are being worked out; None while there is no preview."""
        if self._answer is None and (request := self._wanted()):
            return Snapshot.empty(request)
        return self._answer

    def ask(self) -> None:
        """Only visible views ask, so nothing is computed for hidden ones."""
        request = self._wanted()
        if request is None or request == self._asked:
            return
        if self._controller.is_dragging:
            if self._pause.isActive():
                return
            self._pause.start()
        self._asked = request

        self._controller.previews.submit(
            _KEY,
            lambda task: _take(request),
            partial(self._accept, request),
            failed=lambda error: self._accept(request, Snapshot.empty(request, str(error))),
            dragging=True,  # or fast play would cancel every answer
        )

    def _wanted(self) -> SnapshotKey | None:
        controller = self._controller
        if (preview := controller.preview) is None:
            return None
        spot, step = CellUnit.selected(preview.layer, controller.selection), controller.cursor
        return SnapshotKey(preview, step, spot, step < preview.recording.filled)

    def _accept(self, request: SnapshotKey, snapshot: Snapshot) -> None:
        preview = self._controller.preview
        if preview is None or preview.session is not request.preview.session:
            return
        self._answer, self._answered = snapshot, request
        self._patience.stop()
        if request != self._wanted():
            self._patience.start()
        self.changed.emit()

    def _follow_drag(self) -> None:
        if self._pause.isActive() and not self._controller.is_dragging:
            self._pause.stop()
            self.ask()

    def _follow_preview(self) -> None:
        if self._controller.preview is None:
            self._answer = self._answered = self._asked = None
        self._lose_patience()

    def _lose_patience(self) -> None:
        if self._answer is None:
            self.changed.emit()
        elif not self._patience.isActive():
            self._patience.start()

    def drop_outdated(self) -> None:
        if self._answered not in (None, self._wanted()):
            if self._asked == self._answered:
                self._asked = None
            self._answer = self._answered = None
            self.changed.emit()


class SnapshotView(View):
    """A view of the snapshots's snapshot."""

    def __init__(self, controller: Controller, snapshots: SnapshotService) -> None:
        super().__init__(controller)
        self._snapshots = snapshots
        self.watch(controller.cursor_changed, self.refresh)
        self.watch(controller.selection_changed, self.refresh)
        self.watch(snapshots.changed, self._present_latest)

    def showEvent(self, event: QShowEvent) -> None:
        self._snapshots.drop_outdated()
        super().showEvent(event)

    def refresh(self) -> None:
        self._snapshots.ask()

    def present(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def _present_latest(self) -> None:
        if snapshot := self._snapshots.snapshot:
            self.present(snapshot)
