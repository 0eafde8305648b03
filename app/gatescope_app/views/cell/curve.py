"""The plot under the Cell view's diagram."""

from PySide6.QtWidgets import QFrame, QToolButton

from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.unit_lanes import UnitCurves
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, named, row, set_role
from gatescope_app.widgets.plot_stack import Lane

_HEIGHT = 112


class CurveStrip(TimeView):
    """The selected signal of the selected unit, against time."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Selected signal")
        close = named(QToolButton(), "Close the plot")
        close.setToolTip("Close. A click on the diagram opens it again.")
        close.clicked.connect(self.hide)
        set_role(close, "close")
        page = QFrame()
        set_role(page, "page")
        page.setLayout(column(row(self.figure, column(close, None), spacing=0), self.cursor_table))
        self.setLayout(column(page))

    def restyle(self) -> None:
        super().restyle()
        self.figure.setFixedHeight(theme.current().scaled(_HEIGHT))

    def layout_key(self) -> object:
        return UnitCurves

    def make_lanes(self) -> list[Lane]:
        return [UnitCurves(self.state, 1.0)]
