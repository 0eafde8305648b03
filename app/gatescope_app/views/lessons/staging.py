"""Sets the window up as a scene describes it, and afterwards brings back the user's own work."""

from dataclasses import asdict
from typing import Any

from PySide6.QtCore import QObject, Signal

from gatescope.errors import GatescopeError
from gatescope_app.controllers.tasks import Task
from gatescope_app.shell.document import Document
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.transport import Transport
from gatescope_app.views.lessons.checking import is_same_source, missing_in
from gatescope_app.views.lessons.lesson import Scene
from gatescope_app.views.lessons.panels import Panels
from gatescope_app.views.lessons.tables import TableError
from gatescope_app.views.signals.state import PlotOptions, PlotState

_USUAL_PLOTS = asdict(PlotOptions())


class Staging(QObject):
    """The first scene sets the user's work aside. There is one for each window."""

    changed = Signal()  # whether the window is as the scene has it
    completed = Signal()  # the scene has arrived
    ended = Signal()
    faulted = Signal(TableError)  # under its key in the scene

    def __init__(self, shell: Shell, panels: Panels) -> None:
        super().__init__(shell)
        self._shell, self._panels = shell, panels
        self._controller = controller = shell.controller
        self._document, self._transport = shell.part(Document), shell.part(Transport)
        self._plots = PlotState.of(controller)
        self.scene: Scene | None = None
        #: The scene as the window had it, once it had run.
        self.arrived: Scene | None = None
        self._opening: Task | None = None
        self._is_taking_up = False
        self._staged_run: object = None
        self._own_plots: dict[str, Any] = {}
        self._due_plots: dict[str, Any] | None = None  # some hold only once the pins have run
        for signal in (controller.preview_changed, controller.pins.changed, controller.turned):
            signal.connect(self._finish)
        for signal in (
            controller.workspace_changed,
            controller.cursor_changed,
            controller.time_range_changed,
            controller.markup_changed,
            controller.pins.changed,
            self._plots.options_changed,
        ):
            signal.connect(self.changed)
        self.completed.connect(panels.fit_diagram)
        controller.opened.connect(self._give_way)
        self._document.wanted_back.connect(self.leave)
        shell.closing.connect(self.leave)

    @property
    def is_changed(self) -> bool:
        """Whether the user has made the window differ from the scene. Panels do not count."""
        if self.scene is None or self.arrived is None:
            return self._staged_run not in (None, self._run())
        now = self._document.workspace, self.unusual_plots()
        return now != (self.arrived.workspace, self.arrived.plots)

    @property
    def has_same_run(self) -> bool:
        """Whether the plots still hold the values that the scene gave them."""
        return self.arrived is not None and self._staged_run == self._run()

    def capture(self) -> Scene:
        docks = self._shell.docks.items()
        panels = tuple(name for name, dock in docks if not dock.visibleRegion().isEmpty())
        return Scene(self._document.workspace, panels, self.unusual_plots())

    def show(self, scene: Scene) -> None:
        controller, wanted = self._controller, scene.workspace
        if self.scene is None:
            self._own_plots = self._due_plots or asdict(self._plots.options)
            self._document.set_aside()
        self.scene = scene
        self.arrived = self._staged_run = self._due_plots = None
        controller.is_teaching = True
        self._transport.pause()
        self._shell.stage.banner.hide()
        self._panels.set_lesson(scene.panels)
        session, place = controller.session, (wanted.selection, scene.viewpoint)
        if session and is_same_source(session.sources, wanted.sources):
            self._is_taking_up = True
            controller.take_up(session, session.experiment.checked(wanted.settings), *place)
            self._is_taking_up = False
            self._arrange()
        else:
            controller.open(
                wanted.sources, wanted.settings, *place, then=self._arrange, failed=self._fail
            )
            self._opening = controller.main_task
        self.changed.emit()

    def leave(self) -> None:
        if self.scene is not None:
            self._stop()
            self._transport.pause()
            self._document.bring_back()
            self._plots.set(**self._own_plots)
            self._due_plots = self._own_plots
            self._end()

    def _give_way(self) -> None:
        """To something else that the user has opened, unless their unsaved work is waiting."""
        is_ours = self._is_taking_up or (self._opening and not self._opening.cancelled)
        self._opening = None
        if self.scene is None:
            self._due_plots = None
        elif not is_ours and not self._document.is_modified:
            self._stop()
            self._document.give_up_aside()
            self._plots.set(**_USUAL_PLOTS)
            self._end()

    def _stop(self) -> None:
        if self._opening:
            self._controller.cancel(self._opening)
        self.scene = self.arrived = self._opening = self._staged_run = self._due_plots = None
        self._controller.is_teaching = False

    def _end(self) -> None:
        self.ended.emit()
        self._panels.set_lesson(None)
        self._shell.stage.banner.hide()
        self.changed.emit()

    def _fail(self, error: GatescopeError) -> None:
        self._opening = None
        self.faulted.emit(TableError(("sources",), str(error)))

    def _arrange(self) -> None:
        assert self.scene is not None
        self._staged_run, self._due_plots = self._run(), _USUAL_PLOTS | self.scene.plots
        self._controller.show_view(self.scene.workspace.view)
        self._plots.set(**self._due_plots)
        found = self._controller.workspace.sources.model_hash
        if self.scene.workspace.sources.model_hash not in ("", found):
            reason = "the model's file has changed since this scene was captured"
            self.faulted.emit(TableError(("sources",), reason))

    def _finish(self) -> None:
        controller, scene, preview = self._controller, self.scene, self._controller.preview
        if self._due_plots is None or preview is None or not preview.recording.complete:
            return
        if controller.is_turning or not all(pin.preview or pin.problem for pin in controller.pins):
            return
        plots, self._due_plots = self._due_plots, None
        self._plots.set(**plots)
        if scene is not None and self._staged_run == self._run():
            self.arrived = Scene(self._document.workspace, scene.panels, self.unusual_plots())
            if fault := next(missing_in(scene, preview), None):
                self.faulted.emit(fault)
            self.completed.emit()
        self.changed.emit()

    def _run(self) -> object:
        """All that the plotted values depend on."""
        workspace = self._controller.workspace
        return workspace.sources, workspace.settings, workspace.selection.place[:2]

    def unusual_plots(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self._plots.options).items() if v != _USUAL_PLOTS[k]}
