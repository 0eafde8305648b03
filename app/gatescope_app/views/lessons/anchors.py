"""Where in the window a callout points, and the callout for a point in the window."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import groupby

import numpy as np
from PySide6.QtCore import QModelIndex, QPoint, QPointF, QRect, QRectF, QSizeF, Qt
from PySide6.QtWidgets import QAbstractItemView, QLabel, QWidget

from gatescope_app.models.preview import Preview
from gatescope_app.models.workspace import replace
from gatescope_app.views.cell.canvas import Canvas
from gatescope_app.views.cell.geometry import FULL
from gatescope_app.views.cell.layouts import lay_out
from gatescope_app.views.cell.wiring import CellDesign, equations
from gatescope_app.views.lessons.lesson import MAX_PHRASE, Callout, KeyPath
from gatescope_app.views.lessons.tables import TableError, require_known
from gatescope_app.views.signals.wording import signal_title
from gatescope_app.views.units.text import ColouredText
from gatescope_app.widgets.plot_stack import CurveLane, Lane, MapLane, PlotStack
from gatescope_app.widgets.table import Table

#: The Units view's coloured text counts as a lane of this name.
TEXT_LANE = "text"
#: Of a ring around a point on a curve, and the least size of any other.
_RING = 14
#: A table is searched this far for a row.
_MOST_ROWS = 200
_CURVE_POINTS = 80
_Role = Qt.ItemDataRole


@dataclass(frozen=True)
class Anchor:
    """Rectangles are in the coordinates of `host`."""

    host: QWidget
    target: QRectF
    room: QRectF  # that the words may stand in
    #: Finds what they had better not cover. That is slow, and needed only when they are placed.
    busy: Callable[[], Iterable[QRectF]] = field(default=tuple, compare=False)
    is_text: bool = False  # its leader then runs between the lines


def anchor_of(callout: Callout, window: QWidget) -> Anchor | None:
    """None while what it points at is out of sight."""
    kind: type[QWidget] = QWidget if callout.control else PlotStack if callout.lane else Canvas
    kind = ColouredText if callout.lane == TEXT_LANE else kind
    hosts = [host for host in window.findChildren(kind) if host.isVisible()]
    if kind is Canvas:  # the view's diagram before the panel's
        hosts.sort(key=QWidget.width, reverse=True)
    return next(filter(None, (anchor_in(callout, host) for host in hosts)), None)


def anchor_in(callout: Callout, host: QWidget) -> Anchor | None:
    if not host.isVisible():
        return None
    if callout.control:
        return _of_control(callout, host) if _is_named(host, callout.control) else None
    if isinstance(host, ColouredText):
        return _in_text(callout, host)
    if isinstance(host, PlotStack):
        return _in_stack(callout, host)
    return _in_diagram(callout, host) if isinstance(host, Canvas) else None


def callout_at(window: QWidget, widget: QWidget | None, at: QPoint) -> Callout | None:
    """Without words, for a point of the window and the widget that lies there."""
    while widget is not None and widget is not window:
        point = widget.mapFrom(window, at)
        if isinstance(widget, PlotStack):
            return _on_lane(widget, QPointF(point))
        if isinstance(widget, ColouredText) and widget.steps_shown:
            return Callout("", lane=TEXT_LANE, step=widget.step_at(QPointF(point)))
        if isinstance(widget, Canvas):
            return _on_diagram(widget, QPointF(point))
        if name := widget.accessibleName()[:MAX_PHRASE]:
            row = ""
            if isinstance(widget, QAbstractItemView):
                index = widget.indexAt(widget.viewport().mapFrom(window, at))
                row = next(filter(None, _texts(index)), "") if index.isValid() else ""
            return Callout("", control=name, row=row)
        widget = widget.parentWidget()
    return None


def check_target(callout: Callout, window: QWidget, preview: Preview, at: KeyPath) -> None:
    """Raise `TableError` if it names what this run and view lack at any size of the window."""
    design = CellDesign.of(preview.layer.cells[0])
    stacks = [stack for stack in window.findChildren(PlotStack) if stack.isVisible()]
    lanes = [name for stack in stacks for name in stack.all_lanes]
    lanes += [TEXT_LANE] * bool(preview.names.tokens)
    if callout.lane and signal_title(callout.lane) not in lanes:
        require_known(callout.lane, lanes, "lane", (*at, "lane"))
    if callout.curve:
        names = callout.lane, signal_title(callout.lane)
        for lane in (lane for stack in stacks for lane in stack.lanes if lane.name in names):
            curves = [curve.name for curve in lane.curves] if isinstance(lane, CurveLane) else []
            require_known(callout.curve, curves, "curve", (*at, "curve"))
    if callout.control:
        _check_control(callout, window, at)
    if callout.part:
        parts = dict.fromkeys(node.key for node in lay_out(design, FULL).nodes if node.key)
        require_known(callout.part, parts, "part", (*at, "part"))
    if callout.equation:
        signals = [equation.signal for equation in equations(design)]
        require_known(callout.equation, signals, "equation", (*at, "equation"))
    if (callout.step or 0) >= preview.recording.steps:
        raise TableError((*at, "step"), f"the last step is {preview.recording.steps - 1}")


def _check_control(callout: Callout, window: QWidget, at: KeyPath) -> None:
    """Hidden ones count, since a presentation or a small window hides some."""
    widgets = [widget for widget in window.findChildren(QWidget) if widget.accessibleName()]
    found = [widget for widget in widgets if widget.accessibleName().startswith(callout.control)]
    if not found:
        names = {widget.accessibleName() for widget in widgets}
        require_known(callout.control, names, "control", (*at, "control"))
    tables = (widget for widget in found if isinstance(widget, QAbstractItemView))
    if callout.row and all(_row_box(table, callout.row) is None for table in tables):
        reason = f"'{callout.control}' has no row that starts with '{callout.row[:100]}'"
        raise TableError((*at, "row"), reason)


def _in_stack(callout: Callout, stack: PlotStack) -> Anchor | None:
    names = callout.lane, signal_title(callout.lane)
    lane = next((lane for lane in stack.lanes if lane.name in names), None)
    if lane is None:
        return None
    stack.settle()
    target = _in_lane(callout, lane)
    if target is None:
        return None
    first, last = (one.area.translated(one.pos()) for one in (stack.lanes[0], stack.lanes[-1]))
    busy = partial(_curve_boxes, stack)
    return Anchor(stack, _at_least(target.translated(lane.pos())), first | last, busy)


def _in_lane(callout: Callout, lane: Lane) -> QRectF | None:
    box = QRectF(lane.area)
    if callout.step is not None:
        last = callout.step if callout.last_step is None else callout.last_step
        box.setLeft(max(lane.x_of(callout.step), box.left()))
        box.setRight(min(lane.x_of(last + 1), box.right()))
        if box.width() <= 0:
            return None
    if isinstance(lane, MapLane) and callout.unit is not None:
        if (middle := lane.row_of(callout.unit)) is None:
            return None
        pitch = lane.area.height() / len(lane.order)
        return QRectF(box.left(), middle - pitch / 2, box.width(), pitch)
    if isinstance(lane, CurveLane) and callout.step is not None and callout.last_step is None:
        curves = [curve for curve in lane.curves if callout.curve in ("", curve.name)]
        value = curves[-1].at(callout.step) if curves else None
        if value is None or not np.isfinite(value):
            return None
        return QRectF(QPointF(box.center().x(), lane.y_of(value)), QSizeF(0, 0))
    return box


def _curve_boxes(stack: PlotStack) -> Iterator[QRectF]:
    for lane in (one for one in stack.lanes if isinstance(one, CurveLane)):
        for times, values in lane.lines:
            for time in np.linspace(times[0], times[-1], _CURVE_POINTS) if len(times) else ():
                y = lane.y() + lane.y_of(float(np.interp(time, times, values)))
                yield QRectF(lane.x_of(time) - 6, y - 6, 12, 12)


def _on_lane(stack: PlotStack, at: QPointF) -> Callout | None:
    if (lane := stack.lane_at(at.y())) is None:
        return None
    y, callout = at.y() - lane.y(), Callout("", lane=lane.name)
    if not lane.area.left() <= at.x() < lane.area.right():
        is_row = isinstance(lane, MapLane) and at.x() >= lane.look.names
        return replace(callout, unit=lane.unit_at(y)) if is_row else callout
    step = int(stack.time_at(at.x()))
    callout = replace(callout, step=step, unit=lane.unit_at(y))
    if isinstance(lane, CurveLane) and len(lane.curves) > 1:
        values = {curve.name: np.nan_to_num(curve.at(step) or 0.0) for curve in lane.curves[::-1]}
        return replace(callout, curve=min(values, key=lambda n: abs(lane.y_of(values[n]) - y)))
    return callout


def _in_text(callout: Callout, text: ColouredText) -> Anchor | None:
    """Of a stretch over several lines, the part on its longest."""
    shown, room = text.steps_shown, QRectF(text.rect())
    first = shown.start if callout.step is None else callout.step
    steps = range(max(first, shown.start), min((callout.last_step or first) + 1, shown.stop))
    lines = [reduce(QRectF.united, on) for _, on in groupby(map(text.box_of, steps), QRectF.top)]
    in_sight = [line for line in lines if room.contains(line)]
    if not in_sight:
        return None
    target = max(in_sight, key=QRectF.width).adjusted(-2, -1, 2, 1)

    def busy() -> list[QRectF]:
        return [*map(text.box_of, shown), text.key_box]

    return Anchor(text, target, room, busy, is_text=True)


def _in_diagram(callout: Callout, canvas: Canvas) -> Anchor | None:
    if (page := canvas.page) is None:
        return None
    # Of the nodes that carry a value, the card that shows it is the one to point at.
    nodes = sorted(page.schematic.nodes, key=lambda node: node.shape != "value")
    wanted = [node.rect for node in nodes if callout.part and node.key == callout.part]
    wanted += [box for equation, box in page.equations if equation.signal == callout.equation]
    if not wanted:
        return None
    busy = [page.heading, *(node.rect for node in nodes), *(box for _, box in page.equations)]
    placed = page.transform.mapRect
    target = placed(wanted[0]).adjusted(-3, -3, 3, 3)
    return Anchor(canvas, target, QRectF(canvas.rect()), partial(map, placed, busy))


def _on_diagram(canvas: Canvas, at: QPointF) -> Callout | None:
    if (node := canvas.node_at(at)) and node.key:
        return Callout("", part=node.key)
    if (page := canvas.page) is None:
        return None
    lines = (line for line, box in page.equations if page.transform.mapRect(box).contains(at))
    return next((Callout("", equation=line.signal) for line in lines), None)


def _is_named(widget: QWidget, name: str) -> bool:
    return widget.accessibleName().startswith(name) and not widget.visibleRegion().isEmpty()


def _of_control(callout: Callout, widget: QWidget) -> Anchor | None:
    box: QRect | None = widget.visibleRegion().boundingRect() if not callout.row else None
    if callout.row and isinstance(widget, QAbstractItemView):
        box = _row_box(widget, callout.row)
    if box is None or box.isEmpty():
        return None
    window = widget.window()
    room = QRect(widget.mapFrom(window, QPoint()), window.size())
    target = _at_least(QRectF(box).adjusted(-4, -1, 4, 1))
    return Anchor(widget, target, QRectF(room), partial(_words_around, widget))


def _words_around(host: QWidget) -> Iterator[QRectF]:
    """Where the window's labels and column headings have their text."""
    window = host.window()

    def box(of: QWidget, area: QRect, flags: int, text: str) -> QRectF:
        words = of.fontMetrics().boundingRect(area, flags | Qt.TextFlag.TextWordWrap, text) & area
        return QRectF(words.translated(host.mapFrom(window, of.mapTo(window, QPoint()))))

    for label in filter(QWidget.isVisible, window.findChildren(QLabel)):
        yield box(label, label.contentsRect(), label.alignment(), label.text())
    for table in filter(QWidget.isVisible, window.findChildren(Table)):
        header, across = table.horizontalHeader(), Qt.Orientation.Horizontal
        for k in range(header.count()):
            area = QRect(
                header.sectionViewportPosition(k), 0, header.sectionSize(k), header.height()
            )
            says = partial(table.model().headerData, k, across)
            yield box(header, area, says(_Role.TextAlignmentRole), f"  {says(_Role.DisplayRole)}  ")


def _row_box(table: QAbstractItemView, start: str) -> QRect | None:
    model, viewport = table.model(), table.viewport()
    for row in range(min(model.rowCount(), _MOST_ROWS)):
        if any(text.startswith(start) for text in _texts(model.index(row, 0))):
            line = table.visualRect(model.index(row, 0))
            whole = QRect(0, line.top(), viewport.width(), line.height()) & viewport.rect()
            return whole.translated(viewport.pos())
    return None


def _texts(index: QModelIndex) -> Iterator[str]:
    """Of the cells in its row."""
    for column in range(index.model().columnCount()):
        yield str(index.siblingAtColumn(column).data() or "")[:MAX_PHRASE]


def _at_least(box: QRectF) -> QRectF:
    wider, higher = (max(_RING - side, 0) / 2 for side in (box.width(), box.height()))
    return box.adjusted(-wider, -higher, wider, higher)
