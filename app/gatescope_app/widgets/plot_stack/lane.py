"""One row of a plot stack."""

from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPaintEngine, QPainter
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from gatescope.layers import Array
from gatescope.recording import Pooled, Window
from gatescope_app.widgets.plot_stack.colors import as_image
from gatescope_app.widgets.plot_style import CENTER, RIGHT, Style

NAME_INDENT = 15
_SVG_DENSITY = 3
_TAG_INSET = 20  # clear of the marks of forced units


class Note(NamedTuple):
    """A short line under a lane's name."""

    text: str
    color: str = ""
    label: str = ""  # whose value it is
    is_caption: bool = False  # it says what is plotted, wherever the cursor is


class PlottedValue(NamedTuple):
    """One plotted value, which pools the steps from `step` on and the units from `unit` on."""

    series: str
    step: float
    steps: float
    unit: int | None
    units: int | None
    value: float


class Lane(QGraphicsWidget):
    """A row of a plot stack. It pulls its data just before a paint, so at most once a frame."""

    #: The signal that a click on this lane selects.
    signal: str | None = None
    look: Style

    def __init__(self, title: str, weight: float = 1.0) -> None:
        super().__init__()
        self.title = title
        self.name = title  # unique in its stack, and the same whatever is selected
        self.weight = weight  # its share of the stack's height, until the user gives it another
        self.color = ""  # of the mark beside its name
        self.is_selected = False
        self.edits = ""  # a few words on how the user has changed what is plotted
        self.message = ""  # written in the plot, to say why it is empty
        self.area = QRectF()  # the plot, in the lane's own coordinates
        self.note_areas: list[QRectF] = []  # a line each, in the stack's coordinates
        self._name_area = QRectF()
        self.time_range = (0.0, 1.0)
        #: In a drag's frames that leave the margins alone, which must then stay true of the plot.
        self.keeps_scale = False
        self.density = 1.0  # the screen's pixels to each logical one

    def restyle(self, look: Style) -> None:
        self.look = look

    def place(self, top: int, width: int, height: int) -> None:
        self.setGeometry(0, top, width, height)
        plot_width = max(width - self.look.left - self.look.key, 8)
        self.area = QRectF(self.look.left, 0, plot_width, height)
        line, text_width = self.look.line, self.look.names - NAME_INDENT
        inset = min(max((height - 2 * line - 2) // 2, -1), 3)
        self._name_area = QRectF(NAME_INDENT, inset, text_width, line + 2)
        tops = range(top + inset + line + 2, top + height + 4 - line, line)
        self.note_areas = [QRectF(NAME_INDENT, y, text_width, line) for y in tops]

    def pull(self, window: Window) -> None:
        """Fetch what is to be drawn, in at most as many columns as the plot has pixels."""

    def draw_plot(self, painter: QPainter) -> None:
        """Draw whatever child items do not."""

    def covered(self) -> QRect:
        """What `draw_plot` paints over entirely, and so needs no ground."""
        return QRect()

    def draw_key(self, painter: QPainter, area: QRectF) -> None:
        """Draw a colour bar or a legend."""

    def notes(self, step: int) -> list[Note]:
        """The values at the cursor. Called on every move, so it must be quick."""
        return []

    def readout(self, step: int, y: float) -> str:
        """What lies under the pointer."""
        return ""

    def unit_at(self, y: float) -> int | None:
        return None

    def marked_row(self) -> float | None:
        """The height at which to mark the selected unit."""
        return None

    def samples(self) -> Iterator[PlottedValue]:
        """What is plotted. The iterator holds its own data, so another thread may read it."""
        return iter(())

    def x_of(self, time: float) -> float:
        start, stop = self.time_range
        return self.area.left() + (time - start) / (stop - start) * self.area.width()

    def reaches_margin(self, painter: QPainter) -> bool:
        return painter.clipBoundingRect().left() < self.area.left()

    def draw_picture(self, painter: QPainter, pixels: Array, of: Pooled, height: float) -> None:
        """Stretch pixels over their steps, from the top of the plot down to `height`."""
        if not pixels.size:
            return
        left, right = self.x_of(of.start), self.x_of(of.start + of.span * pixels.shape[1])
        visible = QRectF(self.area)
        visible.setRight(min(self.area.right(), self.x_of(of.stop)))
        # A last column of only a few steps is drawn at full width, lest it hide an event.
        if right - left < 4 * pixels.shape[1] and self.x_of(of.stop) <= self.area.right() + 1:
            right = visible.right()
        target = QRectF(left, 0, right - left, height)
        if painter.paintEngine().type() == QPaintEngine.Type.SVG:
            painter.drawImage(self.area, _flattened(as_image(pixels), target, visible, self.area))
            return
        painter.save()
        painter.setClipRect(visible)
        painter.drawImage(target, as_image(pixels))
        painter.restore()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        look, area = self.look, self.area
        if self.is_selected:
            painter.fillRect(QRectF(6, 0, look.names - 6, area.height()), look.colors.selection)
        painter.fillRect(QRectF(6, 0, 3, area.height()), self.color or look.colors.border)
        color = look.colors.warning if self.edits else look.colors.text
        look.text(painter, self._name_area, self.title, color, is_title=True)
        self.draw_framed(painter)
        self.draw_key(painter, QRectF(area.right() + 8, 0, look.key - 10, area.height()))

    def draw_framed(self, painter: QPainter) -> None:
        """The plot, with its frame and what is written on it."""
        look, area = self.look, self.area
        self.draw_plot(painter)
        if self.edits:
            width = look.width_of(self.edits) + 10
            tag = QRectF(area.right() - _TAG_INSET - width, 0, width, look.line + 1) & area
            painter.fillRect(tag, look.colors.warning)
            look.text(painter, tag, self.edits, look.colors.surface, CENTER)
        look.text(painter, area.adjusted(8, 0, -8, 0), self.message, align=RIGHT)
        painter.setPen(QColor(look.colors.border))
        painter.drawRect(area.adjusted(-1, -1, 0, 0))


def _flattened(image: QImage, target: QRectF, visible: QRectF, area: QRectF) -> QImage:
    """The plot's area with the image in place: Qt's SVG has no clips, and viewers blur images."""
    flat = QImage((area.size() * _SVG_DENSITY).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
    flat.fill(Qt.GlobalColor.transparent)
    with QPainter(flat) as painter:
        painter.setWindow(area.toRect())
        painter.setClipRect(visible)
        painter.drawImage(target, image)
    return flat
