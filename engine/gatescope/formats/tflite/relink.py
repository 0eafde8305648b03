"""Carries edited scales to every linked tensor. Running and exporting share this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.formats.tflite.file import MOVING
from gatescope.formats.tflite.operands import PRODUCTS
from gatescope.graph.cut import Cut, Link
from gatescope.graph.structure import ABSENT, Draft, Graph, Operand, Operator
from gatescope.layers import Layer, Quantization, VaryingQuantization
from gatescope.layers.tensor import round_half_away

#: Operators whose inputs and outputs must have one scale.
_SAME_SCALE = MOVING | {
    "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "REDUCE_MAX",
    "REDUCE_MIN", "SELECT", "SELECT_V2", "SPACE_TO_BATCH_ND",
}  # fmt: skip
_WRITES_ANY_SCALE = PRODUCTS | {
    "ADD", "BATCH_MATMUL", "HARD_SWISH", "LEAKY_RELU", "MEAN", "MUL", "PRELU", "QUANTIZE", "RELU",
    "RELU6", "SUB", "SUM",
}  # fmt: skip
_READS_ANY_SCALE = _WRITES_ANY_SCALE | {
    "ARG_MAX", "ARG_MIN", "DEQUANTIZE", "LOGISTIC", "LOG_SOFTMAX", "SHAPE", "SOFTMAX", "TANH",
}  # fmt: skip

#: For each cut, the format in which its layer reads or writes each link, where it has one.
EdgeFormats = tuple[tuple[tuple[Link, Quantization], ...], ...]


@dataclass(frozen=True, eq=False)
class Linkage:
    """Which tensors of a subgraph must share a scale."""

    subgraph: Graph
    cuts: Sequence[Cut]

    @cached_property
    def outside(self) -> Mapping[int, Operator]:
        """The operators that no layer replaces, by position."""
        replaced = frozenset().union(*(cut.operators for cut in self.cuts))
        return {k: op for k, op in enumerate(self.subgraph.operators) if k not in replaced}

    @cached_property
    def _groups(self) -> Mapping[int, frozenset[int]]:
        groups: dict[int, frozenset[int]] = {}
        for operator in self.outside.values():
            if tensors := self.shared_by(operator):
                merged = frozenset().union(*(groups.get(t, {t}) for t in tensors))
                groups |= dict.fromkeys(merged, merged)
        return groups

    def shared_by(self, operator: Operator) -> list[int]:
        """The quantized tensors that an operator ties to one scale."""
        operands = self.subgraph.operands
        tensors = [t for t in (*operator.reads, *operator.outputs) if operands[t].quantization]
        formats = {operands[t].format for t in tensors}
        if operator.name == "QUANTIZE" and len(formats) == 2:
            # The converter's uint8 inputs and outputs only shift the codes of an int8 tensor.
            formats = {each and each.with_sign(True) for each in formats}
        elif operator.name not in _SAME_SCALE:
            return []
        return tensors if len(formats) == 1 and None not in formats else []

    def group(self, tensor: int) -> frozenset[int]:
        return self._groups.get(tensor, frozenset({tensor}))

    def is_free(self, tensor: int) -> bool:
        """Whether a tensor is away from the layers, and its operators take it at any scale."""
        subgraph, group = self.subgraph, self.group(tensor)
        edges = {link.tensor for cut in self.cuts for link in (*cut.reads, *cut.writes)}
        if subgraph.operands[tensor].format is None or not edges.isdisjoint(group):
            return False
        writers = [subgraph.producers.get(t) for t in group if t not in subgraph.inputs]
        readers = [position for t in group for position in subgraph.consumers.get(t, ())]

        def follows(position: int | None, flexible: frozenset[str]) -> bool:
            operator = None if position is None else self.outside.get(position)
            return bool(operator and (operator.name in flexible or self.shared_by(operator)))

        return all(follows(k, _WRITES_ANY_SCALE) for k in writers) and all(
            follows(k, _READS_ANY_SCALE) for k in readers
        )

    def edge_formats(self, layers: Sequence[Layer]) -> EdgeFormats:
        """What the layers want of their quantized links. Other types are converted, not linked."""
        return tuple(
            tuple(
                (link, wanted)
                for link in (*cut.writes, *cut.inputs)
                if (wanted := self._wanted(link, layer)) is not None
            )
            for cut, layer in zip(self.cuts, layers, strict=True)
        )

    def _wanted(self, link: Link, layer: Layer) -> Quantization | None:
        shipped = None if link.handed_over else self.subgraph.operands[link.tensor].format
        if shipped is None or layer.own_operators is not None:
            return shipped
        formats = layer.cells[link.direction or 0].formats
        if (
            formats is None
            or link.signal == "cell"
            or (layer.output_maps and link.signal != "input")
        ):
            return None
        wanted = formats.input if link.signal == "input" else formats.output
        return wanted if wanted.dtype == shipped.dtype else None

    def relinked(
        self, edges: EdgeFormats, edited: Mapping[int, Quantization]
    ) -> tuple[Graph, tuple[Cut, ...]]:
        """The subgraph and cuts with the new scales. Whatever cannot follow gets a QUANTIZE.

        `edited` is by tensor. Tensors and operators keep their numbers; new ones go last.
        """
        subgraph = self.subgraph
        claims = list(edited.items())
        claims += [
            (link.tensor, wanted)
            for edge in edges
            for link, wanted in edge
            if wanted != subgraph.operands[link.tensor].format
        ]
        formats: dict[int, Quantization] = {}
        for tensor, wanted in reversed(claims):  # the first claim on a group wins
            shipped = {t: subgraph.operands[t].format for t in self.group(tensor)}
            formats |= {t: wanted.with_sign(old.signed) for t, old in shipped.items() if old}
        formats = {t: new for t, new in formats.items() if new != subgraph.operands[t].format}
        draft = Draft(subgraph.operands, subgraph.operators)
        for tensor, wanted in formats.items():
            draft.operands[tensor] = _rescaled(subgraph.operands[tensor], wanted)
        for position, operator in self.outside.items():
            if not formats.keys().isdisjoint((*operator.reads, *operator.outputs)):
                self._follow(draft, position, formats)
        cuts = tuple(_fitted(draft, cut, edge) for cut, edge in zip(self.cuts, edges, strict=True))
        return draft.finish(subgraph.inputs, subgraph.outputs, subgraph.name), cuts

    def _follow(self, draft: Draft, position: int, formats: Mapping[int, Quantization]) -> None:
        """Adapt one operator to the new scales of its tensors."""
        operator, operands = self.outside[position], self.subgraph.operands
        if self.shared_by(operator):
            return
        rigid = [] if operator.name in _READS_ANY_SCALE else [(t, True) for t in operator.reads]
        if operator.name not in _WRITES_ANY_SCALE:
            rigid += [(t, False) for t in operator.outputs]
        for tensor, reads in dict.fromkeys(rigid):
            if tensor in formats:
                stand_in = _stand_in(draft, tensor, operands[tensor].format, reads)
                draft.rewire([position], {tensor: stand_in})
        if operator.name in PRODUCTS and operator.input(2) != ABSENT:
            x, weights, bias = (draft.operands[t] for t in operator.inputs[:3])
            if not formats.keys().isdisjoint(operator.inputs[:2]):
                new_bias = draft.add(_rescaled_bias(bias, x, weights))
                draft.rewire([position], {operator.inputs[2]: new_bias})


def _rescaled(operand: Operand, wanted: Quantization) -> Operand:
    tensor = operand.tensor
    data = None if tensor is None else tensor.encoded(wanted)
    return replace(operand, quantization=wanted, data=data)


def _rescaled_bias(bias: Operand, x: Operand, weights: Operand) -> Operand:
    old = bias.quantization
    if old is None or bias.data is None or x.format is None or weights.quantization is None:
        return bias
    scale = (x.format.scale * np.ravel(weights.quantization.scale)).astype(np.float32)
    steps = round_half_away(bias.data * np.asarray(old.scale, np.float64) / scale)
    data = np.clip(steps, *np.multiply(old.limits, 1 - 2.0**-40)).astype(bias.data.dtype)
    if len(scale) == 1:
        return replace(bias, quantization=Quantization(float(scale[0]), bits=old.bits), data=data)
    per_channel = VaryingQuantization(scale, np.zeros(len(scale), np.int64), bits=old.bits)
    return replace(bias, quantization=per_channel, data=data)


def _stand_in(draft: Draft, tensor: int, wanted: Quantization | None, reads: bool) -> int:
    """A tensor in the `wanted` format, to be read or written in place of `tensor`."""
    operand = draft.operands[tensor]
    other = draft.add(
        replace(operand, name=f"{operand.name}/rescaled", quantization=wanted, data=None)
    )
    source, target = (tensor, other) if reads else (other, tensor)
    draft.apply("QUANTIZE", [source], target)
    return other


def _fitted(draft: Draft, cut: Cut, edge: Sequence[tuple[Link, Quantization]]) -> Cut:
    """The cut, with stand-ins for the links whose group went to another format."""
    moved = {
        link.tensor: _stand_in(draft, link.tensor, wanted, link.signal == "input")
        for link, wanted in edge
        if draft.operands[link.tensor].format != wanted
    }
    if not moved:
        return cut
    draft.rewire(cut.operators, moved)

    def follow(links: Sequence[Link]) -> tuple[Link, ...]:
        return tuple(replace(link, tensor=moved.get(link.tensor, link.tensor)) for link in links)

    return replace(cut, reads=follow(cut.reads), writes=follow(cut.writes))
