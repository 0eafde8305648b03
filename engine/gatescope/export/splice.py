"""Puts fused operators in the place of a graph's cuts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gatescope.errors import UnsupportedError
from gatescope.export import adapter_ops
from gatescope.formats.tflite.operands import FORMS
from gatescope.formats.tflite.write_layer import reverse, write_cell
from gatescope.formats.tflite.write_operator import write_operator
from gatescope.graph.cut import Cut, Link
from gatescope.graph.structure import ABSENT, Draft, Graph, Operand
from gatescope.layers import Layer


def spliced(subgraph: Graph, layers: Mapping[Cut, Layer]) -> Graph:
    """The subgraph with each cut replaced by its layer, in the cuts' order.

    Dead operators stay, and the new ones are not yet in running order.
    """
    replaced = frozenset().union(*(cut.operators for cut in layers))
    draft = Draft(subgraph.operands)
    handed_over: dict[int, int] = {}
    by_position: dict[int, list[Cut]] = {}
    position = 0
    for cut in layers:
        position = max(position, min(cut.operators))
        by_position.setdefault(position, []).append(cut)
    for position, operator in enumerate(subgraph.operators):
        if position not in replaced:
            draft.operators.append(operator)
        for cut in by_position.get(position, ()):
            _Splice(draft, cut, layers[cut], handed_over).write()
    return draft.finish(subgraph.inputs, subgraph.outputs, subgraph.name)


@dataclass(frozen=True)
class _Result:
    """What one cell's operator leaves behind."""

    output: int
    reversed: bool  # its time axis runs against input order
    cell: int


@dataclass(frozen=True, eq=False)
class _Splice:
    draft: Draft
    cut: Cut
    layer: Layer
    handed_over: dict[int, int]  # the tensor for each value that one cut passes to another

    @property
    def axes(self) -> str:
        """Of the fused operator's input and output."""
        if self.layer.origin.single_step:
            return "bf"
        return "tbf" if self.layer.origin.time_major else "btf"

    def write(self) -> None:
        if len(FORMS[self.layer.origin.operator].directions) == 2:
            results = self._both_cells()
        else:
            inputs: dict[object, int] = {}
            results = [self._one_cell(k, inputs) for k in range(len(self.layer.cells))]
        for link in self.cut.writes:
            self._publish(link, results)

    def _read(self, links: Sequence[Link], k: int) -> int:
        """Links joined along time and in input order, as cell k's operator takes them."""
        draft, formats = self.draft, self.layer.cells[k].formats
        parts = []
        for link in links:
            tensor = self.handed_over[link.tensor] if link.handed_over else link.tensor
            self._declare_width(tensor, link)
            tensor = adapter_ops.converted(draft, tensor, formats.input if formats else None)
            tensor = adapter_ops.rearranged(draft, tensor, link.axes, self.axes)
            parts.append(self._flipped(tensor) if link.reversed else tensor)
        return adapter_ops.joined(draft, parts, self.axes.find("t"))

    def _declare_width(self, tensor: int, link: Link) -> None:
        """A tensor that gets its shape at run time declares a placeholder of 1 for every axis."""
        operand, axis = self.draft.operands[tensor], link.axes.find("f")
        if link.signal == "input" and axis >= 0 and operand.sizes[axis] is None:
            shape = (*operand.shape[:axis], self.layer.inputs, *operand.shape[axis + 1 :])
            self.draft.operands[tensor] = replace(operand, shape=shape)

    def _flipped(self, tensor: int) -> int:
        return reverse(self.draft, tensor, self.axes.index("t")) if "t" in self.axes else tensor

    def _one_cell(self, k: int, inputs: dict[object, int]) -> _Result:
        """`inputs` lets two directions share an input, if their formats agree."""
        cell = self.layer.cells[k]
        key = cell.formats.input if cell.formats else None
        if key not in inputs:
            inputs[key] = self._read(self.cut.inputs, k)
        x = self._flipped(inputs[key]) if cell.reverse else inputs[key]
        output = write_cell(self.draft, self.layer, cell, x)
        operator = self.draft.operators[-1]
        if len(operator.outputs) > 1:  # the BASIC kernel
            return _Result(output, cell.reverse, operator.outputs[1])
        place = FORMS[operator.name].directions[0].cell
        return _Result(output, cell.reverse, ABSENT if place is None else operator.inputs[place])

    def _both_cells(self) -> list[_Result]:
        """The bidirectional operator, always with an output for each direction."""
        draft, layer = self.draft, self.layer
        x = self._read(self.cut.inputs, 0)
        aux = [self._read([link], 0) for link in self.cut.reads if link.signal == "aux"]
        outputs = [
            draft.add(
                Operand.holding(None, f"{layer.id}/{name}", (*draft.operands[x].shape[:2], n))
            )
            for name, n in (
                ("forward", layer.cells[0].outputs),
                ("backward", layer.cells[1].outputs),
            )
        ]
        apart = replace(layer, origin=replace(layer.origin, merged_outputs=False))
        write_operator(draft, apart, x, outputs, *aux)
        operator = draft.operators[-1]
        places = [direction.cell for direction in FORMS[operator.name].directions]
        cells = [ABSENT if place is None else operator.inputs[place] for place in places]
        return [_Result(output, False, cell) for output, cell in zip(outputs, cells, strict=True)]

    def _publish(self, link: Link, results: Sequence[_Result]) -> None:
        draft = self.draft
        wanted = None if link.handed_over else draft.operands[link.tensor].format
        parts = []
        for k in range(len(results)) if link.direction is None else [link.direction]:
            tensor, axes = self._share(link, results[k], k)
            parts.append(adapter_ops.converted(draft, tensor, wanted))
        tensor = adapter_ops.rearranged(
            draft, adapter_ops.joined(draft, parts, len(axes) - 1), axes, link.axes
        )
        if link.handed_over:
            self.handed_over[link.tensor] = tensor
            return
        shape = draft.operands[tensor].shape
        draft.operands[link.tensor] = replace(
            draft.operands[link.tensor], shape=shape, variable=False
        )
        draft.apply(adapter_ops.COPY, [tensor], link.tensor)

    def _share(self, link: Link, result: _Result, k: int) -> tuple[int, str]:
        """One direction's share of a link, and its axes."""
        if link.signal == "cell":
            if "t" in link.axes or link.step is not None:
                raise UnsupportedError(
                    f"{self.layer.id}: the model reads the cell before the last step, which the "
                    "fused operator does not give"
                )
            return result.cell, "bf"
        tensor, axes = result.output, self.axes
        if "t" in link.axes:
            tensor = self._flipped(tensor) if result.reversed != link.reversed else tensor
        elif "t" in axes:
            step = (0 if self.layer.cells[k].reverse else -1) if link.step is None else link.step
            tensor = adapter_ops.sliced(
                self.draft, tensor, axes.index("t"), ~step if result.reversed else step
            )
            axes = axes.replace("t", "1")
        if self.layer.output_maps:
            tensor = adapter_ops.mapped(self.draft, tensor, self.layer.output_maps[k])
        return tensor, axes
