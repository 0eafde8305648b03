"""The one diagnosis that all views share. It runs by itself once edits have settled."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError
from gatescope.run.experiment import Experiment
from gatescope.util.progress import Progress, portion
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task

if TYPE_CHECKING:
    from gatescope.diagnosis import Diagnosis, Ranking
    from gatescope.run.sampling import Sample

SETTLE_MILLISECONDS = 500
#: In unit-steps. Ranking takes two passes over its data, and diagnosing some thirty a layer.
RANKING_BUDGET, DIAGNOSIS_BUDGET = 1 << 24, 1 << 21

#: Each layer adds some thirty variants of the model, which no sample makes cheaper to prepare.
MOST_LAYERS_UNASKED = 4

_KEY = "diagnosis"
#: The diagnosis waits until the cursor, the zoom and the selection have rested this long.
_REST_SECONDS = 0.2
_KEPT_RESULTS = 8  # so that undo and redo need no new run


@dataclass(frozen=True, eq=False)
class Results:
    """Apart from the rankings, sequences are numbered as in the whole data."""

    settings: Settings
    ranked: Sample
    ranking: Ranking
    diagnosed: Sample
    diagnosis: Diagnosis | None = None  # it follows the ranking
    health: str = ""


class DiagnosisService(QObject):
    """Runs only while a view that shows it calls `want`, or when the user asks."""

    changed = Signal()  # the results, or whether they are current or being worked on
    progressed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self.is_automatic = True
        self.ranked: Results | None = None  # the newest, perhaps for earlier settings
        self.diagnosed: Results | None = None  # the newest that has its diagnosis
        self.task: Task | None = None
        self.is_stopped = False  # it was cancelled or failed, and waits to be asked again
        self.failure = ""
        self._kept: dict[Settings, Results] = {}
        self._after_ranking: Callable[[Results], None] | None = None
        self._was_dragging = False
        self._moved_at = -math.inf
        self._settle = QTimer(self, singleShot=True, interval=SETTLE_MILLISECONDS)
        self._settle.timeout.connect(partial(self.want, at_once=True))
        controller.session_changed.connect(self._forget)
        controller.settings_changed.connect(self._follow_settings)
        controller.workspace_changed.connect(self._follow_drag)
        controller.jobs.changed.connect(self._follow_job)
        controller.cursor_changed.connect(self._note_movement)
        controller.time_range_changed.connect(self._note_movement)
        controller.selection_changed.connect(self._note_movement)

    @staticmethod
    def of(controller: Controller) -> DiagnosisService:
        return controller.findChild(DiagnosisService) or DiagnosisService(controller)

    @property
    def is_quick(self) -> bool:
        """Whether it is worth running for a side panel alone."""
        session = self._controller.session
        return session is not None and len(session.model.layers) <= MOST_LAYERS_UNASKED

    @property
    def is_due(self) -> bool:
        """Whether it will start without being asked."""
        is_awaited = self._settle.isActive() or self.is_quick
        return self.is_automatic and not self.is_stopped and is_awaited

    def is_current(self, results: Results | None) -> bool:
        return results is not None and results.settings == self._controller.settings

    def set_automatic(self, is_automatic: bool) -> None:
        self.is_automatic = is_automatic
        self.changed.emit()

    def want(self, *, at_once: bool = False) -> None:
        """Start if nothing current is at hand, but never before the plots have their run."""
        controller, preview = self._controller, self._controller.preview
        if self.task or self.is_stopped or self.is_current(self.diagnosed):
            return
        if not self.is_automatic or controller.is_dragging or preview is None:
            return
        if preview.settings != controller.settings or not preview.recording.complete:
            return
        if at_once:
            self.run()
        elif not self._settle.isActive():
            self._settle.start()

    def run(self, *, whole: bool = False) -> None:
        """Start now, on a sample unless `whole`."""
        session, settings = self._controller.session, self._controller.settings
        if session is None:
            return
        self.task, self.is_stopped, self.failure = None, False, ""
        self.task = self._controller.jobs.submit(
            _KEY,
            lambda task: _examine(
                session.experiment, settings, whole, partial(self._give_way, task), task.publish
            ),
            self._finish,
            failed=self._fail,
            partial=self._take_ranking,
            title="Diagnosing",
        )
        self.changed.emit()

    def with_ranking(self, then: Callable[[Results], None]) -> None:
        """Call back as soon as the present settings are ranked, unless they change first."""
        if self.ranked and self.is_current(self.ranked):
            then(self.ranked)
            return
        self._after_ranking = then
        if self.task is None:
            self.run()

    def _note_movement(self) -> None:
        self._moved_at = time.monotonic()

    def _give_way(self, task: Task, share: float, activity: str) -> None:
        """Reports progress on the worker, and holds it there while the plots need the cores."""
        task(share, activity)
        while self._after_ranking is None and time.monotonic() < self._moved_at + _REST_SECONDS:
            time.sleep(_REST_SECONDS / 4)
            task(share, "Waiting until the plots rest")

    def _take_ranking(self, results: Results) -> None:
        self.ranked = results
        then, self._after_ranking = self._after_ranking, None
        self.changed.emit()
        if then:
            then(results)

    def _finish(self, results: Results) -> None:
        self.task, self.diagnosed = None, results
        self._kept[results.settings] = results
        if len(self._kept) > _KEPT_RESULTS:
            del self._kept[next(iter(self._kept))]
        self._take_ranking(results)

    def _fail(self, error: GatescopeError) -> None:
        self._stop(str(error))

    def _stop(self, failure: str) -> None:
        self.task, self._after_ranking = None, None
        self.is_stopped, self.failure = True, failure
        self.changed.emit()

    def _forget(self) -> None:
        self.ranked = self.diagnosed = None
        self._kept.clear()
        self._follow_settings()

    def _follow_settings(self) -> None:
        self.task, self._after_ranking = None, None
        self.is_stopped, self.failure = False, ""
        self._settle.stop()
        self._controller.jobs.cancel(_KEY)
        if kept := self._kept.get(self._controller.settings):
            self.ranked = self.diagnosed = kept
        self.changed.emit()

    def _follow_drag(self) -> None:
        if self._was_dragging and not self._controller.is_dragging:
            self.changed.emit()
        self._was_dragging = self._controller.is_dragging

    def _follow_job(self) -> None:
        if self.task is None:
            return
        if _KEY in self._controller.jobs.tasks:
            self.progressed.emit()
        else:
            self._stop("")


def has_answer(controller: Controller) -> bool:
    """Whether the model has run or been refused. Until then, that work has the right of way.

    It also imports Numba, which fails if two threads import it at once.
    """
    return controller.preview is not None or bool(controller.failure)


def _examine(
    experiment: Experiment,
    settings: Settings,
    whole: bool,
    progress: Progress,
    publish: Callable[[Results], None],
) -> Results:
    from gatescope.diagnosis import diagnose, rank_sequences
    from gatescope.diagnosis.sampling import affordable_sample, renumbered
    from gatescope.diagnosis.wording import health

    budgets = RANKING_BUDGET, DIAGNOSIS_BUDGET / len(experiment.model.layers)
    ranked, diagnosed = (affordable_sample(experiment, math.inf if whole else b) for b in budgets)
    ranking = rank_sequences(ranked.experiment, settings, portion(progress, 0, 0.1))
    results = Results(settings, ranked, ranking, diagnosed)
    publish(results)
    known = ranking if diagnosed.experiment is ranked.experiment else None
    diagnosis = diagnose(diagnosed.experiment, settings, portion(progress, 0.1, 1), known)
    return replace(results, diagnosis=renumbered(diagnosis, diagnosed), health=health(diagnosis))
