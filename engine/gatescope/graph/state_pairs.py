"""Pairs a streaming model's state inputs with the outputs that continue them."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from gatescope.graph.cut import Cut, Link, written_by
from gatescope.graph.model import Assumption
from gatescope.graph.program import StatePair
from gatescope.graph.structure import Dialect, Graph

UNPAIRED = "none"
_STATE_NAME = re.compile(r"state|cache|hidden|memory|buffer|context", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class StateFlow:
    """How values pass between a graph's ports and its layers' states."""

    graph: Graph
    cuts: Sequence[Cut]
    dialect: Dialect
    optional: frozenset[int] = frozenset()  # inputs that have a default, such as a sample rate

    @cached_property
    def state_inputs(self) -> frozenset[int]:
        """The inputs that go into layers' states, paired or not."""
        return self._held - {self._signal}

    def sources_of(self, cut: Cut) -> set[int]:
        """The tensors, inputs among them, that are passed along into a layer's initial state."""
        return {tensor for link in cut.states for tensor in self._passed_into(link.tensor)}

    def pairs(
        self, kinds: Mapping[int, Hashable], assume: Mapping[str, str]
    ) -> tuple[list[StatePair], list[Assumption]]:
        """As guessed, or as the user says. Only ports of one kind, such as one shape, can pair."""
        graph = self.graph
        candidates = {
            target: sources
            for target in graph.inputs
            if target != self._signal
            and (sources := [t for t in graph.outputs if t != target and kinds[t] == kinds[target]])
        }
        guesses = self._guesses(candidates, kinds)
        pairs, assumptions = [], []
        for target, sources in candidates.items():
            name, by_name = graph.key(target), {graph.key(t): t for t in sources}
            key = f"{self.dialect.state_key}.{name}"
            value = assume.get(key, graph.key(guesses[target]) if target in guesses else UNPAIRED)
            question = f"Output fed back to '{name}'"
            assumptions.append(Assumption(key, value, (*by_name, UNPAIRED), question))
            if value in by_name:
                pairs.append(StatePair(by_name[value], target))
        return pairs, assumptions

    @cached_property
    def _written(self) -> set[int]:
        return written_by(self.cuts)

    def _passed_into(self, tensor: int) -> set[int]:
        return self.dialect.passed_into(self.graph, tensor, self._written)

    def _is_named_as_state(self, tensor: int) -> bool:
        return bool(_STATE_NAME.search(self.graph.operands[tensor].name))

    @cached_property
    def _held(self) -> frozenset[int]:
        """The inputs that reach a state, but for the flags and indices that only steer it."""
        held = set()
        for cut in self.cuts:
            rows = [(cut.layer.units,), (cut.layer.cells[0].outputs,)]
            for tensor in self.sources_of(cut).intersection(self.graph.inputs):
                if len(shape := self.graph.operands[tensor].shape) > 1 or shape in rows:
                    held.add(tensor)
        return frozenset(held)

    @cached_property
    def _signal(self) -> int | None:
        """The input that brings the data, and so is never fed back."""
        feeding = set(self.graph.upstream(link.tensor for link in self.cuts[0].inputs))
        return min(
            (tensor for tensor in self.graph.inputs if tensor not in self.optional),
            key=lambda t: (t in self._held, t not in feeding, self._is_named_as_state(t)),
            default=None,
        )

    def _guesses(
        self, candidates: Mapping[int, Sequence[int]], kinds: Mapping[int, Hashable]
    ) -> dict[int, int]:
        """Layers' states are paired by following them; other caches by name, then by position."""
        graph = self.graph
        states = [
            (cut, link, self._passed_into(link.tensor)) for cut in self.cuts for link in cut.states
        ]
        holds = {source: self._passed_into(source) for source in graph.outputs}
        ranked = []
        for target, sources in candidates.items():
            own = [(cut, link) for cut, link, origins in states if target in origins]
            if any(cell.reverse for cut, _ in own for cell in cut.layer.cells):
                continue  # it ends at its call's first step, which the next call does not continue
            for place, source in enumerate(sources):
                followed = sum(_held_share(cut, link, holds[source]) for cut, link in own)
                if followed or not own:
                    a, b = (graph.operands[tensor].name.lower() for tensor in (target, source))
                    likeness = round(SequenceMatcher(None, a, b).ratio(), 1)
                    # Of two outputs that hold one state, the first is the model's result.
                    ranked.append((followed, likeness, place if followed else 0, target, source))
        streams = any(followed for followed, *_ in ranked)
        guesses: dict[int, int] = {}
        for followed, _, _, target, source in sorted(ranked, key=lambda r: r[:3], reverse=True):
            is_free = target not in guesses and source not in guesses.values()
            like_signal = self._signal is not None and kinds[target] == kinds[self._signal]
            if is_free and (followed or self._is_cache(target, source, streams, like_signal)):
                guesses[target] = source
        return guesses

    def _is_cache(self, target: int, source: int, streams: bool, like_signal: bool) -> bool:
        """Whether an output continues an input that is no layer's state, such as past frames."""
        graph, dialect = self.graph, self.dialect
        if self._is_named_as_state(target) and self._is_named_as_state(source):
            return target in dialect.used_for(graph, source)
        if target in dialect.moved_into(graph, source, self._written):
            return True
        used = dialect.used_for(graph, source, self._written)
        # What has the signal's shape and meets a layer's output is a second signal, being masked.
        return streams and target in used and not (like_signal and used & self._written)


def _held_share(cut: Cut, state: Link, held: set[int]) -> float:
    """How surely the `held` tensors have a state's next value.

    A final state counts for more than a sequence that merely ends with it.
    """
    signals = ("cell",) if state.signal == "cell" else ("output", "state")
    return max(
        (
            0.5 if "t" in link.axes else 1.0
            for link in cut.writes
            if link.tensor in held and link.signal in signals and link.step in (None, -1)
        ),
        default=0.0,
    )
