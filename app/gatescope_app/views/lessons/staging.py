"""Sets the window up as a scene describes it."""

from dataclasses import asdict

from PySide6.QtCore import QObject, Signal

from gatescope.api.sources import Sources
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.workspace import PinnedRun, Selection, replace
from gatescope_app.views.lessons.library import Scene
from gatescope_app.views.signals.state import PlotOptions, PlotState


class Staging(QObject):
    """Sets up a scene: the model and edits first, and the cursors and pin once those have run."""

    staged = Signal()  # the workspace now holds the scene's model and edits

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._wanted: Scene | None = None  # until it is all set up
        self._is_opening = False
        controller.preview_changed.connect(self._arrange)

    def has_open(self, scene: Scene) -> bool:
        return _as_asked(self._controller.workspace.sources) == scene.sources

    def show(self, scene: Scene) -> None:
        controller = self._controller
        self.stop()
        self._wanted = scene
        controller.show_view(scene.view)
        if self.has_open(scene) and not self._is_opening:
            controller.pins.clear()
            controller.set_settings(scene.settings, "Lesson Step")
            controller.select(layer=0, sequence=scene.sequence)
            self._adopt()
        else:
            # This also replaces an earlier step's opening, which would otherwise arrive later.
            self._is_opening = True
            selection = Selection(sequence=scene.sequence)
            controller.open(scene.sources, scene.settings, selection, then=self._adopt)

    def stop(self) -> None:
        self._wanted = None

    def _adopt(self) -> None:
        self._is_opening = False
        self.staged.emit()
        self._arrange()

    def _arrange(self) -> None:
        controller, scene, preview = self._controller, self._wanted, self._controller.preview
        if scene is None or self._is_opening or preview is None or not preview.recording.complete:
            return
        if (preview.settings, preview.place) != (controller.settings, controller.selection.place):
            return
        self._wanted = None
        PlotState.of(controller).set(**asdict(PlotOptions()) | scene.plots)
        controller.set_arrangements({})
        controller.keep_units(())
        first, last = scene.zoom or (0, controller.steps - 1)
        controller.select(signal=scene.signal, unit=scene.unit, step=scene.step)
        controller.set_second_cursor(scene.second_step)
        controller.set_time_range(first, last + 1)
        if scene.pin is not None:
            controller.pin_runs([PinnedRun(scene.pin.settings)])


def _as_asked(sources: Sources) -> Sources:
    return replace(sources, model_hash="")
