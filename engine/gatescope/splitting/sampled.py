"""One call of a streaming graph on stand-ins for its layers, which tells every tensor's shape."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from gatescope.graph.cut import Cut, written_by
from gatescope.graph.program import Runnable, Segment
from gatescope.graph.schedule import schedule
from gatescope.graph.site import stand_in
from gatescope.graph.structure import Graph, Operator, dependency_order
from gatescope.layers import Array
from gatescope.layers.trace import Feed


@dataclass(frozen=True, eq=False)
class SampledCall:
    """A graph in which all that follows from shapes alone has become constant."""

    graph: Graph
    operators: Sequence[Operator]  # those outside the layers that are needed, in running order
    values: Mapping[int, Array]  # without the axis of calls
    feeds: Mapping[int, Feed]  # by layer
    varying: Collection[int]  # the tensors whose values can differ from call to call


def sample_call(
    graph: Graph,
    cuts: Sequence[Cut],
    given: Mapping[int, Array],
    wanted: Sequence[int],
    measures: Collection[str],
    readable: Callable[[int, bool], bool],
    part: Callable[[Sequence[int], Sequence[int]], Runnable],
) -> SampledCall:
    """`readable` says whether to fetch a tensor, given whether it follows from the input."""
    written = written_by(cuts)
    origins = {*given, *written, *(t for t, o in enumerate(graph.operands) if o.variable)}

    def sources(tensor: int) -> Sequence[int]:
        producer = None if tensor in origins else graph.producer(tensor)
        return producer.reads if producer else ()

    goals = [*wanted, *(link.tensor for cut in cuts for link in cut.reads if not link.handed_over)]
    needed = dependency_order(goals, sources)
    computed = [t for t in needed if t in graph.producers and t not in origins]
    following = graph.varying(origins)
    fetched = [tensor for tensor in computed if readable(tensor, tensor in following)]

    by_key, feeds = {graph.key(tensor): x[None] for tensor, x in given.items()}, {}
    for step in schedule(graph, cuts, given, [*wanted, *fetched], part):
        if isinstance(step, Segment):
            by_key |= step.run(by_key, 1, None)
        else:
            feeds[step.layer] = feed = step.feed(by_key, 1)
            by_key |= step.publish(stand_in(step.cut.layer, feed), by_key, 1)
    values = {t: by_key[graph.key(t)][0, ...] for t in (*given, *written, *fetched)}
    stored = ((tensor, graph.operands[tensor].tensor) for tensor in needed)
    values |= {t: constant.data for t, constant in stored if constant and t not in origins}

    varying = graph.varying(origins, measures)
    folded = {tensor: values[tensor] for tensor in fetched if tensor not in varying}
    positions = dict.fromkeys(graph.producers[t] for t in computed if t not in folded)
    operators = [graph.operators[k] for k in positions]
    return SampledCall(_with_constants(graph, operators, folded), operators, values, feeds, varying)


def _with_constants(
    graph: Graph, operators: Sequence[Operator], constants: Mapping[int, Array]
) -> Graph:
    operands = list(graph.operands)
    for tensor, data in constants.items():
        kind = data.dtype.name.upper()
        operands[tensor] = replace(
            operands[tensor], type=kind, shape=data.shape, signature=None, data=data
        )
    return replace(graph, operands=tuple(operands), operators=tuple(operators))
