"""The selected unit's curve below the layer's input, on which a drag selects a span."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.maps import SignalMap
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.unit_lanes import MOST_FEATURE_CURVES, FeatureCurves, UnitCurves
from gatescope_app.widgets.basic import column
from gatescope_app.widgets.plot_stack import Lane
from gatescope_app.widgets.plot_style import tinted


class SpanCurves(UnitCurves):
    """With the steps from one cursor to the other shaded."""

    def own_color(self) -> str:
        return self.color

    def draw_plot(self, painter: QPainter) -> None:
        controller, area = self.state.controller, self.area
        if controller.second_cursor is not None:
            first, last = sorted((controller.cursor, controller.second_cursor))
            left, tint = self.x_of(first), tinted(self.look.colors.second_cursor, 0.18)
            painter.fillRect(
                QRectF(left, 0, self.x_of(last + 1) - left, area.height()) & area, tint
            )
        super().draw_plot(painter)


class UnitPlot(TimeView):
    has_cursor_table = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Units")
        self.pointer.selects_spans = True
        self.setLayout(column(self.figure))
        self._had_span = False
        self.watch(controller.cursor_changed, self._shade_span)

    def layout_key(self) -> tuple[bool, bool]:
        preview = self.state.preview
        return bool(preview.step_names.tokens), preview.layer.inputs <= MOST_FEATURE_CURVES

    def make_lanes(self) -> list[Lane]:
        state, (is_text, is_narrow) = self.state, self.layout_key()
        unit = SpanCurves(state, 1.5)
        if is_text:
            return [unit]
        given = FeatureCurves(state, 1.0) if is_narrow else SignalMap(state, "input")
        return [given, unit]

    def select_in(self, lane: Lane, unit: int | None) -> None:
        """Only the table selects units, so that a click on the input does not replace its rows."""

    def _shade_span(self) -> None:
        has_span = self.controller.second_cursor is not None
        if has_span or self._had_span:
            self.figure.invalidate()
        self._had_span = has_span
