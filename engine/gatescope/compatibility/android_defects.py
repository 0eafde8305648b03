"""The defects of NNAPI, Arm NN and ONE that depend on the model."""

from gatescope.compatibility.defect import Defect, integer, lacks_activation
from gatescope.layers import Cell, IntegerFormats, Layer
from gatescope.layers.activation import RELU1
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.runtimes.fused import activation_of, is_bidirectional_operator

_ZERO_BIAS = "Give the projection a bias of zeros."


def _loses_bias(layer: Layer, cell: Cell, formats: IntegerFormats) -> bool:
    return not cell.layer_norm and any(gate.bias.data.any() for gate in cell.gates.values())


def _stated_sum_scales(layer: Layer, cell: Cell, formats: IntegerFormats) -> list[float]:
    """The intermediate scales that reach a QLSTM; any others default to 2^-12."""
    stated = cell.layer_norm or layer.origin.format == "operator"
    return [q.scale for gate, q in formats.sums.items() if stated and gate in cell.gates]


def _misreads_sums(layer: Layer, cell: Cell, formats: IntegerFormats) -> bool:
    scales = _stated_sum_scales(layer, cell, formats)
    return not cell.layer_norm and any(scale != GATE_SUM_FORMAT.scale for scale in scales)


def _has_zero_scale(layer: Layer, cell: Cell, formats: IntegerFormats) -> bool:
    hidden = formats.hidden.scale if formats.hidden else 0.0
    return 0 in (hidden, *_stated_sum_scales(layer, cell, formats))


def _directions_differ(layer: Layer, cell: Cell) -> bool:
    options = {(c.cifg, c.peephole, c.layer_norm, c.projection is None) for c in layer.cells}
    return is_bidirectional_operator(layer) and len(options) > 1


def _is_delegated_sequence(layer: Layer) -> bool:
    return layer.origin.format == "tflite" and not layer.origin.single_step and layer.kind == "lstm"


