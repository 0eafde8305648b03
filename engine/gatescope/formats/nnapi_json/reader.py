"""Opens an operator description as a model that brings its own input."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from gatescope.errors import ModelError, parsing
from gatescope.formats.nnapi_json import operands as names
from gatescope.formats.nnapi_json.graph import Frame, OperatorGraph
from gatescope.formats.nnapi_json.rules import Operands, checked_precision
from gatescope.formats.nnapi_json.schema import Description, decode
from gatescope.graph.model import Model
from gatescope.layers import Cell, Gate, IntegerFormats, Layer, Origin, Quantization, State, Tensor
from gatescope.layers.activation import SIGMOID, TANH
from gatescope.layers.validation import validate
from gatescope.util.files import content_of, size_of

MAX_BYTES = 1 << 28  # numbers as text take many times their size to parse

_SCRATCH_NOTE = (
    "NNAPI leaves the scratch buffer's content open; here it holds the gates i, g, f, o."
)

Tensors = Mapping[str, Tensor]


def read(file: Path | bytes, assume: Mapping[str, str]) -> Model:
    if (size := size_of(file)) > MAX_BYTES:
        raise ModelError(f"it has {size:,} bytes; an operator description may have {MAX_BYTES:,}")
    with parsing(ModelError):
        text = content_of(file).decode("utf-8-sig")
    return model_of(decode(text))


def model_of(description: Description) -> Model:
    op, operands = description.op, _named_inputs(description)
    precision = checked_precision(description, operands)
    tensors = {name: operand.tensor() for name, operand in operands.items()}
    merged = bool(_scalar(tensors, "merge_outputs", 1))
    outputs = _output_names(description, merged)
    axes = "bf" if names.is_single_step(op) else "tbf" if _scalar(tensors, "time_major") else "btf"
    cells = tuple(_cell(description, tensors, prefix) for prefix in names.prefixes_of(op))
    initial = tuple(_state(description, tensors, prefix) for prefix in names.prefixes_of(op))
    as_sequence = description.time_major is not None
    origin = Origin(
        format="operator",
        operator=f"UNIDIRECTIONAL_SEQUENCE_{cells[0].kind.upper()}" if as_sequence else op,
        runtime=description.runtime or ("armnn" if "Arm NN" in description.source else "nnapi"),
        single_step=axes == "bf" and not as_sequence,
        time_major=axes == "tbf" or bool(description.time_major),
        batch=len(initial[0].output.data) if initial[0].output.shape else 0,
        merged_outputs=merged,
        state_outputs=axes != "bf" and outputs[-1].endswith("_out"),
        asymmetric_inputs=description.asymmetric_inputs,
        operands=len(description.inputs),
        intermediates=5 if op == "QUANTIZED_LSTM" else 0,
    )
    layer = Layer(0, op, cells, precision, origin)
    validate(layer)
    given: Tensors = {name: tensors[name] for name in ("input", "aux_input") if name in tensors}
    _check_shapes(description, layer, axes, given, initial)
    widths = {name: tensor.shape[-1] for name, tensor in given.items()}
    graph = OperatorGraph(Frame(layer, axes, initial, widths, outputs))
    notes = tuple(filter(None, (description.note, _SCRATCH_NOTE * (op == "LSTM"))))
    own_input = {name: tensor.data for name, tensor in given.items()}
    return Model(None, "operator", (layer,), graph, notes=notes, own_input=own_input)


def _named_inputs(description: Description) -> Operands:
    """The operands that are present. NNAPI also omits one by giving it no elements."""
    expected, count = names.INPUTS[description.op], len(description.inputs)
    if count != len(expected) and (description.op, count) != ("LSTM", names.SHORT_LSTM):
        short = f"{names.SHORT_LSTM} or " * (description.op == "LSTM")
        raise ModelError(f"{description.op} takes {short}{len(expected)} inputs, not {count}")
    pairs = zip(expected, description.inputs, strict=False)
    return {
        name: replace(operand, name=operand.name or name)
        for name, operand in pairs
        if operand is not None and 0 not in operand.shape
    }


def _output_names(description: Description, merged: bool) -> list[str]:
    forms = [names.output_names(description.op, merged, states) for states in (False, True)]
    for form in forms:
        if len(form) == len(description.outputs):
            return form
    counts = " or ".join(dict.fromkeys(str(len(form)) for form in forms))
    raise ModelError(f"this {description.op} has {counts} outputs, not {len(description.outputs)}")


def _scalar(tensors: Tensors, name: str, default: float = 0) -> float:
    if name not in tensors:
        return default
    if tensors[name].data.size != 1:
        raise ModelError(f"operand '{name}' must be a single number")
    return float(tensors[name].data.item())


def _cell(description: Description, tensors: Tensors, prefix: str) -> Cell:
    kind, activation = names.kind_of(description.op), TANH
    if "activation" in tensors:
        code = int(_scalar(tensors, "activation"))
        if code not in names.ACTIVATIONS:
            known = ", ".join(map(str, names.ACTIVATIONS))
            raise ModelError(f"operand 'activation' is {code}; the codes are {known}")
        activation = names.ACTIVATIONS[code]
    gates = {}
    for gate, roles in names.WEIGHTS[kind].items():
        found = {
            role: tensors[prefix + name] for role, name in roles.items() if prefix + name in tensors
        }
        if "input_weights" in found:
            function = SIGMOID if gate.endswith("_gate") else activation
            gates[gate] = Gate(activation=function, **found)
    has_aux_weights = any(gate.aux_weights for gate in gates.values())
    return Cell(
        kind,
        gates,
        reverse=prefix == "bw_",
        cell_activation=activation if kind == "lstm" else TANH,
        projection=tensors.get(f"{prefix}projection_weights"),
        projection_bias=tensors.get(f"{prefix}projection_bias"),
        cell_clip=_scalar(tensors, "cell_clip"),
        projection_clip=_scalar(tensors, "projection_clip"),
        reads_aux=prefix == "bw_" and "aux_input" in tensors and not has_aux_weights,
        formats=_formats(description, tensors) if description.op.startswith("QUANTIZED") else None,
    )


def _formats(description: Description, tensors: Tensors) -> IntegerFormats:
    x, state, cell = (
        tensors[n].quantization for n in ("input", "output_state_in", "cell_state_in")
    )
    output = description.outputs[-1].quantization
    assert isinstance(x, Quantization)
    assert isinstance(state, Quantization)
    assert isinstance(cell, Quantization)
    if output is None or output.dtype != state.dtype:
        raise ModelError("operand 'output' must have the type of 'output_state_in'")
    if description.op == "QUANTIZED_16BIT_LSTM":
        return IntegerFormats(x, state, output, cell)
    hidden = Quantization(
        _scalar(tensors, "hidden_state_scale"),
        int(_scalar(tensors, "hidden_state_zero_point")),
        bits=x.bits,
    )
    sums = {
        g: Quantization(_scalar(tensors, name), bits=16) for g, name in names.SUM_SCALES.items()
    }
    return IntegerFormats(x, state, output, cell, hidden, sums)


def _state(description: Description, tensors: Tensors, prefix: str) -> State:
    return State(*(tensors[f"{prefix}{s}_in"] for s in names.STATES[names.kind_of(description.op)]))


def _check_shapes(
    description: Description, layer: Layer, axes: str, given: Tensors, initial: tuple[State, ...]
) -> None:
    """Those of the inputs and states, which NNAPI itself does not always check."""

    def check(tensor: Tensor | None, *wanted: int | None) -> None:
        if tensor is not None and tensor.shape != wanted:
            raise ModelError(
                f"operand '{tensor.name}' has the shape {list(tensor.shape)}; "
                f"expected {list(wanted)}"
            )

    x, backward = given["input"], layer.cells[-1]
    if description.steps is not None and axes != "bf":
        raise ModelError(f"'steps' belongs to single-step operations, not to {description.op}")
    axes = axes if description.steps is None else "tbf"
    if x.data.ndim != len(axes):
        raise ModelError(
            f"operand '{x.name}' has the shape {list(x.shape)}; expected {len(axes)} axes"
        )
    leading = x.shape[:-1] if description.steps is None else (description.steps, x.shape[1])
    for cell, state in zip(layer.cells, initial, strict=True):
        check(given.get("aux_input") if cell.reads_aux else x, *leading, cell.inputs)
        check(state.output, x.shape[axes.index("b")], cell.outputs)
        check(state.cell, x.shape[axes.index("b")], cell.units)
        if cell.aux_inputs:
            check(given["aux_input"], *leading, cell.aux_inputs)
    if layer.kind == "lstm" and backward.aux_inputs:
        check(backward.gates["output_gate"].aux_weights, backward.units, backward.inputs)
