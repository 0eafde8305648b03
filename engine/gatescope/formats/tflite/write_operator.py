"""Cells as one fused operator. What is given is written, even if a runtime gets it wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.operands import (
    ACTIVATIONS,
    BASIC_GATES,
    BASIC_KERNEL,
    FORMS,
    SEQUENCE_LSTM,
    Form,
)
from gatescope.graph.structure import ABSENT, Draft, Operand, Operator
from gatescope.layers import GATES, Cell, Layer, Quantization, Tensor
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.layers.tensor import concatenate


def write_operator(
    draft: Draft, layer: Layer, x: int, outputs: Sequence[int], aux: int = ABSENT
) -> None:
    """Add the operator that `layer.origin` describes, with all of the layer's cells."""
    name, origin = layer.origin.operator, layer.origin
    form = FORMS[name]
    if form.kind != layer.kind or len(form.directions) != len(layer.cells):
        raise UnsupportedError(f"{name} cannot hold this {layer.title} layer")
    batch = draft.operands[x].shape[1 if origin.time_major and not form.single_step else 0]
    inputs = [x] + [ABSENT] * (form.operand_counts[-1] - 1)
    if form.aux is not None:
        inputs[form.aux] = aux
    for cell, direction in zip(layer.cells, form.directions, strict=True):
        prefix = _prefix(layer, cell)
        for gate, role, tensor in cell.tensors():
            if (gate, role) not in direction.weights:
                raise UnsupportedError(f"{name} has no operand for the {role.replace('_', ' ')}")
            inputs[direction.weights[gate, role]] = _weights(
                draft, tensor, f"{prefix}/{gate}/{role}"
            )
        state, memory = _states(draft, cell, prefix, batch)
        inputs[direction.state] = state
        if direction.cell is not None:
            inputs[direction.cell] = memory
    draft.operators.append(
        Operator(
            name,
            tuple(inputs),
            tuple(outputs),
            _options(form, layer),
            _intermediates(draft, layer.cells[0], _prefix(layer, layer.cells[0])),
            _version(layer),
        )
    )


def write_basic(draft: Draft, layer: Layer, x: int, output: int) -> None:
    """Add LSTM with its BASIC kernel, which joins the four gates in one matrix."""
    (cell,) = layer.cells
    if cell.cifg or cell.peephole or cell.layer_norm or cell.projection is not None:
        raise UnsupportedError("the BASIC kernel has no CIFG, peephole, projection or layer norm")
    gates = [cell.gates[name] for name in BASIC_GATES]
    rows = [concatenate([gate.input_weights, gate.recurrent_weights], 1) for gate in gates]
    weights = _weights(draft, concatenate(rows, 0), f"{layer.id}/weights")
    bias = _weights(draft, concatenate([gate.bias for gate in gates], 0), f"{layer.id}/bias")
    batch = draft.operands[x].shape[0]
    state, memory = _states(draft, cell, layer.id, batch)
    sums = GATE_SUM_FORMAT if cell.formats else None
    outputs = (
        output,
        draft.like(memory, "next"),
        draft.like(x, "joined", (batch, cell.inputs + cell.units)),
        draft.add(Operand.holding(sums, f"{layer.id}/sums", (batch, 4 * cell.units))),
    )
    table = _options(FORMS["LSTM"], layer)
    table.kernelType = BASIC_KERNEL
    inputs = (x, state, weights, bias, memory)
    draft.operators.append(Operator("LSTM", inputs, outputs, table, version=2))


def _prefix(layer: Layer, cell: Cell) -> str:
    return f"{layer.id}/backward" if cell.reverse else layer.id


def _weights(draft: Draft, tensor: Tensor, name: str) -> int:
    stored = draft.add(Operand.constant(tensor, name))
    if tensor.data.dtype != np.float16:
        return stored
    widened = draft.add(Operand.holding(None, f"{name}/float32", tensor.shape))
    draft.operators.append(Operator("DEQUANTIZE", (stored,), (widened,), version=3))
    return widened


def _states(draft: Draft, cell: Cell, prefix: str, batch: int) -> tuple[int, int]:
    def variable(quantization: Quantization | None, name: str, width: int) -> int:
        operand = Operand.holding(quantization, f"{prefix}/{name}", (batch, width))
        return draft.add(replace(operand, variable=True))

    state = variable(cell.formats.state if cell.formats else None, "state", cell.outputs)
    if cell.kind != "lstm":
        return state, ABSENT
    return state, variable(cell.formats.cell if cell.formats else None, "cell", cell.units)


def _intermediates(draft: Draft, cell: Cell, prefix: str) -> tuple[int, ...]:
    formats = cell.formats
    if formats is None:
        return ()
    # With layer norm, LiteRT wants a scale even for the input gate that CIFG leaves out.
    spare = formats.sums.get("forget_gate") if cell.layer_norm else None
    scales = {f"{gate}_sum": formats.sums.get(gate, spare) for gate in GATES["lstm"]}
    scales["hidden"] = formats.hidden or formats.state
    # A scale of zero stands for an intermediate that the converter left in float.
    return tuple(
        draft.add(Operand.holding(q if q and q.scale else None, f"{prefix}/{name}", (0,)))
        for name, q in scales.items()
    )


def _options(form: Form, layer: Layer) -> Any:
    cell, origin = layer.cells[0], layer.origin
    activation = cell.gates["candidate" if cell.kind == "lstm" else "output"].activation
    if activation not in ACTIVATIONS:
        raise UnsupportedError(f"{origin.operator} has no {activation} activation")
    fields = {
        "fusedActivationFunction": ACTIVATIONS.index(activation),
        "cellClip": cell.cell_clip,
        "projClip": cell.projection_clip,
        "timeMajor": origin.time_major,
        "mergeOutputs": origin.merged_outputs,
        "asymmetricQuantizeInputs": origin.asymmetric_inputs,
    }
    known = vars(options(form.options))
    return options(form.options, **{name: fields[name] for name in fields if name in known})


def _version(layer: Layer) -> int:
    """The operator's version, which tells old runtimes that they lack its kernel."""
    if layer.precision == "int16x8" and layer.origin.operator == SEQUENCE_LSTM:
        return 5
    if layer.precision != "hybrid":
        return 1
    if layer.origin.operator == "LSTM":
        return 4 if layer.origin.asymmetric_inputs else 3
    return 3 if layer.origin.asymmetric_inputs else 2
