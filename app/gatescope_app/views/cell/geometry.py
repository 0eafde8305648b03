"""A drawing's geometry: its two sizes, its nodes, and the wires that run between them.

Lengths are in units that are pixels when the drawing is not scaled.
"""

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
class Symbol:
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
    source: Symbol | None  # None where it branches from another wire
    target: Symbol | None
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
class Schematic:
    bend: float
    nodes: list[Symbol] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    junctions: list[tuple[Point, Symbol | None]] = field(default_factory=list)

    @cached_property
    def bounds(self) -> QRectF:
        bounds = QRectF()
        for rect in [n.rect for n in self.nodes] + [w.path.boundingRect() for w in self.wires]:
            bounds = bounds.united(rect)
        return bounds

    def add(
        self, shape: Shape, at: Point, size: Point, text: str, key: str, signal: str, name: str
    ) -> Symbol:
        rect = QRectF(QPointF(at[0] - size[0] / 2, at[1] - size[1] / 2), QSizeF(*size))
        self.nodes.append(Symbol(shape, rect, text, key, signal, name))
        return self.nodes[-1]

    def wire(
        self,
        *stops: Symbol | Point,
        like: Symbol | None = None,
        is_dashed: bool = False,
        bridge: Point | None = None,
    ) -> None:
        """From edge to edge, by way of corners. It carries the value of `like`, or its source's."""
        source, target = (end if isinstance(end, Symbol) else None for end in (stops[0], stops[-1]))
        points = list(
            dict.fromkeys(stop.at if isinstance(stop, Symbol) else stop for stop in stops)
        )
        points = _leaving(_leaving(points, source)[::-1], target)[::-1]
        like = like or source
        key, signal = (like.key, like.signal) if like else ("", "input")
        wire = Wire(tuple(points), source, target, key, signal, is_dashed, bridge, self.bend)
        self.wires.append(wire)

    def chain(self, *nodes: Symbol | None) -> None:
        """Straight wires through the nodes that this drawing has."""
        for source, target in pairwise(filter(None, nodes)):
            self.wire(source, target)

    def junction(self, at: Point, like: Symbol | None = None) -> Point:
        self.junctions.append((at, like))
        return at


def _leaving(points: list[Point], node: Symbol | None) -> list[Point]:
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


@dataclass(frozen=True)
class Rows:
    """The height of each row's middle, from the top down."""

    state: float
    branch: float
    squash: float
    product: float
    times: float
    value: float
    gate: float
    sum: float
    norm: float
    weights: float
    rail: float
    bus: float


@dataclass(frozen=True)
class Sizes:
    #: The full drawing also shows the sums and products, and names things in words.
    is_full: bool
    rows: Rows
    pitch: float  # from column to column
    lead: float  # how far left of the first column the state enters
    value: Point
    titled_value: Point
    gate: Point
    weights: Point
    box: Point
    circle: float
    bend: float
    stroke: float
    type_size: float
    small_type_size: float
    margin: float


FULL = Sizes(
    is_full=True,
    rows=Rows(19, 43, 65, 107, 152, 198, 254, 312, 354, 390, 419, 446),
    pitch=140,
    lead=96,
    value=(116, 38),
    titled_value=(116, 38),
    gate=(108, 48),
    weights=(100, 24),
    box=(48, 22),
    circle=26,
    bend=8,
    stroke=1.5,
    type_size=13.5,
    small_type_size=11,
    margin=14,
)
COMPACT = Sizes(
    is_full=False,
    rows=Rows(24, 39, 55, 66, 81, 119, 158, 172, 188, 211, 225, 235),
    pitch=56,
    lead=0,
    value=(46, 37),
    titled_value=(46, 48),
    gate=(38, 28),
    weights=(26, 15),
    box=(30, 15),
    circle=16,
    bend=4,
    stroke=1.1,
    type_size=11,
    small_type_size=9.5,
    margin=5,
)
