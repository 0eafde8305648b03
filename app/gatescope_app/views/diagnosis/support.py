"""The "Will it run there?" panel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from gatescope.edits.settings import Settings
from gatescope.run.experiment import Experiment
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.views.diagnosis.base_view import ResultView
from gatescope_app.views.diagnosis.service import has_answer
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Row,
    column,
    label,
    named,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP, SPACE

if TYPE_CHECKING:
    from gatescope.compatibility import Support

_FROM_SOURCE = "This rule was read in the runtime's source code, and has not been seen in a run."


class TargetRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._icon, self.name, self.answer = label(), ElidedLabel(role="strong"), label()
        self.basis = label("untested", "caption")
        self.basis.setToolTip(tooltip(_FROM_SOURCE))
        self.reason = label(role="caption", wrap=True)
        heading = row(self._icon, self.name, self.basis, self.answer, spacing=GAP + 2)
        heading.setStretch(1, 1)
        self.setLayout(column(heading, self.reason, spacing=1))

    def present(self, support: Support) -> None:
        colors, answer = theme.current(), "Yes" if support.runs else "No"
        icon = ("check", colors.good) if support.runs else ("close", colors.danger)
        self._icon.setPixmap(theme.icon(*icon).pixmap(colors.scaled(15)))
        self.name.setText(support.target)
        self.answer.setText(answer)
        self.answer.setFixedWidth(colors.scaled(24))
        set_role(self.answer, "good" if support.runs else "danger")
        self.basis.setVisible(support.from_source)
        self.reason.setText(support.reason)
        self.reason.setVisible(bool(support.reason))
        self.reason.setIndent(colors.scaled(15) + GAP + 2)
        self.setAccessibleName(f"{support.target}: {answer}")
        self.setAccessibleDescription(f"{support.reason} {_FROM_SOURCE * support.from_source}")


class SupportView(ResultView):
    """Each runtime, and whether it runs the selected layer.

    It follows the settings, not the run, since a refusal is what it explains.
    """

    needs_preview = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Support")
        self.rows: list[TargetRow] = []
        self.supports: Sequence[Support] = ()
        self._verdicts: AsyncValue[tuple[str, Sequence[Support]]] = self.background("support")
        self.subject = label(role="muted", wrap=True)
        self._list = column(spacing=GAP + 2)
        holder = QWidget()
        holder.setLayout(column(self.subject, self._list, None, margin=SPACE))
        area = named(
            QScrollArea(widgetResizable=True), "Runtimes, and whether the layer runs there"
        )
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setWidget(holder)
        self.setLayout(column(area))
        self.watch(controller.workspace_changed, self.refresh)

    def plotted_rows(self) -> Iterable[Row]:
        rows = [(s.target, s.runs, s.reason, s.from_source) for s in self.supports]
        return [("target", "runs", "reason", "from_source"), *rows]

    def restyle(self) -> None:
        self._show(self.supports)

    def refresh(self) -> None:
        controller, session = self.controller, self.controller.session
        if session is None:
            self.subject.setText("Open a model to see which runtimes can run it.")
            return
        question = session.experiment, controller.settings, controller.selection.layer
        work = partial(_judge, *question)
        found = self._verdicts.request(question, work, start=has_answer(controller))
        if found is None and not self._verdicts.failure:
            self.subject.setText("Checking…")
            return
        subject, supports = found or (f"{self._verdicts.failure}\nUndo the last change.", ())
        self.subject.setText(subject)
        if supports != self.supports:
            self._show(supports)

    def _show(self, supports: Sequence[Support]) -> None:
        self.supports = supports
        while len(self.rows) < len(supports):
            self.rows.append(TargetRow())
            self._list.addWidget(self.rows[-1])
        for place, line in enumerate(self.rows):
            line.setVisible(place < len(supports))
        for line, support in zip(self.rows, supports, strict=False):
            line.present(support)


def _judge(
    experiment: Experiment, settings: Settings, index: int, task: Task
) -> tuple[str, Sequence[Support]]:
    from gatescope.compatibility import support_of

    layer = experiment.resolved(settings)[index].layer
    return f"{layer.title}, {layer.precision}", support_of(layer)
