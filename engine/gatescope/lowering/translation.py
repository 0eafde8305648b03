"""Restates a float source as a sketch, checking each operator against the source's own runtime."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.errors import HostError, UnsupportedError
from gatescope.graph.cut import Cut, written_by
from gatescope.graph.program import Port, StatePair
from gatescope.graph.structure import ABSENT, Graph, Operator, dependency_order
from gatescope.layers import Array
from gatescope.lowering.folding import folded
from gatescope.lowering.layers import LayerPlacer
from gatescope.lowering.maths import Maths, Term
from gatescope.lowering.operations import LeftInFloat
from gatescope.lowering.operations.pointwise import Pairwise
from gatescope.lowering.sketch import Sketch, TensorView
from gatescope.lowering.source import FloatSource
from gatescope.lowering.steps import MIXES_STEPS, Steps
from gatescope.lowering.vocabulary import Use

_TOLERANCE = 2e-3  # of the largest value; a magnitude's approximation needs this much
_NORM_TRIALS = 6


class NotOnListError(UnsupportedError):
    """An operator cannot be written in integers."""


@dataclass(frozen=True)
class Shaping:
    """The choices that decide which operations a sketch has."""

    carried: bool = False  # calls continue one another
    state_ports: bool = False  # and the states that layers would keep themselves are ports
    one_step: bool = False  # of a source that takes whole sequences
    keep_float: bool = False  # a .tflite operator that is not on the list stays as it is


@dataclass(frozen=True, eq=False)
class CutOutline:
    """A finished sketch. Its ports are the source's, then those of any further states."""

    graph: Graph
    cuts: tuple[Cut, ...]
    pairs: tuple[StatePair, ...]


@dataclass(frozen=True)
class _Failure:
    """In place of a result that cannot be written. It matters only if something needs it."""

    message: str


def translate(source: FloatSource, inputs: Mapping[str, Array], shaping: Shaping) -> CutOutline:
    """The sketch for the shapes of these inputs, which hold one call."""
    translator = _Translator(source, source.example(inputs), shaping)
    try:
        with np.errstate(all="ignore"):
            return translator.outline()
    except NotOnListError as error:
        if others := [name for name in source.foreign_operators() if name not in str(error)]:
            raise NotOnListError(f"{error}. Nor can {', '.join(others)}") from error
        raise


