"""The dense layers that make class scores of a recurrent layer's output. For a worker.

They are restated for one vector, in the lowering's vocabulary. Operators that only move or average
values are skipped, so the result is trusted only once it has given the model's own output.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.cut import written_by
from gatescope.graph.model import Model
from gatescope.graph.program import Program
from gatescope.graph.site import Site
from gatescope.graph.structure import ABSENT, Graph, Operator, dependency_order
from gatescope.layers import Array, Function
from gatescope.lowering.maths import Maths, Term, stored
from gatescope.lowering.operations.moves import Reshape
from gatescope.lowering.operations.products import Convolution
from gatescope.lowering.sketch import Sketch, TensorView
from gatescope.lowering.vocabulary import Use, vocabulary_of
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

#: An answer for each step's output; or one answer, from the last step's output, each direction's
#: final state, the mean output, or all the outputs side by side.
Reads = Literal["each", "last", "final", "mean", "all"]

_NUDGE = 1e-7
_MEANS = ("MEAN", "ReduceMean", "GlobalAveragePool")
_POOLS = re.compile("reduce|pool|^sum$", re.IGNORECASE)
_SIGMOID = partial(Maths.activate, function=Function.SIGMOID)
#: What turns scores into probabilities, by its name in either format.
_SQUASHING: dict[str, Callable[[Maths, Term], TensorView]] = {
    **dict.fromkeys(("Softmax", "SOFTMAX"), Maths.softmax),
    **dict.fromkeys(("LogSoftmax", "LOG_SOFTMAX"), Maths.log_softmax),
    **dict.fromkeys(("Sigmoid", "LOGISTIC"), _SIGMOID),
}
_NOT_DENSE = "What follows this layer is more than dense layers"


@dataclass(frozen=True, eq=False)
class DenseHead:
    """A sketch from what the head reads, as one vector, to the scores and the model's output."""

    sketch: Graph
    reads: Reads

    @property
    def width(self) -> int:
        return self.sketch.operands[self.sketch.inputs[0]].size

    @property
    def classes(self) -> int:
        return self.sketch.operands[self.sketch.outputs[0]].size

    def scores(self, output: Array) -> Array:
        """Before any final softmax or sigmoid, which would flatten a sure answer's gradient."""
        return np.asarray(self._run(output[None])[0][0])

    def answer(self, output: Array) -> Array:
        return np.asarray(self._run(output[None])[1][0])

    def slope(self, output: Array, index: int) -> Array:
        """Of one score by the layer's output, from differences in float64."""
        basis = self._basis
        scores = self._run(np.vstack([output + _NUDGE * basis, output]))[0][:, index]
        return np.asarray((scores[:-1] - scores[-1]) / _NUDGE @ basis)

    @cached_property
    def _basis(self) -> Array:
        """Of all the outputs side by side, only the few directions that a dense layer sees."""
        width = self.width
        if self.reads != "all":
            return np.eye(width)
        steps = [operator.options for operator in self.sketch.operators]
        filters = [step.filters for step in steps if isinstance(step, Convolution)]
        seen = np.vstack([each.reshape(-1, width) for each in filters if each[0].size == width])
        return np.asarray(np.linalg.qr(seen.T.astype(np.float64))[0].T)

    def _run(self, rows: Array) -> list[Array]:
        sketch, operands = self.sketch, enumerate(self.sketch.operands)
        values = {t: o.data[None].repeat(len(rows), 0) for t, o in operands if o.data is not None}
        values[sketch.inputs[0]] = rows.astype(np.float64)[:, None]
        with np.errstate(all="ignore"):
            for operator in sketch.operators:
                given = (values[tensor] for tensor in operator.inputs)
                values[operator.outputs[0]] = operator.options.compute(*given)
        return [values[tensor].reshape(len(rows), -1) for tensor in sketch.outputs]


def find_head(
    experiment: Experiment, variant: Variant, layer: int, progress: Progress = silent
) -> DenseHead:
    """In an unedited float variant. Raises `UnsupportedError` with why there is none."""
    is_of_reference = variant.program is experiment.conversion.program
    model = (experiment.reference_model if is_of_reference else None) or experiment.model
    restating = partial(_Restating, model, variant.program, layer)
    with suppress(_MisfitError):
        restating("each", variant.layers[layer].outputs).sketch()  # most refusals need no run
    run = next(experiment.chunks(variant, [0], traced=True, progress=progress))
    if (trace := run.traces.get(layer)) is None:
        raise UnsupportedError("The sequence is too long to check what follows this layer.")
    answers, outputs = run.outputs[variant.program.results[0]].real.ravel(), trace.real("output")
    read: dict[Reads, Array] = {
        "each": outputs[-1, -1],
        "final": np.concatenate([state.output.real[-1] for state in trace.state]),
        "last": outputs[-1, -1],
        "mean": outputs[-1].mean(axis=0),
        "all": outputs[-1].ravel(),
    }
    errors = {}
    for reads, output in read.items():
        with suppress(_MisfitError):
            head = DenseHead(restating(reads, len(output)).sketch(), reads)
            if answers.size == trace.batch * (trace.steps if reads == "each" else 1) * head.classes:
                errors[head] = np.abs(head.answer(output) - answers[-head.classes :]).max()
    best = min(errors, key=errors.__getitem__, default=None)
    if best is None or not errors[best] <= 1e-4 * max(np.abs(answers).max(), 0.1):
        raise UnsupportedError(f"{_NOT_DENSE}.")
    return best


