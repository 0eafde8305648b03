"""The one place where the workspace changes. Views read it and send it requests."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import QCoreApplication, QTimer, Signal

from gatescope.api.jobs.examine import Examination
from gatescope.api.session import Session, open_session, redrawn
from gatescope.api.sources import Sources
from gatescope.data.drawn import DrawnInput
from gatescope.edits.settings import EditValue, Settings
from gatescope.errors import EditError, GatescopeError
from gatescope.graph.model import Model
from gatescope.run.experiment import opening_settings
from gatescope.util.text import words
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.live_run import RUN, LiveRun, within_session
from gatescope_app.controllers.scheduler import Scheduler
from gatescope_app.controllers.tasks import Task, TaskQueue
from gatescope_app.models.history import History
from gatescope_app.models.pin import open_on_input
from gatescope_app.models.preview import subject_of
from gatescope_app.models.workspace import PinnedRun, Selection, Viewpoint, Workspace, replace

_OPEN = "open"
Failed = Callable[[GatescopeError], None]


class Controller(LiveRun):
    """Opens and edits the workspace on request, with undo.

    It lives on the UI thread. No method computes or waits, apart from `wait_until_idle`.
    """

    opened = Signal()  # another model or workspace; the history starts afresh
    session_changed = Signal()  # that, or other input, labels, reference or state mode
    settings_changed = Signal()
    examination_changed = Signal()
    edit_refused = Signal(str, str)  # the edit's key, and why
    field_wanted = Signal(str)  # the key of an edit whose control the user asks for
    failed = Signal(str)  # a message for the user; the workspace is as it was
    readout_changed = Signal(str)

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        super().__init__(scheduler or Scheduler())
        #: The diagnosis of the present session and settings, as far as it has come.
        self.examination: Examination | None = None
        self.is_teaching = False  # a lesson's scene is on show
        self.history: History[tuple[Session, Settings]] = History()
        #: Long work that the user asks for.
        self.jobs = TaskQueue(self.scheduler, self)
        self._announced: Settings | None = None  # in a drag, as of the last `settings_changed`
        for queue in (self.previews, self.jobs):
            queue.failed.connect(self.report)

    @property
    def is_dragging(self) -> bool:
        return self.previews.is_dragging

    @property
    def main_task(self) -> Task | None:
        """The opening or run that the views are waiting for."""
        tasks = self.previews.tasks
        return tasks.get(_OPEN) or tasks.get(RUN)

    @property
    def harmful_saturation(self) -> frozenset[str]:
        """The signals on show whose saturation is measured to do harm."""
        diagnosis = self.examination.diagnosis if self.examination else None
        if diagnosis is None or self.preview is None:
            return frozenset()
        return diagnosis.harmful_saturation(self.preview.layer.index)

    @property
    def hides_quantization(self) -> bool:
        """In a lesson, runs in float have nothing to say of formats, error or the reference."""
        if not (self.is_teaching and self.preview):
            return False
        runs = [self.preview, *(run for _, run in self.pins.ready)]
        precisions = {layer.precision for run in runs for layer in run.variant.layers}
        return precisions == {"float32"}

    @property
    def is_previewing(self) -> bool:
        """Whether work that follows the workspace runs, or is about to."""
        values = self.findChildren(AsyncValue)
        return self.previews.busy or any(value.is_debouncing for value in values)

    def open(
        self,
        sources: Sources,
        settings: Settings | Callable[[Model], Settings] = opening_settings,
        selection: Selection | None = None,
        viewpoint: Viewpoint | None = None,
        *,
        keeps_pins: bool = False,
        keeps_input: bool = False,
        then: Callable[[], object] | None = None,
        failed: Failed | None = None,
    ) -> None:
        """Replace what is open, but only if the sources can be read and the edits fit them.

        Unless it `keeps_pins`, they become the viewpoint's. `keeps_input` puts the model on the
        present input, and fails with a `DataError` unless it gets the same values from that.
        """
        present, sequence = self.session if keeps_input else None, self.selection.sequence

        def read(task: Task) -> tuple[Session, Settings]:
            if present is None:
                session = open_session(sources, None, task)
            else:
                session = open_on_input(sources, present, sequence, None, task)
            chosen = settings if isinstance(settings, Settings) else settings(session.model)
            return session, session.experiment.checked(chosen)

        def adopt(opened: tuple[Session, Settings]) -> None:
            self.take_up(*opened, selection or Selection(), viewpoint, keeps_pins=keeps_pins)
            if then:
                then()

        title = f"Opening {sources.model.name if sources.model else 'a new layer'}"
        self.previews.submit(_OPEN, read, adopt, failed=failed, title=title)

    def take_up(
        self,
        session: Session,
        settings: Settings,
        selection: Selection,
        viewpoint: Viewpoint | None,
        history: History[tuple[Session, Settings]] | None = None,
        *,
        keeps_pins: bool = False,
    ) -> None:
        """As `open`, for a session that has been read already. It may be the open one."""
        self.previews.cancel(_OPEN)
        self.history = history or History()
        if session is self.session:
            self._target = within_session(selection, session), None
            selection = replace(selection, unit=self.selection.unit, signal=self.selection.signal)
            self._select(within_session(selection, session))
        else:
            self._rewind()
            self.workspace = replace(self.workspace, selection=selection)
        self._restore(session, settings)
        if viewpoint is not None:
            self._due_viewpoint = viewpoint
            self.set_markers(viewpoint.markers)
            self.keep_units(viewpoint.kept_units)
            self.set_arrangements(viewpoint.arrangements)
        if not keeps_pins:
            self.pin_runs(viewpoint.pins if viewpoint else ())
        self.opened.emit()

    def before_opening(
        self, title: str, work: Callable[[Task], None], then: Callable[[], None]
    ) -> None:
        """Do work that any opening waits for. One that is asked for meanwhile replaces `then`."""
        self.previews.submit(_OPEN, work, lambda _: then(), title=title)

    def change_sources(
        self,
        title: str,
        failed: Failed | None = None,
        then: Callable[[], object] | None = None,
        **changes: Any,
    ) -> None:
        """Change fields of `Sources` as one undoable step, keeping the edits."""
        sources, earlier = replace(self.workspace.sources, **changes), self.session

        def read(task: Task) -> Session:
            return open_session(sources, earlier, task)

        def adopt(session: Session) -> None:
            self._record(title)
            self._restore(session, self.settings)
            if then:
                then()

        self.previews.submit(_OPEN, read, adopt, failed=failed, title=f"Changing: {title}")

    def draw(
        self,
        drawn: DrawnInput | None,
        title: str,
        *,
        step: int | None = None,
        dragging: bool = False,
    ) -> None:
        """Change the drawn input as `edit` would, or drop it. `step` is where the cursor goes.

        Raises `DataError`, and changes nothing, if the model cannot take it. The first drawing
        comes by `change_sources`, since it may have much to read.
        """
        if self.session is not None and drawn != self.session.sources.drawn:
            session = redrawn(self.session, drawn)
            self._record(title, dragging)
            self._restore(session, self.settings)
            if step is not None:
                self._target = self.selection, step

    def edit(
        self, changes: Mapping[str, EditValue | None], title: str = "", *, dragging: bool = False
    ) -> None:
        """Set edits by full key, as in "layer0.cifg"; None removes one.

        An invalid edit changes nothing and is reported by `edit_refused`. Edits made while
        `dragging` are one undo step, which `end_drag` closes.
        """
        if self.session is None or not changes:
            return
        try:
            settings = self.session.experiment.checked(self.settings.edited(changes))
        except EditError as error:
            self._announce_drag()
            self.edit_refused.emit(error.key, error.reason)
            return
        name = next(iter(changes)).partition(".")[2]
        title = title or ("CIFG" if name == "cifg" else words(name))
        self.set_settings(settings, title, dragging=dragging)

    def set_settings(self, settings: Settings, title: str, *, dragging: bool = False) -> None:
        """A drag's start and end are announced. Between them, views follow its previews."""
        if self.session is None or settings == self.settings:
            return
        self._record(title, dragging)
        if dragging and self._announced is not None and self.examination is None:
            self.workspace = replace(self.workspace, settings=settings)
            self.run()
        else:
            self._restore(self.session, settings)
            self._announced = settings if dragging else None

    def end_drag(self) -> None:
        self.history.end_drag()
        self._announce_drag()
        self._set_dragging(False)
        self.workspace_changed.emit()

    def undo(self) -> None:
        if self.session and self.history.undo_title:
            self._restore(*self.history.undo((self.session, self.settings)))

    def redo(self) -> None:
        if self.session and self.history.redo_title:
            self._restore(*self.history.redo((self.session, self.settings)))

    def pin_runs(self, runs: Sequence[PinnedRun]) -> None:
        """Make these runs and pin them, in place of the present pins."""
        self.pins.restore(runs, self.workspace.sources)

    def show_examination(self, examination: Examination | None) -> None:
        if examination is not self.examination:
            self.examination = examination
            self.examination_changed.emit()

    def show_readout(self, text: str) -> None:
        """Say in the status bar what is under the pointer; "" when it leaves."""
        self.readout_changed.emit(text)

    def report(self, error: GatescopeError) -> None:
        self.failed.emit(str(error))

    def cancel(self, task: Task) -> None:
        """Stop a task at the user's request."""
        for queue in (self.previews, self.jobs):
            for name in [name for name, other in queue.tasks.items() if other is task]:
                queue.cancel(name)

    def wait_until_idle(self, seconds: float = 300.0) -> None:
        """For tests and screenshots: handle events until no work runs or is about to."""
        deadline = time.monotonic() + seconds
        alarm = QTimer(interval=100)
        alarm.start()
        quiet_rounds = 0
        while quiet_rounds < 3:  # a result may start a zero timer, which may start more work
            if time.monotonic() > deadline:
                raise TimeoutError(f"still working after {seconds:g} s")
            if self.jobs.busy or self.is_previewing:
                self.scheduler.wait()
                quiet_rounds = 0
            else:
                QCoreApplication.processEvents()
                quiet_rounds += 1

    def _set_dragging(self, is_dragging: bool) -> None:
        self.previews.set_dragging(is_dragging)
        self.jobs.set_dragging(is_dragging)

    def _announce_drag(self) -> None:
        announced, self._announced = self._announced, None
        if announced not in (None, self.settings):
            self.settings_changed.emit()

    def _record(self, title: str, dragging: bool = False) -> None:
        if self.session is not None:
            self._set_dragging(dragging)
            self.history.record((self.session, self.settings), title, dragging)

    def _restore(self, session: Session, settings: Settings) -> None:
        is_new = session is not self.session
        is_redrawn = self.slate is subject_of(session)
        selection = within_session(self.selection, session)
        if (
            self.session
            and self.slate
            and session.experiment is self.session.experiment.calibrated_on
        ):
            selection = replace(selection, sequence=self.slate.sequence)  # back from a drawing
        self.session, self._announced = session, None
        self.workspace = Workspace(session.sources, settings, selection, self.workspace.view)
        if is_new:
            self._target = self._due_viewpoint = None
            self.jobs.cancel()
        if is_new and not is_redrawn:  # the last drawing's run stands in, as for an edit
            self._clear_preview("")
            self._set_dragging(False)
        self.run()
        if is_new:
            self.session_changed.emit()
            self.selection_changed.emit()
        self.settings_changed.emit()
        self.workspace_changed.emit()

    def _refuse(self, error: GatescopeError) -> None:
        """An edit that fails only once it runs is taken back."""
        preview = self.preview
        if isinstance(error, EditError) and preview and preview.settings != self.settings:
            self.history.withdraw((preview.session, preview.settings))
            self._restore(preview.session, preview.settings)
            self.edit_refused.emit(error.key, error.reason)
        else:
            super()._refuse(error)
