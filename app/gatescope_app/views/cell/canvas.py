"""The widget that shows the diagram, and takes the pointer and the keys."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import (
    QAccessible,
    QAccessibleAnnouncementEvent,
    QColor,
    QFocusEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
)
from PySide6.QtWidgets import QToolTip, QWidget

from gatescope_app.controllers.scheduler import Scheduler
from gatescope_app.views.cell.geometry import Symbol
from gatescope_app.views.cell.page import CellPage, draw_equations, draw_heading, fit_page
from gatescope_app.views.cell.painting import SchematicPainter
from gatescope_app.views.cell.readout import node_in_words
from gatescope_app.views.cell.snapshot import Snapshot
from gatescope_app.views.cell.typeset import spoken
from gatescope_app.views.cell.wiring import CellDesign, equations, group_of
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import is_shortcut_offer, tooltip

_FRAME_MILLISECONDS = 33
_PULSES_PER_SECOND = 1.6
_Key = Qt.Key
_MOVES = {_Key.Key_Left: -1, _Key.Key_Up: -1, _Key.Key_Right: 1, _Key.Key_Down: 1}
_CHOOSING = (_Key.Key_Return, _Key.Key_Enter)
_POINTER_LOST = (QEvent.Type.Leave, QEvent.Type.Hide, QEvent.Type.Resize)
_HINT = "The arrow keys move between the values, and Enter plots one."


class Canvas(QWidget):
    chosen = Signal(str)  # a signal to plot
    pointed = Signal(str)  # a reading for the status bar, or ""

    def __init__(self, scheduler: Scheduler, is_playing: Callable[[], bool]) -> None:
        super().__init__()
        self.snapshot: Snapshot | None = None
        self._design: CellDesign | None = None
        self._marked = ""
        self._pointer: QPointF | None = None
        self._focused = 0
        self._backdrop = QPixmap()
        self._backdrop_key: object = None
        self._now, self._is_playing = scheduler.now, is_playing
        self._frames = scheduler.timer(self, _FRAME_MILLISECONDS, self._next_frame, repeats=True)
        self.setAccessibleName("Cell diagram")
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a click the arrows still step

    @property
    def page(self) -> CellPage | None:
        if self._design is None:
            return None
        return fit_page(self._design, self.width(), self.height(), theme.current().font_scale)

    @property
    def is_animating(self) -> bool:
        return self._frames.isActive()

    def present(self, snapshot: Snapshot) -> None:
        design, self.snapshot = CellDesign.of(snapshot.cell), snapshot
        if design != self._design:
            self._design = design
            lines = [spoken(f"{line.left} = {line.right}") for line in equations(design)]
            self.setAccessibleDescription("; ".join(lines) + f". {_HINT}")
        if self._is_playing():
            self._frames.start()  # afresh, so that a new step and a frame share one repaint
        if self._pointer is not None or self.hasFocus():
            self._read_out()
        self.update()

    def mark(self, signal: str) -> None:
        """Show which signal is plotted."""
        self._marked = signal
        self.update()

    def node_at(self, position: QPointF | None) -> Symbol | None:
        if position is None or (page := self.page) is None:
            return None
        at = page.transform.inverted()[0].map(position)
        return next((n for n in page.schematic.nodes if n.signal and n.rect.contains(at)), None)

    def focused_node(self) -> Symbol | None:
        if not self.hasFocus() or (page := self.page) is None:
            return None
        stops = [n for n in page.schematic.nodes if n.shape == "value" or n.key == "input"]
        return stops[self._focused % len(stops)]

    def draw(self, painter: QPainter) -> None:
        """The picture for export: all vectors, and nothing of the pointer or of play."""
        self._draw_fixed(painter, self._marked)
        self._draw_live(painter, flow=None)

    def paintEvent(self, event: QPaintEvent) -> None:
        hovered, focused = self.node_at(self._pointer), self.focused_node()
        backdrop = self._backdrop_for(node.signal if (node := hovered or focused) else self._marked)
        flow = self._now() * _PULSES_PER_SECOND if self.is_animating else None
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, backdrop)
            self._draw_live(painter, flow, hovered, focused)

    def _backdrop_for(self, signal: str) -> QPixmap:
        """Most of the text is the same at every step, and costs more than all the rest."""
        ratio = self.devicePixelRatio()
        key = self.page, self.size(), ratio, theme.current(), self._marked, signal
        if key != self._backdrop_key:
            self._backdrop_key, self._backdrop = key, QPixmap(self.size() * ratio)
            self._backdrop.setDevicePixelRatio(ratio)
            with QPainter(self._backdrop) as painter:
                self._draw_fixed(painter, signal)
        return self._backdrop

    def _draw_fixed(self, painter: QPainter, signal: str) -> None:
        """With the equation of `signal` picked out."""
        painter.fillRect(self.rect().adjusted(0, 0, 1, 1), QColor(theme.current().surface))
        if self.snapshot and (page := self.page):
            with page.painting(painter):
                draw_equations(painter, page, group_of(signal))
                SchematicPainter(painter, page.sizes, self.snapshot).draw_fixed(
                    page.schematic, self._marked
                )

    def _draw_live(
        self,
        painter: QPainter,
        flow: float | None,
        hovered: Symbol | None = None,
        focused: Symbol | None = None,
    ) -> None:
        if self.snapshot and (page := self.page):
            schematic, colors = (
                SchematicPainter(painter, page.sizes, self.snapshot),
                theme.current(),
            )
            with page.painting(painter):
                draw_heading(painter, page, self.snapshot)
                schematic.draw_live(page.schematic, flow)
                if hovered:
                    schematic.ring(hovered, colors.accent, Qt.PenStyle.SolidLine)
                if focused:
                    schematic.ring(focused, colors.text, Qt.PenStyle.DotLine)

    def event(self, event: QEvent) -> bool:
        if is_shortcut_offer(event):
            if event.key() in _MOVES and not event.modifiers():
                event.accept()
                return True
        elif isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            words = self._words(self.node_at(QPointF(event.pos())))
            QToolTip.showText(
                event.globalPos(), tooltip(words and f"{words}\nClick to plot."), self
            )
            return True
        elif event.type() in _POINTER_LOST:
            self._point(None)
        return super().event(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._point(event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (node := self.node_at(event.position())):
            self.chosen.emit(node.signal)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if move := _MOVES.get(_Key(event.key())):
            self._focused += move
            self._announce()
        elif event.key() in _CHOOSING and (node := self.focused_node()):
            self.chosen.emit(node.signal)
        else:
            super().keyPressEvent(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._announce()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._read_out()
        self.update()

    def _point(self, position: QPointF | None) -> None:
        last, self._pointer = self._pointer, position
        node = self.node_at(position)
        if node is not self.node_at(last) or (position is None and last is not None):
            shapes = Qt.CursorShape
            self.setCursor(shapes.PointingHandCursor if node else shapes.ArrowCursor)
            self._read_out()
            self.update()

    def _words(self, node: Symbol | None) -> str:
        return node_in_words(self.snapshot, node) if self.snapshot and node else ""

    def _read_out(self) -> None:
        self.pointed.emit(self._words(self.node_at(self._pointer) or self.focused_node()))

    def _announce(self) -> None:
        words = self._words(self.focused_node())
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, words))
        self.pointed.emit(words)
        self.update()

    def _next_frame(self) -> None:
        if not (self._is_playing() and self.isVisible()):
            self._frames.stop()
        self.update()
