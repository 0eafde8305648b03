"""The operators behind a set of nodes, and the tensors at their edge."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gatescope.graph.structure import Graph, Operator
from gatescope.recognition.circuit import Node
from gatescope.recognition.tracer import Scope, Tracer
from gatescope.recognition.wires import Wires


@dataclass(frozen=True)
class Region:
    operators: frozenset[Operator]
    edge: tuple[int, ...]  # what they read from other operators, or from their graph's inputs


def region_of(
    tracer: Tracer, nodes: Collection[Node], results: Iterable[int], graph: Graph, scope: Scope
) -> Region:
    """Walk back from `results` for as long as tensors hold any of the nodes, or are lists."""

    def is_outside(tensor: int) -> bool:
        value = tracer.value(tensor, scope)
        if tensor not in graph.producers:
            return True
        if isinstance(value, Wires):
            return not any(node in nodes for node in tracer.circuit.nodes_in(value))
        return not isinstance(value, tuple)

    outside = {tensor: is_outside(tensor) for tensor in graph.upstream(results, is_outside)}
    operators = frozenset(
        graph.operators[graph.producers[t]] for t, is_edge in outside.items() if not is_edge
    )
    edge = (t for t, is_edge in outside.items() if is_edge and tracer.listing.stored(t) is None)
    return Region(operators, tuple(edge))
