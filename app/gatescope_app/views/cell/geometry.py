"""A drawing's geometry: nodes, and wires that run level or upright between them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QPainterPath

Point = tuple[float, float]
#: A "value" shows an edge's numbers; a "gate" fills; an "option" is a box that a setting adds.
Shape = Literal["value", "gate", "box", "option", "times", "plus", "caption"]


@dataclass(frozen=True, eq=False)
class Node:
    shape: Shape
    rect: QRectF
    text: str  # in the markup of `typeset`
    key: str  # of its value in a snapshot
    signal: str  # what a click plots, and whose colour it has
    name: str  # in words

    @property
    def at(self) -> Point:
        return self.rect.center().x(), self.rect.center().y()


@dataclass(frozen=True, eq=False)
class Wire:
    points: tuple[Point, ...]
    source: Node | None  # None where it branches from another wire
    target: Node | None
    key: str  # of the value that it carries; "" for a whole vector
    signal: str
    is_dashed: bool
    bridge: Point | None  # where it hops, rightwards, over another wire
    bend: float

    @cached_property
    def path(self) -> QPainterPath:
        return self._rounded([QPointF(*point) for point in self.points])

    @cached_property
    def shaft(self) -> QPainterPath:
        """The path, stopping short so that an arrowhead stays sharp."""
        *points, tip = (QPointF(*point) for point in self.points)
        return self._rounded([*points, _towards(tip, points[-1], 0.7 * self.bend)])

    def _rounded(self, points: list[QPointF]) -> QPainterPath:
        radius = self.bend
        path = QPainterPath(points[0])
        for index, (start, corner) in enumerate(pairwise(points), 2):
            if self.bridge and start.y() == corner.y() == self.bridge[1]:
                hop = QRectF(0, 0, 1.2 * radius, 1.2 * radius)
                hop.moveCenter(QPointF(*self.bridge))
                path.arcTo(hop, 180, -180)
            if index == len(points):
                path.lineTo(corner)
            else:
                path.lineTo(_towards(corner, start, radius))
                path.quadTo(corner, _towards(corner, points[index], radius))
        return path


@dataclass(eq=False)
class Sheet:
    bend: float
    nodes: list[Node] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    junctions: list[tuple[Point, Node | None]] = field(default_factory=list)

    @cached_property
    def bounds(self) -> QRectF:
        bounds = QRectF()
        for rect in [n.rect for n in self.nodes] + [w.path.boundingRect() for w in self.wires]:
            bounds = bounds.united(rect)
        return bounds

    def add(
        self, shape: Shape, at: Point, size: Point, text: str, key: str, signal: str, name: str
    ) -> Node:
        rect = QRectF(QPointF(at[0] - size[0] / 2, at[1] - size[1] / 2), QSizeF(*size))
        self.nodes.append(Node(shape, rect, text, key, signal, name))
        return self.nodes[-1]

    def wire(
        self,
        *stops: Node | Point,
        like: Node | None = None,
        is_dashed: bool = False,
        bridge: Point | None = None,
    ) -> None:
        """From edge to edge, by way of corners. It carries the value of `like`, or its source's."""
        source, target = (end if isinstance(end, Node) else None for end in (stops[0], stops[-1]))
        points = list(dict.fromkeys(stop.at if isinstance(stop, Node) else stop for stop in stops))
        points = _leaving(_leaving(points, source)[::-1], target)[::-1]
        like = like or source
        key, signal = (like.key, like.signal) if like else ("", "input")
        wire = Wire(tuple(points), source, target, key, signal, is_dashed, bridge, self.bend)
        self.wires.append(wire)

    def chain(self, *nodes: Node | None) -> None:
        """Straight wires through the nodes that this drawing has."""
        for source, target in pairwise(filter(None, nodes)):
            self.wire(source, target)

    def junction(self, at: Point, like: Node | None = None) -> Point:
        self.junctions.append((at, like))
        return at


def _leaving(points: list[Point], node: Node | None) -> list[Point]:
    """The route from where it leaves a node."""
    if node is None:
        return points
    rect = node.rect
    rest = points[next(k for k, at in enumerate(points) if not rect.contains(*at)) :]
    x, y = rest[0]
    return [(min(max(x, rect.left()), rect.right()), min(max(y, rect.top()), rect.bottom())), *rest]


def _towards(start: QPointF, end: QPointF, distance: float) -> QPointF:
    way = end - start
    return start + way * min(distance / way.manhattanLength(), 0.5)
