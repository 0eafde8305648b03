"""Numbers for a circuit's ids."""

from collections.abc import Collection

import numpy as np

from gatescope.layers import Array
from gatescope.recognition.circuit import Circuit, Node

#: Small enough to keep trained gates off their flat parts, where a wrong sum would not show.
SPREAD = 0.5
REAL_STEP_SHARE = 0.7


class Valuation:
    """Every node holds seeded noise until it is computed or given values."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._values: dict[Node, Array] = {}
        self._random = np.random.default_rng(0)

    def __getitem__(self, ids: Array) -> Array:
        values = self._circuit.constants.real(ids).astype(np.float64)
        for node, where in self._circuit.by_node(ids):
            values[where] = self._of(node)[ids[where] - node.first]
        return values

    def __setitem__(self, ids: Array, values: Array) -> None:
        for node, where in self._circuit.by_node(ids):
            self._of(node)[ids[where] - node.first] = values[where]

    def draw_mask(self, ids: Array) -> None:
        self[ids] = self._random.random(ids.shape) < REAL_STEP_SHARE

    def compute(self, nodes: Collection[Node]) -> None:
        weights: dict[int, Array] = {}  # the same for every step, and by far the largest operands
        for node in sorted(nodes, key=lambda node: node.first):
            operands = []
            for operand in node.operands:
                if operand.is_constant and id(operand) not in weights:
                    weights[id(operand)] = self[operand.ids]
                operands.append(weights[id(operand)] if operand.is_constant else self[operand.ids])
            if operands:
                self._values[node] = np.broadcast_to(node.compute(operands), node.shape).flatten()

    def _of(self, node: Node) -> Array:
        if node not in self._values:
            self._values[node] = self._random.normal(0, SPREAD, node.wires.size)
        return self._values[node]
