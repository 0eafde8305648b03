"""Fits the heading, the drawing and the equations into a widget of any size."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QPainter, QTransform

from gatescope_app.views.cell.geometry import COMPACT, FULL, Schematic, Sizes
from gatescope_app.views.cell.layouts import lay_out
from gatescope_app.views.cell.painting import draw_warning
from gatescope_app.views.cell.snapshot import Snapshot
from gatescope_app.views.cell.typeset import formula, plain
from gatescope_app.views.cell.wiring import LETTERS, CellDesign, Equation, equations
from gatescope_app.widgets import theme
from gatescope_app.widgets.plot_style import LEFT, RIGHT, tinted

#: Below this scale the full drawing's type is too small.
_LEAST_FULL_SCALE = 0.7
#: In ems: an equation's line, its left side, and the space around a block of them.
_LINE, _LEFT_SIDE, _GUTTER = 1.7, 1.7, 1.3
_CUT = "clipped or clamped"


@dataclass(frozen=True, eq=False)
class CellPage:
    """A schematic placed in a widget. `transform` takes its rectangles to the widget's pixels."""

    sizes: Sizes
    schematic: Schematic
    heading: QRectF
    equations: tuple[tuple[Equation, QRectF], ...]
    transform: QTransform

    @property
    def scale(self) -> float:
        return self.transform.m11()

    @contextmanager
    def painting(self, painter: QPainter) -> Iterator[None]:
        """Within this, the painter works in the schematic's units."""
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setTransform(self.transform, combine=True)
        yield
        painter.restore()


@lru_cache(maxsize=16)
def fit_page(design: CellDesign, width: int, height: int, font_scale: float) -> CellPage:
    """The arrangement with the largest type. The compact drawing drops equations that cost size."""
    size = QSizeF(max(width, 1), max(height, 1))
    choices = ((2, False), (1, False), (1, True))
    pages = [_arrange(design, FULL, size, columns, beside) for columns, beside in choices]
    full = max(pages, key=lambda page: page.scale)
    if full.scale >= _LEAST_FULL_SCALE:
        return full
    bare = _arrange(design, COMPACT, size, 0, False)
    pages = [_arrange(design, COMPACT, size, 1, beside) for beside in (False, True)]
    best = max(pages, key=lambda page: page.scale)
    return best if best.scale >= min(0.97 * bare.scale, font_scale) else bare


def _arrange(
    design: CellDesign, sizes: Sizes, size: QSizeF, columns: int, beside: bool
) -> CellPage:
    schematic, em = lay_out(design, sizes), sizes.type_size
    # The full drawing leaves room for every option, so that it holds still when one is switched.
    widest = design.with_every_option() if sizes.is_full else design
    drawing = schematic.bounds.united(lay_out(widest, sizes).bounds)
    placed, room = (_stack(equations(d), columns, em) if columns else [] for d in (design, widest))
    block = _around([box for _, box in placed + room])
    if beside:
        corner = QPointF(drawing.right() + _GUTTER * em, drawing.center().y() - block.height() / 2)
    else:  # a long line is set smaller rather than widening the page
        squeeze = min(drawing.width() / max(block.width(), 1), 1.0) if columns == 1 else 1.0
        narrowed = QTransform.fromScale(squeeze, 1).mapRect
        placed, block = [(eq, narrowed(box)) for eq, box in placed], narrowed(block)
        left = drawing.center().x() - block.width() / 2
        corner = QPointF(left, drawing.bottom() + 0.7 * _GUTTER * em)
    placed = [(equation, box.translated(corner)) for equation, box in placed]
    body = drawing.united(block.translated(corner))
    heading = QRectF(body.left(), body.top() - 1.5 * em - sizes.margin, body.width(), 1.5 * em)
    whole = body.united(heading).adjusted(-sizes.margin, -sizes.margin, sizes.margin, sizes.margin)
    scale = min(size.width() / whole.width(), size.height() / whole.height())
    transform = QTransform.fromTranslate(size.width() / 2, size.height() / 2).scale(scale, scale)
    transform.translate(-whole.center().x(), -whole.center().y())
    return CellPage(sizes, schematic, heading, tuple(placed), transform)


def _around(boxes: list[QRectF]) -> QRectF:
    bounds = QRectF()
    for box in boxes:
        bounds = bounds.united(box)
    return bounds


def _stack(lines: list[Equation], columns: int, em: float) -> list[tuple[Equation, QRectF]]:
    count, left = -(-len(lines) // columns), 0.0
    placed: list[tuple[Equation, QRectF]] = []
    for first in range(0, len(lines), count):
        column = lines[first : first + count]
        width = em * (_LEFT_SIDE + 0.5 + max(formula(f" = {line.right}").ems for line in column))
        for row, line in enumerate(column):
            placed.append((line, QRectF(left, row * _LINE * em, width, _LINE * em)))
        left += width + _GUTTER * em
    return placed


def draw_equations(painter: QPainter, page: CellPage, marked: str) -> None:
    """Draw them aligned on their equals signs, with each signal's letter in its colour."""
    colors, em = theme.current(), page.sizes.type_size
    letters = {letter: colors.signal_color(signal) for signal, letter in LETTERS.items()}
    sides = [(formula(f" = {equation.right}"), box) for equation, box in page.equations]
    size = min([em, *(box.width() / (text.ems + _LEFT_SIDE + 0.5) for text, box in sides)])
    for (equation, box), (right, _) in zip(page.equations, sides, strict=True):
        if equation.signal == marked:
            painter.fillRect(box, tinted(colors.signal_color(marked), 0.12))
        left = QRectF(box.left(), box.top(), _LEFT_SIDE * size, box.height())
        formula(equation.left, bold=True).draw(painter, left, size, colors.text, RIGHT, letters)
        right.draw(painter, box.adjusted(left.width(), 0, 0, 0), size, colors.text, LEFT, letters)


def draw_heading(painter: QPainter, page: CellPage, snapshot: Snapshot) -> None:
    """What is shown, on the left; the key to the numbers, or why there are none, on the right."""
    colors, sizes, free = theme.current(), page.sizes, QRectF(page.heading)
    size = sizes.small_type_size + 1
    keys = [
        ("float reference" if sizes.is_full else "float", False, colors.reference),
        (snapshot.layer.precision, True, colors.quantized),
    ]
    cut = [key.partition(".")[0] for key, value in snapshot.values.items() if value.events]
    cut_color = colors.saturation_color(any(map(snapshot.is_harmful, cut)))
    if snapshot.is_plain_float:
        keys = [(snapshot.layer.precision, False, colors.muted)] * (not snapshot.hides_quantization)
    if snapshot.note:
        keys = [(snapshot.note, False, colors.warning)]
    elif sizes.is_full and cut:
        keys.append((_CUT, False, cut_color))
    for words, bold, color in reversed(keys):
        text, box = plain(words, bold), free.adjusted(0.35 * page.heading.width(), 0, 0, 0)
        text.draw(painter, box, size, color, RIGHT)
        free.setRight(free.right() - min(text.ems * size, box.width()) - 0.8 * size)
        if words == _CUT:
            draw_warning(painter, QPointF(free.right(), free.center().y()), size - 2, color)
            free.setRight(free.right() - 1.6 * size)
    title = f"{snapshot.layer.full_title}, {snapshot.place}" if sizes.is_full else snapshot.place
    plain(title, bold=True).draw(painter, free, sizes.type_size, colors.text, LEFT)
