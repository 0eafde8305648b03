"""Keeps a snapshot of the selected unit at the cursor, for whichever views are showing."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QShowEvent

from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.drag_pace import PAUSE_MILLISECONDS
from gatescope_app.shell.view import View
from gatescope_app.views.cell.snapshot import CellUnit, Snapshot, SnapshotKey

#: Outdated numbers stay this long, under their own heading, so that play does not flicker.
PATIENCE_MILLISECONDS = PAUSE_MILLISECONDS + 50


def _take(request: SnapshotKey) -> Snapshot:
    from gatescope_app.views.cell.snapshot_builder import take_snapshot  # imports Numba

    return take_snapshot(request)


class SnapshotService(QObject):
    """The one snapshot that the diagram and the inspector share."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._taken: AsyncValue[Snapshot] = AsyncValue(
            controller.previews,
            "cell snapshot",
            drag_interval=PAUSE_MILLISECONDS,
            is_brief=True,  # or fast play would cancel every one
        )
        self._patience = controller.scheduler.timer(self, PATIENCE_MILLISECONDS, self.drop_stale)
        self._taken.arrived.connect(self._announce)
        self._taken.failed.connect(self._announce)
        controller.cursor_changed.connect(self._follow)
        controller.selection_changed.connect(self._follow)
        controller.preview_changed.connect(self._follow)

    @property
    def snapshot(self) -> Snapshot | None:
        """Without values while they are being worked out; None while there is no preview."""
        if self._taken.value is None and (key := self._key()):
            return Snapshot.empty(key, self._taken.failure)
        return self._taken.value

    def ask(self) -> None:
        """Only visible views ask, so nothing is computed for hidden ones."""
        if key := self._key():
            self._taken.request(key, lambda _: _take(key), subject=key.preview.session)

    def drop_stale(self) -> None:
        if self._taken.value is not None and not self._taken.is_current:
            self._taken.drop_stale()
            self.changed.emit()

    def _key(self) -> SnapshotKey | None:
        controller = self._controller
        if (preview := controller.preview) is None:
            return None
        spot, step = CellUnit.selected(preview.layer, controller.selection), controller.cursor
        return SnapshotKey(preview, step, spot, step < preview.recording.filled)

    def _follow(self) -> None:
        key = self._key()
        self._taken.turn_to(key, key and key.preview.session)
        if self._taken.value is None:
            self.changed.emit()
        elif not self._patience.isActive():
            self._patience.start()

    def _announce(self) -> None:
        self._patience.stop()
        if not self._taken.is_current:
            self._patience.start()
        self.changed.emit()


class SnapshotView(View):
    """A view of the shared snapshot."""

    def __init__(self, controller: Controller, snapshots: SnapshotService) -> None:
        super().__init__(controller)
        self._snapshots = snapshots
        self.watch(controller.cursor_changed, self.refresh)
        self.watch(controller.selection_changed, self.refresh)
        for signal in (
            snapshots.changed,
            controller.examination_changed,
            controller.pins.changed,
        ):
            self.watch(signal, self._present_latest)

    def showEvent(self, event: QShowEvent) -> None:
        self._snapshots.drop_stale()
        super().showEvent(event)

    def refresh(self) -> None:
        self._snapshots.ask()

    def present(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def _present_latest(self) -> None:
        if snapshot := self._snapshots.snapshot:
            harmful, hides = self.controller.harmful_saturation, self.controller.hides_quantization
            run = "live run" * bool(self.controller.pins)
            if harmful or run or hides:
                snapshot = replace(snapshot, harmful=harmful, run=run, hides_quantization=hides)
            self.present(snapshot)
