"""The Model view: the graph, with each layer's error and worst finding."""

from collections.abc import Callable, Iterable
from functools import partial

from gatescope.api.jobs.examine import LayerErrors, measure_layers
from gatescope.api.session import Session
from gatescope.graph.outline import outline_of
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview
from gatescope_app.views.diagnosis.base_view import FigureView
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.model.canvas import OutlineCanvas
from gatescope_app.views.model.captions import LayerCard, node_captions, worst_layer
from gatescope_app.widgets.basic import ElidedLabel, Row, button, column, row, set_role, tooltip
from gatescope_app.widgets.theme import SPACE

_HEADER = (
    *("layer", "name", "shape", "precision"),
    *("sqnr_db", "own_db", "inherited_db", "finding", "cost_db"),
)


class ModelView(FigureView):
    """Errors take one pass, and are always measured. Findings follow with the diagnosis."""

    needs_preview = False  # it is of no one layer, so it is not dimmed while another one runs

    def __init__(self, controller: Controller, open_layer: Callable[[int], None]) -> None:
        super().__init__(controller, "Model")
        self._service, self._open_layer = DiagnosisService.of(controller), open_layer
        self._errors: AsyncValue[LayerErrors] = self.background("layer errors")
        self._outlined: Session | None = None
        self.canvas, self.summary = OutlineCanvas(), ElidedLabel()
        self.summary.setContentsMargins(SPACE, 0, 0, 0)
        self.worst = button("", self._open_worst, "link")
        self.worst.setToolTip(tooltip("The layer that adds most error of its own."))
        self.arrange(row(self.summary, self.worst), column(self.canvas))
        self.tell("")
        self.canvas.opened.connect(open_layer)
        self.canvas.selected.connect(self._select)
        self.watch(self._service.changed, self.refresh)
        self.watch(controller.selection_changed, self.refresh)

    def plotted_rows(self) -> Iterable[Row]:
        rows: list[Row] = [_HEADER]
        for card in self.canvas.cards:
            layer, error, finding = card.layer, card.error, card.finding
            figures = (error.total_db, error.own_db, error.inherited_db) if error else (None,) * 3
            found = (finding.code, finding.cost_db) if finding else (None, None)
            rows.append((layer.id, layer.name, layer.title, layer.precision, *figures, *found))
        return rows

    def restyle(self) -> None:
        self.canvas.arrange()

    def forget(self) -> None:
        self._outlined = None
        self.canvas.show_outline(None, {})

    def refresh(self) -> None:
        controller, preview = self.controller, self.controller.preview
        if preview is None:
            return
        if preview.session is not self._outlined:
            self._outlined, graph = preview.session, preview.session.model.graph
            outline = outline_of(graph, preview.experiment.carry)
            self.canvas.show_outline(outline, node_captions(outline, graph.main))
        errors, is_current = self._layer_errors(preview)
        diagnosis = controller.examination.diagnosis if controller.examination else None
        findings = diagnosis.findings if diagnosis else ()
        cards = [
            LayerCard(
                layer,
                errors.layers[k] if errors else None,
                next((finding for finding in findings if finding.layer == k), None),
            )
            for k, layer in enumerate(preview.variant.layers)
        ]
        self.canvas.show_cards(cards, controller.selection.layer, not is_current)
        self._summarize(errors if is_current else None, diagnosis is not None)

    def _layer_errors(self, preview: Preview) -> tuple[LayerErrors | None, bool]:
        """The newest, and whether they are current. Once they are, the diagnosis may start."""
        session, settings = preview.session, self.controller.settings
        examination = self.controller.examination
        if examination and examination.diagnosis and examination.diagnosed.is_whole:
            return LayerErrors(examination.diagnosed, examination.diagnosis.layers), True
        work = partial(measure_layers, session.experiment, settings)
        has_run = preview.settings == settings and preview.recording.complete
        errors = self._errors.request((session, settings), work, subject=session, start=has_run)
        if self._errors.is_current:
            self._service.want()
        return errors, self._errors.is_current

    def _summarize(self, errors: LayerErrors | None, is_diagnosed: bool) -> None:
        failure = self._errors.failure
        if errors is None:
            text = failure or "Measuring each layer's error…"
        else:
            text = f"Each layer's SQNR against float, on {errors.sample.title}."
            if not is_diagnosed:
                is_coming = self._service.task or self._service.is_due
                text += " Findings follow…" if is_coming else " Ctrl+D adds the findings."
        self.summary.setText(text)
        self.summary.setToolTip(tooltip(text))
        set_role(self.summary, "danger" if failure and errors is None else "muted")
        worst = worst_layer(self.canvas.cards) if errors else None
        if worst and self.worst.isHidden() and not self.area.verticalScrollBar().value():
            self._scroll_to(worst.layer.index)
        self.worst.setVisible(worst is not None)
        self.worst.setText(f"Open the worst: {worst.layer.id}" if worst else "")

    def _open_worst(self) -> None:
        if worst := worst_layer(self.canvas.cards):
            self._open_layer(worst.layer.index)

    def _select(self, layer: int) -> None:
        self.controller.select(layer=layer)
        self._scroll_to(self.controller.selection.layer)

    def _scroll_to(self, layer: int) -> None:
        box = self.canvas.box_of(layer)
        centre = self.canvas.mapTo(self.figure, box.center().toPoint())
        self.area.ensureVisible(centre.x(), centre.y(), 0, int(box.height()))
