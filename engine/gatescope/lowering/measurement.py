"""Runs a sketch in NumPy, and notes what each of its operations meets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.structure import Graph, Operator
from gatescope.layers import Array
from gatescope.lowering.operations import Measured, Range
from gatescope.lowering.operations.moves import Rearrange

#: Of each product's input, about this many values are kept to steer its rounding.
_KEPT_VALUES = 1 << 20


@dataclass(eq=False)
class Measurement:
    """By name: what each operation met over `calls` calls, and each port's range."""

    calls: int
    operations: dict[str, Measured] = field(default_factory=dict)
    ports: dict[str, Range] = field(default_factory=dict)
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def note_port(self, name: str, values: Array) -> None:
        self.ports[name] = _widened(self.ports.get(name), values)

    def note(self, name: str, operator: Operator, arrays: Sequence[Array]) -> None:
        """`arrays` are the operation's inputs and then its result."""
        measured = self.operations.setdefault(name, Measured([(0.0, 0.0)] * len(arrays)))
        measured.ranges = [_widened(*pair) for pair in zip(measured.ranges, arrays, strict=True)]
        if (rows := operator.options.rows(arrays[0])) is not None:
            share = len(arrays[0]) / self.calls
            count = math.ceil(share * max(_KEPT_VALUES / rows.shape[1], 4 * rows.shape[1]))
            kept = self._random.choice(len(rows), min(count, len(rows)), replace=False)
            measured.rows.append(rows[kept])


@dataclass(frozen=True, eq=False)
class MeasuredPart:
    """A `Runnable` part of a sketch."""

    part: Graph
    measurement: Measurement

    def run(
        self, inputs: Sequence[Array], calls: int, memory: dict[Any, Any] | None = None
    ) -> list[Array]:
        part = self.part
        values = {
            t: o.data[None].repeat(calls, 0)
            for t, o in enumerate(part.operands)
            if o.data is not None
        }
        values |= zip(part.inputs, inputs, strict=True)
        for operator in part.operators:
            given, (result,) = [values[tensor] for tensor in operator.inputs], operator.outputs
            with np.errstate(all="ignore"):
                values[result] = operator.options.compute(*given).astype(np.float32, copy=False)
            if not isinstance(operator.options, Rearrange):
                self.measurement.note(
                    part.operands[result].name, operator, [*given, values[result]]
                )
        for tensor in (*part.inputs, *part.outputs):
            self.measurement.note_port(part.operands[tensor].name, values[tensor])
        return [values[tensor] for tensor in part.outputs]


def _widened(earlier: Range | None, values: Array) -> Range:
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        raise DataError("the float model computes values that are not finite on this data")
    return min(low, earlier[0] if earlier else 0.0), max(high, earlier[1] if earlier else 0.0)
