"""Where an outline's nodes and lines go: top to bottom, shortcuts left, and feedback right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, QSizeF

from gatescope.graph.outline import Outline, OutlineNode

Route = list[QPointF]

#: Heights in logical pixels: with many layers, and where there is room.
_LAYER, _PILL, _GAP = (36, 76), (16, 28), (5, 36)
_WIDEST_LAYER, _NARROWEST_LAYER, _WIDEST_PILL = 520, 230, 340
_BETWEEN, _LANE, _MARGIN = 12, 4, 34


@dataclass(frozen=True)
class Placement:
    boxes: dict[OutlineNode, QRectF]
    edges: list[Route]  # from one row to the next
    shortcuts: list[Route]  # past other rows
    #: The feedback's upright lines from the top, its branches out of nodes, and those into nodes.
    stems: list[Route]
    departures: list[Route]
    returns: list[Route]


def least_height(outline: Outline, width: float) -> float:
    return _height(_rows(outline, width), 0.0)


def place(outline: Outline, size: QSizeF, scale: float) -> Placement:
    """`scale` is that of the type."""
    rows = _rows(outline, size.width() / scale)
    least, most = _height(rows, 0.0) * scale, _height(rows, 1.0) * scale
    room = min(max((size.height() - least) / (most - least), 0.0), 1.0)
    top = max(size.height() - most, 0.0) / 2
    boxes = {}
    for row in rows:
        height = _mixed(_LAYER if row[0].kind == "layer" else _PILL, room) * scale
        widest = (_WIDEST_LAYER if row[0].kind == "layer" else _WIDEST_PILL) * scale
        pitch = min((size.width() - 2 * _MARGIN * scale + _BETWEEN) / len(row), widest + _BETWEEN)
        left = (size.width() - pitch * len(row) + _BETWEEN) / 2
        for k, node in enumerate(row):
            boxes[node] = QRectF(round(left + k * pitch), round(top), pitch - _BETWEEN, height)
        top += height + _mixed(_GAP, room) * scale
    edges, shortcuts = _edges(outline, rows, boxes)
    return Placement(boxes, edges, shortcuts, *_feedback(outline, rows, boxes, scale))


def _mixed(ends: tuple[int, int], room: float) -> float:
    return ends[0] + room * (ends[1] - ends[0])


def _rows(outline: Outline, width: float) -> list[Sequence[OutlineNode]]:
    """The ranks, wrapped where their nodes would be too narrow to read."""
    fit = max(int((width - 2 * _MARGIN) // _NARROWEST_LAYER), 1)
    return [rank[k : k + fit] for rank in outline.ranks for k in range(0, len(rank), fit)]


def _height(rows: Sequence[Sequence[OutlineNode]], room: float) -> float:
    nodes = sum(_mixed(_LAYER if row[0].kind == "layer" else _PILL, room) for row in rows)
    return nodes + (len(rows) - 1) * _mixed(_GAP, room) + 2


def _edges(
    outline: Outline, rows: Sequence[Sequence[OutlineNode]], boxes: Mapping[OutlineNode, QRectF]
) -> tuple[list[Route], list[Route]]:
    level = {node: k for k, row in enumerate(rows) for node in row}
    direct, shortcuts = [], []
    lanes: list[set[int]] = []  # the gaps between rows that each lane already passes
    for source, target in sorted(outline.edges, key=lambda e: (level[e[1]] - level[e[0]], e)):
        above, below = boxes[source], boxes[target]
        if level[target] - level[source] == 1:
            direct.append(_downward(above, below))
            continue
        gaps = set(range(level[source], level[target]))
        lane = next((k for k, used in enumerate(lanes) if not used & gaps), len(lanes))
        lanes += [set()] * (lane == len(lanes))
        lanes[lane] |= gaps
        passed = rows[level[source] : level[target] + 1]
        x = max(min(boxes[row[0]].left() for row in passed) - (lane + 2) * _LANE, 1)
        out = _sideways(above, x, rows[level[source]][0] == source, leaves=True)
        back = _sideways(below, x, rows[level[target]][0] == target, leaves=False)
        shortcuts.append(out + back[::-1])
    return direct, shortcuts


def _downward(above: QRectF, below: QRectF) -> Route:
    left, right = max(above.left(), below.left()), min(above.right(), below.right())
    if right - left > 2 * _BETWEEN:
        x = (left + right) / 2
        return [QPointF(x, above.bottom()), QPointF(x, below.top())]
    start, end, y = above.center().x(), below.center().x(), (above.bottom() + below.top()) / 2
    corners = (start, above.bottom()), (start, y), (end, y), (end, below.top())
    return [QPointF(*corner) for corner in corners]


def _sideways(box: QRectF, x: float, is_outermost: bool, leaves: bool) -> Route:
    """From a node to a margin. From behind a neighbour, it goes through the gap between rows."""
    side, inward = (box.left(), _BETWEEN) if x < box.left() else (box.right(), -_BETWEEN)
    sign = 1 if leaves else -1
    if is_outermost:
        y = box.center().y() + sign * box.height() / 5
        return [QPointF(side, y), QPointF(x, y)]
    edge = box.bottom() if leaves else box.top()
    y = edge + sign * (_GAP[0] - 2)
    return [QPointF(side + inward, edge), QPointF(side + inward, y), QPointF(x, y)]


def _feedback(
    outline: Outline,
    rows: Sequence[Sequence[OutlineNode]],
    boxes: Mapping[OutlineNode, QRectF],
    scale: float,
) -> tuple[list[Route], list[Route], list[Route]]:
    x, last = max(box.right() for box in boxes.values()) + 14 * scale, {row[-1] for row in rows}
    sources = sorted({node for loop in outline.loops for node in loop.sources})
    targets = sorted({node for loop in outline.loops for node in loop.targets})
    outs = {node: _sideways(boxes[node], x, node in last, leaves=True) for node in sources}
    ins = {node: _sideways(boxes[node], x, node in last, leaves=False) for node in targets}
    heights = (
        sorted([outs[n][-1].y() for n in loop.sources] + [ins[n][-1].y() for n in loop.targets])
        for loop in outline.loops
    )
    stems: list[Route] = []
    for ys in sorted(heights):  # loops share a line only where they overlap
        if stems and ys[0] <= stems[-1][1].y():
            stems[-1][1].setY(max(stems[-1][1].y(), ys[-1]))
        else:
            stems.append([QPointF(x, ys[0]), QPointF(x, ys[-1])])
    return stems, list(outs.values()), [route[::-1] for route in ins.values()]
