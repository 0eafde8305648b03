"""The base of the charts that stand alone. Plots against the shared time axis are lanes."""

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from gatescope.layers import Array
from gatescope.util.axis import Axis
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_style import CENTER, RIGHT, current_style
from gatescope_app.widgets.theme import GAP, SPACE

#: Left, top, right and bottom.
Margins = tuple[float, float, float, float]


class SmallChart(QWidget):
    """A framed plot area within margins. A subclass gives `margins` and `draw_chart`."""

    read_out = Signal(str)  # what is under the pointer, or ""

    def __init__(self, name: str = "") -> None:
        super().__init__(accessibleName=name)
        self.look = current_style()
        self.setMouseTracking(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def margins(self) -> Margins:
        raise NotImplementedError

    def draw_chart(self, painter: QPainter) -> None:
        raise NotImplementedError

    def readout(self, at: QPointF) -> str:
        """What lies under the pointer."""
        return ""

    @property
    def area(self) -> QRectF:
        left, top, right, bottom = self.margins()
        return QRectF(self.rect()).adjusted(left, top, -right, -bottom)

    def axes_around(self, xs: Array, ys: Array, margin: float = 0.1) -> tuple[Axis, Axis]:
        """Axes over the area that hold these values, with a `margin` above and below."""
        area = self.area
        x = Axis.around(xs, area.left(), area.right())
        return x, Axis.around(ys, area.bottom(), area.top(), margin)

    def draw_frame(self, painter: QPainter, area: QRectF | None = None) -> None:
        painter.setPen(QColor(self.look.colors.border))
        painter.drawRect((self.area if area is None else area).adjusted(-1, -1, 0, 0))

    def draw_count_axis(self, painter: QPainter, axis: Axis, name: str) -> None:
        """Whole numbers along the bottom, with their name in the corner."""
        look, area = self.look, self.area
        corner = QRectF(0, area.bottom() + 2, area.left() - 2 * SPACE, look.line)
        look.text(painter, corner, name, align=RIGHT)
        for x, value in axis.ticks(10, 1):
            self.draw_x_label(painter, x, f"{value:,.0f}")

    def draw_x_label(self, painter: QPainter, x: float, text: str) -> None:
        """Below the area, unless an edge of the widget would cut it."""
        look, half = self.look, self.look.width_of(text) / 2
        if half < x < self.width() - half:
            box = QRectF(x - 50, self.area.bottom() + 2, 100, look.line)
            look.text(painter, box, text, align=CENTER)

    def draw_y_axis(self, painter: QPainter, axis: Axis, unit: str) -> None:
        """Grid lines, each with its value on the left."""
        look, area = self.look, self.area
        for y, value in axis.ticks(max(int(area.height()) // (3 * look.line), 2)):
            painter.setPen(QColor(look.colors.grid))
            painter.drawLine(QLineF(area.left(), round(y), area.right(), round(y)))
            box = QRectF(0, max(y - look.line / 2, 0), area.left() - GAP, look.line)
            look.text(painter, box, f"{number(value, 6)} {unit}", align=RIGHT)

    def draw_curve(
        self, painter: QPainter, xs: Array, ys: Array, color: str, width: float = 1.0
    ) -> None:
        """A line through positions, or a ring around a single one."""
        line = points(xs, ys)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(color), width))
        painter.drawPolyline(line)
        if len(line) == 1:
            painter.drawEllipse(line[0], 2, 2)
        painter.restore()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.draw_chart(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.read_out.emit(self.readout(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self.read_out.emit("")


def points(xs: Array, ys: Array) -> list[QPointF]:
    return list(map(QPointF, xs.tolist(), ys.tolist()))
