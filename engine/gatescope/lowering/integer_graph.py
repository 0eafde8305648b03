"""Chooses a format for every tensor of a sketch, and writes its operations as integer operators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gatescope.formats.tflite.integer_draft import HEADROOM, IntegerDraft, covering
from gatescope.graph.cut import Cut, Link
from gatescope.graph.program import StatePair
from gatescope.graph.structure import Operand, Operator
from gatescope.layers import Layer, Quantization, Tensor
from gatescope.lowering.layers import LAYER
from gatescope.lowering.measurement import Measurement
from gatescope.lowering.operations import Measured, Range, Writing
from gatescope.lowering.operations.moves import Join
from gatescope.lowering.translation import CutOutline

#: The range of what calibration never met.
_UNSEEN = (-1.0, 1.0)


@dataclass(frozen=True)
class Widths:
    """How many bits the tensors around the layers get."""

    bits: Literal[8, 16] = 16
    ports: Literal["int16", "int8", "float32"] = "int16"  # but not those of states
    second_products: frozenset[str] = frozenset()  # the operations that get one, by name


def integer_graph(
    outline: CutOutline, measurement: Measurement, layers: Sequence[Layer], widths: Widths
) -> CutOutline:
    """The outline in .tflite operators, with one that stands for each of these `layers`."""
    written = _Writer(outline, measurement, layers, widths, {}).write()
    if not outline.pairs:
        return written
    # A state must come back in the format in which it leaves, which is known only afterwards.
    ends = zip(outline.pairs, written.pairs, strict=True)
    formats = {own.target: written.graph.operands[pair.source].format for own, pair in ends}
    return _Writer(outline, measurement, layers, widths, formats).write()


def edge_format(layer: Layer, link: Link) -> Quantization | None:
    """The format in which a layer reads or writes a link; None is float."""
    formats = layer.cells[link.direction or 0].formats
    if formats is None:
        return None
    return {"input": formats.input, "cell": formats.cell}.get(link.signal, formats.output)


class _Writer:
    def __init__(
        self,
        outline: CutOutline,
        measurement: Measurement,
        layers: Sequence[Layer],
        widths: Widths,
        states: Mapping[int, Quantization | None],
    ) -> None:
        self._outline, self._graph, self._measurement = outline, outline.graph, measurement
        self._widths, self._states = widths, states
        self._cuts = {
            min(cut.operators): replace(cut, layer=layer)
            for cut, layer in zip(outline.cuts, layers, strict=True)
        }
        self._draft = IntegerDraft()
        self._tensors: dict[int, int] = {}  # the sketch's, as the draft numbers them
        self._wishes = self._wished_formats()

    def write(self) -> CutOutline:
        graph, cuts = self._graph, []
        inputs = {tensor: self._input(tensor) for tensor in graph.inputs}
        for position, operator in enumerate(graph.operators):
            if operator.name == LAYER:
                cuts.append(self._layer(self._cuts[position]))
            else:
                self._tensors[operator.outputs[0]] = self._operation(operator)
        outputs = {tensor: self._output(tensor) for tensor in graph.outputs}
        pairs = (
            StatePair(outputs[p.source], inputs[p.target], p.initial) for p in self._outline.pairs
        )
        return CutOutline(
            self._draft.finish(inputs.values(), outputs.values()),
            tuple(sorted(cuts, key=lambda cut: cut.layer.index)),
            tuple(pairs),
        )

    def _wished_formats(self) -> dict[int, Quantization]:
        """For a tensor whose readers all convert it to one format: that format."""
        graph, wishes = self._graph, dict[int, Quantization]()
        asked: dict[int, set[Quantization | None]] = {tensor: {None} for tensor in graph.outputs}
        for position in reversed(range(len(graph.operators))):
            operator = graph.operators[position]
            if (cut := self._cuts.get(position)) is not None:
                wanted = [edge_format(cut.layer, link) for link in cut.reads]
            elif operator.options.result == "kept":
                wanted = [wishes.get(operator.outputs[0])] * len(operator.inputs)
            else:
                wanted = [operator.options.wants if self._widths.bits == 16 else None]
            for tensor, format in zip(operator.inputs, wanted * len(operator.inputs), strict=False):
                asked.setdefault(tensor, set()).add(format)
                wishes.pop(tensor, None)
                if format is not None and len(asked[tensor]) == 1:
                    wishes[tensor] = format
        return wishes

    def _free_format(self, tensor: int, seen: Range, bits: int) -> Quantization:
        wish = self._wishes.get(tensor)
        return wish if wish and wish.bits == bits else _calibrated(seen, bits)

    def _input(self, tensor: int) -> int:
        draft, operand = self._draft, self._graph.operands[tensor]
        if operand.type == "INT32":
            return self._tensors.setdefault(tensor, draft.add(operand))
        seen = self._seen(operand.name)
        format: Quantization | None = self._free_format(tensor, seen, self._widths.bits)
        inside = format
        if any(pair.target == tensor for pair in self._outline.pairs):
            format = inside = (
                self._states.get(tensor) or self._wishes.get(tensor) or _calibrated(seen, 16)
            )
        elif self._widths.ports != f"int{self._widths.bits}":
            format = self._port_format(seen)
        port = draft.add(Operand.holding(format, operand.name, operand.shape))
        self._tensors[tensor] = self._converted(port, inside)
        return port

    def _output(self, tensor: int) -> int:
        draft, name, y = self._draft, self._graph.operands[tensor].name, self._tensors[tensor]
        target = next((pair.target for pair in self._outline.pairs if pair.source == tensor), None)
        own = draft.operands[y].format
        if target is not None:
            y = self._converted(
                y, self._states.get(target) or own or _calibrated(self._seen(name), 16)
            )
        elif draft.operands[y].type.lower() not in (self._widths.ports, "int32"):
            y = self._converted(y, self._port_format(self._seen(name)))
        is_own = not draft.operands[y].name and any(
            y in operator.outputs and operator.name != LAYER for operator in draft.operators
        )
        if not is_own:
            y = draft.write("RESHAPE", [y, draft.indices("", draft.shape(y))], draft.shape(y))
        draft.operands[y] = replace(draft.operands[y], name=name)
        return y

    def _seen(self, port: str) -> Range:
        return self._measurement.ports.get(port, _UNSEEN)

    def _port_format(self, seen: Range) -> Quantization | None:
        bits = {"int8": 8, "int16": 16}.get(self._widths.ports)
        return _calibrated(seen, bits) if bits else None

    def _converted(self, x: int, format: Quantization | None) -> int:
        draft = self._draft
        if format is not None:
            return draft.rescaled(x, format)
        if draft.operands[x].format is None:
            return x
        real = draft.add(Operand.holding(None, "", draft.shape(x)))
        draft.append("DEQUANTIZE", [x], [real])
        return real

    def _held(self, tensor: int, format: Quantization | None) -> int:
        """A sketch's tensor in a format. A constant is stored in it."""
        data = self._graph.operands[tensor].data
        if data is None:
            return self._converted(self._tensors[tensor], format)
        return self._draft.add(Operand.constant(Tensor(Tensor(data).encoded(format), format), ""))

    def _present_format(self, tensor: int) -> Quantization | None:
        data = self._graph.operands[tensor].data
        if data is None:
            return self._draft.operands[self._tensors[tensor]].format
        return _calibrated((float(data.min()), float(data.max())), self._widths.bits)

    def _layer(self, cut: Cut) -> Cut:
        draft, layer = self._draft, cut.layer
        reads = tuple(
            replace(
                link,
                tensor=self._tensors[link.tensor]
                if link.signal == "mask"
                else self._held(link.tensor, edge_format(layer, link)),
            )
            for link in cut.reads
        )
        writes = []
        for link in cut.writes:
            shape = self._graph.operands[link.tensor].shape
            result = draft.add(Operand.holding(edge_format(layer, link), "", shape))
            self._tensors[link.tensor] = result
            writes.append(replace(link, tensor=result))
        inputs, outputs = (tuple(link.tensor for link in links) for links in (reads, writes))
        draft.operators.append(Operator(LAYER, inputs, outputs))
        position = frozenset({len(draft.operators) - 1})
        return replace(cut, operators=position, reads=reads, writes=tuple(writes))

    def _operation(self, operator: Operator) -> int:
        operation, (tensor,) = operator.options, operator.outputs
        result = self._graph.operands[tensor]
        measured = self._measurement.operations.get(result.name) or Measured([])
        formats = [self._present_format(given) for given in operator.inputs]
        bits = 16 if operation.takes == "wide" else self._widths.bits
        if isinstance(operation, Join):
            formats = [self._wishes.get(tensor) or _widest(formats)] * len(formats)
        elif measured.ranges:
            for k, (given, own) in enumerate(zip(operator.inputs, formats, strict=True)):
                is_ids = self._graph.operands[given].type == "INT32"
                if not (is_ids or (own and (own.bits == bits or operation.takes == "any"))):
                    formats[k] = _calibrated(measured.ranges[k], bits)
        inputs = [self._held(*pair) for pair in zip(operator.inputs, formats, strict=True)]
        format = self._free_format(tensor, (measured.ranges or [_UNSEEN])[-1], bits)
        second = result.name in self._widths.second_products
        written: int = operation.write(
            Writing(self._draft, result.shape, format, measured, second), *inputs
        )
        return written


def _calibrated(seen: Range, bits: int) -> Quantization:
    if bits == 8:
        return Quantization.covering(*seen)
    return covering(HEADROOM * max(-seen[0], seen[1]) or 1.0)


def _widest(formats: Sequence[Quantization | None]) -> Quantization | None:
    """One format that holds what all of these hold."""
    known = [format for format in formats if format is not None]
    if len(set(known)) <= 1:
        return next(iter(known), None)
    ends = np.array([format.real_range for format in known])
    if all(format.bits == 8 for format in known):
        return Quantization.covering(ends.min(), ends.max())
    return covering(float(np.abs(ends).max()))
