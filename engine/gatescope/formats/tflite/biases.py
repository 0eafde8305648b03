"""Integer biases whose stated scale is not the one at which their operator reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.operands import PRODUCTS
from gatescope.graph.structure import ABSENT, Draft
from gatescope.layers import Array, Quantization, VaryingQuantization

_BIAS = 2  # its place among a product's inputs
_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class MisreadBias:
    """One operator's bias. The kernel adds its codes to products of input and weight codes."""

    subgraph: int
    operator: int
    name: str
    scales: Array  # input times weights, for each value
    factor: float  # what the kernel adds over what the file states, where that is furthest from 1


def misread_biases(file: TfliteFile) -> list[MisreadBias]:
    found = []
    for number, graph in enumerate(file.subgraphs):
        for position, operator in enumerate(graph.operators):
            if operator.name not in PRODUCTS or operator.input(_BIAS) == ABSENT:
                continue
            x, weights, bias = (graph.operands[t] for t in operator.inputs[: _BIAS + 1])
            if not (x.format and weights.quantization and bias.quantization and bias.tensor):
                continue
            codes = bias.tensor.data.ravel()
            read, stated = (
                np.resize(np.asarray(scale, np.float64), codes.shape)
                for scale in (x.format.scale * weights.quantization.scale, bias.quantization.scale)
            )
            matters = (codes != 0) & (stated > 0) & (read > 0)
            factors = read[matters] / stated[matters]
            if (errors := np.abs(factors - 1)).max(initial=0) > _TOLERANCE:
                factor = float(factors[errors.argmax()])
                found.append(MisreadBias(number, position, bias.name, read, factor))
    return found


def with_biases_rescaled(file: TfliteFile, misread: Sequence[MisreadBias]) -> TfliteFile:
    """The file with a bias of its own, at the scale that is read, for each of these operators."""
    drafts = [Draft(graph.operands, graph.operators) for graph in file.subgraphs]
    for bias in misread:
        draft = drafts[bias.subgraph]
        tensor = draft.operators[bias.operator].inputs[_BIAS]
        shared = draft.operands[tensor]
        assert shared.tensor is not None
        dtype, scales = shared.tensor.data.dtype, np.maximum(bias.scales, 1e-30)
        limits = np.iinfo(dtype)
        codes = np.rint(shared.tensor.real.ravel() / scales).clip(limits.min / 2, limits.max / 2)
        own = replace(
            shared,
            data=codes.astype(dtype).reshape(shared.shape),
            quantization=Quantization(float(scales[0]), bits=limits.bits)
            if np.ptp(scales) == 0
            else VaryingQuantization(
                scales.astype(np.float32), np.zeros(len(scales), np.int32), bits=limits.bits
            ),
        )
        draft.rewire([bias.operator], {tensor: draft.add(own)})
    pairs = zip(drafts, file.subgraphs, strict=True)
    return replace(file, subgraphs=tuple(d.finish(g.inputs, g.outputs, g.name) for d, g in pairs))
