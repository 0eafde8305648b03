"""Reads LSTM, GRU, RNN and DynamicQuantizeLSTM nodes as layers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto

from gatescope.errors import HostError, ModelError, UnsupportedError
from gatescope.formats.onnx.file import OnnxFile
from gatescope.formats.onnx.nodes import nested
from gatescope.formats.onnx.operators import ACTIVATIONS, GATE_ORDER, KINDS
from gatescope.graph.cut import Cut, Link
from gatescope.graph.structure import ABSENT, Operator
from gatescope.layers import (
    Activation,
    Array,
    Cell,
    Gate,
    Kind,
    Layer,
    Origin,
    Precision,
    Quantization,
    Tensor,
    VaryingQuantization,
)
from gatescope.layers.activation import TANH

OPERANDS = (
    *("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"),
    *("W_scale", "W_zero_point", "R_scale", "R_zero_point"),
)
FLOAT_OPERANDS = ("W", "R", "B", "P")
SCALE_OPERANDS = OPERANDS[-4:]
REVERSED = {b"forward": (False,), b"reverse": (True,), b"bidirectional": (False, True)}
DEFAULT_ACTIVATIONS: dict[Kind, list[bytes]] = {
    "lstm": [b"Sigmoid", b"Tanh", b"Tanh"],
    "gru": [b"Sigmoid", b"Tanh"],
    "rnn": [b"Tanh"],
}
_COMMON_ATTRIBUTES = {
    "activations": AttributeProto.STRINGS,
    "activation_alpha": AttributeProto.FLOATS,
    "activation_beta": AttributeProto.FLOATS,
    "clip": AttributeProto.FLOAT,
    "direction": AttributeProto.STRING,
    "hidden_size": AttributeProto.INT,
    "layout": AttributeProto.INT,
    "output_sequence": AttributeProto.INT,  # before opset 7: whether Y may be left out
}
#: The attributes that are reproduced, with their types.
ATTRIBUTES = {
    "lstm": _COMMON_ATTRIBUTES | {"input_forget": AttributeProto.INT},
    "gru": _COMMON_ATTRIBUTES | {"linear_before_reset": AttributeProto.INT},
    "rnn": _COMMON_ATTRIBUTES,
}

#: Gives the values of constants, which exporters may leave for the runtime to compute.
Evaluate = Callable[[Sequence[int]], Mapping[int, Array]]


def is_fused(node: NodeProto) -> bool:
    domains = ("com.microsoft",) if node.op_type == "DynamicQuantizeLSTM" else ("", "ai.onnx")
    return node.op_type in KINDS and node.domain in domains


def fused_cuts(file: OnnxFile, evaluate: Evaluate) -> tuple[list[Cut], list[str]]:
    """A cut for each recurrent node, and a note on each that cannot be read."""
    cuts, notes = [], []
    for position, operator in enumerate(file.main.operators):
        node = operator.source
        if not is_fused(node):
            if inner := sorted({each.op_type for each in nested([node]) if is_fused(each)}):
                notes.append(
                    f"{', '.join(inner)} nodes inside a {node.op_type} node are not shown."
                )
            continue
        name = node.name or next(filter(None, node.output), node.op_type)
        try:
            layer = _layer(operator, name, file, evaluate)
        except (UnsupportedError, HostError) as error:
            notes.append(f"The {node.op_type} node '{name}' is not shown: {error}.")
        except ModelError as error:
            raise ModelError(f"{node.op_type} node '{name}': {error}") from error
        else:
            cuts.append(Cut(layer, frozenset({position}), *_links(operator, layer)))
    return cuts, notes


def _links(operator: Operator, layer: Layer) -> tuple[tuple[Link, ...], tuple[Link, ...]]:
    """What a node reads and writes, apart from its weights."""
    x, y, state = ("tbf", "tdbf", "dbf") if layer.origin.time_major else ("btf", "btdf", "bdf")
    given = dict(zip(OPERANDS, (*operator.inputs, *[ABSENT] * len(OPERANDS)), strict=False))
    steps, last, last_cell = (*operator.outputs, ABSENT, ABSENT, ABSENT)[:3]
    reads = [
        Link(given["X"], x),
        Link(given["sequence_lens"], "b", "lengths"),
        Link(given["initial_h"], state, "output"),
    ]
    writes = [Link(steps, y, "output"), Link(last, state, "state")]
    if layer.kind == "lstm":
        reads.append(Link(given["initial_c"], state, "cell"))
        writes.append(Link(last_cell, state, "cell"))
    present = (tuple(link for link in links if link.tensor != ABSENT) for links in (reads, writes))
    return next(present), next(present)


def _layer(operator: Operator, name: str, file: OnnxFile, evaluate: Evaluate) -> Layer:
    options, node = vars(operator.options), operator.source
    operands = {role: t for role, t in zip(OPERANDS, operator.inputs, strict=False) if t != ABSENT}
    quantized = node.op_type == "DynamicQuantizeLSTM"
    for role in ("X", "W", "R", *(SCALE_OPERANDS if quantized else ())):
        if role not in operands:
            raise ModelError(f"its input {role} is missing")
    _check_node(node, options)
    weights = _weights(operands, file, evaluate)
    layout = options.get("layout", 0)
    precision: Precision = "float16" if weights["W"].data.dtype == np.float16 else "float32"
    origin = Origin(
        "onnx",
        node.op_type,
        "onnxruntime",
        time_major=not layout,
        asymmetric_inputs=quantized,
        operands=len(node.input),
        notes=_notes(weights["W"].data, layout, quantized),
    )
    if quantized:
        precision = "hybrid"
        weights |= {role: _quantized(role, weights) for role in ("W", "R")}
    cells = _cells(KINDS[node.op_type], weights, options)
    return Layer(0, name, cells, precision, origin)


def _check_node(node: NodeProto, options: Mapping[str, Any]) -> None:
    kind = KINDS[node.op_type]
    for attribute in node.attribute:
        if attribute.name not in ATTRIBUTES[kind]:
            raise UnsupportedError(f"its attribute '{attribute.name}' is not known")
        if attribute.type != (expected := ATTRIBUTES[kind][attribute.name]):
            type_name = AttributeProto.AttributeType.Name(expected)
            raise ModelError(f"its attribute '{attribute.name}' must be of the type {type_name}")
    if options.get("layout", 0) not in (0, 1):
        raise ModelError(f"its layout is {options['layout']}; it must be 0 or 1")
    last = {"LSTM": "P", "DynamicQuantizeLSTM": OPERANDS[-1]}.get(node.op_type, "initial_h")
    if extra := list(filter(None, node.input[OPERANDS.index(last) + 1 :])):
        raise ModelError(f"it has the input '{extra[0]}' after {last}, which is its last")


def _notes(weights: Array, layout: int, quantized: bool) -> tuple[str, ...]:
    notes = []
    if quantized:
        notes.append(
            "Its input is quantized with one scale for a whole call, so a part of a call that is "
            "run on its own differs by rounding noise."
        )
        notes.append(
            "ONNX Runtime's sums saturate on x86 processors without VNNI, so results can differ "
            "between processors by a few hundredths. Quantizing with reduce_range=True avoids it."
        )
    if weights.dtype == np.float64:
        notes.append("The file is in double precision; the layer is computed in float32.")
    if layout:
        notes.append("ONNX Runtime refuses layout=1; the layer is computed as with layout=0.")
    return tuple(notes)


def _weights(operands: Mapping[str, int], file: OnnxFile, evaluate: Evaluate) -> dict[str, Tensor]:
    main, roles = file.main, (*FLOAT_OPERANDS, *SCALE_OPERANDS)
    tensors = {role: operands[role] for role in roles if role in operands}
    for role, tensor in tensors.items():
        operand = main.operands[tensor]
        if tensor in file.varying or (operand.data is None and tensor not in main.producers):
            raise UnsupportedError(f"its {role}, '{operand.name}', is not stored in the file")
    arrays = evaluate(list(tensors.values()))
    return {role: Tensor(arrays[t], name=main.operands[t].name) for role, t in tensors.items()}


def _quantized(role: str, weights: Mapping[str, Tensor]) -> Tensor:
    """DynamicQuantizeLSTM's matrices are transposed, with a scale a direction or a row."""
    codes = weights[role].data
    scale, zero_point = weights[f"{role}_scale"].data, weights[f"{role}_zero_point"].data
    if codes.ndim != 3 or codes.dtype not in (np.int8, np.uint8):
        raise ModelError(f"{role} must have three axes of 8-bit integers")
    if {scale.shape, zero_point.shape} - {codes.shape[:1], codes.shape[::2]}:
        raise ModelError(f"the scale or zero point of {role} has the wrong shape")
    quantization = VaryingQuantization(
        scale.reshape(len(codes), -1, 1).astype(np.float32),
        zero_point.reshape(len(codes), -1, 1).astype(np.int32),
        signed=codes.dtype == np.int8,
    )
    return Tensor(codes.swapaxes(1, 2), quantization, weights[role].name)


