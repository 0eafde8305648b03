"""The operators behind a set of nodes, and the tensors at their edge."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gatescope.recognition.circuit import Node
from gatescope.recognition.graph import Block, Operator
from gatescope.recognition.tracer import Scope, Tracer
from gatescope.recognition.wires import Wires


@dataclass(frozen=True)
class Region:
    operators: frozenset[Operator]
    edge: tuple[int, ...]  # what they read from other operators, or from their block's inputs


def region_of(
    tracer: Tracer, nodes: Collection[Node], results: Iterable[int], block: Block, scope: Scope
) -> Region:
    """Walk back from `results` for as long as tensors hold any of the nodes, or are lists."""

    def is_outside(tensor: int) -> bool:
        value = tracer.value(tensor, scope)
        if tensor not in block.producers:
            return True
        if isinstance(value, Wires):
            return not any(node in nodes for node in tracer.circuit.nodes_in(value))
        return not isinstance(value, tuple)

    outside = {tensor: is_outside(tensor) for tensor in block.upstream(results, is_outside)}
    operators = frozenset(block.producers[t] for t, is_edge in outside.items() if not is_edge)
    edge = (t for t, is_edge in outside.items() if is_edge and tracer.graph.stored(t) is None)
    return Region(operators, tuple(edge))
