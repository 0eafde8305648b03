"""The silent misbehaviour of LiteRT and TFLite Micro."""

import numpy as np

from gatescope.compatibility.defect import (
    CMSIS_NN,
    Defect,
    Fix,
    integer,
    lacks_activation,
    nearest_exponent,
    weight_formats,
)
from gatescope.layers import Cell, IntegerFormats, Layer, VaryingQuantization
from gatescope.layers.activation import TANH
from gatescope.layers.runtime import builds_of
from gatescope.runtimes.fused import (
    CELL_EXPONENTS,
    activation_of,
    cell_exponent,
    is_bidirectional_operator,
    is_fused,
)

_LITERT, _MICRO = builds_of("litert"), builds_of("tflm")
_CELL_REMEDY = f"Set a cell exponent from {CELL_EXPONENTS[0]} to {CELL_EXPONENTS[-1]}."
_TANH_REMEDY = "Train the layer with tanh, or keep it in float in LiteRT."


def _valid_exponent(cell: Cell) -> Fix:
    assert cell.formats is not None
    exponent = np.clip(nearest_exponent(cell.formats), CELL_EXPONENTS[0], CELL_EXPONENTS[-1])
    return {"cell_exponent": int(exponent)}


def _requantized(cell: Cell) -> Fix:
    return {"weights": "requantized"}


def _one_hidden_format(cell: Cell) -> Fix:
    assert cell.formats is not None
    output = cell.formats.output
    return {"hidden_scale": output.scale, "hidden_zero_point": output.zero_point}


def _gives_up(layer: Layer, cell: Cell, formats: IntegerFormats) -> bool:
    exponent = cell_exponent(formats)
    return exponent is None or (layer.origin.single_step and exponent > CELL_EXPONENTS[-1])


def _lacks_tanh(layer: Layer, cell: Cell, formats: IntegerFormats) -> bool:
    return not _gives_up(layer, cell, formats) and cell_exponent(formats) not in CELL_EXPONENTS


def _has_tiny_clip(layer: Layer, cell: Cell, formats: IntegerFormats) -> bool:
    return 0 < cell.cell_clip < formats.cell.scale


def _has_lowest_code(layer: Layer, cell: Cell) -> bool:
    matrices = (tensor for _, role, tensor in cell.tensors() if role.endswith("weights"))
    in_litert_form = layer.precision == "hybrid" and is_fused(layer)
    return in_litert_form and any(t.quantization and t.data.min() == -128 for t in matrices)


def _has_wide_bias(cell: Cell) -> bool:
    return any(np.abs(gate.bias.data).max() >= 1 << 31 for gate in cell.gates.values())


def _is_not_tanh(layer: Layer, cell: Cell) -> bool:
    return is_fused(layer) and cell.kind == "lstm" and activation_of(cell) != TANH


def _overruns_state(layer: Layer, cell: Cell) -> bool:
    origin = layer.origin
    merges_rows = origin.merged_outputs and (origin.batch or 1) > 1 and not origin.time_major
    return cell.kind == "lstm" and is_bidirectional_operator(layer) and merges_rows


