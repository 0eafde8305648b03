"""Shows a comparison: its verdict, the first difference, and a row for each signal."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QHeaderView,
    QLabel,
    QScrollArea,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from gatescope.comparison import Comparison, Divergence, wording
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Role, column, label, named, set_role

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Report(QScrollArea):
    """It scrolls as a whole, since a model may have any number of signals and notes."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.comparison: Comparison | None = None
        self.verdict, self.explanation = _text(""), _text("strong")
        self.details, self.readings, self.notes = _text(""), _text(""), _text("muted")
        self.signals = named(QTreeWidget(), "Differences by signal")
        self.signals.setRootIsDecorated(False)
        self.signals.setHeaderLabels(list(wording.COLUMNS))
        self.signals.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        header = self.signals.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        _align_numbers(self.signals.headerItem())
        parts = self.verdict, self.explanation, self.details, self.readings, self.signals
        page = QWidget()
        self._page = column(*parts, self.notes, None, spacing=theme.SPACE + theme.GAP)
        page.setLayout(self._page)
        self.setWidget(page)

    @property
    def chosen(self) -> Divergence | None:
        """The first difference of the selected signal, or else of all."""
        if self.comparison is None:
            return None
        rows = map(self.signals.indexOfTopLevelItem, self.signals.selectedItems())
        signals = self.comparison.signals
        return next((signals[row].first for row in rows), None) or self.comparison.first

    @property
    def wanted_height(self) -> int:
        return self._page.heightForWidth(self.width())

    def say(self, text: str, role: Role) -> None:
        """Show this sentence and no result."""
        self.comparison = None
        self.signals.clear()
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
        table = self.signals
        for signal in comparison.signals:
            table.addTopLevelItem(item := QTreeWidgetItem(list(wording.table_row(signal))))
            _align_numbers(item)
        table.show()
        rows = table.sizeHintForRow(0) * len(comparison.signals)
        table.setFixedHeight(rows + table.header().sizeHint().height() + 2 * table.frameWidth())


def _text(role: Role) -> QLabel:
    text = label(role=role, wrap=True)
    text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return text


def _align_numbers(item: QTreeWidgetItem) -> None:
    for k in range(1, len(wording.COLUMNS)):
        item.setTextAlignment(k, _RIGHT)