class _Translator:
    def __init__(self, source: FloatSource, example: Mapping[int, Array], shaping: Shaping) -> None:
        self._source, self._example, self._shaping = source, example, shaping
        self._sketch = Sketch()
        self._maths = Maths(self._sketch)
        self._steps = Steps(self._step_count() if shaping.one_step else 0)
        self._terms: dict[int, TensorView | _Failure] = {}
        #: For tensors that may lie within a spelled-out layer norm: its root operator.
        self._roots: dict[int, Operator] = {}

    def outline(self) -> CutOutline:
        source, sketch = self._source, self._sketch
        ports = {source.tensor_of(port): port for port in source.program.inputs}
        inputs = {tensor: self._input(tensor, ports.get(tensor)) for tensor in source.given}
        keeps_state = self._shaping.one_step or self._shaping.state_ports
        placer = LayerPlacer(self._maths, self._steps, keeps_state, self._shaping.carried)
        for part in self._in_order():
            if isinstance(part, Cut):
                sketch.begin(part.layer.id)
                reads = {link: self._needed(link.tensor) for link in part.reads}
                for link, view in placer.place(part, reads, self._example).items():
                    self._terms[link.tensor] = view
            else:
                sketch.begin(f"tensor{max(part.outputs)}")
                self._translate(part)
        outputs = {tensor: self._output(tensor) for tensor in dict.fromkeys(source.wanted)}
        pairs = [
            StatePair(outputs[p.source], inputs[p.target], p.initial) for p in source.owner.pairs
        ]
        graph = sketch.finish(
            [*inputs.values(), *(pair.target for pair in placer.pairs)],
            [*outputs.values(), *(pair.source for pair in placer.pairs)],
        )
        graph, cuts = folded(graph, placer.cuts)
        return CutOutline(graph, cuts, (*pairs, *placer.pairs))

    def _step_count(self) -> int:
        port = next((p for p in self._source.program.inputs if p.time_axis is not None), None)
        if port is None or port.time_axis is None:
            raise UnsupportedError("no input has a time axis, so none can take one step a call")
        return int(self._example[self._source.tensor_of(port)].shape[port.time_axis])

    def _in_order(self) -> Iterable[Operator | Cut]:
        """The cuts and the operators that vary, each after what it needs."""
        source, graph = self._source, self._source.graph
        writers = {link.tensor: cut for cut in source.cuts for link in cut.writes}

        def maker(tensor: int) -> Operator | Cut | None:
            varies = tensor in source.varying and tensor not in source.given
            return writers.get(tensor) or graph.producer(tensor) if varies else None

        def needs(tensor: int) -> Sequence[int]:
            part = maker(tensor)
            if isinstance(part, Cut):
                return [link.tensor for link in part.reads]
            return part.reads if part else ()

        order = dependency_order([*source.wanted, *written_by(source.cuts)], needs)
        return dict.fromkeys(filter(None, map(maker, order)))

    def _input(self, tensor: int, port: Port | None) -> int:
        graph, values = self._source.graph, self._example[tensor]
        is_port = tensor in graph.inputs
        steers = port is not None and port.default is not None and port.dtype.kind != "f"
        is_whole = steers or bool(port and (port.indices or port.counts_steps))
        axis = port.time_axis if port and self._steps.count and port.default is None else None
        own = self._sketch.tensor(
            graph.key(tensor) if is_port else f"state{tensor}",
            values if axis is None else values.take([-1], axis),
            "INT32" if is_whole else "FLOAT32",
        )
        view = self._sketch.view(own)
        self._terms[tensor] = view if axis is None else self._steps.spread(view, axis)
        return own

    def _output(self, tensor: int) -> int:
        graph, term = self._source.graph, self._needed(tensor)
        name = graph.key(tensor) if tensor in graph.outputs else f"next_state{tensor}"
        try:
            view = TensorView(self._steps.last(term)) if isinstance(term, TensorView) else None
            return self._sketch.port(name, view or self._sketch.constant(self._example[tensor]))
        except UnsupportedError as error:
            raise NotOnListError(f"the output '{name}' cannot be written: {error}") from error

    def _needed(self, tensor: int) -> Term:
        term = self._terms.get(tensor)
        if isinstance(term, _Failure):
            raise NotOnListError(term.message)
        return self._example[tensor] if term is None else term

    def _translate(self, operator: Operator) -> None:
        results = [tensor for tensor in operator.outputs if tensor != ABSENT]
        is_root = operator.name in self._source.vocabulary.roots
        roots = (self._roots[tensor] for tensor in operator.reads if tensor in self._roots)
        root = operator if is_root else next(roots, None)
        if root is not None and (norm := self._as_layer_norm(root, results[0])):
            self._terms[results[0]] = norm
            return
        self._roots |= dict.fromkeys(results, root) if root else {}
        try:
            self._terms |= zip(results, self._results(operator, results), strict=False)
        except NotOnListError as error:
            self._terms |= dict.fromkeys(results, _Failure(str(error)))
        except UnsupportedError as error:
            self._terms |= dict.fromkeys(results, self._in_float(operator, results, str(error)))

    def _results(self, operator: Operator, results: Sequence[int]) -> list[TensorView]:
        vocabulary, example = self._source.vocabulary, self._example
        if not all(tensor in example for tensor in (*operator.reads, *results)):
            raise UnsupportedError("it works on a list of tensors")
        if ids := self._unchanged_ids(operator, results[0]):
            return [ids]
        terms = {tensor: self._needed(tensor) for tensor in operator.reads}
        views = {tensor: term for tensor, term in terms.items() if isinstance(term, TensorView)}
        if operator.name in vocabulary.copies:
            return [self._copied(views.get(operator.inputs[0]), results[0])]
        if vocabulary.only_moves(operator.name, operator.inputs[0] in views):
            return self._source.moved(operator, views, example, self._sketch)
        stepped = terms | {tensor: self._one_step(view) for tensor, view in views.items()}
        operands = [stepped.get(tensor) for tensor in operator.inputs]
        shape = example[results[0]].shape
        try:
            step = self._computed(Use(operator, shape), operands)
        except ValueError:  # the operands' shapes do not suit one step
            if not self._steps.count:
                raise
            raise UnsupportedError(MIXES_STEPS) from None
        return [self._checked(self._steps.result(step, list(views.values()), shape), results[0])]

    def _unchanged_ids(self, operator: Operator, result: int) -> TensorView | None:
        """Converters guard token ids against values that they never have, which changes nothing."""
        source, example = self._source, self._example
        if example[result].dtype.kind not in "iu" or operator.name in source.vocabulary.moves:
            return None
        is_copy = operator.name in source.vocabulary.copies
        for tensor in operator.reads:
            if (
                isinstance(view := self._terms.get(tensor), TensorView)
                and self._sketch.is_whole_numbers(self._one_step(view))
                and np.array_equal(example[tensor], example[result])
                and (is_copy or source.agree_on_every_id(tensor, result, example))
            ):
                return view
        return None

    def _computed(self, use: Use, operands: Sequence[Term | None]) -> TensorView:
        vocabulary, x = self._source.vocabulary, operands[0]
        is_sqrt = use.operator.name.lower() == "sqrt"
        if is_sqrt and isinstance(x, TensorView) and (pair := self._two_squared(x)):
            return self._maths.magnitude(*pair)
        if use.operator.name not in vocabulary.entries or use.operator.custom_name:
            raise UnsupportedError("it is not on the list of operators")
        return vocabulary.entries[use.operator.name](self._maths, use, *operands)

    def _one_step(self, view: TensorView) -> TensorView:
        return TensorView(self._steps.last(view))

    def _copied(self, view: TensorView | None, result: int) -> TensorView:
        if view is None:
            raise UnsupportedError("only its type is computed")
        is_flags = self._example[result].dtype.kind == "b"
        if is_flags and not self._sketch.is_mask(step := self._one_step(view)):
            mask = self._maths.differs(step, np.zeros(1))
            return self._steps.result(mask, [view], view.shape)
        return self._checked(view, result)

    def _checked(self, view: TensorView, result: int) -> TensorView:
        """The view, if it gives the source's values. From here on it has exactly those."""
        step = self._one_step(view)
        expected = np.asarray(self._example[result], np.float32)
        if view.shape == expected.shape:
            expected = self._steps.last(view, expected)
            error = np.abs(self._sketch.example(step) - expected).max(initial=0)
            if not error > _TOLERANCE * max(np.abs(expected).max(initial=0), 1e-3):
                self._sketch.set_example(step, expected)
                return view
        timed = self._steps.is_timed(view)
        raise UnsupportedError(MIXES_STEPS if timed else "it has options that are not reproduced")

    def _two_squared(self, x: TensorView) -> tuple[TensorView, TensorView] | None:
        """a and b, if x is a a + b b."""
        terms = self._sketch.operands_of(x, Pairwise("add"))
        factors = [self._sketch.operands_of(term, Pairwise("multiply")) for term in terms]
        bases = [pair[0] for pair in factors if pair and np.array_equal(pair[0].ids, pair[1].ids)]
        return (bases[0], bases[1]) if len(bases) == 2 else None

    def _as_layer_norm(self, root: Operator, result: int) -> TensorView | None:
        """A tensor as gain and offset on a layer norm, if noise shows it to be that.

        Exporters spell layer norm out in many ways, but each has a root after two means.
        """
        source, graph, example = self._source, self._source.graph, self._example
        before = (graph.producer(t) for t in graph.upstream(root.reads))
        means = [op for op in before if op and op.name in source.vocabulary.means][:2]
        for x in (mean.inputs[0] for mean in reversed(means)):
            view = self._terms.get(x)
            if not (isinstance(view, TensorView) and {root.inputs[0], result} <= example.keys()):
                continue
            shape, spread = example[x].shape, example[root.inputs[0]].shape
            axes = [k for k, size in enumerate(spread) if size == 1 and shape[k : k + 1] > (1,)]
            fits = len(spread) == len(shape) and example[result].shape == shape
            if fits and axes and (fit := self._fit(x, root, result, axes)):
                epsilon, gain, offset = fit
                step = self._maths.normalize(self._one_step(view), axes, epsilon)
                step = self._maths.affine(
                    step, *(self._steps.last(view, a) for a in (gain, offset))
                )
                return self._steps.result(step, [view], shape)
        return None

    def _fit(
        self, x: int, root: Operator, result: int, axes: Sequence[int]
    ) -> tuple[float, Array, Array] | None:
        """Epsilon, and the gain and offset that turn x's layer norm into the result."""
        source, shape = self._source, self._example[x].shape
        if any(
            t in source.given for t in set(source.graph.upstream([result], {x}.__contains__)) - {x}
        ):
            return None
        noise = np.random.default_rng(0).normal(size=(_NORM_TRIALS, *shape)).astype(np.float32)
        noise[0] = 0  # which leaves epsilon under the root, and the offset in the result
        try:
            part = source.owner.float_part(source.graph, [x], [root.inputs[0], result])
            under_root, y = part.run([noise], _NORM_TRIALS)
        except HostError:
            return None
        along, epsilon = tuple(axis + 1 for axis in axes), float(under_root[0].flat[0])
        centred = noise[1:] - noise[1:].mean(along, keepdims=True)
        normal = centred / np.sqrt(centred.var(along, keepdims=True) + epsilon)
        rows = (0, *(axis + 1 for axis in range(len(shape)) if axis not in axes))
        gain = ((y[1:] - y[0]) * normal).sum(rows, keepdims=True) / (normal**2).sum(
            rows, keepdims=True
        )
        if (
            not np.abs(y[1:] - y[0] - gain * normal).max() <= 1e-4 * np.abs(y).max()
            or not gain.any()
        ):
            return None
        gain = np.where(np.abs(gain - 1) < 1e-5, 1, gain)
        return epsilon, np.broadcast_to(gain[0], shape), y[0]

    def _in_float(
        self, operator: Operator, results: Sequence[int], why: str
    ) -> TensorView | _Failure:
        """The operator as it stands, if that is allowed and possible."""
        source, graph = self._source, self._source.graph
        name = getattr(operator.source, "name", "") or graph.operands[results[0]].name
        message = f"the operator {operator.label} ('{name[-60:]}') cannot be written: {why}"
        given = [tensor for tensor in dict.fromkeys(operator.reads) if tensor in self._terms]
        views = [term for tensor in given if isinstance(term := self._terms[tensor], TensorView)]
        is_float = all(np.result_type(self._example.get(t, 0)) == "f4" for t in (*given, *results))
        is_alone = len(results) == 1 and operator.name not in ("WHILE", "IF", "CUSTOM")
        if source.format != "tflite" or self._steps.count or not (is_float and is_alone):
            return _Failure(message)
        if not self._shaping.keep_float:
            return _Failure(f"{message}. It can be left in float, with --keep-float")
        operands = list(graph.operands)
        for tensor in (*operator.reads, *results):
            values = self._example[tensor]
            data = None if tensor in (*given, *results) else values
            operands[tensor] = replace(
                operands[tensor], shape=values.shape, signature=None, data=data
            )
        alone = Graph(tuple(operands), (operator,), tuple(given), tuple(results))
        runnable = source.owner.float_part(alone, given, results)
        return self._sketch.do(LeftInFloat(alone.compacted()[0], runnable), *views)
