"""The geometry of the report's plots. The template turns it into SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.layers import Array
from gatescope.util.axis import Axis, thinned

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 14, 18, 24  # margins, in the picture's units
_MOST_POINTS = 800


@dataclass(frozen=True)
class Mark:
    """A labelled vertical line."""

    x: float
    label: str
    style: str


@dataclass(frozen=True)
class Chart:
    """What the page needs to draw one chart."""

    width: int
    height: int
    x: Axis
    y: Axis
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    paths: Mapping[str, str]  # SVG path data, by style
    marks: Sequence[Mark]


def _ticks(axis: Axis, most: int, least_step: float = 0.0) -> list[tuple[float, str]]:
    return [(at, f"{value:,.8g}") for at, value in axis.ticks(most, least_step)]


def _path(xs: Array, ys: Array) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True))


def _placed(marks: Sequence[Mark], x: Axis) -> list[Mark]:
    return [Mark(round(float(x.at(mark.x)), 1), mark.label, mark.style) for mark in marks]


def line_chart(
    xs: Array, lines: Mapping[str, Array], marks: Sequence[Mark] = (), width: int = 460
) -> Chart:
    """Curves over one axis.

    `xs` are whole numbers. Infinite values lie on the plot's edge.
    """
    height = 210
    x = Axis.around(xs, _LEFT, width - _RIGHT)
    y = Axis.around(np.concatenate(list(lines.values())), height - _BOTTOM, _TOP, 0.06)
    paths = {
        style: _path(*thinned(x.at(xs), y.at(ys), _MOST_POINTS)) + "h0"
        for style, ys in lines.items()
    }
    return Chart(width, height, x, y, _ticks(x, 6, 1), _ticks(y, 5), paths, _placed(marks, x))


def histogram_chart(
    edges: Array, counts: Array, holds: tuple[float, float] | None, marks: Sequence[Mark]
) -> Chart:
    """Counts on a logarithmic scale, with the range that the format `holds` shaded."""
    width, height = 300, 130
    shown = np.array([edges[0], edges[-1], *(holds or ()), *(mark.x for mark in marks)])
    x = Axis.around(shown, _RIGHT, width - _RIGHT, 0.03)
    heights = np.log1p(counts)
    y = Axis(0, float(heights.max()) or 1.0, height - _BOTTOM, _TOP)
    outline = x.at(edges).repeat(2), y.at(np.pad(heights.repeat(2), 1))
    paths = {"values": _path(*outline) + "Z"}
    if holds is not None:
        corners = x.at(np.repeat(holds, 2)), np.array([y.start, y.stop, y.stop, y.start])
        paths["holds"] = _path(*corners) + "Z"
    return Chart(width, height, x, y, _ticks(x, 6), (), paths, _placed(marks, x))
