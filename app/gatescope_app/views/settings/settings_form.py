"""The cell options and quantization of the selected layer."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from gatescope.api.session import Session
from gatescope.edits.fields import Field, format_fields, layer_fields
from gatescope.edits.keys import changes_model
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError
from gatescope.run.scoring import Score
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.output_scores import OutputScores
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview
from gatescope_app.shell.view import View
from gatescope_app.views.settings import fields
from gatescope_app.views.settings.rows import FieldRow, NumberRow
from gatescope_app.views.settings.section import FieldSection
from gatescope_app.views.settings.slider_scales import is_scale
from gatescope_app.widgets.basic import HEALTH_ROLES, column, label, sentence_case
from gatescope_app.widgets.numbers import db_text
from gatescope_app.widgets.theme import GAP

_REFUSAL_MILLISECONDS = 8000


class SettingsForm(View):
    follows_drags = False
    needs_preview = False
    wants_visible = Signal(QWidget)

    def __init__(self, controller: Controller, scores: OutputScores) -> None:
        super().__init__(controller)
        self._scores = scores
        self.sections = {
            group: FieldSection(*facts, self.adopt) for group, facts in fields.SECTIONS.items()
        }
        self.setLayout(column(*self.sections.values(), spacing=GAP))
        self._asked = ""  # the field whose request is under way
        self._wanted = ""  # the field to reveal
        self._refused: AsyncValue[dict[str, list[Field]]] = AsyncValue(
            controller.previews, "fields", drag_interval=0
        )
        self._refused.failed.connect(controller.report)
        self._refused.arrived.connect(lambda: self._present(self._refused.value or {}))
        self._unedited: AsyncValue[dict[str, float]] = AsyncValue(
            controller.previews, "unedited scales"
        )
        self._unedited.arrived.connect(self._centre_sliders)
        for section in self.sections.values():
            section.header.toggled.connect(self._centre_sliders)
            section.header.toggled.connect(self._show_cost)  # its rows are built on opening
        controller.session_changed.connect(self._unedited.clear)
        # It floats and lets clicks through, so that no control moves or is blocked.
        self.problem = label(role="refusal", wrap=True)
        self.problem.setParent(self)
        self.problem.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.problem.hide()
        self._fading = controller.scheduler.timer(self, _REFUSAL_MILLISECONDS, self.problem.hide)
        controller.settings_changed.connect(self.problem.hide)
        controller.selection_changed.connect(self.problem.hide)
        controller.edit_refused.connect(self._refuse)
        self.watch(controller.previews.drag_ended, self.refresh)
        controller.opened.connect(self._empty)
        self.watch(controller.selection_changed, self._enable)
        self.watch(scores.changed, self._show_cost)

    def row(self, name: str) -> FieldRow | None:
        """A field's row, with its section opened."""
        for section in self.sections.values():
            if any(field.name == name for field in section.fields):
                section.header.setChecked(True)
                return section.rows[name]
        return None

    def reveal(self, name: str) -> None:
        """Bring a field into sight with the focus, as soon as the form has it."""
        self._wanted = name
        self._show_wanted()

    def restyle(self) -> None:
        for section in self.sections.values():
            section.restyle()

    def refresh(self) -> None:
        controller = self.controller
        preview, session, settings = controller.preview, controller.session, controller.settings
        self._refused.clear()
        self._enable()
        if preview is None and session is not None and controller.failure:
            self._show_refused(session, settings, controller.selection.layer)
        # Unless the preview has caught up, the controls already show what is about to arrive.
        elif preview is not None and (preview.settings == settings or controller.is_dragging):
            self._asked = ""
            self._present(fields.fields_of(preview))
            self._ask_for_unedited(preview)

    def _ask_for_unedited(self, preview: Preview) -> None:
        session, layer = preview.session, preview.layer.index
        plain = fields.without_scales(preview.settings)
        work = partial(_unedited_values, session, plain, layer)
        self._unedited.request((session, plain, layer), work, start=plain != preview.settings)
        self._centre_sliders()

    def _centre_sliders(self) -> None:
        values = self._unedited.value or {}
        for section in self.sections.values():
            for name, row in section.rows.items():
                if name in values and isinstance(row, NumberRow):
                    row.centre_on(values[name])

    def _show_refused(self, session: Session, settings: Settings, layer: int) -> None:
        """A layer that its runtime refuses still has scales, and editing them may be the cure."""

        def work(_: Task) -> dict[str, list[Field]]:
            try:
                resolved = session.experiment.resolved(settings)[layer]
            except GatescopeError:
                return fields.undoable_fields(session, settings, layer)
            formats = session.experiment.prepared.shipped_formats
            return fields.form_fields(session, settings, resolved.layer, formats, resolved.runtime)

        self._refused.request((session, settings, layer), work)

    def _present(self, groups: dict[str, list[Field]]) -> None:
        for group, section in self.sections.items():
            section.present(groups.get(group, []))
        self._show_cost()
        self._show_wanted()

    def _show_wanted(self) -> None:
        if self._wanted and (row := self.row(self._wanted)):
            self._wanted = ""
            row.editor.setFocus()
            QTimer.singleShot(0, row, lambda: self.wants_visible.emit(row))  # once it is laid out

    def _empty(self) -> None:
        """The last model's values must not stand under the name of the one that is loading."""
        self._wanted = ""
        if self.controller.preview is None:
            self._present({})

    def _enable(self) -> None:
        controller = self.controller
        has_fields = bool(controller.preview or controller.failure)
        self.setEnabled(has_fields and not controller.awaits_layer)

    def _show_cost(self) -> None:
        """Beside the first edit of the model that is set, since they are measured together."""
        rows = [row for section in self.sections.values() for row in section.rows.values()]
        verdict, edits = self._scores.verdict, self.controller.settings.edits
        names = (field.name for section in self.sections.values() for field in section.fields)
        first = next((name for name in names if name in edits and changes_model(name)), None)
        for row in rows:
            if verdict and verdict.edit and row.field.name == first:
                together = "all: " * (sum(map(changes_model, edits)) > 1)
                role = HEALTH_ROLES[verdict.edit_health]
                row.show_cost(together + _cost(verdict.edit), "muted" if role == "good" else role)
            else:
                row.show_cost("")

    def adopt(self, row: FieldRow) -> None:
        """Act on a row's requests."""
        row.requested.connect(self._request)
        row.dragged.connect(self._drag)
        row.released.connect(self.controller.end_drag)

    def _drag(self, name: str, value: float) -> None:
        self._asked = name
        controller = self.controller
        if session := controller.session:
            layer = session.model.layers[controller.selection.layer]
            edit = fields.without_restatement(layer, controller.settings, name, value)
            controller.edit({name: edit}, dragging=True)

    def _request(self, name: str, value: Any) -> None:
        controller, session = self.controller, self.controller.session
        if session is None:
            return
        self._asked, settings = name, controller.settings
        self.problem.hide()
        if name == "precision":
            controller.set_settings(replace(settings, precision=value or "shipped"), "Precision")
        elif name == "target":
            usual = next(iter(fields.builds_for(value)), None)
            controller.set_settings(replace(settings, runtime=usual), "Target")
        elif name == "runtime":
            controller.set_settings(replace(settings, runtime=value), "Build")
        elif name == "state":
            carries = session.model.graph.carries(session.experiment.data.groups)
            own = "carry" if carries else "reset"
            controller.change_sources("State", state=None if value == own else value)
        else:
            layer = session.model.layers[controller.selection.layer]
            controller.edit({name: fields.without_restatement(layer, settings, name, value)})
            if controller.settings == settings:
                self.refresh()  # no run will follow to put what was typed in order

    def _refuse(self, name: str, reason: str) -> None:
        """Beside the field that was changed, even if the objection is another field's."""
        asked, self._asked = self._asked, ""
        row = self.row(asked or name) if self.isVisible() else None
        if row is None:
            self.controller.failed.emit(f"{name}: {reason}")
        else:
            row.revert()
            self._show_problem(row, reason if row.field.name == name else f"{name} {reason}")
            self.wants_visible.emit(row)

    def _show_problem(self, row: FieldRow, reason: str) -> None:
        """Above the row, where it hides nothing that is likely to be wanted next."""
        self.problem.setText(sentence_case(reason))
        corner, height = row.mapTo(self, QPoint()), self.problem.heightForWidth(row.width())
        top = corner.y() - height if corner.y() >= height else corner.y() + row.height()
        self.problem.setGeometry(corner.x(), top, row.width(), height)
        self.problem.raise_()
        self.problem.show()
        self._fading.start()


def _unedited_values(session: Session, plain: Settings, layer: int, _: Task) -> dict[str, float]:
    variant = session.experiment.variant(plain)
    found = layer_fields(session.model.layers[layer], variant.layers[layer], plain)
    found += format_fields(variant.program.formats, plain)
    return {
        field.name: float(field.value) for field in found if is_scale(field.name) and field.value
    }


def _cost(edit: Score) -> str:
    if edit.metric:
        return edit.metric.cost
    return f"leaves {db_text(edit.sqnr_db)}" if edit.error_energy.any() else "no effect"
