"""Shows a comparison: its verdict, the first difference, and a row for each signal."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QScrollArea,
    QSizePolicy,
)

from gatescope.comparison import Comparison, Divergence, wording
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Role, column, framed, label, set_role
from gatescope_app.widgets.columns import text_columns
from gatescope_app.widgets.table import Table


class Report(QScrollArea):
    """A comparison in words and a table. It scrolls as a whole, since both may be long."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.comparison: Comparison | None = None
        text = partial(label, "", wrap=True, selectable=True)
        self.verdict, self.explanation = text(""), text("strong")
        self.details, self.readings, self.notes = text(""), text(""), text("muted")
        self.signals = Table("Differences by signal")
        self.signals.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        parts = self.verdict, self.explanation, self.details, self.readings, self.signals
        self._page = column(*parts, self.notes, None, spacing=theme.SPACE + theme.GAP)
        self.setWidget(framed(self._page))

    @property
    def chosen(self) -> Divergence | None:
        """The first difference of the selected signal, or else of all."""
        if self.comparison is None:
            return None
        row = self.signals.row
        own = None if row is None else self.comparison.signals[row].first
        return own or self.comparison.first

    @property
    def wanted_height(self) -> int:
        return self._page.heightForWidth(self.width())

    def say(self, text: str, role: Role) -> None:
        """Show this sentence and no result."""
        self.comparison = None
        self.signals.present([])
        for part in (self.explanation, self.details, self.readings, self.signals, self.notes):
            part.hide()
        self.verdict.setText(text)
        set_role(self.verdict, role)
        self.verdict.setFont(theme.font(bold=role in ("good", "warning")))

    def present(self, comparison: Comparison) -> None:
        self.say(wording.verdict(comparison), "good" if comparison.agree else "warning")
        self.comparison = comparison
        for part, sentences in (
            (self.explanation, wording.explanations(comparison)),
            (self.details, list(wording.details(comparison))),
            (self.readings, comparison.readings),
            (self.notes, (wording.footnote(comparison), *comparison.notes)),
        ):
            part.setText("\n".join(sentences))
            part.setVisible(bool(sentences))
        rows = [wording.table_row(signal) for signal in comparison.signals]
        names, *figures = text_columns(wording.COLUMNS, rows)
        self.signals.present([replace(names, is_words=True, stretches=True), *figures])
        self.signals.setFixedHeight(self.signals.height_for(len(rows)))
        self.signals.show()
