"""A quantized graph in float: the same operators on real numbers."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import TfliteFile
from gatescope.graph.structure import Draft, Graph, Operand, Operator
from gatescope.layers import Array


def dequantized(file: TfliteFile) -> TfliteFile:
    """Tensors and operators keep their numbers."""
    return replace(file, subgraphs=tuple(map(_float_subgraph, file.subgraphs)))


def rounded(in_float: Graph, shipped: Graph, tensors: Iterable[int]) -> Graph:
    """A dequantized graph, with these results or inputs rounded as the shipped graph holds them.

    Operators keep their positions; the new ones go last.
    """
    draft = Draft(in_float.operands, in_float.operators)
    for tensor in tensors:
        original = shipped.operands[tensor]
        codes = draft.add(replace(original, name=f"{original.name}/codes"))
        other = draft.add(in_float.operands[tensor])
        if (position := in_float.producers.get(tensor)) is not None:
            draft.rewire([position], {tensor: other}, reads=False)
            source, target = other, tensor
        else:
            draft.rewire(in_float.consumers.get(tensor, ()), {tensor: other})
            source, target = tensor, other
        draft.apply("DEQUANTIZE", [draft.apply("QUANTIZE", [source], codes)], target)
    return draft.finish(in_float.inputs, in_float.outputs, in_float.name)


def _float_subgraph(subgraph: Graph) -> Graph:
    operands = tuple(map(_float_operand, subgraph.operands))

    def in_float(operator: Operator) -> Operator:
        if operator.name in ("QUANTIZE", "DEQUANTIZE"):
            return Operator("CAST", operator.inputs, operator.outputs)
        if operator.option("quantizedBiasType"):
            table = copy.copy(operator.options)
            table.quantizedBiasType = 0
            return replace(operator, options=table)
        return operator

    return replace(subgraph, operands=operands, operators=tuple(map(in_float, subgraph.operators)))


def _float_operand(operand: Operand) -> Operand:
    if operand.type == "FLOAT16" and operand.tensor is not None:
        return replace(operand, type="FLOAT32", data=operand.tensor.real)
    if operand.quantization is None:
        return operand
    data = None if operand.data is None else operand.quantization.dequantize(_codes(operand))
    return replace(operand, type="FLOAT32", quantization=None, data=data)


def _codes(operand: Operand) -> Array:
    assert operand.data is not None
    if operand.tensor is not None:
        return operand.data
    if operand.type != "INT4" or operand.sparse:
        raise UnsupportedError(
            f"tensor '{operand.name}' is stored in a form that cannot be dequantized"
        )
    pairs = operand.data.view(np.int8)
    nibbles = np.stack([(pairs << 4) >> 4, pairs >> 4], axis=1)
    return nibbles.ravel()[: operand.size].reshape(operand.shape)
