"""Lanes above one time axis."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap, QRegion, QResizeEvent
from PySide6.QtWidgets import QFrame, QGraphicsScene, QGraphicsView

from gatescope.recording import Pooled, Window
from gatescope_app.models.timeline import Timeline
from gatescope_app.models.workspace import LaneArrangement, replace
from gatescope_app.widgets.plot_stack.lane import Lane, PlottedValue
from gatescope_app.widgets.plot_stack.overlay import (
    Overlay,
    draw_crosshair,
    draw_markers,
    draw_unit_mark,
)
from gatescope_app.widgets.plot_stack.overview import Overview
from gatescope_app.widgets.plot_stack.time_axis import TimeAxis
from gatescope_app.widgets.plot_style import RIGHT, current_style

_TOP = 5
#: The user cannot make a lane lower than this many pixels.
_LOWEST = 24
#: An enlarged lane takes this share of the height.
_ENLARGED = 0.6


class PlotStack(pg.GraphicsView):  # type: ignore[misc]
    """Paints its lanes into a cached picture, so that moving a cursor repaints only thin strips.

    The owner calls `invalidate` when the lanes' data or the time range changes, `move_cursors`
    when a cursor does, and `arrange` when the timeline's markup does.
    """

    pulled = Signal()  # the lanes have fetched new data; in a drag, as often as the margins

    def __init__(self, timeline: Timeline, name: str, *, has_axis: bool = True) -> None:
        """The timeline keeps the lanes' arrangement under `name`.

        A stack that stands right below another does without the time axis and the overview.
        """
        self._has_axis = has_axis
        self.lanes: list[Lane] = []  # those on show, from top to bottom
        self._is_placed = self._is_pulled = self._is_drawn = self._are_margins_drawn = False
        self._picture = QPixmap()
        super().__init__()
        self.timeline, self._name = timeline, name
        self.all_lanes: dict[str, Lane] = {}
        self.overview = Overview(timeline)
        #: Gives the overview its curve.
        self.whole_run: Callable[[Window], Pooled] | None = None
        self.crosshair: tuple[QPointF, Sequence[str]] | None = None  # where, and its readout
        self.enlarged: Lane | None = None
        self._cursor_region = QRegion()
        self.time_axis = TimeAxis()
        self.addItem(self.time_axis)
        self.time_axis.setVisible(has_axis)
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
        for lane in self.all_lanes.values():
            self.removeItem(lane)
            lane.deleteLater()
        self.all_lanes, self.enlarged = {lane.name: lane for lane in lanes}, None
        for lane in lanes:
            self.addItem(lane)
        self.arrange()
        self.restyle()

    @property
    def arrangement(self) -> LaneArrangement:
        return self.timeline.arrangements.get(self._name, LaneArrangement())

    def arrange(self) -> None:
        names = self.arrangement.shown(list(self.all_lanes))
        self.lanes = [self.all_lanes[name] for name in names]
        for name, lane in self.all_lanes.items():
            lane.setVisible(name in names)
        self.enlarged = self.enlarged if self.enlarged in self.lanes else None
        self._is_placed = False
        self.invalidate()

    def set_shown(self, lane: Lane, is_shown: bool) -> None:
        others = [name for name in self.arrangement.hidden if name != lane.name]
        self._rearrange(hidden=tuple(others if is_shown else [*others, lane.name]))

    def move_lane(self, lane: Lane, to: Lane) -> None:
        """Put a lane where another is now."""
        order = self.arrangement.ordered(list(self.all_lanes))
        place = order.index(to.name)
        order.remove(lane.name)
        self._rearrange(order=(*order[:place], lane.name, *order[place:]))

    def move_edge(self, above: Lane, y: float) -> None:
        """Share the height of a lane and the next anew, with the edge between them at `y`."""
        self.place()
        below, weights = self.lanes[self.lanes.index(above) + 1], self._weights()
        both, height = (
            weights[above.name] + weights[below.name],
            below.geometry().bottom() - above.y(),
        )
        least = min(_LOWEST / height, 0.5)
        share = min(max((y - above.y()) / height, least), 1 - least)
        self._reweigh(weights | {above.name: both * share, below.name: both * (1 - share)})

    def scale_lane(self, lane: Lane, factor: float) -> None:
        """Give a lane more or less of the height, as far as every lane keeps some."""
        self.place()
        weights = self._weights()
        weights[lane.name] *= factor
        room = self.lanes[-1].geometry().bottom() - self.lanes[0].y()
        shrunk = [w for name, w in weights.items() if (name == lane.name) == (factor < 1)]
        if shrunk and min(shrunk) / sum(weights.values()) * room >= _LOWEST:
            self._reweigh(weights)

    def reset_lanes(self) -> None:
        self.enlarged = None
        self._rearrange(order=(), hidden=(), weights={})

    def name_steps(self, tokens: Sequence[str], step_seconds: float | None) -> None:
        """Write each step's token or time below its number, from the next `invalidate` on."""
        before = self.time_axis.second_line
        self.time_axis.tokens, self.time_axis.step_seconds = tokens, step_seconds
        if before != self.time_axis.second_line:
            self._is_placed = False
            self.invalidate()

    def show_crosshair(self, crosshair: tuple[QPointF, Sequence[str]] | None) -> None:
        if crosshair != self.crosshair:
            self.crosshair = crosshair
            self.viewport().update()

    def restyle(self) -> None:
        self.look = current_style()
        self.time_axis.restyle(self.look)
        for lane in self.all_lanes.values():
            lane.restyle(self.look)
        self._is_placed = False
        self.invalidate()

    def toggle_enlarged(self, lane: Lane) -> None:
        self.enlarged = None if lane is self.enlarged else lane
        self._is_placed = False
        self.invalidate()

    def invalidate(self, *, with_margins: bool = True) -> None:
        """Have the lanes pull their data again. The margins hold their names, ticks and keys."""
        self._is_pulled = False
        self._are_margins_drawn &= not with_margins
        self.viewport().update(self._plots() if self._are_margins_drawn else self.rect())

    def move_cursors(self) -> None:
        if self.lanes and self._is_pulled:
            self.viewport().update(self._cursor_region + self.overlay().region())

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
        self._is_pulled, self._is_drawn = True, False
        window = self.window_shown
        if not self._are_margins_drawn:
            self.time_axis.show_range(*self.timeline.time_range)
        for lane in self.lanes:
            lane.time_range, lane.density = self.timeline.time_range, self.devicePixelRatioF()
            lane.keeps_scale = self._are_margins_drawn
            lane.pull(window)
        if self._are_margins_drawn:
            return
        if self.lanes and self.whole_run and self.timeline.is_zoomed:
            self.overview.curve = self.whole_run(
                Window(0, self.timeline.steps, window.columns // 2)
            )
        self.pulled.emit()

    def draw(self, painter: QPainter) -> None:
        """The picture for a file. It has cursors only while two of them measure something."""
        self.settle()
        self._draw_lanes(painter)
        if self.lanes and self.timeline.second_cursor is None:
            self.overlay().draw_notes(painter, with_values=False)
        elif self.lanes:
            self.overlay().draw(painter)

    def plotted_rows(self) -> Iterator[tuple[object, ...]]:
        """A header, then every value on show. Another thread may read them."""
        self.settle()
        parts = [(lane.title, lane.samples()) for lane in self.lanes]
        rows = ((title, *sample) for title, samples in parts for sample in samples)
        return chain([("plot", *PlottedValue._fields)], rows)

    def paintEvent(self, event: QPaintEvent) -> None:
        self.settle()
        ratio = self.devicePixelRatioF()
        size = self.viewport().size() * ratio
        if (self._picture.size(), self._picture.devicePixelRatio()) != (size, ratio):
            self._picture, self._are_margins_drawn = QPixmap(size), False
            self._picture.setDevicePixelRatio(ratio)
        if not self._are_margins_drawn:
            with QPainter(self._picture) as painter:
                self._draw_lanes(painter)
            self._is_drawn = self._are_margins_drawn = True
        only_plots = not self._is_drawn and self._plots().contains(event.rect())
        with QPainter(self.viewport()) as painter:
            if not only_plots:
                painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
                painter.drawPixmap(0, 0, self._picture)
                painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceOver)
            if not self._is_drawn:  # in a drag, whose frames are not worth keeping
                self._draw_plots(painter)
            if self.lanes:
                self._draw_overlay(painter, event.rect(), only_plots)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._is_placed = self._is_pulled = False

    def overlay(self) -> Overlay:
        return Overlay(self.timeline, self.lanes, self.look, self.time_axis.labelled, self.overview)

    def _rearrange(self, **changes: object) -> None:
        changed = {self._name: replace(self.arrangement, **changes)}
        self.timeline.set_arrangements({**self.timeline.arrangements, **changed})

    def _reweigh(self, weights: dict[str, float]) -> None:
        self.enlarged = None  # its height is in the weights now
        self._rearrange(weights=self.arrangement.weights | weights)

    def _weights(self) -> dict[str, float]:
        chosen = self.arrangement.weights
        weights = {lane.name: chosen.get(lane.name, lane.weight) for lane in self.lanes}
        if self.enlarged is not None and len(weights) > 1:
            others = sum(weights.values()) - weights[self.enlarged.name]
            weights[self.enlarged.name] = others * _ENLARGED / (1 - _ENLARGED)
        return weights

    def _plots(self) -> QRect:
        """What lies between the margins, above the time axis."""
        look, top = self.look, int(self.lanes[0].y()) if self.lanes else 0
        return QRect(
            look.left, top, self.width() - look.left - look.key, int(self.time_axis.y()) - top
        )

    def _draw_plots(self, painter: QPainter) -> None:
        ground = QRegion(self._plots())
        for lane in self.lanes:
            ground -= QRegion(lane.covered().translated(0, int(lane.y())))
        painter.setClipRegion(ground)
        painter.fillRect(self._plots(), self.look.colors.surface)
        painter.setClipRect(self._plots())
        for lane in self.lanes:
            painter.translate(0, lane.y())
            lane.draw_framed(painter)
            painter.translate(0, -lane.y())
            if lane.is_selected:
                draw_unit_mark(painter, lane, self.look)
        if self.lanes:
            draw_markers(painter, self.timeline, self.lanes, self.look)
        painter.setClipping(False)

    def _draw_overlay(self, painter: QPainter, area: QRect, only_lines: bool) -> None:
        overlay = self.overlay()
        if only_lines:
            overlay.draw_lines(painter)
        else:
            overlay.draw(painter, with_notes=area.left() < self.look.left)
            self._cursor_region = overlay.region()
        if self.crosshair:
            first, last = self.lanes[0], self.lanes[-1]
            plots = first.area.translated(first.pos()) | last.area.translated(last.pos())
            draw_crosshair(painter, *self.crosshair, plots, self.look)

    def _draw_lanes(self, painter: QPainter) -> None:
        look, whole = self.look, QRectF(self.viewport().rect())
        painter.fillRect(whole, look.colors.surface)
        self.scene().prepareForPaint()
        self.scene().render(painter, whole, whole)
        name = QRectF(0, self.time_axis.y() + 5, look.names + 8, look.line + 2)
        look.text(painter, name, "step", align=RIGHT)
        if not self.lanes:
            return
        if self.time_axis.second_line:
            line = name.translated(0, look.line + 5)
            look.text(painter, line, self.time_axis.second_line, align=RIGHT)
            self.time_axis.draw_second_line(painter, line.top(), *self.timeline.time_range)
        for lane in self.lanes:
            draw_unit_mark(painter, lane, look)
        draw_markers(painter, self.timeline, self.lanes, look)
        self.overview.draw(painter, look)

    def place(self) -> None:
        """Lay out the lanes, if they or the size have changed, or the overview comes or goes."""
        has_overview = self._has_axis and self.timeline.is_zoomed
        if self._is_placed and has_overview != self.overview.area.isEmpty():
            return
        self._is_placed, self._is_pulled, self._are_margins_drawn = True, False, False
        look, width = self.look, self.viewport().width()
        bottom = self.viewport().height() - (look.line + 12 if self._has_axis else 2)
        bottom -= look.line + 5 if self.time_axis.second_line else 0
        plot_width, first = max(width - look.left - look.key, 8), _TOP
        self.overview.area = QRectF()
        if has_overview:
            self.overview.area = QRectF(look.left, 2, plot_width, look.line + 5)
            first += look.line + 8
        weights = np.array(list(self._weights().values()), float)
        gap = 5 if bottom < 60 * len(weights) else 8
        edges = first + (bottom + gap - first) * np.cumsum([0, *weights]) // max(
            weights.sum(), 1e-9
        )
        for lane, top, end in zip(self.lanes, edges, edges[1:], strict=False):
            lane.place(int(top), width, max(int(end - top) - gap, 4))
        self.time_axis.setGeometry(look.left, bottom, plot_width, look.line + 12)
