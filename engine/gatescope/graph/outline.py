"""A graph in outline: its ports and layers, with the operators between them folded."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gatescope.graph.model import CutGraph
from gatescope.graph.schedule import rounds_of

#: They read a tensor's size and none of its values.
_SIZE_OPERATORS = ("SHAPE", "Shape", "Size")


class OutlineNode(NamedTuple):
    kind: Literal["input", "operators", "layer", "output"]
    number: int  # a port's tensor, a layer's index, or the most layers before the operators


class StateLoop(NamedTuple):
    """State that some nodes leave at the end of a call, and others take up in the next."""

    name: str
    sources: frozenset[OutlineNode]
    targets: frozenset[OutlineNode]


@dataclass(frozen=True)
class Outline:
    """The data's way from the inputs to the outputs.

    Operators that only prepare constants, or pack and unpack a state, are left out.
    """

    ranks: tuple[tuple[OutlineNode, ...], ...]  # in running order; a rank's nodes are independent
    edges: frozenset[tuple[OutlineNode, OutlineNode]]
    loops: tuple[StateLoop, ...]
    operators: dict[OutlineNode, Counter[str]]  # how many of each kind a node folds


def outline_of(whole: CutGraph, carry: bool = False) -> Outline:
    """Operators are folded by the rounds in which `schedule` runs them.

    With `carry`, a layer whose state the graph does not pass on keeps its own.
    """
    graph, cuts = whole.main, whole.cuts
    states = {pair.target for pair in whole.pairs}
    inputs = [tensor for tensor in graph.inputs if tensor not in states]
    left_over = {pair.source for pair in whole.pairs}
    outputs = [tensor for tensor in graph.outputs if tensor not in left_over] or graph.outputs
    reads = {cut: [link.tensor for link in cut.reads] for cut in cuts}
    written = {link.tensor: cut for cut in cuts for link in cut.writes}

    makers = {tensor: OutlineNode("input", tensor) for tensor in inputs}
    makers |= {tensor: OutlineNode("layer", cut.layer.index) for tensor, cut in written.items()}
    data = graph.varying(makers, _SIZE_OPERATORS)
    goals = [*outputs, *(tensor for tensors in reads.values() for tensor in tensors)]
    rounds = rounds_of(graph, goals, {*inputs, *states}, {t: reads[c] for t, c in written.items()})

    taken: defaultdict[OutlineNode, set[int]] = defaultdict(set)
    operators: defaultdict[OutlineNode, Counter[str]] = defaultdict(Counter)
    for position in graph.ancestors(goals, [*makers, *states]):
        operator = graph.operators[position]
        if data.intersection(operator.outputs):
            node = OutlineNode("operators", max(map(rounds.__getitem__, operator.reads), default=0))
            operators[node][operator.label] += 1
            taken[node].update(operator.reads)
            makers |= {tensor: node for tensor in operator.outputs if tensor not in makers}

    ranks: defaultdict[int, list[OutlineNode]] = defaultdict(list)
    for node in operators:
        ranks[2 * node.number].append(node)
    for cut in cuts:
        node = OutlineNode("layer", cut.layer.index)
        ranks[2 * max(map(rounds.__getitem__, reads[cut])) + 1].append(node)
        taken[node].update(reads[cut])
    ends = tuple(OutlineNode("output", tensor) for tensor in dict.fromkeys(outputs))
    taken |= {node: {node.number} for node in ends}

    def behind(tensors: Iterable[int]) -> list[int]:
        """These, and what they come from through the operators that are left out."""
        return graph.upstream(
            tensors,
            lambda tensor: tensor in makers or tensor in states,
            lambda operator: operator.name not in _SIZE_OPERATORS,
        )

    needs = {node: set(behind(tensors)) for node, tensors in taken.items()}
    edges = {(makers[t], node) for node, tensors in needs.items() for t in tensors if t in makers}
    loops = [
        StateLoop(
            graph.operands[pair.target].name,
            frozenset(makers[tensor] for tensor in behind([pair.source]) if tensor in makers),
            frozenset(node for node, tensors in needs.items() if pair.target in tensors),
        )
        for pair in whole.pairs
    ]
    for cut in cuts:
        alone = frozenset({OutlineNode("layer", cut.layer.index)})
        if carry and cut.continues and not any(alone <= loop.targets for loop in loops):
            loops.append(StateLoop(f"{cut.layer.id}'s own state", alone, alone))
    starts = tuple(OutlineNode("input", tensor) for tensor in inputs)
    return Outline(
        (starts, *(tuple(ranks[rank]) for rank in sorted(ranks)), ends),
        frozenset((source, target) for source, target in edges if source != target),
        tuple(loop for loop in loops if loop.sources and loop.targets),
        dict(operators),
    )
