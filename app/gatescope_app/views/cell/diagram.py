"""The diagram's two homes: a dock, and a view with a plot of the chosen signal."""

from collections.abc import Callable
from functools import cached_property

from PySide6.QtGui import QContextMenuEvent

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell import export
from gatescope_app.shell.view import View
from gatescope_app.views.cell.canvas import Canvas
from gatescope_app.views.cell.readout import TABLE_HEADER, table_row
from gatescope_app.views.cell.snapshot import Snapshot
from gatescope_app.views.cell.snapshot_service import SnapshotService, SnapshotView
from gatescope_app.views.signals.state import PlotState
from gatescope_app.widgets.basic import Row, column


class Diagram(SnapshotView):
    def __init__(
        self,
        controller: Controller,
        snapshots: SnapshotService,
        is_playing: Callable[[], bool],
    ) -> None:
        super().__init__(controller, snapshots)
        self.setAccessibleName("Cell")
        self.figure = Canvas(controller.scheduler, is_playing)
        self.figure.chosen.connect(self.plot)
        self.figure.pointed.connect(controller.show_readout)
        self.box = column(self.figure, spacing=0)
        self.box.setStretch(0, 1)
        self.setLayout(self.box)
        self.watch(controller.selection_changed, self._mark)

    def restyle(self) -> None:
        self.figure.update()

    def present(self, snapshot: Snapshot) -> None:
        self.figure.present(snapshot)

    def plot(self, signal: str) -> None:
        if snapshot := self.figure.snapshot:
            unit = snapshot.spot.index(snapshot.layer, signal)
            self.controller.select(signal=signal, unit=unit)
            self.reveal_plot()

    def reveal_plot(self) -> None:
        self.controller.show_view("gates")

    def plotted_rows(self) -> list[Row]:
        values = self.figure.snapshot.values if self.figure.snapshot else {}
        rows = [(key, *table_row(value)) for key, value in values.items()]
        return [("quantity", *TABLE_HEADER), *rows]

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        export.show_menu(self, event)

    def _mark(self) -> None:
        self.figure.mark(self.controller.selection.signal)


class CellView(Diagram):
    """The large diagram. It plots a chosen signal beneath, so that a lecture need not leave it."""

    def __init__(
        self, controller: Controller, snapshots: SnapshotService, is_playing: Callable[[], bool]
    ) -> None:
        super().__init__(controller, snapshots, is_playing)
        self._state = PlotState.of(controller)
        self.watch(self._state.options_changed, self._follow_options)

    @cached_property
    def strip(self) -> View:
        from gatescope_app.views.cell.curve import CurveStrip  # imports Numba

        strip = CurveStrip(self.controller)
        self.box.addWidget(strip)
        return strip

    def reveal_plot(self) -> None:
        wanted = "input" if self.controller.selection.signal == "input" else "unit"
        self._state.set(cell_lanes=tuple(sorted({*self._state.options.cell_lanes, wanted})))

    def _follow_options(self) -> None:
        if self._state.options.cell_lanes or self.box.count() > 1:
            self.strip.setVisible(bool(self._state.options.cell_lanes))
