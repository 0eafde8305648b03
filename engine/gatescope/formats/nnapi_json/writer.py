"""Describes a layer, with an input for it, as the nearest NNAPI operation."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.nnapi_json import operands as names
from gatescope.formats.nnapi_json.rules import type_of
from gatescope.formats.nnapi_json.schema import VERSION, Description, JsonOperand, Operation
from gatescope.layers import Cell, Layer, Precision, Quantization, Runtime, State, Tensor
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.layers.trace import Feed
from gatescope.runtimes import fused

_Value = Tensor | float | None


def operand(name: str, value: Tensor | float, precision: Precision) -> JsonOperand:
    """An operand with the type that its name has at this precision."""
    tensor = value if isinstance(value, Tensor) else Tensor(np.array(value))
    quantization = tensor.quantization or Quantization(0.0)
    if not isinstance(quantization, Quantization):
        raise UnsupportedError(
            f"an operator description cannot hold the per-channel scales of {name}"
        )
    shape, stored = list(tensor.shape), JsonOperand(type_of(name, precision), [])
    data = tensor.data.astype(stored.dtype).ravel().tolist()
    return JsonOperand(stored.type, shape, name, quantization.scale, quantization.zero_point, data)


def describe(layer: Layer, runtime: Runtime, feed: Feed) -> Description:
    """The outputs have their formats, but no shapes or data yet."""
    op, cell = _operation(layer), layer.cells[0]
    stepwise = names.is_single_step(op)
    time_major = stepwise or layer.origin.time_major
    # Two operators may have become one here, and LiteRT's cannot merge a batch-major output.
    is_new = layer.bidirectional and not fused.is_bidirectional_operator(layer)
    formats, merged = cell.formats, layer.origin.merged_outputs and not is_new
    values: dict[str, _Value] = {
        "activation": _activation_code(cell),
        "cell_clip": cell.cell_clip,
        "projection_clip": cell.projection_clip,
        "time_major": time_major,
        "merge_outputs": merged,
    }
    for name, given in (("input", feed.input), ("aux_input", feed.aux)):
        encoded = given and _encoded(given, formats.input if formats else None)
        values[name] = encoded and (encoded.swapped(0, 1) if time_major else encoded)
    states = feed.state or (None,) * len(layer.cells)
    for prefix, each, state in zip(names.prefixes_of(op), layer.cells, states, strict=True):
        own = _weights(each) | _states(each, state, feed.batch)
        values |= {prefix + name: value for name, value in own.items()}
    if op == "QUANTIZED_LSTM":
        values |= _scales(layer)
    listed = names.INPUTS[op]
    if op == "LSTM" and not cell.layer_norm:
        listed = listed[: names.SHORT_LSTM]
    inputs = [
        None if (value := values.get(name)) is None else operand(name, value, layer.precision)
        for name in listed
    ]
    if op == "UNIDIRECTIONAL_SEQUENCE_RNN":  # the one place where NNAPI takes an integer for it
        inputs[-1] = JsonOperand("INT32", [], "time_major", data=[int(time_major)])
    no_data = Tensor(np.zeros(0), formats.output if formats else None)
    outputs = names.output_names(op, merged, layer.origin.state_outputs)
    return Description(
        op,
        inputs,
        [operand(name, no_data, layer.precision) for name in outputs],
        steps=feed.steps if stepwise else None,
        version=VERSION,
        runtime=runtime,
        asymmetric_inputs=layer.precision == "hybrid" and layer.origin.asymmetric_inputs,
        time_major=layer.origin.time_major if stepwise and not layer.origin.single_step else None,
    )


def _operation(layer: Layer) -> Operation:
    cell, is_integer = layer.cells[0], layer.cells[0].formats is not None
    problem = fused.foreign_feature(cell)
    is_onnx_hybrid = layer.origin.operator == "DynamicQuantizeLSTM" and layer.precision == "hybrid"
    if layer.precision in ("simulated", "portable") or layer.own_operators or is_onnx_hybrid:
        problem = "this layer's arithmetic; choose the precision float32 or int8"
    elif cell.reverse or (is_integer and layer.bidirectional):
        problem = "a backward layer of this kind"
    if problem:
        raise UnsupportedError(f"{layer.id}: NNAPI has no operation for {problem}")
    if is_integer:
        return "QUANTIZED_16BIT_LSTM" if layer.precision == "uint8" else "QUANTIZED_LSTM"
    form = "BIDIRECTIONAL_SEQUENCE_" if layer.bidirectional else "UNIDIRECTIONAL_SEQUENCE_"
    return cast(Operation, ("" if layer.origin.single_step else form) + layer.kind.upper())


def _activation_code(cell: Cell) -> int:
    activation = fused.activation_of(cell)
    for code, known in names.ACTIVATIONS.items():
        if known == activation:
            return code
    raise UnsupportedError(f"NNAPI has no code for the activation {activation}")


def _encoded(tensor: Tensor, quantization: Quantization | None) -> Tensor:
    return Tensor(tensor.encoded(quantization), quantization)


def _weights(cell: Cell) -> dict[str, _Value]:
    named: Mapping[str, Mapping[str, str]] = names.WEIGHTS[cell.kind]  # type: ignore[assignment]
    return {
        f"projection_{role}" if gate == "projection" else named[gate][role]: tensor
        for gate, role, tensor in cell.tensors()
    }


def _states(cell: Cell, state: State | None, batch: int) -> dict[str, _Value]:
    zeros = (Tensor(np.zeros((batch, width), np.float32)) for width in (cell.outputs, cell.units))
    given = (state.output, state.cell) if state else (None, None)
    formats = (cell.formats.state, cell.formats.cell) if cell.formats else (None, None)
    return {
        f"{name}_in": _encoded(tensor or zero, quantization)
        for name, tensor, zero, quantization in zip(
            names.STATES[cell.kind], given, zeros, formats, strict=False
        )
    }


def _scales(layer: Layer) -> dict[str, _Value]:
    cell = layer.cells[0]
    assert cell.formats is not None
    hidden = cell.formats.hidden or cell.formats.state
    # Without layer norm a .tflite file's intermediates are not read: the sums are Q3.12.
    sums = cell.formats.sums if cell.layer_norm or layer.origin.format == "operator" else {}
    scales: dict[str, _Value] = {
        name: sums.get(gate, GATE_SUM_FORMAT).scale for gate, name in names.SUM_SCALES.items()
    }
    return scales | {
        "hidden_state_scale": hidden.scale,
        "hidden_state_zero_point": hidden.zero_point,
    }
