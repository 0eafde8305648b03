"""The one place where the workspace changes. Views read it and send it requests."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from PySide6.QtCore import QCoreApplication, QTimer, Signal

from gatescope.api.jobs.examine import Examination
from gatescope.api.session import Session, open_session, redrawn, slate_of
from gatescope.api.sources import Sources
from gatescope.data.drawn import DrawnInput, Slate
from gatescope.edits.settings import EditValue, Settings
from gatescope.errors import EditError, GatescopeError
from gatescope.findings import Place
from gatescope.graph.model import Model
from gatescope.run.experiment import opening_settings
from gatescope.util.text import words
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.pins import Pins
from gatescope_app.controllers.scheduler import Scheduler
from gatescope_app.controllers.tasks import Task, TaskQueue
from gatescope_app.models.history import History
from gatescope_app.models.pin import open_on_input
from gatescope_app.models.preview import Preview, run_preview
from gatescope_app.models.timeline import Timeline
from gatescope_app.models.workspace import PinnedRun, Selection, Viewpoint, Workspace, replace

_OPEN, _RUN = "open", "run"
Failed = Callable[[GatescopeError], None]


class Controller(Timeline):
    """Holds the workspace and its preview, and changes them on request.

    It lives on the UI thread. No method computes or waits, apart from `wait_until_idle`.
    """

    workspace_changed = Signal()  # in any way
    opened = Signal()  # another model or workspace; the history starts afresh
    session_changed = Signal()  # that, or other input, labels, reference or state mode
    settings_changed = Signal()
    selection_changed = Signal()
    preview_changed = Signal()  # it is new, has filled in further, or is gone
    turned = Signal()  # to the viewpoint that was opened
    examination_changed = Signal()
    edit_refused = Signal(str, str)  # the edit's key, and why
    field_wanted = Signal(str)  # the key of an edit whose control the user asks for
    failed = Signal(str)  # a message for the user; the workspace is as it was
    readout_changed = Signal(str)

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        super().__init__()
        self.scheduler = scheduler or Scheduler()
        self.workspace = Workspace()
        #: The same object until the sources change. A job takes it `with_settings(self.settings)`.
        self.session: Session | None = None
        self.preview: Preview | None = None
        #: The diagnosis of the present session and settings, as far as it has come.
        self.examination: Examination | None = None
        #: What `go_to` last showed, which may be a port of the model and so no selectable signal.
        self.pointed_at: str | None = None
        self.failure = ""  # why there is no preview
        self.is_teaching = False  # a lesson's scene is on show
        self.history: History[tuple[Session, Settings]] = History()
        #: Short work that follows the workspace, and long work that the user asks for.
        self.previews = TaskQueue(self.scheduler, self, "previews")
        self.jobs = TaskQueue(self.scheduler, self)
        self.pins = Pins(self.previews)
        self._target: tuple[Selection, int | None] | None = None  # to select once it has run
        self._due_viewpoint: Viewpoint | None = None  # to turn to once its steps have run
        for queue in (self.previews, self.jobs):
            queue.failed.connect(self.report)
        self._run: AsyncValue[Preview] = AsyncValue(self.previews, _RUN, drag_interval=0)
        self._run.arrived.connect(self._show)
        self._run.failed.connect(self._refuse)
        self._run.cancelled.connect(self._drop_outdated)

    @property
    def is_dragging(self) -> bool:
        return self.previews.is_dragging

    @property
    def selection(self) -> Selection:
        return self.workspace.selection

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def slate(self) -> Slate | None:
        """What the input is drawn or typed on, while it is."""
        return slate_of(self.session) if self.session else None

    @property
    def viewpoint(self) -> Viewpoint:
        zoom = self.time_range if self.is_zoomed else None
        return replace(
            self._due_viewpoint or Viewpoint(self.cursor, self.second_cursor, zoom),
            markers=self.markers,
            kept_units=self.kept_units,
            arrangements=dict(self.arrangements),
            pins=self.pins.to_save(self.workspace.sources),
        )

    @property
    def main_task(self) -> Task | None:
        """The opening or run that the views are waiting for."""
        tasks = self.previews.tasks
        return tasks.get(_OPEN) or tasks.get(_RUN)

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

    @property
    def is_turning(self) -> bool:
        """Whether the viewpoint that was opened still waits for its steps to run."""
        return self._due_viewpoint is not None

    @property
    def awaits_layer(self) -> bool:
        """Whether the preview is still that of a layer which is no longer selected."""
        return self.preview is not None and self.preview.layer.index != self.selection.layer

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
            self._target = _within_session(selection, session), None
            selection = replace(selection, unit=self.selection.unit, signal=self.selection.signal)
            self._select(_within_session(selection, session))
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
            self.edit_refused.emit(error.key, error.reason)
            return
        name = next(iter(changes)).partition(".")[2]
        title = title or ("CIFG" if name == "cifg" else words(name))
        self.set_settings(settings, title, dragging=dragging)

    def set_settings(self, settings: Settings, title: str, *, dragging: bool = False) -> None:
        if self.session is not None and settings != self.settings:
            self._record(title, dragging)
            self._restore(self.session, settings)

    def end_drag(self) -> None:
        self.history.end_drag()
        self._set_dragging(False)
        self.workspace_changed.emit()

    def undo(self) -> None:
        if self.session and self.history.undo_title:
            self._restore(*self.history.undo((self.session, self.settings)))

    def redo(self) -> None:
        if self.session and self.history.redo_title:
            self._restore(*self.history.redo((self.session, self.settings)))

    def select(self, *, step: int | None = None, **changes: Any) -> None:
        """Change fields of `Selection`, and move the cursor. Values out of range are limited."""
        if self.session is None:
            return
        self.pointed_at = None
        before, pending_step = self._target or (self.selection, None)
        wanted = _within_session(replace(before, **changes), self.session)
        is_elsewhere = wanted.place != before.place
        if is_elsewhere or self._target or self.preview is None:
            self._target = (wanted, pending_step if step is None else step)
            # The unit and signal stay valid for the preview that is still showing.
            self._select(replace(wanted, unit=self.selection.unit, signal=self.selection.signal))
            if is_elsewhere:
                self.run()
            return
        self._select(_within_preview(wanted, self.preview))
        if step is not None:
            self.set_cursor(step)

    def show_view(self, name: str) -> None:
        if name != self.workspace.view:
            self.workspace = replace(self.workspace, view=name)
            self.workspace_changed.emit()

    def go_to(self, place: Place, layer: int | None = None) -> None:
        parts = asdict(place) | {"layer": layer}
        del parts["view"]
        self.select(**{name: value for name, value in parts.items() if value is not None})
        self.pointed_at = place.signal
        self.selection_changed.emit()
        self.show_view(place.view)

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

    def run(self) -> None:
        """Run the selection afresh. Every request that needs it does this."""
        session, settings, selection = self.session, self.settings, self.selection
        if session is None:
            return
        earlier, self.failure = self.preview, ""

        def work(task: Task) -> Preview:
            return run_preview(session, settings, selection, earlier, task, task.publish_if_slow)

        subject = self.slate or session, selection.place
        self._run.run(
            (subject, session, settings), work, subject=subject, title=f"Running {session.name}"
        )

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

    def _record(self, title: str, dragging: bool = False) -> None:
        if self.session is not None:
            self._set_dragging(dragging)
            self.history.record((self.session, self.settings), title, dragging)

    def _restore(self, session: Session, settings: Settings) -> None:
        is_new = session is not self.session
        is_redrawn = self.slate is not None and self.slate is slate_of(session)
        selection = _within_session(self.selection, session)
        if (
            self.session
            and self.slate
            and session.experiment is self.session.experiment.calibrated_on
        ):
            selection = replace(selection, sequence=self.slate.sequence)  # back from a drawing
        self.session = session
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

    def _select(self, selection: Selection) -> None:
        if selection != self.selection:
            self.workspace = replace(self.workspace, selection=selection)
            self.selection_changed.emit()
            self.workspace_changed.emit()

    def _show(self) -> None:
        preview = self._run.value
        assert preview is not None
        earlier, recording = self.preview, preview.recording
        wanted, step = self._target or (self.selection, None)
        before = self.selection
        if preview.session is self.session:  # else an overtaken drawing's run stands in
            self._target = None
        if earlier is None or earlier.recording.widths != recording.widths:
            self.unit_order = None
        was_at = earlier and (earlier.session, earlier.place)
        is_same_place = was_at == (preview.session, preview.place)
        self._set_steps(max(recording.steps, self.steps if is_same_place else 0))
        self.preview, self.sequence = preview, preview.sequence
        self.workspace = replace(self.workspace, selection=_within_preview(wanted, preview))
        self.pins.follow(preview)
        self.preview_changed.emit()
        if self.selection != before:
            self.selection_changed.emit()
            self.workspace_changed.emit()
        if step is not None:
            self.set_cursor(step)
        self._turn_to_viewpoint(recording.complete)

    def _turn_to_viewpoint(self, is_complete: bool) -> None:
        """The axis grows as a long run fills in, so it may not reach that far yet."""
        if (due := self._due_viewpoint) is None:
            return
        start, stop = due.zoom or (0, 0)
        if is_complete or max(due.cursor, due.second_cursor or 0, stop) < self.steps:
            self._due_viewpoint = None
            self.set_cursor(due.cursor)
            self.set_second_cursor(due.second_cursor)
            self.set_time_range(start, stop or self.steps)
            self.turned.emit()

    def _refuse(self, error: GatescopeError) -> None:
        preview = self.preview
        if isinstance(error, EditError) and preview and preview.settings != self.settings:
            self.history.withdraw((preview.session, preview.settings))
            self._restore(preview.session, preview.settings)
            self.edit_refused.emit(error.key, error.reason)
        else:
            self._clear_preview(str(error))

    def _drop_outdated(self) -> None:
        shown = self.preview and (self.preview.session, self.preview.settings, self.preview.place)
        if shown != (self.session, self.settings, self.selection.place):
            self._clear_preview("The run was cancelled.")

    def _clear_preview(self, failure: str) -> None:
        self._run.clear()
        self.preview, self.failure, self.unit_order = None, failure, None
        self.pins.follow(None)
        self.preview_changed.emit()


def _limited(index: int, count: int) -> int:
    return min(max(int(index), 0), count - 1)


def _within_session(selection: Selection, session: Session) -> Selection:
    return replace(
        selection,
        layer=_limited(selection.layer, len(session.model.layers)),
        sequence=_limited(selection.sequence, session.experiment.sequences),
        row=max(selection.row, 0),
    )


def _within_preview(selection: Selection, preview: Preview) -> Selection:
    widths = preview.recording.widths
    signal = selection.signal if selection.signal in widths else "output"
    unit = _limited(selection.unit, widths[signal])
    return replace(selection, row=preview.row, signal=signal, unit=unit)
