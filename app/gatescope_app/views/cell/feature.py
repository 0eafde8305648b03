"""Adds the Cell view, and the Cell and Arithmetic docks."""

from PySide6.QtCore import QObject, Qt

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.transport import Transport
from gatescope_app.views.cell.diagram import CellView, Diagram
from gatescope_app.views.cell.inspector import Inspector
from gatescope_app.views.cell.snapshot_service import SnapshotService
from gatescope_app.widgets.dock import Dock

#: The docks share the column in these proportions, which fit the drawing at 1280x720.
_HEIGHTS = [300, 322]


def install(shell: Shell) -> None:
    snapshots, transport = SnapshotService(shell.controller), shell.findChild(Transport)

    def is_playing() -> bool:
        return transport is not None and transport.is_playing

    def diagram(controller: Controller) -> Diagram:
        return Diagram(controller, snapshots, is_playing)

    def inspector(controller: Controller) -> Inspector:
        return Inspector(controller, snapshots)

    shell.add_view("cell", "Cell", lambda controller: CellView(controller, snapshots, is_playing))
    docks = [
        shell.add_dock("cell", "Cell", diagram),
        shell.add_dock("arithmetic", "Arithmetic", inspector),
    ]
    shell.resizeDocks(docks, _HEIGHTS, Qt.Orientation.Vertical)
    _StandIn(shell, docks[0])


class _StandIn(QObject):
    """Hides the Cell dock while the Cell view shows the same thing, larger.

    The dock comes back before the layout is saved, whether on closing or for a lesson.
    """

    def __init__(self, shell: Shell, dock: Dock) -> None:
        super().__init__(shell)
        self._controller, self._dock = shell.controller, dock
        self._is_lent = self._is_closing = self._is_needless = self._is_aside = False
        shell.controller.workspace_changed.connect(self._follow)
        shell.layout_lent.connect(self._lend)
        shell.closing.connect(self._close)

    def _lend(self, is_lent: bool) -> None:
        self._is_lent = is_lent
        self._follow()

    def _close(self) -> None:
        self._is_closing = True
        self._follow()

    def _follow(self) -> None:
        is_free = not (self._is_lent or self._is_closing)
        is_needless = is_free and self._controller.workspace.view == "cell"
        if is_needless == self._is_needless:
            return  # so that the user may still open it
        self._is_needless = is_needless
        if is_needless:
            self._is_aside = not self._dock.isHidden()
            self._dock.hide()
        elif self._is_aside:
            self._dock.show()
