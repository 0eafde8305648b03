"""What quantization and the toggles do to the model's own output, measured in the background."""

from PySide6.QtCore import QObject, Signal

from gatescope.api.session import Session
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError
from gatescope.run.sampling import Budget, Sample
from gatescope.run.scoring import Score, Scorer
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview

#: The figures are for a glance, so they take evenly spaced episodes up to both these limits.
MAX_EPISODES, MAX_UNIT_STEPS = 500, 1 << 23

_KEY = "scores"
_Pair = tuple[Score | None, Score | None]


class OutputScores(QObject):
    """Both figures are None until they are known for the present settings."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self.of_arithmetic: Score | None = None  # against the reference
        self.of_toggles: Score | None = None  # the reference against the untoggled one
        self.failure = ""
        self._measured: tuple[Session, Settings] | None = None
        self._source: Preview | None = None
        controller.settings_changed.connect(self._forget)
        controller.preview_changed.connect(self._measure)
        controller.workspace_changed.connect(self._measure)

    def _forget(self) -> None:
        self._controller.previews.cancel(_KEY)
        self._measured = self._source = None
        self._show((None, None))

    def _measure(self) -> None:
        controller, preview = self._controller, self._controller.preview
        if preview is None or controller.is_dragging or not preview.recording.complete:
            return
        wanted = preview.session, preview.settings
        is_retry = bool(self.failure) and preview is not self._source
        if (wanted != self._measured or is_retry) and preview.settings == controller.settings:
            self._measured, self._source = wanted, preview
            controller.previews.submit(
                _KEY, lambda task: _compare(preview, task), self._show, failed=self._fail
            )

    def _show(self, figures: _Pair, failure: str = "") -> None:
        self.of_arithmetic, self.of_toggles = figures
        self.failure = failure
        self.changed.emit()

    def _fail(self, error: GatescopeError) -> None:
        self._show((None, None), f"The model's output could not be computed: {error}")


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