class _MisfitError(Exception):
    """The operators cannot be reading the layer in that way."""


class _Restating:
    """Follows the operators from a layer's results to the model's first output."""

    def __init__(
        self, model: Model, program: Program, layer: int, reads: Reads, width: int
    ) -> None:
        self._model, self._program, self._reads, self._width = model, program, reads, width
        self._vocabulary = vocabulary_of(model.format)
        self._site: Site = program.sites[layer]
        self._graph, self._maths = self._site.graph, Maths(Sketch())
        self._written = written_by(site.cut for site in program.sites)
        self._views: dict[int, TensorView] = {}  # of the tensors that follow from the layer
        self._unsquashed: dict[TensorView, TensorView] = {}

    def sketch(self) -> Graph:
        graph, sketch, cut = self._graph, self._maths.sketch, self._site.cut
        whole = sketch.view(given := sketch.tensor("output", np.zeros((1, self._width))))
        halves = [TensorView(ids) for ids in np.split(whole.ids, len(cut.layer.cells), 1)]
        for link in cut.writes:
            self._views[link.tensor] = whole if link.direction is None else halves[link.direction]
        name = self._program.outputs[self._program.results[0]].name
        result = next(tensor for tensor in graph.outputs if graph.key(tensor) == name)
        for operator in self._operators_before(result):
            if any(tensor in self._views for tensor in operator.reads):
                self._views |= dict.fromkeys(operator.outputs, self._restated(operator))
        if (answer := self._views.get(result)) is None:
            raise UnsupportedError("Another recurrent layer comes before the head; select it.")
        steps = [op.options for op in sketch.operators if not isinstance(op.options, Reshape)]
        if not any(isinstance(step, Convolution) for step in steps):
            raise UnsupportedError("No dense layer follows this layer.")
        if self._reads == "all" and not isinstance(steps[0], Convolution):
            raise _MisfitError
        scores = self._unsquashed.get(answer, answer)
        return sketch.finish([given], [sketch.port("scores", scores), sketch.port("", answer)])

    def _operators_before(self, result: int) -> list[Operator]:
        """Since the last layers, but for those that read only shapes."""
        written, measures = self._written, self._vocabulary.dialect.measures

        def maker(tensor: int) -> Operator | None:
            operator = None if tensor in written else self._graph.producer(tensor)
            return None if operator is None or operator.name in measures else operator

        order = dependency_order([result], lambda t: made.reads if (made := maker(t)) else ())
        return list(dict.fromkeys(filter(None, map(maker, order))))

    def _restated(self, operator: Operator) -> TensorView:
        words, name = self._vocabulary, operator.name
        views = list(dict.fromkeys(self._views[t] for t in operator.reads if t in self._views))
        if name in words.copies or name in words.moves or name in _MEANS:
            joined = np.concatenate([view.ids.reshape(1, -1) for view in views], 1)
            return views[0] if len(views) == 1 else TensorView(joined)
        if name in _SQUASHING:
            squashed = _SQUASHING[name](self._maths, views[0])
            self._unsquashed[squashed] = views[0]
            return squashed
        if name not in words.entries or _POOLS.search(name):
            raise UnsupportedError(f"{_NOT_DENSE}: it has {operator.label}.")
        x, *others = (None if t == ABSENT else self._term(t, operator) for t in operator.inputs)
        if isinstance(x, TensorView) and name in ("Conv", "CONV_2D"):  # dense, if one step wide
            places = [1] * (stored(others[0]).ndim - 2)
            x = x.reshaped(1, -1, *places) if name == "Conv" else x.reshaped(1, *places, -1)
        try:
            return words.entries[name](self._maths, Use(operator, ()), x, *others).reshaped(1, -1)
        except (ValueError, IndexError, UnsupportedError):
            raise _MisfitError from None

    def _term(self, tensor: int, reader: Operator) -> Term:
        if tensor in self._views:
            return self._views[tensor]
        graph, owner = self._graph, self._model.graph
        if (constant := graph.constant(tensor)) is not None:
            return constant.real
        given = [*graph.inputs, *(pair.target for pair in owner.pairs), *self._written]
        if tensor in graph.varying(given):
            raise UnsupportedError(f"{_NOT_DENSE}: its {reader.label} takes other computed values.")
        return np.asarray(owner.float_part(graph, [], [tensor]).run([], 1)[0][0])
