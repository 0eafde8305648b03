"""The Units view: the selected unit and the spans that it finds, above a table of all units."""

from collections.abc import Iterator

from PySide6.QtCore import QEvent, QPoint, QRect
from PySide6.QtGui import QContextMenuEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QWidget

from gatescope.units.figures import is_of_cell
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview
from gatescope_app.shell import export
from gatescope_app.shell.view import View
from gatescope_app.views.signals import probes
from gatescope_app.views.signals.wording import main_signals, signal_title
from gatescope_app.views.units.curves import UnitPlot
from gatescope_app.views.units.matches import MatchList
from gatescope_app.views.units.results import UnitResults
from gatescope_app.views.units.text import ColouredText
from gatescope_app.views.units.unit_table import UnitTable
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Row,
    button,
    column,
    framed,
    row,
    tooltip,
)
from gatescope_app.widgets.controls import Chooser
from gatescope_app.widgets.theme import GAP, SPACE

#: Below a text, the unit's curve is shown if this much height is left for it.
_CURVE_HEIGHT = 130
#: In a narrower view, the spans stand beside the table and not beside the plot.
_WIDTH_FOR_BOTH = 560


class _UnitReader(QWidget):
    """The text, the plot, or both where there is room."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.text, self.plot = ColouredText(controller), UnitPlot(controller)
        self._has_text = False
        for part in (self.text, self.plot):
            part.setParent(self)
            part.hide()

    def show_text(self, has_text: bool) -> None:
        self._has_text = has_text
        self._divide()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            self._divide()
        return super().event(event)

    def _divide(self) -> None:
        width, height = self.width(), self.height()
        split = self.text.wanted_height if self._has_text else 0
        if split and height - split < theme.current().scaled(_CURVE_HEIGHT):
            split = height
        self.text.setGeometry(QRect(0, 0, width, split))
        self.plot.setGeometry(QRect(0, split, width, height - split))
        self.text.setVisible(split > 0)
        self.plot.setVisible(split < height)


class _Sheet(QWidget):
    """All that a picture of the view holds."""

    def __init__(
        self, reader: _UnitReader, matches: MatchList, table: QWidget, status: QWidget
    ) -> None:
        super().__init__()
        self._plot, self._others = reader.plot.figure, (reader.text, matches, table, status)
        for part in (reader, matches, table):
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._matches, self._has_text = matches, False
        self._above, self._below = row(reader), row(table)
        box = column(self._above, self._below, status, spacing=GAP)
        box.setStretch(0, 1)
        box.setStretch(1, 1)
        self.setLayout(box)

    def make_room(self, for_text: bool) -> None:
        """The spans take more of the width if they are quoted, and none from a narrow plot."""
        self._has_text = for_text
        is_narrow = not for_text and self.width() < theme.current().scaled(_WIDTH_FOR_BOTH)
        beside = self._below if is_narrow else self._above
        if beside.indexOf(self._matches) < 0:
            beside.addWidget(self._matches)
        for place, share in enumerate((4, 3) if for_text else (9, 4)):
            beside.setStretch(place, share)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.make_room(self._has_text)

    def draw(self, painter: QPainter) -> None:
        """The plot draws itself, since on screen it is a cached picture."""
        for part in self._others:
            if part.isVisibleTo(self):
                flags = QWidget.RenderFlag.DrawChildren
                part.render(painter, part.mapTo(self, QPoint()), renderFlags=flags)
        if self._plot.isVisibleTo(self):
            painter.translate(self._plot.mapTo(self, QPoint()))
            self._plot.draw(painter)


class UnitsView(View):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.setAccessibleName("Units")
        self.results = results = UnitResults(controller)
        self._reader = _UnitReader(controller)
        self.text, self.plot = self._reader.text, self._reader.plot
        self.matches, self.table = MatchList(controller, results), UnitTable(controller, results)
        self.table.opened.connect(lambda _: controller.show_view("traces"))
        self.signal = Chooser("Signal", lambda signal: controller.select(signal=signal))
        self.signal.setToolTip(tooltip("The signal that is plotted, measured and searched"))
        self.clear = button("Clear Span", lambda: controller.set_second_cursor(None))
        self.work = button("Stop", self._stop_or_resume)
        self.status = ElidedLabel(role="caption")
        self.figure = _Sheet(self._reader, self.matches, self.table, self.status)
        box = column(row(self.signal, self.clear, None, self.work), self.figure, spacing=GAP)
        box.setContentsMargins(GAP + 2, GAP, SPACE, GAP)
        box.setStretchFactor(self.figure, 1)
        self.setLayout(column(framed(box, "page")))
        self._spanned: object = None
        self.watch(results.changed, self.refresh)
        self.watch(self.plot.state.options_changed, self.refresh)
        self.watch(controller.cursor_changed, self._follow_span)
        self.watch(controller.selection_changed, self.refresh)
        self.watch(controller.selection_changed, self.table.reveal)

    def refresh(self) -> None:
        preview, selection = self.controller.preview, self.controller.selection
        assert preview is not None
        self._spanned = self.results.selected
        self.results.request(preview)
        self._reader.show_text(bool(preview.step_names.tokens))
        self.figure.make_room(bool(preview.step_names.tokens))
        signals = dict.fromkeys((*main_signals(preview.layer), selection.signal))
        self.signal.show_value(selection.signal, {s: signal_title(s).capitalize() for s in signals})
        self.table.fill(preview)
        self.table.select(selection.unit)
        self.matches.refresh()
        self.clear.setEnabled(self._spanned is not None)
        tip = "Remove the second cursor" if self._spanned else "No span is selected."
        self.clear.setToolTip(tooltip(tip))
        self._show_work(preview)

    def plotted_rows(self) -> Iterator[Row]:
        return self.table.saved_rows()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        """On the text or the spans, the pictures and data that it saves are of those."""
        parts = (part for part in (self.text, self.matches) if part.underMouse())
        menu = QMenu(self)
        probes.fill_menu(menu, self.controller)
        menu.addSeparator()
        export.show_menu(next(parts, self), event, menu)

    def _follow_span(self) -> None:
        if self.results.selected != self._spanned:
            self.refresh()

    def _show_work(self, preview: Preview) -> None:
        results = self.results
        figures, costs = results.figures, results.costs
        is_stopped = figures.is_stopped or costs.is_stopped or results.spans.is_stopped
        self.work.setVisible(is_stopped or costs.task is not None)
        self.work.setText("Continue" if is_stopped else "Stop")
        tip = "Go on with what was stopped" if is_stopped else "Stop silencing the units"
        self.work.setToolTip(tooltip(tip))
        if figures.is_stopped:
            sentences = [figures.failure or "Measuring was stopped."]
        elif figures.value and figures.is_complete:
            sentences = [f"The figures are of {figures.value.sample}."]
        else:
            sentences = [
                "Measuring again; the figures are older…" if figures.value else "Measuring…"
            ]
        if is_of_cell(preview.layer, self.controller.selection.signal):
            sentences.append(self._costs_sentence())
        else:
            sentences.append("Choose a signal of the cell for half-lives and silencing.")
        self.status.setText(" ".join(sentences))
        self.status.setToolTip(tooltip(self.status.text()))

    def _costs_sentence(self) -> str:
        costs = self.results.costs
        if costs.failure:
            return f"The units could not be silenced: {costs.failure}"
        if (found := costs.value) is None:
            return "Silencing was stopped." if costs.is_cancelled else "Silencing each unit…"
        count = "each unit" if costs.is_complete else f"{len(found.changes):,} of {found.units:,}"
        how = "" if self.controller.hides_quantization else " in float,"
        told = f"Silenced {count}{how} on {found.sample}"
        if not found.metrics:
            return f"{told}, to see how far the outputs move."
        metric = found.metrics[0]
        return f"{told}, where {metric.name} is {metric.text(metric.reference)}."

    def _stop_or_resume(self) -> None:
        if self.work.text() == "Stop" and (task := self.results.costs.task):
            self.controller.cancel(task)
        else:
            self.results.resume()
