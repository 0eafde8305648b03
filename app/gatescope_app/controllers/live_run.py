"""The open workspace, and the run of its selection that the views show."""

from dataclasses import asdict
from typing import Any

from PySide6.QtCore import Signal

from gatescope.api.session import Session, slate_of
from gatescope.data.drawn import Slate
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError
from gatescope.findings import Place
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.pins import Pins
from gatescope_app.controllers.scheduler import Scheduler
from gatescope_app.controllers.tasks import Task, TaskQueue
from gatescope_app.models.preview import Preview, run_preview, subject_of
from gatescope_app.models.timeline import Timeline
from gatescope_app.models.workspace import Selection, Viewpoint, Workspace, replace

RUN = "run"  # the name of its task


class LiveRun(Timeline):
    """The half of the `Controller` that selects, and keeps the preview up with the workspace."""

    workspace_changed = Signal()  # in any way
    selection_changed = Signal()
    preview_changed = Signal()  # it is new, has filled in further, or is gone
    shown_layer_changed = Signal()  # before that: it has come or gone, or is of another layer
    turned = Signal()  # to the viewpoint that was opened

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self.scheduler = scheduler
        self.workspace = Workspace()
        #: The same object until the sources change. A job takes it `with_settings(self.settings)`.
        self.session: Session | None = None
        self.preview: Preview | None = None
        #: What `go_to` last showed, which may be a port of the model and so no selectable signal.
        self.pointed_at: str | None = None
        self.failure = ""  # why there is no preview
        #: Short work that follows the workspace.
        self.previews = TaskQueue(scheduler, self, "previews")
        self.pins = Pins(self.previews)
        self._target: tuple[Selection, int | None] | None = None  # to select once it has run
        self._due_viewpoint: Viewpoint | None = None  # to turn to once its steps have run
        self._run: AsyncValue[Preview] = AsyncValue(self.previews, RUN, drag_interval=0)
        self._run.arrived.connect(self._show)
        self._run.failed.connect(self._refuse)
        self._run.cancelled.connect(self._drop_outdated)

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
    def is_turning(self) -> bool:
        """Whether the viewpoint that was opened still waits for its steps to run."""
        return self._due_viewpoint is not None

    @property
    def awaits_layer(self) -> bool:
        """Whether the preview is still that of a layer which is no longer selected."""
        return self.preview is not None and self.preview.layer.index != self.selection.layer

    def select(self, *, step: int | None = None, **changes: Any) -> None:
        """Change fields of `Selection`, and move the cursor. Values out of range are limited."""
        if self.session is None:
            return
        self.pointed_at = None
        before, pending_step = self._target or (self.selection, None)
        wanted = within_session(replace(before, **changes), self.session)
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

    def run(self) -> None:
        """Run the selection afresh. Every request that needs it does this."""
        session, settings, selection = self.session, self.settings, self.selection
        if session is None:
            return
        earlier, self.failure = self.preview, ""

        def work(task: Task) -> Preview:
            return run_preview(session, settings, selection, earlier, task, task.publish_if_slow)

        subject = subject_of(session), selection.place
        self._run.run(
            (subject, session, settings), work, subject=subject, title=f"Running {session.name}"
        )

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
        if earlier is None or earlier.layer.index != preview.layer.index:
            self.shown_layer_changed.emit()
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
        self._clear_preview(str(error))

    def _drop_outdated(self) -> None:
        shown = self.preview and (self.preview.session, self.preview.settings, self.preview.place)
        if shown != (self.session, self.settings, self.selection.place):
            self._clear_preview("The run was cancelled.")

    def _clear_preview(self, failure: str) -> None:
        self._run.clear()
        self.preview, self.failure, self.unit_order = None, failure, None
        self.pins.follow(None)
        self.shown_layer_changed.emit()
        self.preview_changed.emit()


def _limited(index: int, count: int) -> int:
    return min(max(int(index), 0), count - 1)


def within_session(selection: Selection, session: Session) -> Selection:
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
