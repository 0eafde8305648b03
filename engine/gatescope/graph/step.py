"""One step of a portable cell, as the integer operators that compute it.

This is the only description of that arithmetic: files copy the operators, and the kernel runs them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gatescope.graph.structure import Graph
from gatescope.layers import Cell, Quantization


class Columns(NamedTuple):
    """A stretch of a tensor's last axis. Gates may lie side by side in one tensor."""

    tensor: int
    start: int
    width: int


@dataclass(frozen=True, eq=False)
class StepGraph:
    """.tflite operators on one row of int16 codes.

    The inputs are x, h and an LSTM's c; the outputs are the new h and c. Operators that lead to
    neither only compute a signal to show, such as the sum of a tied gate, and no file gets them.
    """

    graph: Graph
    signals: Mapping[str, Columns]  # all of `signals_of(kind)`
    second_products: bool

    @cached_property
    def formats(self) -> Mapping[str, Quantization]:
        return {name: self.format(place.tensor) for name, place in self.signals.items()}

    def format(self, tensor: int) -> Quantization:
        found = self.graph.operands[tensor].format
        assert found is not None
        return found

    def whole(self, tensor: int) -> Columns:
        return Columns(tensor, 0, self.graph.operands[tensor].size)


def step_of(cell: Cell) -> StepGraph:
    """The operators of a portable cell."""
    assert isinstance(cell.step, StepGraph)
    return cell.step
