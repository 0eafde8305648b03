"""Divides a network into the steps of a program: segments for ONNX Runtime, and layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gatescope.errors import DataError, HostError, ModelError
from gatescope.formats.onnx.branches import Guard
from gatescope.formats.onnx.cut import Cut
from gatescope.formats.onnx.network import Network, Part
from gatescope.graph.program import LayerResult, Values
from gatescope.layers.trace import Feed

#: Their results are not arrays, so each segment that needs one computes it anew.
CONTAINER_OPERATORS = frozenset(
    {"SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase", "SplitToSequence"}
    | {"SequenceMap", "Optional"}
)


@dataclass(frozen=True, eq=False)
class OnnxSegment:
    part: Part
    guards: tuple[tuple[Guard, Part], ...]  # each with a part that computes only its condition

    def run(self, values: Values, calls: int, memory: dict[Any, Any] | None) -> Values:
        try:
            computed = self.part.run(values, calls)
        except HostError:
            # Input meant for another branch may break this one; that is the better message.
            for guard, part in self.guards:
                _check(guard, part.run(values, calls))
            raise
        for guard, _ in self.guards:
            _check(guard, computed)
        return computed


def _check(guard: Guard, values: Values) -> None:
    if (values[guard.condition] != guard.expected).any():
        raise DataError(guard.message)


@dataclass(frozen=True, eq=False)
class OnnxSite:
    layer: int
    cut: Cut
    continues: bool = True

    @property
    def needs_cell(self) -> bool:
        return self.cut.needs_cell

    def feed(self, values: Values, calls: int) -> Feed:
        return self.cut.wiring.feed(values, calls)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        return self.cut.wiring.publish(result, values, calls)


Step = OnnxSegment | OnnxSite


def schedule(network: Network, cuts: Sequence[Cut], guards: Sequence[Guard]) -> list[Step]:
    """Every node runs as early as it can, which makes the fewest round trips."""
    given = {port.name for port in network.inputs}
    written = {name for cut in cuts for name in cut.writes}
    wanted = [port.name for port in network.outputs] + [guard.condition for guard in guards]
    wanted += [name for cut in cuts for name in cut.reads]
    waiting = network.needed_for(wanted, given | written)
    sites = [OnnxSite(index, cut) for index, cut in enumerate(cuts)]
    unchecked = list(guards)
    computable = given | network.initializers.keys()
    steps: list[Step] = []
    while True:
        later = []
        for position in waiting:
            if computable.issuperset(network.node_reads[position]):
                computable.update(set(network.nodes[position].output) - written)
            else:
                later.append(position)
        waiting = later
        outputs = _handed_on(network, wanted, waiting, computable, given)
        due = [guard for guard in unchecked if guard.condition in computable]
        unchecked = [guard for guard in unchecked if guard not in due]
        if outputs := outputs + [guard.condition for guard in due]:
            known = frozenset(given)
            checks = tuple((guard, Part(network, [guard.condition], known)) for guard in due)
            steps.append(OnnxSegment(Part(network, outputs, known), checks))
            given.update(outputs)
        ready = [site for site in sites if given.issuperset(site.cut.reads)]
        if not ready:
            break
        for site in ready:
            steps.append(site)
            sites.remove(site)
            given.update(site.cut.writes)
        computable |= given
    _check_complete(network, wanted, waiting, computable | written, given)
    return steps


def _handed_on(
    network: Network, wanted: list[str], waiting: list[int], computable: set[str], given: set[str]
) -> list[str]:
    """The values that can be computed now and that layers, outputs or later nodes read."""
    read_later = [
        name
        for position in waiting
        for name in network.node_reads[position]
        if name in network.producers
        and name not in network.constants
        and network.nodes[network.producers[name]].op_type not in CONTAINER_OPERATORS
    ]
    return [name for name in (*wanted, *read_later) if name in computable and name not in given]


def _check_complete(
    network: Network, wanted: list[str], waiting: list[int], provided: set[str], given: set[str]
) -> None:
    read = (*(name for position in waiting for name in network.node_reads[position]), *wanted)
    for name in read:
        if name not in provided and name not in network.producers:
            raise ModelError(f"the graph reads '{name}', which nothing provides")
    if not given.issuperset(wanted):
        raise ModelError("its layers depend on one another in a cycle")
