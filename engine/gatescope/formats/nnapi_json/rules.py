"""NNAPI's rules on which operands are present, and on their types. `validate` checks shapes."""

from collections.abc import Mapping

import numpy as np

from gatescope.errors import ModelError
from gatescope.formats.nnapi_json.operands import INPUTS, WEIGHTS, kind_of, prefixes_of
from gatescope.formats.nnapi_json.schema import Description, JsonOperand
from gatescope.layers import RUNTIMES, Precision, Quantization

Operands = Mapping[str, JsonOperand]

_OPTIONAL = ("aux_", "cell_to_", "layer_norm", "projection_weights", "projection_bias")
_INPUT_GATE = ("input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias")
_WHOLE_NUMBERS = ("activation", "time_major", "merge_outputs", "hidden_state_zero_point")

_SIGNED, _SYMMETRIC, _WIDE = "QUANT8_ASYMM_SIGNED", "QUANT8_SYMM", "QUANT16_SYMM"
#: The tensor types of each precision's signals, cell, matrices, peepholes, gains and biases.
_TYPES: dict[Precision, tuple[str, ...]] = {
    "float32": ("FLOAT32",) * 6,
    "float16": ("FLOAT16",) * 6,
    "hybrid": ("FLOAT32", "FLOAT32", _SYMMETRIC, _SYMMETRIC, "FLOAT32", "FLOAT32"),
    "int8": (_SIGNED, _WIDE, _SYMMETRIC, _WIDE, _WIDE, "INT32"),
    "int16x8": (_WIDE, _WIDE, _SYMMETRIC, _WIDE, _WIDE, "INT64"),
    "uint8": ("QUANT8_ASYMM", _WIDE, "QUANT8_ASYMM", "", "", "INT32"),
}


def type_of(name: str, precision: Precision) -> str:
    """The type that an operand has at a precision."""
    if name in _WHOLE_NUMBERS:
        return "BOOL" if name in ("time_major", "merge_outputs") else "INT32"
    if name.endswith(("_clip", "_scale")):
        return "FLOAT16" if precision == "float16" else "FLOAT32"
    marks = ("cell_state", "bias", "cell_to_", "layer_norm", "weights")
    signal, cell, matrix, peephole, gain, bias = _TYPES[precision]
    found = (
        t for m, t in zip(marks, (cell, bias, peephole, gain, matrix), strict=True) if m in name
    )
    return f"TENSOR_{next(found, signal)}"


def checked_precision(description: Description, operands: Operands) -> Precision:
    """The layer's precision. Raises `ModelError`, naming the operand, if a rule is broken."""
    _check_presence(description, operands)
    precision = _precision(description, operands)
    for name, operand in operands.items():
        wanted = type_of(name, precision)
        allowed = ("BOOL", "INT32") if wanted == "BOOL" else (wanted,)
        if operand.type not in allowed:
            raise ModelError(
                f"operand '{name}' is {operand.type}, "
                f"but {precision} {description.op} needs {wanted}"
            )
    if precision == "uint8":
        _check_fixed_scales(operands)
    return precision


def _precision(description: Description, operands: Operands) -> Precision:
    # Hybrid and int16x8 layers exist only in files saved for LiteRT or TFLite Micro.
    is_tflite = RUNTIMES[description.runtime or "nnapi"].family in ("litert", "tflm")
    given = operands["input"].type
    if description.op == "QUANTIZED_16BIT_LSTM":
        return "uint8"
    if description.op == "QUANTIZED_LSTM":
        return "int16x8" if is_tflite and given.endswith(_WIDE) else "int8"
    if is_tflite and any(operand.type.endswith(_SYMMETRIC) for operand in operands.values()):
        return "hybrid"
    return "float16" if given == "TENSOR_FLOAT16" else "float32"


def _check_presence(description: Description, operands: Operands) -> None:
    op = description.op
    may_couple = op != "QUANTIZED_16BIT_LSTM"
    for name in INPUTS[op]:
        optional = any(mark in name for mark in _OPTIONAL)
        if (
            name not in operands
            and not optional
            and not (may_couple and name.endswith(_INPUT_GATE))
        ):
            raise ModelError(f"the required operand '{name}' is missing")
    for prefix in prefixes_of(op) if kind_of(op) == "lstm" else ():
        _check_together([prefix + name for name in _INPUT_GATE], operands)
        gain = prefix + WEIGHTS["lstm"]["input_gate"]["norm_gain"]
        if gain in operands and prefix + _INPUT_GATE[0] not in operands:
            raise ModelError(f"operand '{gain}' must be absent with CIFG")
    last_aux = list(WEIGHTS[kind_of(op)].values())[-1]["aux_weights"]
    if any("aux_" in name and name != "aux_input" for name in operands):
        _check_together(["aux_input", f"fw_{last_aux}", f"bw_{last_aux}"], operands)


def _check_together(names: list[str], operands: Operands) -> None:
    absent = [name for name in names if name not in operands]
    if 0 < len(absent) < len(names):
        present = next(name for name in names if name in operands)
        raise ModelError(f"operand '{absent[0]}' is missing, though '{present}' is present")


def _check_fixed_scales(operands: Operands) -> None:
    weights = operands["input_to_output_weights"]
    if not weights.scale > 0:
        raise ModelError("operand 'input_to_output_weights' needs a positive scale")
    for name, operand in operands.items():
        wanted = Quantization(1 / 128, 128)
        if "weights" in name:
            wanted = Quantization(weights.scale, weights.zero_point)
        elif "bias" in name or "cell_state" in name:
            wanted = Quantization(weights.scale / 128 if "bias" in name else 2.0**-11)
        same_scale = np.isclose(operand.scale, wanted.scale, rtol=1e-5, atol=0)
        if not same_scale or operand.zero_point != wanted.zero_point:
            raise ModelError(
                f"operand '{name}' needs the scale {wanted.scale:.9g} and the zero point "
                f"{wanted.zero_point} in QUANTIZED_16BIT_LSTM"
            )
