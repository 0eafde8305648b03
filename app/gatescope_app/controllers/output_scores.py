"""What quantization and the toggles do to the model's own output, measured in the background."""

from PySide6.QtCore import QObject, Signal

from gatescope.run.sampling import Budget, Sample
from gatescope.run.scoring import Score, Scorer
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview

#: The figures are for a glance, so they take evenly spaced episodes up to both these limits.
MAX_EPISODES, MAX_UNIT_STEPS = 500, 1 << 23

_Pair = tuple[Score | None, Score | None]


class OutputScores(QObject):
    """Two scores of the model's output. Each is None until it is known for the present settings."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._pair: AsyncValue[_Pair] = AsyncValue(controller.previews, "output scores")
        self._pair.changed.connect(self.changed)
        controller.settings_changed.connect(self._forget)
        controller.preview_changed.connect(self._measure)

    @property
    def of_arithmetic(self) -> Score | None:
        """Against the reference."""
        return self._pair.value[0] if self._pair.value else None

    @property
    def of_toggles(self) -> Score | None:
        """The reference against the untoggled one."""
        return self._pair.value[1] if self._pair.value else None

    @property
    def failure(self) -> str:
        reason = self._pair.failure
        return reason and f"The model's output could not be computed: {reason}"

    def _forget(self) -> None:
        self._pair.clear()
        self.changed.emit()

    def _measure(self) -> None:
        preview = self._controller.preview
        if preview and preview.recording.complete and preview.settings == self._controller.settings:
            ask = self._pair.run if self._pair.failure else self._pair.request  # a new run retries
            ask((preview.session, preview.settings), lambda task: _compare(preview, task))


def _compare(preview: Preview, progress: Progress) -> _Pair:
    experiment = preview.experiment
    size = preview.recording.steps * preview.layer.units * preview.rows * experiment.data.rows
    count = min(MAX_EPISODES, MAX_UNIT_STEPS // max(size, 1))
    if count == 0:
        return None, None
    sample = Sample.of(experiment, Budget(episodes=count)).experiment

    def score(variant: Variant, reference: Variant) -> Score:
        return Scorer(sample, reference).score(variant, progress)

    reference = preview.reference
    toggles = score(reference, experiment.reference()) if reference.what_if else None
    return score(preview.variant, reference), toggles
