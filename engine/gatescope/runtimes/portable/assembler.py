"""Translates a step's operators into the portable kernel's instructions.

A value is some columns of a tensor, and is translated when a signal first needs it. So gates that
share an operator get an instruction each, SPLIT costs nothing, and every clamp has its signal.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.step import Columns, step_of
from gatescope.graph.structure import Operator
from gatescope.kernels.integer.fixed_point import INT16_MAX, INT16_MIN, Rescale
from gatescope.kernels.integer.portable import ADD_SHIFT, Instruction, Opcode, StepCode
from gatescope.kernels.integer.product import PANEL, pack
from gatescope.layers import Array, Cell, signals_of
from gatescope.layers.signals import EVENT_BITS, event_slots
from gatescope.runtimes.integer import tables
from gatescope.runtimes.integer.buffers import padded
from gatescope.runtimes.integer.multipliers import (
    multiplier,
    power_of_two,
    ratio_of,
    wide_multiplier,
)
from gatescope.runtimes.portable.rules import OperatorRules
from gatescope.simd import aligned_copy

_RELU = 1  # as a fused activation


@dataclass(frozen=True, eq=False)
class Value:
    """A register, and the operator whose result it holds. Inputs and constants have none."""

    register: int
    columns: Columns
    signal: str = ""  # the first signal that needs it
    operator: Operator | None = None
    operands: tuple["Value", ...] = ()
    instruction: Instruction | None = None
    accumulators: tuple[int, int] | None = None  # of a product: its matrix, and its first row


@dataclass
class _Matrix:
    """The rows of all the products that read one value, each padded to whole vectors."""

    weights: list[Array] = field(default_factory=list)  # int8 [rows, features]
    rows: list[Array] = field(default_factory=list)  # as in `StepCode.rows`

    @property
    def height(self) -> int:
        return sum(map(len, self.weights))


class Assembly:
    """A cell's step as the kernel takes it. Raises `UnsupportedError` for other operators."""

    def __init__(self, cell: Cell, rules: OperatorRules) -> None:
        self._cell, self._rules, self._step = cell, rules, step_of(cell)
        self._graph = graph = self._step.graph
        self.width = padded(max(cell.units, cell.outputs))  # of the recorded planes
        self._registers: list[Array] = []
        self._size = 0
        self._values: dict[Columns, Value] = {}
        self._lines: list[tuple[Instruction, tuple[int, int] | None]] = []
        self._matrices: dict[int, _Matrix] = {}  # by the register that they read
        self._tables: dict[tuple[str, float], int] = {}
        self._signal, self._event_shift, self._event_width = "", 0, 0
        ports = [self._port(tensor) for tensor in graph.inputs]
        #: Every computed value in running order, and those that are signals.
        self.computed: list[Value] = []
        names = list(signals_of(cell.kind)[1:])
        if cell.kind == "lstm" and "input_gate" not in cell.gates:
            names[:4] = *names[2:4], *names[:2]  # a tied gate comes after its source
        self.signals = {name: self._signal_value(name) for name in names}
        states = ["output", "cell" if cell.kind == "lstm" else "output"]
        self.planes = [*states, *(name for name in self.signals if name not in states)]
        #: What the registers hold before the first step. A plane may be read past the last one.
        self.registers = np.concatenate([*self._registers, np.zeros(self.width, np.int16)])
        self.code = self._code([ports[1], ports[-1], ports[0]])

    def accumulator(self, matrix: int, row: int) -> int:
        """The place of a product's row among all accumulators."""
        return int(self.code.matrices[matrix, 3]) + row

    def _port(self, tensor: int) -> int:
        columns = self._step.whole(tensor)
        register = self._allocate(np.zeros(max(columns.width, self.width)))
        self._values[columns] = Value(register, columns)
        return register

    def _allocate(self, codes: Array) -> int:
        first, size = self._size, padded(len(codes))
        self._registers.append(np.zeros(size, np.int16))
        self._registers[-1][: len(codes)] = codes
        self._size += size
        return first

    def _signal_value(self, name: str) -> Value:
        columns, slot = self._step.signals[name], event_slots(self._cell.kind).get(name)
        self._signal, self._event_shift = name, EVENT_BITS * (slot or 0)
        self._event_width = 0 if slot is None else columns.width
        value = self._value(columns)
        if (levels := self._cell.forced.get(name)) is None:
            return value
        if columns.tensor not in self._graph.upstream(self._graph.outputs):
            raise UnsupportedError(
                f"the file's operators never compute the {name.replace('_', ' ')} itself, so it "
                "cannot be forced; set calibration=minmax to write the layer afresh"
            )
        codes = self._allocate(self._step.formats[name].quantize(levels))
        is_forced = self._allocate(~np.isnan(levels))
        op = Instruction(Opcode.FORCE, 0, columns.width, value.register, codes, is_forced)
        self._values[columns] = self._emit(op, columns, None, (value,))
        return self._values[columns]

    def _value(self, columns: Columns) -> Value:
        if columns not in self._values:
            self._values[columns] = self._translate(columns)
        return self._values[columns]

    def _translate(self, columns: Columns) -> Value:
        tensor, start, width = columns
        if (constant := self._graph.operands[tensor].data) is not None:
            codes = constant.ravel()
            codes = np.repeat(codes, width) if len(codes) == 1 else codes[start : start + width]
            return Value(self._allocate(codes), columns)
        operator = self._graph.producer(tensor)
        if operator is None:
            raise UnsupportedError("the step takes its input or state apart")
        if operator.name == "SPLIT":
            offset = operator.outputs.index(tensor) * self._step.whole(tensor).width
            return self._value(Columns(operator.inputs[1], offset + start, width))
        translate = _TRANSLATIONS.get(operator.name)
        if translate is None or operator.option("fusedActivationFunction") > _RELU:
            raise UnsupportedError(f"the portable kernel has no such {operator.label}")
        if len(operator.reads) != _OPERANDS.get(operator.name, 2):
            raise UnsupportedError(f"a {operator.name} has the wrong number of operands")
        return translate(self, operator, columns)

    def _operand(self, tensor: int, like: Columns) -> Value:
        """The columns of an elementwise operator's operand, broadcast if it has only one."""
        operand, whole = self._graph.operands[tensor], self._step.whole(like.tensor)
        if operand.type != "INT16" or operand.size not in (1, whole.width):
            raise UnsupportedError("an elementwise operator has an operand of another type or size")
        if operand.data is not None or operand.size == whole.width:
            return self._value(like._replace(tensor=tensor))
        one = self._value(Columns(tensor, 0, 1))
        register = self._allocate(np.zeros(like.width))
        self._lines.append((Instruction(Opcode.SPREAD, register, like.width, one.register), None))
        return Value(register, one.columns, one.signal, one.operator, one.operands)

    def _emit(
        self,
        op: Instruction,
        columns: Columns,
        operator: Operator | None,
        operands: tuple[Value, ...],
        accumulators: tuple[int, int] | None = None,
    ) -> Value:
        op = op._replace(
            result=self._allocate(np.zeros(columns.width)),
            event_shift=self._event_shift,
            event_width=self._event_width,
        )
        if operator and (operator.name == "RELU" or operator.option("fusedActivationFunction")):
            op = op._replace(low=0)
        self._lines.append((op, accumulators))
        value = Value(op.result, columns, self._signal, operator, operands, op, accumulators)
        self.computed.append(value)
        return value

    def _scales(self, operator: Operator) -> list[float]:
        """Of the int16 operands, then of the result."""
        formats = (self._graph.operands[t].format for t in (*operator.reads, *operator.outputs))
        return [format.scale for format in formats if format and format.bits == 16]

    def _product(self, operator: Operator, columns: Columns) -> Value:
        x, weights = self._value(self._step.whole(operator.inputs[0])), operator.inputs[1]
        stored = self._graph.operands[weights].tensor
        bias = self._graph.constant(operator.inputs[2])
        if (
            stored is None
            or stored.quantization is None
            or stored.data.dtype != np.int8
            or np.any(stored.quantization.zero_point)
        ):
            raise UnsupportedError(f"a {operator.name} has no int8 weights")
        if bias is None or bias.data.dtype != np.int64 or bias.shape != stored.shape[:1]:
            raise UnsupportedError(f"a {operator.name} has no int64 bias")
        matrix = stored.data.reshape(len(stored.data), -1)
        if matrix.shape != (self._step.whole(columns.tensor).width, x.columns.width):
            raise UnsupportedError(f"a {operator.name} is no plain matrix product")
        part = slice(columns.start, columns.start + columns.width)
        scales = np.broadcast_to(np.ravel(stored.quantization.scale), len(matrix))[part]
        before, after = self._scales(operator)
        ratios = [before * scale / after for scale in scales.tolist()]
        rescales = list(map(wide_multiplier, ratios))
        # LiteRT multiplies these by the real ratio, which the kernel can if that has 15 bits.
        away = operator.name == "FULLY_CONNECTED" and self._rules.dense_ties_away
        if away and list(map(ratio_of, rescales)) != ratios:
            raise UnsupportedError(
                "a FULLY_CONNECTED has a ratio of scales that runtimes round apart"
            )

        if x.register not in self._matrices:
            op = Instruction(
                Opcode.MULTIPLY_MATRIX, 0, x.columns.width, x.register, len(self._matrices)
            )
            self._lines.append((op, None))
        shared = self._matrices.setdefault(x.register, _Matrix())
        place = list(self._matrices).index(x.register), shared.height
        rows = [
            bias.data[part],
            [r.mantissa for r in rescales],
            [r.product_shift for r in rescales],
        ]
        padding = (0, padded(columns.width) - columns.width)
        shared.weights.append(np.pad(matrix[part], (padding, (0, 0))))
        shared.rows.append(np.pad(np.array(rows, np.int64), ((0, 0), padding)))
        op = Instruction(Opcode.SCALE_ROWS, 0, columns.width, option=-away)
        return self._emit(op, columns, operator, (x,), place)

    def _add(self, operator: Operator, columns: Columns) -> Value:
        a, b = (self._operand(tensor, columns) for tensor in operator.inputs)
        first, second, result = self._scales(operator)
        common = 2 * max(first, second)
        are_aligned = all(math.frexp(scale / result)[0] == 0.5 for scale in (first, second))
        is_power = operator.option("potScaleInt16", True) and math.frexp(result)[0] == 0.5
        if not are_aligned or is_power or common >= result * 2**ADD_SHIFT:
            raise UnsupportedError(f"an {operator.name} has scales that runtimes round apart")
        op = Instruction(
            Opcode.ADD,
            0,
            columns.width,
            a.register,
            b.register,
            option=1 if operator.name == "ADD" else -1,
            by=self._shifts(operator, common / (result * 2**ADD_SHIFT)),
            by_first=self._shifts(operator, first / common),
            by_second=self._shifts(operator, second / common),
        )
        # 1 - gate reaches 1 itself, one code past Q0.15. That is no saturation worth a mark.
        is_complement = (
            operator.name == "SUB" and self._graph.constant(a.columns.tensor) is not None
        )
        return self._quietly(is_complement, lambda: self._emit(op, columns, operator, (a, b)))

    def _shifts(self, operator: Operator, ratio: float) -> Rescale:
        """The multiplier for a power of two below 1, whose Q0.31 mantissa is one half."""
        by = (self._rules.elementwise if operator.name == "ADD" else multiplier)(ratio)
        if not by.mantissa:
            raise UnsupportedError("an ADD has scales that lie too far apart")
        return power_of_two(by.right, by.product_shift - 30)

    def _quietly(self, is_quiet: bool, translate: Callable[[], Value]) -> Value:
        width = self._event_width
        self._event_width = 0 if is_quiet else width
        value = translate()
        self._event_width = width
        return value

    def _mul(self, operator: Operator, columns: Columns) -> Value:
        a, b = (self._operand(tensor, columns) for tensor in operator.inputs)
        by = self._rules.elementwise(self._rules.ratio(*self._scales(operator)))
        op = Instruction(Opcode.MUL, 0, columns.width, a.register, b.register, by=by)
        return self._emit(op, columns, operator, (a, b))

    def _rescale(self, operator: Operator, columns: Columns) -> Value:
        x, (before, after) = self._operand(operator.inputs[0], columns), self._scales(operator)
        ratio = self._rules.ratio(before, 1, after) if operator.name == "RELU" else before / after
        op = Instruction(Opcode.RESCALE, 0, columns.width, x.register, by=multiplier(ratio))
        return self._emit(op, columns, operator, (x,))

    def _look_up(self, operator: Operator, columns: Columns) -> Value:
        before, after = self._scales(operator)
        if after != (before if operator.name == "ABS" else 2.0**-15):
            raise UnsupportedError(f"a {operator.name} has an unusual output scale")
        # A cell is narrowed to where its tanh is flat anyway, which loses nothing.
        is_quiet = operator.name != "ABS"
        x = self._quietly(is_quiet, lambda: self._operand(operator.inputs[0], columns))
        key = operator.name, 0.0 if operator.name == "ABS" else before
        table = self._tables.setdefault(key, len(self._tables))
        op = Instruction(Opcode.LOOK_UP, 0, columns.width, x.register, table)
        return self._emit(op, columns, operator, (x,))

    def _clip(self, operator: Operator, columns: Columns) -> Value:
        bound = self._graph.operands[operator.inputs[1]].data
        if bound is None or bound.size != 1 or len(set(self._scales(operator))) > 1:
            raise UnsupportedError(f"a {operator.name} is no plain clip")
        x, code = self._operand(operator.inputs[0], columns), int(bound.item())
        low, high = (code, INT16_MAX) if operator.name == "MAXIMUM" else (INT16_MIN, code)
        op = Instruction(Opcode.CLIP, 0, columns.width, x.register, option=high, low=low)
        return self._emit(op, columns, operator, (x,))

    def _mean(self, operator: Operator, columns: Columns) -> Value:
        x, (before, after) = (
            self._value(self._step.whole(operator.inputs[0])),
            self._scales(operator),
        )
        if self._step.whole(columns.tensor).width != 1:
            raise UnsupportedError("a MEAN is not over all units")
        by = _divided(multiplier(before / after), x.columns.width)
        op = Instruction(Opcode.MEAN, 0, x.columns.width, x.register, by=by)
        return self._emit(op, columns, operator, (x,))

    def _code(self, ports: list[int]) -> StepCode:
        places, panels, rows, first_pair, first_row = [], [], [], 0, 0
        for matrix in self._matrices.values():
            nothing = np.zeros(matrix.height, np.int64)
            packed = pack(np.concatenate(matrix.weights), nothing, nothing).panels
            places.append([first_pair, *packed.shape[:2], first_row])
            panels.append(packed.reshape(-1, 2 * PANEL))
            rows.append(np.pad(np.hstack(matrix.rows), ((0, 0), (0, -matrix.height % PANEL))))
            first_pair, first_row = first_pair + len(panels[-1]), first_row + rows[-1].shape[1]
        lines = [
            op if place is None else op._replace(first=places[place[0]][3] + place[1])
            for op, place in self._lines
        ]
        return StepCode(
            np.array([op.flat() for op in lines], np.int64),
            _stacked_tables(tuple(self._tables)),
            np.array(places, np.int64),
            aligned_copy(np.concatenate(panels)),
            np.hstack(rows),
            np.array([self.signals[name].register for name in self.planes], np.int64),
            np.array(ports, np.int64),
        )


