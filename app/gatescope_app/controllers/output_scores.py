"""The verdict on the present settings, measured in the background."""

from PySide6.QtCore import QObject, Signal

from gatescope.run.sampling import Budget, Sample
from gatescope.run.verdict import Verdict, measure_verdict
from gatescope.util.progress import Progress
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview

#: The figures are for a glance, so they take evenly spaced episodes up to both these limits.
MAX_EPISODES, MAX_UNIT_STEPS = 500, 1 << 23


class OutputScores(QObject):
    """The verdict that the whole window shows."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._glance: AsyncValue[Verdict | None] = AsyncValue(controller.previews, "output scores")
        self._glance.changed.connect(self.changed)
        controller.examination_changed.connect(self.changed)
        controller.settings_changed.connect(self._follow_settings)
        controller.preview_changed.connect(self._measure)

    @property
    def verdict(self) -> Verdict | None:
        """The diagnosis's once there is one, lest two samples disagree. None until it is known."""
        examination = self._controller.examination
        if examination and examination.settings == self._controller.settings:
            return examination.ranking.verdict
        return self._glance.value

    @property
    def failure(self) -> str:
        reason = self._glance.failure
        return reason and f"The model's output could not be computed: {reason}"

    def _follow_settings(self) -> None:
        controller, preview = self._controller, self._controller.preview
        self._glance.turn_to((controller.session, controller.settings))
        if preview and preview.session is controller.session:
            self._measure()  # after an undo, the preview on show may already be the right one
        self.changed.emit()

    def _measure(self) -> None:
        preview = self._controller.preview
        if preview and preview.recording.complete and preview.settings == self._controller.settings:
            ask = (
                self._glance.run if self._glance.failure else self._glance.request
            )  # a new run retries
            ask((preview.session, preview.settings), lambda task: _judge(preview, task))


def _judge(preview: Preview, progress: Progress) -> Verdict | None:
    experiment = preview.experiment
    size = preview.recording.steps * preview.layer.units * preview.rows * experiment.data.rows
    count = min(MAX_EPISODES, MAX_UNIT_STEPS // max(size, 1))
    if count == 0:
        return None
    sample = Sample.of(experiment, Budget(episodes=count)).experiment
    return measure_verdict(sample, preview.settings, progress)
