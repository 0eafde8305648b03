"""What the Units view has measured in the background, and its visits to the spans it finds."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from gatescope.units.figures import UnitFigures, is_of_cell, measure_units
from gatescope.units.silencing import SilencingCosts, silence_each
from gatescope.units.spans import Span, SpanMarks, SpanSearch, find_like, mark_span, with_tokens
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview

#: A span must rest this long before it is searched for.
_REST_MILLISECONDS = 100


@dataclass(frozen=True, eq=False)
class SpanResults:
    marks: SpanMarks
    search: SpanSearch | None = None  # None until it has finished


class UnitResults(QObject):
    """Nothing is measured until `request` is called. What is outdated is dropped in any case."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self.figures: AsyncValue[UnitFigures] = AsyncValue(controller.previews, "unit figures")
        self.costs: AsyncValue[SilencingCosts] = AsyncValue(controller.jobs, "silencing")
        self.spans: AsyncValue[SpanResults] = AsyncValue(
            controller.previews, "spans", debounce=_REST_MILLISECONDS
        )
        self._searched: object = None  # the key of the figures when `spans` was requested
        self._visited: Span | None = None  # a match that the cursors are at, or are going to
        self._is_on_the_way = False
        for value in (self.figures, self.costs, self.spans):
            value.changed.connect(self.changed)
        controller.preview_changed.connect(self._follow_preview)

    @property
    def selected(self) -> Span | None:
        """From one cursor to the other."""
        controller, preview = self._controller, self._controller.preview
        if preview is None or controller.second_cursor is None:
            return None
        first, last = sorted((controller.cursor, controller.second_cursor))
        return Span(preview.sequence, preview.row, first, last)

    def request(self, preview: Preview) -> None:
        signal, layer = self._controller.selection.signal, preview.layer.index

        def measure(task: Task) -> UnitFigures:
            variants = preview.variant, preview.reference
            return measure_units(preview.experiment, *variants, layer, signal, task)

        key, subject = self._figures_key(preview)
        self.figures.request(key, measure, subject=subject, title="Measuring the units")
        self._request_spans(preview)
        if is_of_cell(preview.layer, signal):
            self._request_costs(preview)

    def resume(self) -> None:
        """Go on with whatever was stopped."""
        if (preview := self._controller.preview) is None:
            return
        for value in (self.figures, self.spans):
            if value.is_stopped:
                value.clear()
        if self.costs.is_stopped:
            self._request_costs(preview, again=True)
        self.changed.emit()

    def visit(self, span: Span) -> None:
        """Put the cursors on a match. The search stays that of the span which found it."""
        self._visited, self._is_on_the_way = span, True
        self._controller.select(sequence=span.sequence, row=span.row)
        self._arrive()

    def end_visit(self) -> None:
        """Search from where the cursors are."""
        self._visited = None
        self.changed.emit()

    def _request_costs(self, preview: Preview, again: bool = False) -> None:
        earlier = self.costs.value if again else None

        def silence(task: Task) -> SilencingCosts:
            arguments = preview.experiment, preview.reference, preview.layer.index, earlier
            for costs in silence_each(*arguments, task):
                task.publish_if_slow(costs)
            return costs

        ask = self.costs.run if again else self.costs.request
        ask(_costs_key(preview), silence, title="Silencing each unit")

    def _request_spans(self, preview: Preview) -> None:
        span, signal = self.selected, self._controller.selection.signal
        key, subject = self._figures_key(preview)
        is_visiting = self._visited and (self._is_on_the_way or span == self._visited)
        if is_visiting and key == self._searched:
            return
        self._searched, self._visited = key, None
        if span is None:
            self.spans.clear()
            return

        def search(task: Task) -> SpanResults:
            marks = mark_span(preview.recording, signal, span, task)
            task.publish(SpanResults(marks))
            whole, layer = preview.experiment, preview.layer.index
            found = find_like(whole, preview.variant, layer, signal, marks, task)
            return SpanResults(
                marks, with_tokens(found, whole) if preview.step_names.tokens else found
            )

        title, is_ready = "Finding spans like this one", preview.recording.complete
        self.spans.request((key, span), search, subject=subject, title=title, start=is_ready)

    def _figures_key(self, preview: Preview) -> tuple[object, object]:
        """The key, and the subject within which an older result may stand in."""
        signal = self._controller.selection.signal
        subject = preview.session, preview.layer.index, signal, preview.recording.widths[signal]
        return (subject, preview.variant), subject

    def _follow_preview(self) -> None:
        if (preview := self._controller.preview) is None:
            self._searched, self._visited, self._is_on_the_way = None, None, False
            for value in (self.figures, self.costs, self.spans):
                value.clear()
            return
        self.figures.turn_to(*self._figures_key(preview))
        self.costs.turn_to(_costs_key(preview))
        self._arrive()

    def _arrive(self) -> None:
        controller, preview, span = self._controller, self._controller.preview, self._visited
        if not (self._is_on_the_way and span and preview):
            return
        if preview.place != controller.selection.place:
            return
        if span.last >= controller.steps and not preview.recording.complete:
            return
        if (preview.sequence, preview.row) == (span.sequence, span.row):
            controller.set_cursor(span.last)
            controller.set_second_cursor(span.first)
            if not controller.shows(span.first):
                controller.centre_on((span.first + span.last + 1) / 2)
        self._is_on_the_way = False
        self.changed.emit()


def _costs_key(preview: Preview) -> object:
    return preview.session, preview.reference, preview.layer.index
