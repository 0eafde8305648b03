"""One finding, with the buttons that show it and fix it."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QPushButton, QWidget

from gatescope.diagnosis.wording import price_sentence
from gatescope.findings import Finding
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.base_view import mark_stale
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, button, column, label, named, row, tooltip
from gatescope_app.widgets.theme import GAP, SPACE

#: Each severity's name and icon.
_LOOKS = {
    "error": ("Error", "alert-circle"),
    "warning": ("Warning", "alert"),
    "info": ("Note", "information-outline"),
}
_LEAST_COST_DB = 0.05
_RESET_STATE = "state-not-reset"  # its fix is a choice of the sources, not an edit


class FindingCard(QWidget):
    def __init__(self, controller: Controller, finding: Finding) -> None:
        super().__init__()
        self._controller, self.finding = controller, finding
        # A simulated price stays in the message, where it says that it is one.
        problem = finding.message.removesuffix(f" {price_sentence(finding.cost_db or 0.0)}")
        title = self._title(with_cost=" dB" not in problem)
        self.setAccessibleName(f"{title}: {problem}")
        self.setAccessibleDescription(finding.remedy)
        self._icon, self.title = label(), ElidedLabel(title, "strong")
        self.message = label(problem, wrap=True)
        self.remedy = label(finding.remedy, "caption", wrap=True)
        for text in (self.message, self.remedy):
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.show_button = named(button("Show", self._show, "link"), f"Show: {finding.message}")
        self.show_button.setToolTip(tooltip("Move the views to where this is best seen."))
        self.fix_button = named(button("Fix", self._fix, "link"), f"Fix: {finding.remedy}")
        self.buttons: list[QPushButton] = []
        if finding.place or (finding.layer is not None and self._is_stacked):
            self.buttons.append(self.show_button)
        if finding.fix or finding.code == _RESET_STATE:
            self.buttons.append(self.fix_button)
        heading = row(self._icon, self.title, *self.buttons, spacing=GAP)
        heading.setStretch(1, 1)
        layout = column(heading, self.message, self.remedy, spacing=GAP - 1)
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

    def _title(self, with_cost: bool) -> str:
        finding = self.finding
        parts = [_LOOKS[finding.severity][0]]
        layer = f"layer{finding.layer}"
        if finding.layer is not None and self._is_stacked and layer not in finding.message:
            parts.append(layer)
        if with_cost and finding.cost_db is not None and finding.cost_db >= _LEAST_COST_DB:
            parts.append(f"costs {finding.cost_db:.1f} dB")
        return " · ".join(parts)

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