def _cells(kind: Kind, weights: dict[str, Tensor], options: Mapping[str, Any]) -> tuple[Cell, ...]:
    direction = options.get("direction", b"forward")
    if direction not in REVERSED:
        raise ModelError(f"its direction is {direction!r}; it must be forward, reverse or both")
    directions = len(REVERSED[direction])
    units = options.get("hidden_size") or (weights["R"].shape or (0,))[-1]
    rows = len(GATE_ORDER[kind]) * units
    _check_shapes(weights, directions, rows, units)
    weights.setdefault("B", Tensor(np.zeros((directions, 2 * rows), np.float32)))
    activations = _activations(kind, directions, options)
    reset_after = kind != "gru" or bool(options.get("linear_before_reset", 0))
    clip = float(options.get("clip", 0.0))
    cells = []
    for k, reverse in enumerate(REVERSED[direction]):
        own = {role: tensor[k] for role, tensor in weights.items() if role in FLOAT_OPERANDS}
        gates = _gates(kind, own, activations[k], kind == "gru" and reset_after)
        if kind == "lstm" and options.get("input_forget"):
            del gates["forget_gate"]
        final = activations[k][2] if kind == "lstm" else TANH
        cells.append(Cell(kind, gates, reverse, final, sum_clip=clip, reset_after=reset_after))
    return tuple(cells)