ANDROID_DEFECTS = (
    Defect(
        "gate-bias-dropped",
        ("nnapi", "armnn"),
        "error",
        integer(_loses_bias),
        "drops the gate biases of a quantized LSTM that has no layer norm",
        "Train the layer with layer norm, or run it in LiteRT or TFLite Micro.",
    ),
    Defect(
        "intermediate-scale-misread",
        ("nnapi",),
        "error",
        integer(_misreads_sums),
        "reads the gate sums as Q3.12 without layer norm, whatever their intermediate scales say",
        "Set the intermediate scales to 2^-12.",
        lambda cell: {f"{gate}_sum_scale": GATE_SUM_FORMAT.scale for gate in cell.gates},
    ),
    Defect(
        "hidden-zero-point-subtracted",
        ("nnapi",),
        "error",
        integer(lambda _, cell, f: not cell.projection and f.hidden and f.hidden.zero_point),
        "subtracts the hidden zero point where it should add it, which shifts the output",
        "Give the hidden signal a zero point of 0.",
        lambda cell: {"hidden_zero_point": 0},
    ),
    Defect(
        "projection-clip-misscaled",
        ("nnapi",),
        "warning",
        integer(lambda _, cell, formats: cell.projection and cell.projection_clip),
        "divides the projection clip by the weights' scale instead of the output's",
        "Remove the projection clip, and let the output's range limit it.",
        lambda cell: {"projection_clip": 0.0},
    ),
    Defect(
        "peephole-reads-output-buffer",
        ("nnapi",),
        "warning",
        integer(lambda _, cell, formats: cell.peephole),
        "feeds the input and forget peepholes from the cell's output buffer; the numbers here "
        "assume that it holds the previous cell",
        "Copy the cell state into its output buffer before each call.",
    ),
    Defect(
        "projection-bias-crash",
        ("nnapi", "armnn"),
        "error",
        integer(lambda _, cell, formats: cell.projection and not cell.projection_bias),
        "crashes on a quantized LSTM whose projection has no bias",
        _ZERO_BIAS,
    ),
    Defect(
        "projection-uninitialised",
        ("armnn",),
        "error",
        lambda _, cell: not cell.formats and cell.projection and not cell.projection_bias,
        "adds a float projection that has no bias to uninitialised memory",
        _ZERO_BIAS,
    ),
    Defect(
        "gates-at-cell-scale",
        ("armnn",),
        "warning",
        integer(lambda _, cell, formats: formats.cell.scale > 2.0**-15),
        "rounds the gates to the cell's scale, more coarsely than the other runtimes do",
        "Use the lowest cell exponent that covers the cell's range.",
    ),
    Defect(
        "zero-scale",
        ("nnapi", "armnn", "neon", "cl"),
        "error",
        integer(_has_zero_scale),
        "cannot run a quantized LSTM whose hidden or intermediate scale is zero",
        "Calibrate the layer again.",
        lambda cell: {"calibration": "minmax"},
    ),
    Defect(
        "output-requantized",
        ("armnn",),
        "warning",
        integer(lambda _, cell, f: not cell.projection and f.hidden not in (None, f.state)),
        "converts the hidden signal to the output's format, where other runtimes copy its codes",
        "Give the hidden signal and the output one format.",
    ),
    Defect(
        "activation-none-uses-candidate",
        ("nnapi", "armnn"),
        "error",
        lacks_activation,
        "multiplies the output gate by the candidate, not the cell, when the activation is none",
        "Train the layer with an activation, or convert it unrolled.",
    ),
    Defect(
        "rnn-relu1-aborts",
        ("nnapi",),
        "error",
        lambda _, cell: cell.kind == "rnn" and activation_of(cell) == RELU1,
        "accepts an RNN that clamps to ±1, and then aborts",
        "Use another activation.",
    ),
    Defect(
        "weights-joined-out-of-order",
        ("nnapi", "neon"),
        "warning",
        lambda layer, cell: layer.precision == "uint8",
        "joins the weights recurrent first but their operands input first, so they pair up wrongly",
        "Order the weights' columns for that pairing before you write the model.",
    ),
    Defect(
        "directions-share-options",
        ("nnapi",),
        "error",
        _directions_differ,
        "applies the backward direction's options to both, and these directions differ",
        "Give both directions the same options, or use two unidirectional operators.",
    ),
    Defect(
        "cifg-needs-aux-weights",
        ("nnapi",),
        "warning",
        lambda _, cell: cell.cifg and cell.aux_inputs,
        "demands the shape of the input gate's auxiliary weights, even with CIFG",
        "Switch CIFG off, which computes the same.",
        lambda cell: {"cifg": False},
    ),
    Defect(
        "aux-width-misread",
        ("nnapi",),
        "error",
        lambda _, cell: cell.kind == "rnn" and cell.aux_inputs not in (0, cell.inputs),
        "reads a bidirectional RNN's auxiliary input with the main input's width",
        "Pad the two inputs to one width.",
    ),
    Defect(
        "delegate-batch-from-time",
        ("armnn", "neon", "cl"),
        "warning",
        lambda layer, _: _is_delegated_sequence(layer) and layer.origin.time_major,
        "gets a time-major layer's batch size from its time axis, through the TFLite delegate",
        "Convert the model batch-major.",
    ),
    Defect(
        "delegate-state-format",
        ("armnn", "neon"),
        "info",
        integer(lambda layer, _, f: _is_delegated_sequence(layer) and f.input != f.state),
        "gets the input's quantization for the state output, through the TFLite delegate",
        "Read only the layer's output, not its final state.",
    ),
    Defect(
        "sequence-forgets-state",
        ("neon",),
        "error",
        integer(lambda layer, cell, formats: not layer.origin.single_step),
        "starts every step of an int8 sequence from the initial state (release 22.05)",
        "Call the single-step QLSTM once for each step.",
    ),
    Defect(
        "layer-norm-dropped",
        ("one_acl",),
        "error",
        lambda _, cell: cell.layer_norm,
        "never passes the layer-norm weights on",
        "Use ONE's cpu backend, or switch layer norm off.",
        lambda cell: {"layer_norm": False},
    ),
)
