"""A recurrent product that reads most weights once for every two steps.

A lone sequence is limited by how fast the weights arrive from the caches, not by arithmetic. So a
step finishes its units a band at a time. When a band's turn comes, the bands before it already
have their new outputs: the weights that connect them to it serve this step and the next in one
reading. Steps go alternately down and up the bands, and so share the weights on each side of the
diagonal in turn.

Each sum is always (input + earlier bands + own band) + (later bands), in that order, so the bits do
not depend on the direction, nor on whether anything was shared.

On one sequence, this makes an LSTM about 1.2 times as fast at 128 units, and 1.2 to 1.5 times at
256 and 512 (AVX-512; `runtimes.floating._band` returning None turns it off).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gatescope.kernels.floating.arithmetic import transform
from gatescope.kernels.floating.layout import PANEL, PackedMatrix
from gatescope.kernels.floating.loop import RowGroup
from gatescope.simd import LANES, Memory, Number, Vector, span, when
from gatescope.simd import ops as v


def bands(group: RowGroup) -> Iterator[RowGroup]:
    """Each band in turn, with its sums complete."""
    count, size = group.cell.options.bands, group.cell.options.block
    banded = count > 1
    alone = group.scratch.cells.shape[0] == 1  # then the second row of each view is the next step
    upward = alone & (group.offset & 1 == 1)
    for turn in span(0, count):
        first = v.select(upward, turn, count - 1 - turn) * size
        width = v.select(banded, v.minimum(group.width - first, size), group.width)
        band = replace(group, first_unit=first, width=width)
        with when(banded):
            _complete_sums(band, alone, upward, first + width == group.width)
        with when(~banded):
            group.multiply_recurrent()
        yield band


def _complete_sums(band: RowGroup, alone: Vector, upward: Vector, is_last: Vector) -> None:
    matrix, gates = band.cell.recurrent, band.cell.gates.shape[0]
    first, after = band.first_unit, v.select(is_last, matrix.features, band.first_unit + band.width)
    low = first * gates
    high = v.select(is_last, matrix.panels.shape[0] * PANEL, after * gates)
    sums, later = (each.between(low, high, axis=1) for each in (band.sums, band.scratch.later_sums))

    def add_terms(start: Number, stop: Number, rows: Number, into: Memory) -> None:
        panels = matrix.panels.between(low // PANEL, high // PANEL).between(start, stop, axis=1)
        states = band.states.between(start, stop, axis=1)
        band.arithmetic.multiply(PackedMatrix(panels, stop - start), states, rows, into, into)

    with when(upward & (first > 0)):
        add_terms(0, first, 2, sums)
    with when(~upward & ~is_last):
        rows = v.select(alone, 2, band.rows)
        for row in span(0, rows):
            transform(later.at(row), lambda: v.broadcast(0, np.float32, LANES))
        add_terms(after, matrix.features, rows, later)
    # Only a block's first step has had no upward pass to add its earlier bands.
    add_terms(v.select(alone & (band.offset > 0), first, 0), after, band.rows, sums)
    with when(~is_last):
        for row in span(0, band.rows):
            saved = later.at(row + upward.astype(np.int64))
            transform(sums.at(row), lambda a, b: a + b, sums.at(row), saved)