def _check_shapes(weights: Mapping[str, Tensor], directions: int, rows: int, units: int) -> None:
    expected = {
        "W": (directions, rows, (weights["W"].shape or (0,))[-1]),
        "R": (directions, rows, units),
        "B": (directions, 2 * rows),
        "P": (directions, 3 * units),
    }
    for role, shape in expected.items():
        if (tensor := weights.get(role)) is None:
            continue
        if tensor.shape != shape:
            raise ModelError(
                f"tensor '{tensor.name}' ({role}) has shape {list(tensor.shape)}; "
                f"expected {list(shape)}"
            )
        if tensor.quantization is None and tensor.data.dtype.kind in "iubOc":
            raise ModelError(f"tensor '{tensor.name}' ({role}) is {tensor.data.dtype}, not float")


def _gates(
    kind: Kind, weights: Mapping[str, Tensor], activations: Sequence[Activation], inner_bias: bool
) -> dict[str, Gate]:
    order = GATE_ORDER[kind]
    units = weights["R"].shape[1]
    biases = weights["B"].real.reshape(2, len(order), units)
    gates = {}
    for k, name in enumerate(order):
        rows = slice(k * units, (k + 1) * units)
        is_candidate = name == "candidate"
        apart = inner_bias and is_candidate
        gates[name] = Gate(
            input_weights=_stored(weights["W"][rows]),
            recurrent_weights=_stored(weights["R"][rows]),
            bias=Tensor(biases[0, k] if apart else biases[:, k].sum(0), name=weights["B"].name),
            activation=activations[is_candidate],
            peephole=_stored(weights["P"][rows]) if "P" in weights and not is_candidate else None,
            recurrent_bias=Tensor(biases[1, k], name=weights["B"].name) if apart else None,
        )
    return gates


def _stored(tensor: Tensor) -> Tensor:
    """One gate's weights, contiguous, and with a single scale if its rows share one."""
    quantization = tensor.quantization
    if not isinstance(quantization, VaryingQuantization):
        data = tensor.data if tensor.data.dtype == np.float16 else tensor.real
        return Tensor(np.ascontiguousarray(data), name=tensor.name)
    scale, zero_point = quantization.scale[:, :1], quantization.zero_point[:, :1]
    signed = quantization.signed
    quantization = VaryingQuantization(scale, zero_point, signed=signed)
    if scale.size and (scale == scale[0]).all() and (zero_point == zero_point[0]).all():
        quantization = Quantization(scale[0, 0], zero_point[0, 0], signed=signed)
    return Tensor(np.ascontiguousarray(tensor.data), quantization, tensor.name)


def _activations(kind: Kind, directions: int, options: Mapping[str, Any]) -> list[list[Activation]]:
    """For each direction: the gates', the candidate's, and an LSTM's last."""
    each = len(DEFAULT_ACTIVATIONS[kind])
    names = options.get("activations") or DEFAULT_ACTIVATIONS[kind] * directions
    if kind == "rnn":
        names = names[:directions]  # the operator's own default lists two
    if len(names) != each * directions:
        raise ModelError(f"it lists {len(names)} activations; expected {each * directions}")
    known = {name.lower().encode(): entry for name, entry in ACTIVATIONS.items()}
    # Each activation takes the next alpha and beta only if it has a use for them.
    given = iter(options.get("activation_alpha", ())), iter(options.get("activation_beta", ()))
    found = []
    for name in names:
        if name.lower() not in known:
            raise ModelError(f"it has the unknown activation {name!r}")
        function, defaults = known[name.lower()]
        found.append(Activation(function, *map(next, given, defaults)))
    return [found[k * each : (k + 1) * each] for k in range(directions)]
