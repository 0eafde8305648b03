"""What each target accepts. A rule yields its reasons for refusing; the first is shown."""

from collections.abc import Iterator

from gatescope.compatibility.defect import weight_formats
from gatescope.layers import Layer, VaryingQuantization
from gatescope.layers.activation import IDENTITY, RELU, RELU1, RELU6, SIGMOID, SIGN_BIT, TANH
from gatescope.runtimes.fused import (
    CELL_EXPONENTS,
    activation_of,
    cell_exponent,
    is_bidirectional_operator,
)

Reasons = Iterator[str]

_FUSED_ACTIVATIONS = (IDENTITY, RELU, RELU1, RELU6, TANH, SIGMOID, SIGN_BIT)


def _precision(layer: Layer) -> str:
    """A .tflite file's float16 weights are widened before the operator sees them."""
    widened = layer.precision == "float16" and layer.origin.format == "tflite"
    return "float32" if widened else layer.precision


def _only(layer: Layer, *precisions: str) -> Reasons:
    if _precision(layer) not in precisions:
        yield f"It has no {layer.precision} {layer.kind.upper()}."


def _without(layer: Layer, *activations: object) -> Reasons:
    activation = activation_of(layer.cells[0])
    if activation in activations or activation not in _FUSED_ACTIVATIONS:
        yield f"Its {layer.kind.upper()} has no {activation} activation."


def _one_direction(layer: Layer) -> Reasons:
    if is_bidirectional_operator(layer):
        yield "It has no bidirectional operator."


def _one_step(layer: Layer) -> Reasons:
    if not layer.origin.single_step:
        yield "It has no sequence operators; call the single-step one for each step."


def _lstm_only(layer: Layer) -> Reasons:
    if layer.kind == "rnn":
        yield "It has no RNN."


def litert(layer: Layer) -> Reasons:
    yield from _without(layer, SIGMOID)
    cell = layer.cells[-1]
    if (cell.aux_inputs or cell.reads_aux) and cell.layer_norm:
        yield "Its one operator with an auxiliary input has no layer norm."


def tflm(layer: Layer) -> Reasons:
    yield from _without(layer, SIGMOID)


def nnapi_1_3(layer: Layer) -> Reasons:
    yield from _only(layer, "float32", "float16", "int8", "uint8")
    yield from _without(layer, SIGN_BIT)
    if layer.cells[0].formats and not layer.origin.single_step:
        yield "It has no quantized sequence operator; call QUANTIZED_LSTM for each step."


def nnapi_1_2(layer: Layer) -> Reasons:
    if layer.precision == "int8":
        yield "QUANTIZED_LSTM came with NNAPI 1.3."
    if layer.origin.state_outputs:
        yield "A sequence's state outputs came with NNAPI 1.3."
    if layer.cells[-1].reads_aux:
        yield "An auxiliary input without weights came with NNAPI 1.3."
    yield from nnapi_1_3(layer)


def nnapi_1_0(layer: Layer) -> Reasons:
    yield from _only(layer, "float32")
    yield from _one_step(layer)
    has_norm_operands = layer.origin.format == "operator" and layer.origin.operands == 27
    if layer.cells[0].layer_norm or has_norm_operands:
        yield "Layer norm and its four operands came with NNAPI 1.2."
    yield from nnapi_1_2(layer)


def _arm_nn(layer: Layer, *precisions: str) -> Reasons:
    yield from _lstm_only(layer)
    yield from _one_direction(layer)
    yield from _only(layer, *precisions)
    yield from _without(layer, RELU1, SIGN_BIT)


def cpu_ref(layer: Layer) -> Reasons:
    yield from _arm_nn(layer, "float32", "float16", "int8")
    cell = layer.cells[0]
    if not layer.origin.single_step and _precision(layer) == "float16":
        yield "Its sequence LSTM has no float16."
    if not layer.origin.single_step and cell.formats and (cell.peephole or cell.layer_norm):
        yield "Its sequence LSTM takes no int16 peephole or layer-norm weights."


def neon(layer: Layer) -> Reasons:
    yield from _arm_nn(layer, "float32", "float16", "int8", "uint8")
    cell = layer.cells[0]
    if cell.formats and layer.precision == "int8":
        exponent = cell_exponent(cell.formats)
        if exponent is None or exponent > CELL_EXPONENTS[-1]:
            yield "It needs a cell scale of 2^-9 or a lower power of two."
        if activation_of(cell) != TANH:
            yield "Its QLSTM has only tanh."
        weights = weight_formats(layer, cell)
        if any(isinstance(q, VaryingQuantization) or q.zero_point for q in weights):
            yield "Its QLSTM takes weights with one scale each and no zero point."


def cl(layer: Layer) -> Reasons:
    yield from neon(layer)
    if layer.cells[0].formats and not layer.origin.single_step:
        yield "It has no quantized sequence LSTM."


def one_cpu(layer: Layer) -> Reasons:
    yield from _lstm_only(layer)
    yield from _one_direction(layer)
    yield from _only(layer, "float32")
    yield from _without(layer, SIGN_BIT)


def one_acl(layer: Layer) -> Reasons:
    yield from _one_direction(layer)
    yield from _only(layer, "float32")
    yield from _one_step(layer)
    yield from _without(layer, SIGN_BIT, *((TANH, SIGMOID) if layer.kind == "rnn" else ()))
