"""The order in which a graph's layers and the operators between them run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from gatescope.errors import UnsupportedError
from gatescope.graph.cut import Cut, fixed_value
from gatescope.graph.program import Runnable, Segment
from gatescope.graph.site import Site
from gatescope.graph.structure import LIST, Graph, Operator, dependency_order

#: Makes the part of a graph between these inputs and outputs runnable.
PartMaker = Callable[[Sequence[int], Sequence[int]], Runnable]


def schedule(
    graph: Graph,
    cuts: Sequence[Cut],
    given: Iterable[int],
    wanted: Iterable[int],
    part: PartMaker,
    own: Sequence[Operator] = (),
) -> list[Segment | Site]:
    """The steps that compute `wanted` from `given`.

    Every operator runs as early as it can, which makes the fewest trips to the runtime. So the
    steps come in rounds: one segment, then the layers whose input is ready. `own` operators
    stand in for the graph's as layers do; the options of each are its `Runnable`.
    """
    known = set(given)
    reads: dict[Cut | Operator, Sequence[int]] = {operator: operator.reads for operator in own}
    reads |= {cut: _computed_reads(graph, cut) for cut in cuts}
    writers: dict[int, Cut | Operator] = {t: operator for operator in own for t in operator.outputs}
    writers |= {link.tensor: cut for cut in cuts for link in cut.writes}
    goals = [*wanted, *(tensor for tensors in reads.values() for tensor in tensors)]
    positions = graph.ancestors(goals, [*known, *writers])
    if inner := frozenset().union(*(cut.operators for cut in cuts)).intersection(positions):
        label = graph.operators[min(inner)].label
        raise UnsupportedError(f"it reads a value from inside a recurrent layer's {label}")
    rounds = rounds_of(graph, goals, known, {t: reads[cut] for t, cut in writers.items()})

    results: defaultdict[int, set[int]] = defaultdict(set)  # of each round's segment
    for tensor in {*goals, *_handed_on(graph, positions, rounds, [*known, *writers])}:
        if tensor not in known and tensor not in writers:
            results[rounds[tensor]].add(tensor)
    ready = {cut: max((rounds[tensor] for tensor in reads[cut]), default=0) for cut in reads}

    steps: list[Segment | Site] = []
    known |= writers.keys()
    for number in sorted({*results, *ready.values()}):
        if outputs := sorted(results[number]):
            inputs = sorted(known.intersection(graph.upstream(outputs, known.__contains__)))
            steps.append(_segment(graph, part(inputs, outputs), inputs, outputs))
            known.update(outputs)
        steps += [_segment(graph, o.options, o.reads, o.outputs) for o in own if ready[o] == number]
        steps += [Site(graph, cut) for cut in cuts if ready[cut] == number]
    return steps


def _segment(graph: Graph, runnable: Runnable, *ends: Sequence[int]) -> Segment:
    inputs, outputs = (tuple(map(graph.key, tensors)) for tensors in ends)
    return Segment(runnable, inputs, outputs)


def _computed_reads(graph: Graph, cut: Cut) -> list[int]:
    return [link.tensor for link in cut.reads if fixed_value(graph, link) is None]


def rounds_of(
    graph: Graph, goals: Sequence[int], given: set[int], written: Mapping[int, Sequence[int]]
) -> dict[int, int]:
    """For each tensor that the goals need: the most layers that lie on a path to it.

    `written` has the layers' results, each with what its layer reads.
    """

    def sources(tensor: int) -> Sequence[int]:
        producer = None if tensor in given else graph.producer(tensor)
        return written.get(tensor, producer.reads if producer else ())

    rounds: dict[int, int] = {}
    for tensor in dependency_order(goals, sources):
        rounds[tensor] = max(map(rounds.__getitem__, sources(tensor)), default=0)
        rounds[tensor] += tensor in written
    return rounds


def _handed_on(
    graph: Graph, positions: Iterable[int], rounds: Mapping[int, int], given: Sequence[int]
) -> set[int]:
    """What one round computes and a later one reads. Constants and lists are computed again."""
    varying, handed = graph.varying(given), set[int]()
    for operator in (graph.operators[k] for k in positions):
        own = max((rounds[tensor] for tensor in operator.reads), default=0)
        earlier = (t for t in operator.reads if rounds[t] < own and t in varying)
        handed.update(tensor for tensor in earlier if graph.operands[tensor].type != LIST)
    return handed
