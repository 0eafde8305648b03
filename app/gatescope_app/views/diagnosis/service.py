"""The one diagnosis that all views share. It runs by itself once edits have settled."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from gatescope.api.jobs.examine import Examination, examine
from gatescope.api.session import Session
from gatescope.edits.settings import Settings
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task

SETTLE_MILLISECONDS = 500

_TITLE = "Diagnosing"
#: The diagnosis waits until the cursor, the zoom and the selection have rested this long.
_REST_SECONDS = 0.2
#: It waits for the plots' run too, unless that has been silent for this long.
_RUN_SECONDS = 2.0
_KEPT_RESULTS = 8  # so that undo and redo need no new run


class DiagnosisService(QObject):
    """The window's one diagnosis; `of` finds it.

    It runs only while a view that shows it calls `want`, or when the user asks.
    """

    changed = Signal()  # the results, or whether they are current or being worked on
    progressed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self.is_automatic = True
        self.diagnosed: Examination | None = None  # the newest that has its diagnosis
        self._results: AsyncValue[Examination] = AsyncValue(
            controller.jobs, "diagnosis", debounce=SETTLE_MILLISECONDS, keep=_KEPT_RESULTS
        )
        self._after_ranking: Callable[[Examination], None] | None = None
        self._moved_at = self._running_at = -math.inf
        self._results.changed.connect(self._announce)
        self._results.progressed.connect(self.progressed)
        controller.session_changed.connect(self._forget)
        controller.settings_changed.connect(self._follow_settings)
        controller.cursor_changed.connect(self._note_movement)
        controller.time_range_changed.connect(self._note_movement)
        controller.selection_changed.connect(self._note_movement)
        controller.previews.changed.connect(self._note_run)

    @staticmethod
    def of(controller: Controller) -> DiagnosisService:
        return controller.findChild(DiagnosisService) or DiagnosisService(controller)

    @property
    def ranked(self) -> Examination | None:
        """The newest results, perhaps for earlier settings or still without their diagnosis."""
        return self._results.value or self.diagnosed

    @property
    def task(self) -> Task | None:
        return self._results.task

    @property
    def failure(self) -> str:
        return self._results.failure

    @property
    def is_stopped(self) -> bool:
        """Whether it was cancelled or failed, and waits to be asked again."""
        return self._results.is_stopped

    @property
    def is_due(self) -> bool:
        """Whether it will start without being asked."""
        return self.is_automatic and not self.is_stopped

    def is_current(self, results: Examination | None) -> bool:
        return results is not None and results.settings == self._controller.settings

    def set_automatic(self, is_automatic: bool) -> None:
        self.is_automatic = is_automatic
        if self._results.is_due:
            self.want()
        self.changed.emit()

    def want(self, *, at_once: bool = False) -> None:
        """Start if nothing current is at hand, but never before the plots have their run."""
        controller, preview = self._controller, self._controller.preview
        if not (preview and preview.recording.complete and preview.settings == controller.settings):
            return
        session, settings = preview.session, preview.settings
        work = partial(self._work, session, settings, False)
        self._results.request(
            (session, settings), work, subject=session, title=_TITLE, start=self.is_automatic
        )
        if at_once and self._results.is_due and not controller.is_dragging:
            self.run()

    def run(self, *, whole: bool = False) -> None:
        """Start now, on a sample unless `whole`."""
        session, settings = self._controller.session, self._controller.settings
        if session is not None:
            work = partial(self._work, session, settings, whole)
            self._results.run((session, settings), work, subject=session, title=_TITLE)
            self.changed.emit()

    def with_ranking(self, then: Callable[[Examination], None]) -> None:
        """Call back as soon as the present settings are ranked, unless they change first."""
        if self.ranked and self.is_current(self.ranked):
            then(self.ranked)
            return
        self._after_ranking = then
        if self.task is None:
            self.run()

    def _work(self, session: Session, settings: Settings, whole: bool, task: Task) -> Examination:
        progress = partial(self._give_way, task)
        return examine(session.with_settings(settings), whole, progress, task.publish)

    def _note_movement(self) -> None:
        self._moved_at = self._controller.scheduler.now()

    def _note_run(self) -> None:
        controller = self._controller
        self._running_at = controller.scheduler.now() if controller.main_task else -math.inf

    @property
    def _held_until(self) -> float:
        return max(self._moved_at + _REST_SECONDS, self._running_at + _RUN_SECONDS)

    def _give_way(self, task: Task, share: float, activity: str) -> None:
        """Reports progress on the worker, and holds it there while the plots need the cores."""
        clock = self._controller.scheduler
        task(share, activity)
        while self._after_ranking is None and clock.now() < self._held_until:
            clock.sleep(_REST_SECONDS / 4)
            task(share, "Waiting until the plots rest")

    def _announce(self) -> None:
        results, then = self._results.value, self._after_ranking
        if results and results.diagnosis:
            self.diagnosed = results
        is_ranked = self._results.is_current
        self._controller.show_examination(results if self.is_current(results) else None)
        if is_ranked or self.is_stopped:
            self._after_ranking = None
        self.changed.emit()
        if then and results and is_ranked:
            then(results)

    def _forget(self) -> None:
        self.diagnosed = None
        self._follow_settings()

    def _follow_settings(self) -> None:
        session, self._after_ranking = self._controller.session, None
        self._results.turn_to((session, self._controller.settings), session)
        self._announce()


def has_answer(controller: Controller) -> bool:
    """Whether the model has run or been refused. Until then, that work has the right of way."""
    return controller.preview is not None or bool(controller.failure)
