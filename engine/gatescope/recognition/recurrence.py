"""One direction of a layer, as found in a circuit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gatescope.graph.structure import Operator
from gatescope.layers import Array, Cell
from gatescope.recognition.circuit import Circuit, Node
from gatescope.recognition.steps import Step, signal_blocks
from gatescope.recognition.wires import Wires


@dataclass(frozen=True, eq=False)
class Blocks:
    """The ids of one traced step. A state of None is zero."""

    input: Array
    previous: Array | None
    previous_cell: Array | None
    signals: Mapping[str, Array]  # "output", and whichever others the graph computes
    #: For a gate that the graph computes as 1 less another: that one's value and sum.
    opposites: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, step: Step) -> "Blocks":
        cell = step.update.previous_cell
        previous_cell = None if cell is None else cell.ids
        gates = step.update.gates.items()
        opposites = {name: gate.opposite for name, gate in gates if gate.opposite}
        signals = signal_blocks(step.update)
        return cls(step.input, step.previous.ids, previous_cell, signals, opposites)


def stacked(blocks: Iterable[Array]) -> Array:
    return np.stack(list(blocks), axis=1)


def with_inputs(steps: Sequence[Blocks], sequences: Array) -> tuple[Blocks, ...]:
    return tuple(replace(step, input=sequences[:, t]) for t, step in enumerate(steps))


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Its sequences are [batch, time, width] ids, in the order in which the cell sees them."""

    circuit: Circuit
    cell: Cell
    steps: tuple[Blocks, ...]  # all of them, or the first few of a loop
    input: Array
    output: Array
    cells: Array | None
    last_output: Array  # a block; under a mask it need not be the last step's
    initial_output: Array | None
    initial_cell: Array | None
    loop: Operator | None = None
    mask: Array | None = None
    masked_output: Literal["zero", "held"] = "zero"
    #: A loop's first "output" and "cell" as its second pass gets them, perhaps at another scale.
    carried: Mapping[str, Array] = field(default_factory=dict)

    @property
    def is_reversed(self) -> bool:
        """Whether it meets its input's steps in the opposite order to that of their ids."""
        first, last = self.circuit.original(self.input[0, [0, -1], 0])
        return bool(first > last >= 0)

    @cached_property
    def traced_nodes(self) -> frozenset[Node]:
        """The nodes between its input, mask and initial state, and the traced steps' outputs."""
        first = self.steps[0]
        given = [step.input for step in self.steps] + [first.previous, first.previous_cell]
        edge = self._nodes_in([*given, self.mask])
        ends = [step.signals["output"] for step in self.steps] if self.loop else [self.output]
        waiting = list(self._nodes_in([*ends, *self.carried.values()]))
        found = set(waiting)
        while waiting:
            for operand in waiting.pop().operands:
                earlier = self.circuit.nodes_in(operand) - edge - found
                found |= earlier
                waiting += earlier
        return frozenset(found)

    @cached_property
    def nodes(self) -> frozenset[Node]:
        """Those, and the sources that stand for a loop's results."""
        return self.traced_nodes | self._nodes_in([self.output, self.cells, self.last_output])

    def _nodes_in(self, blocks: Iterable[Array | None]) -> set[Node]:
        found = (self.circuit.nodes_in(Wires.of(ids)) for ids in blocks if ids is not None)
        return set().union(*found)
