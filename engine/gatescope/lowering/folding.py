"""Tidies a sketch: drops what nothing needs, and folds gains, offsets and ReLU into products."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatescope.graph.cut import Cut
from gatescope.graph.structure import Graph, Operator
from gatescope.lowering.operations import Operation
from gatescope.lowering.operations.moves import Reshape
from gatescope.lowering.operations.pointwise import Affine, Clip
from gatescope.lowering.operations.products import Convolution


def folded(graph: Graph, cuts: Sequence[Cut]) -> tuple[Graph, tuple[Cut, ...]]:
    """The tidied graph in running order, and its cuts in the order of their layers."""
    layers = {graph.operators[min(cut.operators)]: cut for cut in cuts}
    edges = [tensor for operator in layers for tensor in operator.outputs]
    live = graph.ancestors([*graph.outputs, *edges])
    graph = replace(graph, operators=tuple(graph.operators[k] for k in live)).in_running_order()
    kept: dict[int, Operator] = {}  # by first result
    for operator in graph.operators:
        kept[operator.outputs[0]] = operator
        if isinstance(operator.options, Affine | Clip):
            _fold(operator, graph, kept)
    operators = tuple(_cheapest(operator, graph) for operator in kept.values())
    used = {*graph.outputs, *(tensor for operator in operators for tensor in operator.reads)}
    cuts = [
        replace(
            cut, operators=frozenset({k}), writes=tuple(w for w in cut.writes if w.tensor in used)
        )
        for k, operator in enumerate(operators)
        if (cut := layers.get(operator))
    ]
    return replace(graph, operators=operators), tuple(sorted(cuts, key=lambda cut: cut.layer.index))


def _fold(operator: Operator, graph: Graph, kept: dict[int, Operator]) -> None:
    """Merge an operator into the one before it, if nothing else reads that one's result."""
    (x,), second = operator.inputs, operator.options
    if x not in kept or len(graph.consumers[x]) > 1:
        return
    first = _as_product(kept[x], graph) if isinstance(second, Clip) else kept[x].options
    if isinstance(second, Clip):
        if second.low == 0 and isinstance(first, Convolution):
            kept[x] = replace(kept[x], options=replace(first, relu=True))
            rest = Clip(high=second.high)
            kept[operator.outputs[0]] = replace(operator, options=rest)
        return
    merged: Operation | None = None
    if isinstance(first, Affine):
        merged = Affine(first.gain * second.gain, first.offset * second.gain + second.offset)
    elif isinstance(first, Convolution) and not first.relu and _is_per_channel(second):
        gain, offset = second.gain.ravel(), second.offset.ravel()
        filters = first.filters * gain[:, None, None, None]
        merged = replace(first, filters=filters, bias=first.bias * gain + offset)
    if merged is not None:
        kept[operator.outputs[0]] = replace(operator, inputs=kept.pop(x).inputs, options=merged)


def _is_per_channel(affine: Affine) -> bool:
    return all(part.size == part.shape[-1] for part in (affine.gain, affine.offset))


def _as_product(operator: Operator, graph: Graph) -> Operation:
    """A gain for each channel as a 1x1 depthwise convolution, which holds each one exactly."""
    affine, channels = operator.options, graph.operands[operator.outputs[0]].shape[-1]
    if not isinstance(affine, Affine) or not _is_per_channel(affine) or affine.gain.size == 1:
        own: Operation = operator.options
        return own
    bias = np.broadcast_to(affine.offset.ravel(), channels)
    return Convolution(affine.gain.reshape(-1, 1, 1, 1), bias, depthwise=True)


def _cheapest(operator: Operator, graph: Graph) -> Operator:
    operation = operator.options
    is_idle = operation == Clip(-math.inf, math.inf) or (
        isinstance(operation, Affine) and (operation.gain == 1).all() and not operation.offset.any()
    )
    if is_idle:  # a reshape to the same shape is never written
        return replace(operator, options=Reshape(graph.operands[operator.outputs[0]].shape))
    is_affine = isinstance(operation, Affine)
    return replace(operator, options=_as_product(operator, graph)) if is_affine else operator
