"""One finding, with the buttons that show it and fix it."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QPushButton, QWidget

from gatescope.diagnosis.headings import cost_of, heading_of
from gatescope.diagnosis.wording import price_sentence
from gatescope.findings import Finding
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.base_view import mark_stale
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    button,
    column,
    label,
    named,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.numbers import with_true_signs
from gatescope_app.widgets.theme import GAP, SPACE

#: Each severity's name and icon.
_LOOKS = {
    "error": ("Error", "alert-circle"),
    "warning": ("Warning", "alert"),
    "info": ("Note", "information-outline"),
}
_COST_TIP = "How much of the output's SQNR it takes away. Each 6 dB doubles the error."
_RESET_STATE = "state-not-reset"  # its fix is a choice of the sources, not an edit


class FindingCard(QWidget):
    def __init__(self, controller: Controller, finding: Finding) -> None:
        super().__init__()
        self._controller, self.finding = controller, finding
        # A simulated price stays in the message, where it says that it is one.
        problem = finding.message.removesuffix(f" {price_sentence(finding.cost_db or 0.0)}")
        severity, title = _LOOKS[finding.severity][0], heading_of(finding)
        self.setAccessibleName(f"{severity}: {title}. {finding.message}")
        self.setAccessibleDescription(finding.remedy)
        self._icon, self.title = label(), label(title, "strong", wrap=True)
        self._icon.setToolTip(severity)
        self.title.setToolTip(tooltip(f"{severity}: {finding.code}"))
        self.cost = ElidedLabel(self._facts(), "strong")
        self.cost.setToolTip(tooltip(_COST_TIP if cost_of(finding) else ""))
        self.message = label(with_true_signs(problem), wrap=True, selectable=True)
        self.remedy = label(with_true_signs(finding.remedy), "caption", wrap=True, selectable=True)
        self.show_button = named(button("Show", self._show), f"Show: {finding.message}")
        self.show_button.setToolTip(tooltip("Move the views to where this is best seen."))
        self.fix_button = named(button("Fix", self._fix), f"Fix: {finding.remedy}")
        set_role(self.fix_button, "" if finding.severity == "info" else "primary")
        self.buttons: list[QPushButton] = []
        if finding.place or (finding.layer is not None and self._is_stacked):
            self.buttons.append(self.show_button)
        if finding.fix or finding.code == _RESET_STATE:
            self.buttons.append(self.fix_button)
        heading = row(self._icon, self.title, spacing=GAP)
        heading.setStretch(1, 1)
        actions = row(self.cost, *self.buttons, spacing=GAP)
        actions.setStretch(0, 1)
        if not (self.cost.text() or self.buttons):
            self.cost.hide()
        layout = column(heading, actions, self.message, self.remedy, spacing=GAP - 1)
        layout.setContentsMargins(SPACE + 2, GAP + 1, GAP + 2, SPACE - 1)
        self.setLayout(layout)
        self.restyle()

    def restyle(self) -> None:
        icon = theme.icon(_LOOKS[self.finding.severity][1], self._color)
        self._icon.setPixmap(icon.pixmap(theme.current().scaled(15)))

    def set_stale(self, is_stale: bool) -> None:
        """A fix was measured under the settings of its finding, and holds only for those."""
        mark_stale(self, is_stale)
        self.fix_button.setEnabled(not is_stale)
        why = "The settings have changed since this was found." if is_stale else self._edits()
        self.fix_button.setToolTip(tooltip(why))

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = theme.current()
        with QPainter(self) as painter:
            painter.setPen(QColor(colors.border))
            painter.setBrush(QColor(colors.surface))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            painter.fillRect(QRectF(0, 0, 3, self.height()), self._color)

    @property
    def _color(self) -> str:
        colors = theme.current()
        by_severity = {"error": colors.danger, "warning": colors.warning, "info": colors.muted}
        return by_severity[self.finding.severity]

    @property
    def _is_stacked(self) -> bool:
        session = self._controller.session
        return session is not None and len(session.model.layers) > 1

    def _facts(self) -> str:
        """Its cost, and its layer where there are several."""
        finding = self.finding
        is_placed = finding.layer is not None and self._is_stacked
        return " · ".join(filter(None, (cost_of(finding), f"layer{finding.layer}" * is_placed)))

    def _edits(self) -> str:
        lines = [
            f"{key} = {value:.4g}" if isinstance(value, float) else f"{key} = {value}"
            for key, value in self.finding.fix.items()
            if value is not None
        ]
        return "\n".join([*(lines or [self.finding.remedy]), "Undo takes it back."])

    def _show(self) -> None:
        finding = self.finding
        if finding.place:
            self._controller.go_to(finding.place, finding.layer)
        else:
            self._controller.select(layer=finding.layer)

    def _fix(self) -> None:
        if self.finding.fix:
            self._controller.edit(self.finding.fix, "Fix")
        else:
            self._controller.change_sources("State", state="reset")