TFLITE_DEFECTS = (
    Defect(
        "cell-scale-without-tanh",
        _LITERT,
        "error",
        integer(_lacks_tanh),
        "has no tanh for this cell scale, and uses the input gate or stale memory in its place",
        f"{_CELL_REMEDY} TFLite Micro copes with the present one.",
        _valid_exponent,
    ),
    Defect(
        "cell-scale-constant-output",
        _LITERT,
        "error",
        integer(_gives_up),
        "outputs a constant, because it cannot prepare an LSTM with this cell scale",
        _CELL_REMEDY,
        _valid_exponent,
    ),
    Defect(
        "cell-scale-not-power-of-two",
        _MICRO,
        "error",
        integer(lambda layer, cell, formats: cell_exponent(formats) is None),
        "accepts a cell scale that is no power of two, but then takes the tanh of the wrong value",
        _CELL_REMEDY,
        _valid_exponent,
    ),
    Defect(
        "unscaled-intermediate",
        _LITERT,
        "error",
        integer(lambda _, cell, f: cell.layer_norm and any(not q.scale for q in f.sums.values())),
        "outputs zeros, because an intermediate tensor has no scale, as the converter leaves one "
        "with CIFG and layer norm",
        "Calibrate the layer again.",
        lambda cell: {"calibration": "minmax"},
    ),
    Defect(
        "per-channel-weights",
        (*_LITERT, *_MICRO),
        "error",
        lambda layer, cell: (
            is_fused(layer)
            and any(isinstance(q, VaryingQuantization) for q in weight_formats(layer, cell))
        ),
        "does not read per-channel weight scales in a recurrent layer, so the input is lost",
        "Quantize the weights again, with one scale for each matrix.",
        _requantized,
    ),
    Defect(
        "peephole-wrong-units",
        (*_LITERT, "nnapi"),
        "error",
        integer(lambda _, cell, formats: cell.peephole and cell.outputs != cell.units),
        "counts peepholes by outputs instead of units, so with this projection the wrong units "
        "get them",
        "Switch the peepholes or the projection off, or keep the layer in float or hybrid.",
    ),
    Defect(
        "mirrored-hidden-clamp",
        (*_LITERT, "nnapi"),
        "warning",
        integer(lambda _, cell, f: cell.projection and f.hidden and f.hidden.zero_point),
        "subtracts the hidden zero point before the projection, which mirrors the hidden range",
        "Give the hidden signal a zero point of 0.",
        lambda cell: {"hidden_zero_point": 0},
    ),
    Defect(
        "projection-clip-off-centre",
        (*_LITERT, "nnapi"),
        "warning",
        integer(lambda _, cell, f: cell.projection and cell.projection_clip and f.state.zero_point),
        "clips the output's codes without their zero point, so the projection clip is off-centre",
        "Give the output a zero point of 0, or remove the projection clip.",
        lambda cell: {"output_zero_point": 0},
    ),
    Defect(
        "hidden-unlike-output",
        _LITERT,
        "warning",
        integer(lambda _, cell, f: not cell.projection and f.hidden not in (None, f.state)),
        "writes the output in the hidden intermediate's format, while TFLite Micro and the next "
        "step use the state's",
        "Give the hidden signal and the output one format.",
        _one_hidden_format,
    ),
    Defect(
        "activation-ignored",
        _LITERT,
        "error",
        integer(lambda _, cell, formats: activation_of(cell) != TANH),
        "uses tanh in an integer LSTM, whatever activation the file names",
        _TANH_REMEDY,
    ),
    Defect(
        "candidate-sigmoid",
        CMSIS_NN,
        "error",
        integer(lambda _, cell, formats: activation_of(cell) != TANH),
        "knows only tanh: it gives this layer's candidate a sigmoid and keeps tanh on the cell",
        _TANH_REMEDY,
    ),
    Defect(
        "bias-beyond-32-bits",
        CMSIS_NN,
        "warning",
        lambda layer, cell: layer.precision == "int16x8" and _has_wide_bias(cell),
        "adds an int16x8 gate's bias in 32 bits on a Cortex-M55, where this one wraps; the "
        "numbers here are a Cortex-M4's",
        "Give the input or the weights a coarser scale.",
    ),
    Defect(
        "float-candidate-not-activated",
        CMSIS_NN,
        "error",
        lambda layer, cell: cell.formats is None and _is_not_tanh(layer, cell),
        "runs a float LSTM in the reference kernel, which leaves this layer's candidate "
        "unactivated",
        _TANH_REMEDY,
    ),
    Defect(
        "candidate-not-activated",
        ("tflm",),
        "error",
        _is_not_tanh,
        "knows only tanh: it leaves this layer's candidate unactivated and keeps tanh on the cell",
        _TANH_REMEDY,
    ),
    Defect(
        "activation-none-stale",
        _LITERT,
        "error",
        lacks_activation,
        "reads stale buffers when a float or hybrid LSTM's activation is NONE",
        "Convert the layer unrolled, or train it with an activation.",
    ),
    Defect(
        "hybrid-in-micro",
        _MICRO,
        "error",
        lambda layer, cell: layer.precision == "hybrid",
        "loads a hybrid (dynamic range) layer, and then outputs NaN",
        "Export the layer in int8 or float32.",
    ),
    Defect(
        "hybrid-weight-minus-128",
        _LITERT,
        "error",
        _has_lowest_code,
        "multiplies a hybrid weight of -128 wrongly on x86",
        "Quantize the weights again, from -127 to 127.",
        _requantized,
    ),
    Defect(
        "weight-zero-point",
        (*_LITERT, *CMSIS_NN),
        "error",
        lambda layer, cell: (
            is_fused(layer) and any(np.any(q.zero_point) for q in weight_formats(layer, cell))
        ),
        "ignores the weights' zero points, which TFLite Micro's reference kernel applies",
        "Quantize the weights again, symmetrically.",
        _requantized,
    ),
    Defect(
        "cell-clip-ignored",
        (*_LITERT, *CMSIS_NN),
        "warning",
        integer(_has_tiny_clip),
        "takes a cell clip below one code as no clip at all",
        "Remove the cell clip, or raise it above the cell's scale.",
        lambda cell: {"cell_clip": 0.0},
    ),
    Defect(
        "cell-stuck-at-zero",
        ("tflm",),
        "error",
        integer(_has_tiny_clip),
        "holds the cell at zero, because the cell clip is below one code",
        "Remove the cell clip, or raise it above the cell's scale.",
        lambda cell: {"cell_clip": 0.0},
    ),
    Defect(
        "bidirectional-state-overrun",
        _LITERT,
        "error",
        _overruns_state,
        "overruns the state of a batch-major bidirectional LSTM that merges several rows' outputs",
        "Use a batch of one, time-major input or separate outputs.",
    ),
    Defect(
        "bidirectional-rnn-repeats",
        _LITERT,
        "error",
        lambda layer, cell: (
            is_bidirectional_operator(layer)
            and (cell.kind, layer.precision, layer.origin.time_major) == ("rnn", "hybrid", True)
        ),
        "repeats the sequence in a time-major hybrid bidirectional RNN, and may crash",
        "Use batch-major input, or keep the layer in float.",
    ),
    Defect(
        "bidirectional-rnn-ignores-aux",
        _LITERT,
        "error",
        lambda layer, cell: cell.kind == "rnn" and cell.reads_aux and not layer.origin.time_major,
        "feeds the main input to a batch-major backward RNN that should read the auxiliary one",
        "Use time-major input.",
    ),
)
