"""The constants and scales of a fused recurrent operator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.errors import ModelError, UnsupportedError
from gatescope.formats.tflite.operands import Direction
from gatescope.graph.structure import ABSENT, Graph, Operand, Operator
from gatescope.layers import (
    GATES,
    Activation,
    Cell,
    Gate,
    IntegerFormats,
    Precision,
    Quantization,
    Tensor,
)

Named = Mapping[tuple[str, str], Tensor]


@dataclass(frozen=True)
class Weights:
    subgraph: Graph
    operator: Operator
    x: Operand  # the operator's input

    def at(self, position: int) -> Tensor | None:
        """The constant at an operand position, as the kernel sees it."""
        index = self.operator.input(position)
        if index == ABSENT:
            return None
        operand, tensor = self.subgraph.operands[index], self.subgraph.constant(index)
        if tensor is None and operand.size == 0:  # an old way to leave an operand out
            return None
        if tensor is None:
            raise UnsupportedError(
                f"tensor '{operand.name}' (operand {position} of {self.operator.name}) is not a "
                "plain constant; sparse, 4-bit and computed weights are not read"
            )
        if operand.type == "FLOAT32" and tensor.quantization is not None:
            return Tensor(tensor.real, name=tensor.name)
        if self.x.type == "FLOAT32" and operand.type == "UINT8" and operand.format is not None:
            # Old hybrid files call their int8 weights uint8.
            return Tensor(
                tensor.data.view(np.int8), Quantization(operand.format.scale), tensor.name
            )
        return tensor

    def of(self, direction: Direction) -> Named:
        found = {key: self.at(position) for key, position in direction.weights.items()}
        return {key: tensor for key, tensor in found.items() if tensor is not None}

    def gate(self, name: str, tensors: Named, activation: Activation) -> Gate:
        own = {role: tensor for (gate, role), tensor in tensors.items() if gate == name}
        for role in ("input_weights", "recurrent_weights", "bias"):
            if role not in own:
                present = f", though '{next(iter(own.values())).name}' is present" if own else ""
                words = f"{name} {role}".replace("_", " ")
                raise ModelError(f"{self.operator.name}: the {words} tensor is missing{present}")
        recurrent = own["recurrent_weights"]
        if recurrent.data.ndim == 1 and recurrent.shape == own["input_weights"].shape[:1]:
            if recurrent.quantization is not None:
                raise UnsupportedError(
                    f"tensor '{recurrent.name}' holds diagonal recurrent weights, which are "
                    "reproduced in float only"
                )
            own["recurrent_weights"] = replace(recurrent, data=np.diag(recurrent.data))
        return Gate(activation=activation, **own)

    def float_precision(self, cells: Sequence[Cell]) -> Precision:
        """The precision of a layer with float input. The kernels trust all types to agree."""
        tensors = [(role, tensor) for cell in cells for _, role, tensor in cell.tensors()]
        hybrid = tensors[0][1].data.dtype == np.int8
        for role, tensor in tensors:
            quantized = hybrid and (role.endswith("weights") or role == "peephole")
            if quantized:
                fits = tensor.data.dtype == np.int8 and tensor.quantization is not None
            else:
                fits = tensor.data.dtype in (np.float16, np.float32)
            if not fits:
                raise ModelError(
                    f"tensor '{tensor.name}' ({role.replace('_', ' ')}) is {tensor.data.dtype}; "
                    f"expected {'int8 with a scale' if quantized else 'float32'}"
                )
        if hybrid:
            return "hybrid"
        return "float16" if tensors[0][1].data.dtype == np.float16 else "float32"


def integer_formats(cell: Cell, subgraph: Graph, operator: Operator, direction: Direction) -> Cell:
    """The cell with the scales of its signals, if the operator's input is quantized."""
    operands = subgraph.operands
    x = operands[operator.inputs[0]]
    if x.type == "FLOAT32" or direction.cell is None:
        return cell
    _check_integer_types(cell, x)
    state = _format(operands[operator.inputs[direction.state]], "output state", x.type)
    listed = [operands[index] for index in operator.intermediates]
    sums = {
        gate: _intermediate(operand, 16)
        for gate, operand in zip(GATES["lstm"], listed, strict=False)
        if cell.layer_norm or operand.format is not None
    }
    formats = IntegerFormats(
        input=_format(x, "input", x.type),
        state=state,
        output=_format(operands[operator.outputs[0]], "output", x.type),
        cell=_format(operands[operator.inputs[direction.cell]], "cell state", "INT16"),
        hidden=_intermediate(listed[4], state.bits) if len(listed) > 4 else None,
        sums=sums,
    )
    gates = {name: _with_bias_scale(gate, formats) for name, gate in cell.gates.items()}
    return replace(cell, gates=gates, formats=formats)


def _check_integer_types(cell: Cell, x: Operand) -> None:
    for _, role, tensor in cell.tensors():
        if role == "bias":
            expected = ("int64", "int32") if x.type == "INT16" else ("int32",)
        elif role.endswith("weights"):
            expected = ("uint8" if x.type == "UINT8" else "int8",)
        else:
            expected = ("int16",)
        if tensor.data.dtype.name not in expected:
            raise ModelError(
                f"tensor '{tensor.name}' ({role.replace('_', ' ')}) is {tensor.data.dtype}; "
                f"a layer with {x.type.lower()} input needs {expected[0]}"
            )


def _format(operand: Operand, role: str, type_name: str) -> Quantization:
    if operand.type != type_name or operand.format is None:
        raise ModelError(
            f"tensor '{operand.name}' ({role}) must be {type_name.lower()} with one scale"
        )
    return operand.format


def _intermediate(operand: Operand, bits: int) -> Quantization:
    """Runtimes read an intermediate's scale whatever its type, and zero if it has none."""
    record = operand.source and operand.source.quantization
    if record is None or record.scale is None or len(record.scale) != 1:
        return Quantization(0.0, bits=bits)
    zero_point = 0 if record.zeroPoint is None else next(iter(record.zeroPoint), 0)
    return Quantization(record.scale[0], zero_point, bits=bits)


def _with_bias_scale(gate: Gate, formats: IntegerFormats) -> Gate:
    """Runtimes ignore a bias's scale, so a file may omit it. Supply the one that they assume."""
    factor = gate.norm_gain or gate.input_weights
    if gate.bias.quantization is not None or not isinstance(factor.quantization, Quantization):
        return gate
    scale = factor.quantization.scale * (1 / 1024 if gate.norm_gain else formats.input.scale)
    quantization = Quantization(scale, bits=8 * gate.bias.data.itemsize)
    return replace(gate, bias=replace(gate.bias, quantization=quantization))
