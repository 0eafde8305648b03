"""Puts the recurrent layers into a sketch, each with its tensors in one layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.cut import Cut, Link, as_link, as_sequences
from gatescope.graph.program import StatePair
from gatescope.graph.structure import Operator
from gatescope.layers import Array, Layer
from gatescope.lowering.maths import Maths, Term
from gatescope.lowering.operations.masks import Flags, Within
from gatescope.lowering.sketch import TensorView
from gatescope.lowering.steps import Steps

LAYER = "LAYER"  # the operator that stands for one
_SEQUENCE, _VECTOR, _MASK = "1btf", "1b1f", "1bt1"


@dataclass(frozen=True, eq=False)
class _Results:
    """One direction's results, each [rows, steps or 1, width]."""

    sequence: TensorView
    state: TensorView
    cell: TensorView | None


@dataclass(eq=False)
class LayerPlacer:
    """With `state_ports`, a state that a layer would keep itself becomes an input and an output."""

    maths: Maths
    steps: Steps
    state_ports: bool
    carried: bool
    cuts: list[Cut] = field(default_factory=list)
    pairs: list[StatePair] = field(default_factory=list)

    def place(
        self, cut: Cut, given: Mapping[Link, Term], example: Mapping[int, Array]
    ) -> dict[Link, TensorView]:
        """Add the layer, and return what the source's cut writes."""
        layer, sketch = cut.layer, self.maths.sketch
        try:
            reads = self._reads(cut, given)
            _, rows, count, _ = sketch.operands[reads[0].tensor].shape
            writes: list[Link] = []
            results = [
                self._results(layer, k, rows, count, writes) for k in range(len(layer.cells))
            ]
            reads += self._states(cut, given, rows, writes)
            inputs, outputs = (tuple(link.tensor for link in links) for links in (reads, writes))
            position = frozenset({len(sketch.operators)})
            sketch.operators.append(Operator(LAYER, inputs, outputs))
            self.cuts.append(
                Cut(layer, position, (*reads,), (*writes,), cut.continues, maps_outputs=True)
            )
            is_masked = any(link.signal == "mask" for link in reads)
            return self._published(
                cut, results, example, is_masked and layer.masked_output == "zero"
            )
        except UnsupportedError as error:
            raise UnsupportedError(f"{layer.id} cannot be written: {error}") from error

    def _sequences(self, link: Link, term: Term) -> TensorView:
        view = term if isinstance(term, TensorView) else self.maths.sketch.constant(term)
        return TensorView(as_sequences(view.ids[None], link))

    def _one_step(self, sequences: TensorView) -> TensorView:
        """As [1, rows, steps, width], with one step if the file takes them one at a time."""
        steps = self.steps
        if steps.count > 1 and not (
            sequences.shape[1] == steps.count and steps.is_timed(sequences)
        ):
            raise UnsupportedError("its input is not known one step at a time")
        return TensorView(steps.last(sequences)[None])

    def _reads(self, cut: Cut, given: Mapping[Link, Term]) -> list[Link]:
        """The input, and any mask."""
        sketch = self.maths.sketch
        if self.steps.count and any(cell.reverse for cell in cut.layer.cells):
            raise UnsupportedError("it reads backwards, so it cannot take one step a call")
        parts = [self._sequences(link, given[link]).ids for link in cut.inputs]
        x = self._one_step(TensorView(np.concatenate(parts, 1)))
        if sketch.is_whole_numbers(x):
            raise UnsupportedError("it takes whole numbers")
        reads = [Link(sketch.hold(x), _SEQUENCE)]
        for link in cut.reads:
            if link.signal == "aux" or (link.signal == "lengths" and self.steps.count):
                raise UnsupportedError(f"its {link.signal} input has no place in such a file")
            if link.signal == "mask":
                mask = sketch.do(Flags(), self._one_step(self._sequences(link, given[link])))
            elif link.signal == "lengths":
                mask = self._within(given[link], x.shape[2])
            else:
                continue
            reads.append(Link(sketch.hold(mask), _MASK, "mask"))
        return reads

    def _within(self, lengths: Term, count: int) -> TensorView:
        sketch = self.maths.sketch
        if isinstance(lengths, TensorView):
            return sketch.do(Within(count), lengths.reshaped(1, -1, 1, 1))
        flags = np.arange(count)[:, None] < lengths.reshape(1, -1, 1, 1)
        return sketch.do(Flags(), sketch.constant(flags))

    def _results(self, layer: Layer, k: int, rows: int, count: int, writes: list[Link]) -> _Results:
        sketch, cell = self.maths.sketch, layer.cells[k]

        def result(link: Link, steps: int, width: int) -> TensorView:
            tensor = sketch.tensor("", np.zeros((1, rows, steps, width)))
            writes.append(replace(link, tensor=tensor, direction=k))
            return TensorView(sketch.view(tensor).ids[0])

        return _Results(
            result(Link(0, _SEQUENCE, "output"), count, cell.outputs),
            result(Link(0, _VECTOR, "state"), 1, cell.outputs),
            result(Link(0, _VECTOR, "cell"), 1, cell.units) if cell.kind == "lstm" else None,
        )

    def _states(
        self, cut: Cut, given: Mapping[Link, Term], rows: int, writes: list[Link]
    ) -> list[Link]:
        """The links to initial states other than zero, and to the ports of kept ones."""
        sketch, layer, reads = self.maths.sketch, cut.layer, []
        is_kept = self.state_ports and (bool(self.steps.count) or (self.carried and cut.continues))
        for final in (link for link in writes if link.signal != "output"):
            start = replace(final, signal="cell" if final.signal == "cell" else "output")
            width = sketch.operands[final.tensor].shape[3]
            view, is_computed = self._initial(cut, given, start, rows, width)
            if is_computed and (self.steps.count or layer.output_maps):
                raise UnsupportedError("its initial state is computed, so it cannot be kept")
            if is_kept and not is_computed:
                name = f"{layer.id}_{final.signal}" + "_backward" * (final.direction == 1)
                values = sketch.example(view)[0, :, 0]
                target = sketch.tensor(name, values)
                source = sketch.port(
                    f"next_{name}", sketch.view(final.tensor).reshaped(rows, width)
                )
                self.pairs.append(StatePair(source, target, values if values.any() else None))
                view, is_computed = sketch.view(target).reshaped(*view.shape), True
            if is_computed or sketch.example(view).any():
                reads.append(replace(start, tensor=sketch.hold(view)))
        return reads

    def _initial(
        self, cut: Cut, given: Mapping[Link, Term], start: Link, rows: int, width: int
    ) -> tuple[TensorView, bool]:
        """One direction's initial state as [1, rows, 1, width], and whether it is computed."""
        shape = (1, rows, 1, width)
        for link in cut.states:
            term = given[link]
            if link.signal == start.signal and link.direction in (None, start.direction):
                if not isinstance(term, TensorView) and not term.any():
                    break
                ids = self._sequences(link, term).ids
                if link.direction is None:
                    ids = np.split(ids, len(cut.layer.cells), 2)[start.direction or 0]
                if cut.layer.output_maps and start.signal == "output":
                    raise UnsupportedError("its projection was toggled, so it must start from zero")
                return TensorView(np.broadcast_to(ids, shape)), isinstance(term, TensorView)
        return self.maths.sketch.constant(np.zeros(shape)), False

    def _published(
        self, cut: Cut, results: list[_Results], example: Mapping[int, Array], has_gaps: bool
    ) -> dict[Link, TensorView]:
        """The source's tensors. With `has_gaps`, a sequence need not end with the final state."""
        sketch, layer, steps = self.maths.sketch, cut.layer, self.steps
        published = {}
        for link in sorted(
            cut.writes, key=lambda link: link.signal != "output" or "t" not in link.axes
        ):
            directions = range(len(results)) if link.direction is None else [link.direction]
            parts = [self._share(layer, k, results[k], link).ids for k in directions]
            view = TensorView(as_link(np.concatenate(parts, 2), link, 1, len(parts))[0])
            sketch.set_example(TensorView(steps.last(view)), steps.last(view, example[link.tensor]))
            published[link] = view
            for k in directions if link.signal == "output" and "t" in link.axes else ():
                last = TensorView(results[k].sequence.ids[:, [0 if layer.cells[k].reverse else -1]])
                if not has_gaps:
                    sketch.also_in(last, results[k].state)
        return published

    def _share(self, layer: Layer, k: int, results: _Results, link: Link) -> TensorView:
        """One direction's share of a link, [rows, steps or 1, width]."""
        is_last = "t" not in link.axes and link.step is None
        if link.signal == "cell":
            if results.cell is None or not (is_last or results.sequence.shape[1] == 1):
                raise UnsupportedError("the model reads its cell before the last step")
            return self.steps.as_last(results.cell)
        view = results.state if is_last else results.sequence
        for mapping in layer.output_maps[k : k + 1]:
            view = self.maths.dense(view, mapping.matrix, mapping.bias)
            view = self.maths.clip(view, -mapping.clip, mapping.clip) if mapping.clip else view
        if is_last:
            return self.steps.as_last(view)
        view = self.steps.spread(view, 1)
        return view if link.step is None else TensorView(view.ids[:, [link.step]])
