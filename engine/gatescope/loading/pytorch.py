"""A PyTorch file as a model, with its Embedding and its head as ONNX operators."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from gatescope.formats.onnx.file import NodeDraft, OnnxFile
from gatescope.formats.pytorch import read_weights
from gatescope.formats.pytorch.ends import NONE, Ends
from gatescope.graph.chain import BareWeights
from gatescope.graph.model import CutGraph, Model
from gatescope.graph.program import Port, Program, Rest, Runnable
from gatescope.graph.schedule import schedule
from gatescope.graph.structure import Graph, Operand
from gatescope.host.onnx_graph import OnnxRuntimeGraph
from gatescope.layers import Array, Layer, Quantization

_OPSETS = {"": 17}


def read(file: Path | bytes, assume: Mapping[str, str]) -> Model:
    model, ends = read_weights(file, assume)
    return replace(model, graph=WeightsWithEnds(model.graph, ends)) if ends.used else model


class WeightsWithEnds(BareWeights):
    """Bare layers whose first input may be token ids, and whose head is a further output."""

    def __init__(self, bare: CutGraph, ends: Ends) -> None:
        self._draft = draft = NodeDraft(bare.main.operands, bare.main.operators)
        inputs, outputs = list(bare.inputs), list(bare.outputs)
        if table := ends.embedding:
            tokens = replace(inputs[0], name="tokens", shape=(None, None), dtype=np.dtype("i4"))
            draft.declare(Operand.declared(tokens.name, tokens.dtype, tokens.shape))
            self._node("Gather", [table.weight, tokens.name], inputs[0].name)
            inputs[0] = replace(tokens, indices=len(table.weight))
        if ends.head:
            head = self._head(outputs[-1], bare.cuts[-1].layer, ends)
            outputs = [*(replace(port, is_inner=True) for port in outputs), head]
        given, results = ([draft.number(port.name) for port in side] for side in (inputs, outputs))
        main = draft.finish(given, results)
        CutGraph.__init__(self, main, bare.cuts, inputs, outputs)
        steps = schedule(main, self.cuts, main.inputs, main.outputs, partial(self.float_part, main))
        self._program = Program(self.inputs, self.outputs, tuple(steps))

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        return self._program

    def float_part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        return OnnxRuntimeGraph(OnnxFile(graph, _OPSETS).part(inputs, outputs))

    def _head(self, source: Port, layer: Layer, ends: Ends) -> Port:
        x = self._reading(source, layer, ends.reading)
        for number, matrix in enumerate(ends.head):
            if number and ends.activation != NONE:
                x = self._node(ends.activation.title(), [x])
            x = self._node("MatMul", [x, np.ascontiguousarray(matrix.weight.T)])
            x = x if matrix.bias is None else self._node("Add", [x, matrix.bias])
        name, width = self._node("Identity", [x], "head"), len(ends.head[-1].weight)
        if ends.reading == "each_step":
            return replace(source, name=name, shape=(None, None, width))
        return Port(name, (None, width), source.dtype, batch_axis=0)

    def _reading(self, source: Port, layer: Layer, reading: str) -> str:
        """What the head gets of the last layer's output."""
        y, time = source.name, source.time_axis
        if reading == "each_step":
            return y
        if reading == "mean":
            return self._node("ReduceMean", [y], axes=[time], keepdims=0)
        last = self._node("Gather", [y, np.array(-1)], axis=time)
        if reading == "last_step" or not layer.bidirectional:
            return last
        first = self._node("Gather", [y, np.array(0)], axis=time)
        split = layer.cells[0].outputs
        halves = [
            self._node("Slice", [step, *np.array([[start], [start + split], [1]])])
            for step, start in ((last, 0), (first, split))
        ]
        return self._node("Concat", halves, axis=1)

    def _node(self, kind: str, operands: Sequence[str | Array], name: str = "", **more: Any) -> str:
        draft, names = self._draft, []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"head/{len(draft.operands)}")
            if not isinstance(operand, str):
                draft.store(names[-1], operand)
        name = name or f"head/{len(draft.operands)}"
        draft.append(helper.make_node(kind, names, [name], name, **more))
        return name
