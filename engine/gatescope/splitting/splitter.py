"""The proof and the rewrite, for any format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gatescope.errors import DataError, HostError, ModelError, UnsupportedError
from gatescope.graph.cut import Cut
from gatescope.graph.program import KeptState, Memory, Program, Runnable, Split, Values
from gatescope.graph.structure import Dialect, Graph, Operator
from gatescope.layers import Array
from gatescope.recognition.listing import Meaning
from gatescope.recognition.wires import UntraceableError
from gatescope.splitting.elements import Elements
from gatescope.splitting.ownership import FedBack
from gatescope.splitting.rewiring import Rewiring
from gatescope.splitting.sampled import SampledCall, sample_call
from gatescope.util.memo import Memo

Check = Callable[[Array], None]

_KEPT = 12  # proofs and splits


@dataclass(frozen=True, eq=False)
class _Checking:
    """A `Runnable` that only looks at its input."""

    check: Check

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        self.check(inputs[0])
        return []


@dataclass(frozen=True, eq=False)
class _Proof:
    """What is known of a program for one shape of its input."""

    kept: Mapping[int, KeptState]
    rewiring: Callable[[], Rewiring]


class GraphSplitter(ABC):
    """A `Splitter` for the programs of one graph. `checks` must see these tensors at each call."""

    dialect: Dialect
    #: Operators whose results' shapes can follow the values of an operand: from which position on.
    sized_by_values: Mapping[str, int]

    def __init__(self, checks: Mapping[int, Check] | None = None) -> None:
        self._checks = checks or {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_known"}

    @cached_property
    def _known(self) -> Memo:
        return Memo(_KEPT)

    @abstractmethod
    def meaning(self, graph: Graph, operator: Operator) -> Meaning | None: ...

    @abstractmethod
    def readable(self, graph: Graph, tensor: int, follows_input: bool) -> bool:
        """Whether a computed tensor can leave the runtime, and is worth fetching."""

    @abstractmethod
    def part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable: ...

    def part_for_many(
        self, call: SampledCall, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]
    ) -> Runnable:
        """As `part`, for many calls of the sampled shapes."""
        return self.part(graph, inputs, outputs)

    def unbranched(self, call: SampledCall) -> Graph | None:
        """The graph with the branches that shapes decide in place, if it has any."""
        return None

    def split(self, program: Program, inputs: Values, outputs: Sequence[str]) -> Split | None:
        shapes = tuple((name, x.shape[1:], x.dtype) for name, x in inputs.items())
        key = program.sites[0].graph, tuple(port.name for port in program.outputs), shapes

        def make() -> Split | None:
            proof = self._known.get(key, lambda: self._proof(program, inputs))
            return self._split(program, proof, outputs) if proof else None

        try:
            return self._known.get((key, tuple(outputs)), make)
        except (HostError, DataError, ModelError, UnsupportedError):
            return None  # taking the calls one by one says what is wrong, if anything is

    def _split(self, program: Program, proof: _Proof, outputs: Sequence[str]) -> Split | None:
        tensors = _by_key(program.sites[0].graph)
        checks = [Operator("check", (t,), (), _Checking(f)) for t, f in self._checks.items()]
        try:
            steps = proof.rewiring().steps([tensors[name] for name in outputs], checks)
        except UntraceableError:
            return None
        return Split(tuple(steps), proof.kept)

    def _proof(self, program: Program, inputs: Values) -> _Proof | None:
        graph = program.sites[0].graph
        tensors = _by_key(graph)
        if any(port.name not in tensors for port in program.outputs):
            return None
        cuts = [replace(site.cut, operators=frozenset()) for site in program.sites]
        sources = {tensors[link.target]: tensors[link.source] for link in program.feedback}
        initial = {tensors[link.target]: link.initial for link in program.feedback}
        given = {tensors[name]: np.array(x[0]) for name, x in inputs.items()} | initial
        wanted = [*(tensors[p.name] for p in program.outputs), *sources.values(), *self._checks]
        call = self._sampled(graph, cuts, given, wanted)
        if not all(self._has_steady_shapes(call, operator) for operator in call.operators):
            return None
        try:
            elements, views = self._followed(call, list(sources))
            state = FedBack(elements, sources, initial)
            kept = dict(self._kept_states(call, cuts, state))
        except UntraceableError:
            return None
        call, cuts = _started_by_constants(call, cuts, kept)
        part = partial(self.part_for_many, call)
        return _Proof(
            kept, partial(Rewiring, call, cuts, state, sources, views, elements.moved, part)
        )

    def _sampled(
        self, graph: Graph, cuts: Sequence[Cut], given: Mapping[int, Array], wanted: Sequence[int]
    ) -> SampledCall:
        readable, part = partial(self.readable, graph), partial(self.part, graph)
        call = sample_call(graph, cuts, given, wanted, self.dialect.measures, readable, part)
        simpler = self.unbranched(call)
        return call if simpler is None else self._sampled(simpler, cuts, given, wanted)

    def _has_steady_shapes(self, call: SampledCall, operator: Operator) -> bool:
        first = self.sized_by_values.get(operator.name)
        deciding = () if first is None else (*operator.inputs[first:], *operator.captures)
        return not any(tensor in call.varying for tensor in deciding)

    def _followed(self, call: SampledCall, targets: Sequence[int]) -> tuple[Elements, set[int]]:
        """The elements, and the tensors that moves make of the state."""
        elements, views = Elements(call.graph, call.values, targets), set(targets)
        for operator in call.operators:
            if operator.name not in self.dialect.moves or operator.outputs[0] not in call.varying:
                continue
            is_move = elements.follow(operator, partial(self.meaning, call.graph))
            if is_move and not views.isdisjoint(operator.reads):
                views.update(operator.outputs)
        return elements, views

    def _kept_states(
        self, call: SampledCall, cuts: Sequence[Cut], state: FedBack
    ) -> list[tuple[int, KeptState]]:
        kept = []
        for cut in cuts:
            feed = call.feeds[cut.layer.index]
            is_fed = all(s.tensor in call.varying and s.tensor in call.values for s in cut.states)
            if cut.continues and is_fed and (formats := state.own_state(cut, feed.steps)):
                kept.append((cut.layer.index, KeptState(feed, formats)))
        return kept


def _by_key(graph: Graph) -> dict[str, int]:
    return {graph.key(tensor): tensor for tensor in range(len(graph.operands))}


def _started_by_constants(
    call: SampledCall, cuts: Sequence[Cut], kept: Mapping[int, KeptState]
) -> tuple[SampledCall, list[Cut]]:
    """Layers that keep their own state read only its first value."""
    operands, started = list(call.graph.operands), []
    for cut in cuts:
        reads = list(cut.reads)
        for link in cut.states if cut.layer.index in kept else ():
            reads[reads.index(link)] = replace(link, tensor=len(operands))
            first, own = call.values[link.tensor], operands[link.tensor]
            name, kind = f"{own.name}#{len(operands)}", first.dtype.name.upper()
            operands.append(replace(own, name=name, type=kind, shape=first.shape, data=first))
        started.append(replace(cut, reads=tuple(reads)))
    return replace(call, graph=replace(call.graph, operands=tuple(operands))), started
