"""A layer as a .tflite file of its own, or as operators in a larger graph."""

from dataclasses import replace

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import Signature, TfliteFile, options
from gatescope.formats.tflite.operands import BASIC_OPERANDS, FORMS, SEQUENCE_LSTM, SEQUENCE_RNN
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.write_operator import write_basic, write_operator
from gatescope.graph.structure import ABSENT, Draft, Operand
from gatescope.layers import Cell, Layer, Quantization


def write_layer(layer: Layer, batch: int = 1, steps: int = 1) -> bytes:
    """A one-layer model. `layer.origin` chooses the operator, the layout and their options.

    An origin without a fused operator gets the sequence operator, once for each direction, and
    a uint8 layer gets the BASIC kernel. One-step operators take [batch, features].
    """
    return pack(layer_file(layer, batch, steps))


def layer_file(layer: Layer, batch: int, steps: int) -> TfliteFile:
    layer = with_fused_origin(layer)
    origin, first, last = layer.origin, layer.cells[0], layer.cells[-1]
    leading = (steps, batch) if origin.time_major else (batch, steps)
    leading_shape = (batch,) if origin.single_step else leading
    draft = Draft()

    def port(name: str, quantization: Quantization | None, width: int) -> int:
        return draft.add(Operand.holding(quantization, name, (*leading_shape, width)))

    inputs = {"input": port("input", first.formats.input if first.formats else None, layer.inputs)}
    if aux_width := last.inputs if last.reads_aux else last.aux_inputs:
        inputs["aux"] = port("aux", None, aux_width)
    x = inputs["input"]
    if len(FORMS[origin.operator].directions) == 2:
        widths = [layer.outputs] if origin.merged_outputs else [first.outputs, last.outputs]
        names = ("output", "backward_output")
        outputs = {name: port(name, None, n) for name, n in zip(names, widths, strict=False)}
        write_operator(draft, layer, x, list(outputs.values()), inputs.get("aux", ABSENT))
    else:
        parts = [write_direction(draft, layer, cell, x) for cell in layer.cells]
        y = join_directions(draft, parts)
        draft.operands[y] = replace(draft.operands[y], name="output")
        outputs = {"output": y}
    main = draft.finish(inputs.values(), outputs.values())
    return TfliteFile((main,), (Signature("serving_default", 0, inputs, outputs),))


def with_fused_origin(layer: Layer) -> Layer:
    """The layer with an origin that names the fused operator to write."""
    if layer.kind == "gru":
        raise UnsupportedError("LiteRT has no fused GRU operator")
    origin = layer.origin
    # ONNX's sequence operators are named as LiteRT's one-step operators are.
    fused = origin.operator in FORMS and origin.format in ("tflite", "operator", "built")
    if layer.precision == "uint8":
        origin = replace(origin, operator="LSTM", operands=BASIC_OPERANDS)
    elif not fused:
        origin = replace(origin, operator=SEQUENCE_LSTM if layer.kind == "lstm" else SEQUENCE_RNN)
    single_step = FORMS[origin.operator].single_step
    return replace(layer, origin=replace(origin, single_step=single_step, spelled_out=False))


def write_cell(draft: Draft, layer: Layer, cell: Cell, x: int) -> int:
    """Add one cell's operator, which steps through `x` first to last, and return its output."""
    name = f"{layer.id}/{'backward/' if cell.reverse else ''}output"
    shape = (*draft.operands[x].shape[:-1], cell.outputs)
    output = draft.add(Operand.holding(cell.formats.output if cell.formats else None, name, shape))
    alone = replace(layer, cells=(cell,))
    if layer.origin.operator == "LSTM" and layer.origin.operands == BASIC_OPERANDS:
        write_basic(draft, alone, x, output)
    else:
        write_operator(draft, alone, x, [output])
    return output


def write_direction(draft: Draft, layer: Layer, cell: Cell, x: int) -> int:
    """Add one cell, with its input and its output both in input order."""
    if not cell.reverse or layer.origin.single_step:
        return write_cell(draft, layer, cell, x)
    axis = 0 if layer.origin.time_major else 1
    return reverse(draft, write_cell(draft, layer, cell, reverse(draft, x, axis)), axis)


def reverse(draft: Draft, tensor: int, axis: int) -> int:
    axes = draft.indices(f"{draft.operands[tensor].name}/time_axis", [axis])
    return draft.apply("REVERSE_V2", [tensor, axes], draft.like(tensor, "reversed"))


def join_directions(draft: Draft, parts: list[int]) -> int:
    if len(parts) == 1:
        return parts[0]
    first, second = (draft.operands[part] for part in parts)
    if first.quantization != second.quantization:
        requantized = draft.like(parts[0], "backward", second.shape)
        parts = [parts[0], draft.apply("QUANTIZE", [parts[1]], requantized)]
    shape = (*first.shape[:-1], first.shape[-1] + second.shape[-1])
    table = options("ConcatenationOptions", axis=len(shape) - 1)
    return draft.apply("CONCATENATION", parts, draft.like(parts[0], "joined", shape), table)
