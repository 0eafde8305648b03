"""Lanes above one time axis."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap, QRegion, QResizeEvent
from PySide6.QtWidgets import QFrame, QGraphicsScene, QGraphicsView

from gatescope.recording import Window
from gatescope_app.models.timeline import Timeline
from gatescope_app.widgets.plot_stack.lane import Lane, PlottedValue
from gatescope_app.widgets.plot_stack.overlay import Overlay, draw_unit_mark
from gatescope_app.widgets.plot_stack.time_axis import TimeAxis
from gatescope_app.widgets.plot_style import RIGHT, current_style

_TOP = 4
#: An enlarged lane takes this share of the height.
_ENLARGED = 0.6


class PlotStack(pg.GraphicsView):  # type: ignore[misc]
    """Paints its lanes into a cached picture, so that moving a cursor repaints only thin strips.

    The owner calls `invalidate` when the lanes' data or the time range changes, and `move_cursors`
    when a cursor does.
    """

    pulled = Signal()  # the lanes have fetched new data

    def __init__(self, timeline: Timeline) -> None:
        self.lanes: list[Lane] = []
        self._is_placed = self._is_pulled = False
        self._picture: QPixmap | None = None
        super().__init__()
        self.timeline = timeline
        self.enlarged: Lane | None = None
        self._cursor_region = QRegion()
        self.time_axis = TimeAxis()
        self.addItem(self.time_axis)
        self.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.NoViewportUpdate)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAcceptDrops(False)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.restyle()

    def minimumSizeHint(self) -> QSize:
        return QSize(self.look.left + self.look.key + 60, 120)

    def set_lanes(self, lanes: Sequence[Lane]) -> None:
        for lane in self.lanes:
            self.removeItem(lane)
            lane.deleteLater()
        self.lanes, self.enlarged = list(lanes), None
        for lane in lanes:
            self.addItem(lane)
        self.restyle()

    def set_tokens(self, tokens: Sequence[str]) -> None:
        """Write each step's token below its number."""
        if bool(tokens) != bool(self.time_axis.tokens):
            self._is_placed = False
        self.time_axis.tokens = tokens
        self.invalidate()

    def restyle(self) -> None:
        self.look = current_style()
        self.time_axis.restyle(self.look)
        for lane in self.lanes:
            lane.restyle(self.look)
        self._is_placed = False
        self.invalidate()

    def toggle_enlarged(self, lane: Lane) -> None:
        self.enlarged = None if lane is self.enlarged else lane
        self._is_placed = False
        self.invalidate()

    def invalidate(self) -> None:
        """Have the lanes pull their data again before the next paint."""
        self._is_pulled = False
        self.viewport().update()

    def move_cursors(self) -> None:
        if self.lanes and self._is_pulled:
            self.viewport().update(self._cursor_region + self._overlay().region())

    @property
    def window_shown(self) -> Window:
        start, stop = self.timeline.time_range
        columns = (self.width() - self.look.left - self.look.key) * self.devicePixelRatioF()
        return Window(math.floor(start), math.ceil(stop), max(int(columns), 8))

    def time_at(self, x: float) -> float:
        start, stop = self.timeline.time_range
        area = self.lanes[0].area
        return start + (x - area.left()) / area.width() * (stop - start)

    def lane_at(self, y: float) -> Lane | None:
        return next(
            (lane for lane in self.lanes if -3 <= y - lane.y() < lane.area.bottom() + 3), None
        )

    def settle(self) -> None:
        """Bring the lanes up to date now, rather than at the next paint."""
        self.place()
        if self._is_pulled:
            return
        self._is_pulled, self._picture = True, None
        window = self.window_shown
        self.time_axis.show_range(*self.timeline.time_range)
        for lane in self.lanes:
            lane.time_range, lane.density = self.timeline.time_range, self.devicePixelRatioF()
            lane.pull(window)
        self.pulled.emit()

    def draw(self, painter: QPainter) -> None:
        """Everything, uncached, as for a file."""
        self.settle()
        self._draw_lanes(painter)
        if self.lanes:
            self._overlay().draw(painter)

    def plotted_rows(self) -> Iterator[tuple[object, ...]]:
        """A header, then every value on show. Another thread may read them."""
        self.settle()
        parts = [(lane.title, lane.samples()) for lane in self.lanes]
        rows = ((title, *sample) for title, samples in parts for sample in samples)
        return chain([("plot", *PlottedValue._fields)], rows)

    def paintEvent(self, event: QPaintEvent) -> None:
        self.settle()
        ratio = self.devicePixelRatioF()
        if self._picture is None or self._picture.devicePixelRatio() != ratio:
            self._picture = QPixmap(self.viewport().size() * ratio)
            self._picture.setDevicePixelRatio(ratio)
            with QPainter(self._picture) as painter:
                self._draw_lanes(painter)
        with QPainter(self.viewport()) as painter:
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
            painter.drawPixmap(0, 0, self._picture)
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceOver)
            if self.lanes:
                overlay = self._overlay()
                overlay.draw(painter)
                self._cursor_region = overlay.region()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._is_placed = self._is_pulled = False

    def _overlay(self) -> Overlay:
        return Overlay(self.timeline, self.lanes, self.look, self.time_axis.labelled)

    def _draw_lanes(self, painter: QPainter) -> None:
        look, whole = self.look, QRectF(self.viewport().rect())
        painter.fillRect(whole, look.colors.surface)
        self.scene().prepareForPaint()
        self.scene().render(painter, whole, whole)
        name = QRectF(0, self.time_axis.y() + 5, look.names + 8, look.line + 2)
        look.text(painter, name, "step", align=RIGHT)
        if self.time_axis.tokens and self.lanes:
            line = name.translated(0, look.line + 5)
            look.text(painter, line, "token", align=RIGHT)
            self.time_axis.draw_tokens(painter, line.top(), *self.timeline.time_range)
        for lane in self.lanes:
            draw_unit_mark(painter, lane, look)

    def place(self) -> None:
        """Lay out the lanes, if they or the size have changed."""
        if self._is_placed:
            return
        self._is_placed = True
        look, width = self.look, self.viewport().width()
        bottom = self.viewport().height() - look.line - 12
        bottom -= look.line + 5 if self.time_axis.tokens else 0
        weights = np.array([lane.weight for lane in self.lanes], float)
        if self.enlarged is not None and len(weights) > 1:
            others = weights.sum() - self.enlarged.weight
            weights[self.lanes.index(self.enlarged)] = others * _ENLARGED / (1 - _ENLARGED)
        gap = 5 if bottom < 60 * len(weights) else 8
        edges = _TOP + (bottom + gap - _TOP) * np.cumsum([0, *weights]) // max(weights.sum(), 1e-9)
        for lane, top, end in zip(self.lanes, edges, edges[1:], strict=False):
            lane.place(int(top), width, max(int(end - top) - gap, 4))
        self.time_axis.setGeometry(look.left, bottom, width - look.left - look.key, look.line + 12)
