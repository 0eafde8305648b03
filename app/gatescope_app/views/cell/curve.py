"""The plot under the Cell view's diagram."""

from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.maps import SignalMap
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.unit_lanes import UnitCurves
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import close_button, column, framed, row
from gatescope_app.widgets.plot_stack import Lane

_HEIGHTS, _AXIS_HEIGHT = {"input": 46, "unit": 84}, 28


class CurveStrip(TimeView):
    """The layer's input, the selected signal of the selected unit, or both, against time."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Selected signal")
        tip = "Close. A click on the diagram opens it again."
        close = close_button("Close the plot", tip, lambda: self.state.set(cell_lanes=()))
        box = column(row(self.figure, column(close, None), spacing=0), self.cursor_table)
        self.setLayout(column(framed(box, "page")))

    def refresh(self) -> None:
        super().refresh()
        lanes = sum(_HEIGHTS[name] for name in self.state.options.cell_lanes)
        self.figure.setFixedHeight(theme.current().scaled(lanes + _AXIS_HEIGHT))

    def layout_key(self) -> object:
        return self.state.options.cell_lanes

    def make_lanes(self) -> list[Lane]:
        state = self.state
        lanes = {
            "input": SignalMap(state, "input", weight=_HEIGHTS["input"]),
            "unit": UnitCurves(state, _HEIGHTS["unit"]),
        }
        return [lane for name, lane in lanes.items() if name in state.options.cell_lanes]