_OPERANDS = {"CONV_2D": 3, "FULLY_CONNECTED": 3} | dict.fromkeys(
    ("QUANTIZE", "RELU", "LOGISTIC", "TANH", "ABS"), 1
)
_TRANSLATIONS: dict[str, Callable[[Assembly, Operator, Columns], Value]] = {
    **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED"), Assembly._product),
    **dict.fromkeys(("ADD", "SUB"), Assembly._add),
    **dict.fromkeys(("QUANTIZE", "RELU"), Assembly._rescale),
    **dict.fromkeys(("LOGISTIC", "TANH", "ABS"), Assembly._look_up),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), Assembly._clip),
    "MUL": Assembly._mul,
    "MEAN": Assembly._mean,
}


def _divided(by: Rescale, count: int) -> Rescale:
    """MEAN's multiplier: it is shifted up as far as the count allows, then divided and cut."""
    exponent = by.left - by.right
    places = min(count.bit_length() - 1, 31 + exponent)
    exponent -= places
    return Rescale((by.mantissa << places) // count, max(exponent, 0), 31, max(-exponent, 0))


@lru_cache(maxsize=16)
def _stacked_tables(keys: tuple[tuple[str, float], ...]) -> Array:
    stacked = np.empty((len(keys), 1 << 16), np.int16)
    for k, (name, scale) in enumerate(keys):
        stacked[k] = tables.magnitudes() if name == "ABS" else tables.built_in(name, scale)
    return stacked
