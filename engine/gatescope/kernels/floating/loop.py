"""The loop that takes any cell through a batch, and the views of memory that its steps use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gatescope.kernels.floating.arithmetic import Arithmetic, transform
from gatescope.kernels.floating.layout import FloatBuffers, PackedCell, Scratch
from gatescope.layers.signals import SIGNAL_NUMBERS, Kind
from gatescope.simd import LANES, Memory, Number, Vector, span, when
from gatescope.simd import ops as v


@dataclass(frozen=True)
class RowGroup:
    """Consecutive rows of the batch at one step. They share each pass over the weights."""

    kind: Kind
    arithmetic: Arithmetic
    cell: PackedCell
    scratch: Scratch
    buffers: FloatBuffers
    first_row: Vector
    rows: Vector
    step: Vector
    offset: Vector  # of the step in its block
    first_unit: Number  # with `width`, the units in hand: all of them, or one band
    width: Vector
    is_treated: bool = field(default=True, kw_only=True)  # false where no signal can be

    @property
    def output_signal(self) -> int:
        """The output's number. The gates' values are numbered after it."""
        return SIGNAL_NUMBERS[self.kind]["output"]

    @property
    def sums(self) -> Memory:
        """[row, columns]: the matrix products. The next step's follow the group's last row."""
        return _at(self.scratch.sums, self.offset)

    @property
    def states(self) -> Memory:
        """[row, outputs] of the last step. This step's follow the batch's last row."""
        return _at(self.scratch.outputs, 0).after(self.first_row)

    def row_steps(self) -> Iterator["RowStep"]:
        for member in span(0, self.rows):
            yield RowStep(**vars(self), member=member)

    def multiply_recurrent(self) -> None:
        self.arithmetic.multiply(self.cell.recurrent, self.states, self.rows, self.sums, self.sums)

    def multiply_second(self) -> None:
        """From the scratch memory's `operands` to its `products`."""
        cell, scratch = self.cell, self.scratch
        bias = cell.second_bias.repeated()
        self.arithmetic.multiply(cell.second, scratch.operands, self.rows, bias, scratch.products)


@dataclass(frozen=True)
class RowStep(RowGroup):
    """One row of a group. Its views are indexed by unit."""

    member: Vector

    @property
    def row(self) -> Vector:
        return self.first_row + self.member

    def unit_vectors(self, stop: Vector | None = None) -> Iterator["UnitVector"]:
        """Each vector of the units in hand, or up to `stop`."""
        stop = self.first_unit + self.width if stop is None else stop
        for unit in span(self.first_unit, stop, LANES):
            yield UnitVector(**vars(self), unit=unit)

    def block(self, block: Number) -> Memory:
        """The sum of a gate, by its place among those that have weights."""
        stride = v.minimum(self.width, self.cell.options.block)
        start = self.first_unit * self.cell.gates.shape[0] + block * stride
        return self.sums.at(self.member).after(start - self.first_unit)

    @property
    def operand(self) -> Memory:
        return _at(self.scratch.operands, self.member)

    @property
    def product(self) -> Memory:
        return _at(self.scratch.products, self.member)

    @property
    def cell_state(self) -> Memory:
        return _at(self.scratch.cells, self.row)

    @property
    def last_output(self) -> Memory:
        return _at(self.scratch.outputs, 0, self.row)

    @property
    def output(self) -> Memory:
        return _at(self.scratch.outputs, 1, self.row)


@dataclass(frozen=True)
class UnitVector(RowStep):
    """One vector of a row's units. `at[view]` is that vector of the view."""

    unit: Vector

    def __getitem__(self, view: Memory) -> Vector:
        return v.load(view, self.unit, LANES)

    def __setitem__(self, view: Memory, values: Vector) -> None:
        v.store(view, self.unit, values)


def _at(array: Memory, *index: Number) -> Memory:
    """`Memory.at` for `Data`, whose type mypy cannot see."""
    return array.at(*index)


def run(
    kind: Kind,
    advance: Callable[[RowGroup], None],
    arithmetic: Arithmetic,
    cell: PackedCell,
    x: Memory,
    scratch: Scratch,
    buffers: FloatBuffers,
) -> None:
    """Take every row through every step.

    The input's product does not wait on the state, so it is done for a block of steps at a time.
    """
    batch, steps, _ = x.shape
    block, group, units = scratch.sums.shape[0] - 1, scratch.sums.shape[1], scratch.cells.shape[1]
    for first in span(0, batch, group):
        rows = v.minimum(batch - first, group)
        arithmetic.begin_group(x.after(first), rows)
        for start in span(0, steps, block):
            count = v.minimum(steps - start, block)
            for member in span(0, rows):
                inputs = x.at(first + member).after(start)
                sums = scratch.sums.transposed().at(member)
                _multiply_input(arithmetic, cell, inputs, count, sums)
            for offset in span(0, count):
                place = first, rows, start + offset, offset, 0, units
                advance(RowGroup(kind, arithmetic, cell, scratch, buffers, *place))
                for row in span(first, first + rows):
                    last, new = scratch.outputs.at(0, row), scratch.outputs.at(1, row)
                    transform(last, lambda values: values, new)


def _multiply_input(
    arithmetic: Arithmetic, cell: PackedCell, x: Memory, steps: Vector, sums: Memory
) -> None:
    arithmetic.multiply_input(cell.input, x, steps, cell.bias.repeated(), sums)
    if cell.aux is not None:
        aux = x.between(cell.input.features, x.shape[1], axis=1)
        arithmetic.multiply_input(cell.aux, aux, steps, sums, sums)
    with when(cell.options.clamps_input_term):
        for step in span(0, steps):
            row = sums.at(step).between(0, cell.input_term_limits.shape[0])
            transform(row, lambda term, end: v.clamp(term, -end, end), row, cell.input_term_limits)
