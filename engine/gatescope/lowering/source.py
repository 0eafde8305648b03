"""The float model that is lowered, and what its own runtime tells about it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gatescope.errors import HostError, UnsupportedError
from gatescope.graph.cut import Cut, written_by
from gatescope.graph.model import CutGraph
from gatescope.graph.program import Port, Program
from gatescope.graph.structure import ABSENT, LIST, Graph, Operator
from gatescope.host.execution import Execution
from gatescope.layers import Array
from gatescope.lowering.sketch import Sketch, TensorView
from gatescope.lowering.vocabulary import Vocabulary, vocabulary_of
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.memo import Memo

_MOST_MOVED = 2**24  # ids travel as float32
_NO_ARRAYS = (LIST, "RESOURCE", "VARIANT", "STRING")


@dataclass(frozen=True, eq=False)
class FloatSource:
    """A float program with its layers' runners, and the graph that it was made from."""

    owner: CutGraph
    format: str
    program: Program
    runners: Sequence[LayerRunner]
    _agreements: Memo = field(default_factory=lambda: Memo(16))  # they hold at any length

    @property
    def graph(self) -> Graph:
        return self.program.sites[0].graph

    @property
    def vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.format)

    @cached_property
    def cuts(self) -> list[Cut]:
        """With the layers as they run, toggles and all."""
        pairs = zip(self.program.sites, self.runners, strict=True)
        return [replace(site.cut, layer=runner.layer) for site, runner in pairs]

    @cached_property
    def given(self) -> list[int]:
        return list(dict.fromkeys([*self.graph.inputs, *(p.target for p in self.owner.pairs)]))

    @cached_property
    def wanted(self) -> list[int]:
        return [*self.graph.outputs, *(pair.source for pair in self.owner.pairs)]

    @cached_property
    def varying(self) -> set[int]:
        """The tensors that depend on the data, and not just on its shape."""
        roots = [*self.given, *written_by(self.cuts)]
        return self.graph.varying(roots, ignoring=self.vocabulary.dialect.measures)

    def foreign_operators(self) -> list[str]:
        """The operators on the data's path that the vocabulary has no word for."""
        graph, words = self.graph, self.vocabulary
        known = {*words.entries, *words.copies, *words.moves, *words.selects, *words.roots}
        goals = [*self.wanted, *(link.tensor for cut in self.cuts for link in cut.reads)]
        around = (
            graph.operators[k]
            for k in graph.ancestors(goals, {*self.given, *written_by(self.cuts)})
        )
        names = {op.label for op in around if self.varying.intersection(op.outputs)}
        return sorted(names - known)

    def tensor_of(self, port: Port) -> int:
        ports = (*self.graph.inputs, *self.graph.outputs)
        return next(tensor for tensor in ports if self.graph.key(tensor) == port.name)

    def example(self, inputs: Mapping[str, Array]) -> dict[int, Array]:
        """For one call: every tensor that varies, and the constants that those are made from."""
        graph, cuts = self.graph, [site.cut for site in self.program.sites]
        edges = [link.tensor for cut in cuts for link in (*cut.reads, *cut.writes)]
        positions = graph.ancestors([*self.wanted, *edges], [*self.given, *written_by(cuts)])
        operators = (graph.operators[k] for k in positions)
        near = [t for o in operators if self.varying & {*o.outputs} for t in (*o.reads, *o.outputs)]
        known, watched = {}, []
        for tensor in dict.fromkeys([*self.given, *self.wanted, *edges, *near]):
            if tensor in self.varying or tensor in graph.producers:
                is_array = tensor < 0 or graph.operands[tensor].type not in _NO_ARRAYS
                watched += [tensor] if is_array and tensor != ABSENT else []
            elif tensor != ABSENT:
                operand = graph.operands[tensor]
                known[tensor] = np.zeros(operand.shape) if operand.data is None else operand.data
        ports = tuple(Port(graph.key(tensor), (), np.dtype("f4")) for tensor in watched)
        program = replace(self.program, steps=self.owner.float_steps(watched), outputs=ports)
        outputs = Execution(program, self.runners, carry=False).advance(inputs).outputs
        return known | {t: y.data[0, ...] for t, y in zip(watched, outputs, strict=True)}

    def agree_on_every_id(self, first: int, second: int, example: Mapping[int, Array]) -> bool:
        """Whether two tensors are equal for all the token ids that the model takes."""
        return self._agreements.get((first, second), lambda: self._agree(first, second, example))

    def _agree(self, first: int, second: int, example: Mapping[int, Array]) -> bool:
        counts = {self.tensor_of(p): p.indices for p in self.program.inputs if p.indices}
        given = [t for t in self.graph.upstream([first, second]) if t in self.given]
        calls = max(math.ceil(counts.get(t, 1) / example[t].size) for t in given)
        values = (np.arange(counts[t]) if t in counts else example[t] for t in given)
        arrays = [
            np.resize(own, (calls, *example[t].shape)).astype(example[t].dtype)
            for t, own in zip(given, values, strict=True)
        ]
        wanted = [tensor for tensor in (first, second) if tensor not in given]
        results = self.owner.float_part(self.graph, given, wanted).run(arrays, calls)
        found = dict(zip((*given, *wanted), (*arrays, *results), strict=True))
        return np.array_equal(found[first], found[second])

    def moved(
        self,
        operator: Operator,
        views: Mapping[int, TensorView],
        example: Mapping[int, Array],
        sketch: Sketch,
    ) -> list[TensorView]:
        """The results of an operator that only moves values, found by running it on their ids."""
        results = [tensor for tensor in operator.outputs if tensor != ABSENT]
        sizes = np.cumsum([0, *(view.ids.size for view in views.values())])
        if sizes[-1] >= _MOST_MOVED:
            raise UnsupportedError(f"it takes more than {_MOST_MOVED:,} values")
        operands = list(self.graph.operands)
        for tensor in (*views, *results):
            operands[tensor] = replace(operands[tensor], type="FLOAT32")
        fixed = [t for t in dict.fromkeys(operator.reads) if t not in views and t in example]
        fixed = [tensor for tensor in fixed if operands[tensor].data is None]
        # Numbered upwards in one call and downwards in the other: what stays put is a constant.
        numbers = np.arange(1, sizes[-1] + 1, dtype=np.float32)
        both = np.split(np.stack([numbers, -numbers]), sizes[1:-1], 1)
        arrays = [a.reshape(2, *view.shape) for a, view in zip(both, views.values(), strict=True)]
        arrays += [np.stack([example[tensor]] * 2) for tensor in fixed]
        graph = replace(self.graph, operands=tuple(operands))
        try:
            outputs = self.owner.float_part(graph, [*views, *fixed], results).run(arrays, 2)
        except HostError as error:
            raise UnsupportedError("it picks values by other computed values") from error
        ids, found = np.concatenate([view.ids.ravel() for view in views.values()]), []
        for up, down in outputs:
            is_constant = up == down
            if not (is_constant | ((up == -down) & np.isin(up, numbers))).all():
                raise UnsupportedError("it does more than move values")
            picked = ids[np.where(is_constant, 1, up).astype(np.intp) - 1]
            if is_constant.any():
                picked = np.where(is_constant, sketch.constant(up * is_constant).ids, picked)
            found.append(TensorView(np.asarray(picked)))
        return found
