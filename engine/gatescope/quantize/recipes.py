"""One recipe for each precision. Tensors that already have fitting codes keep them."""

from dataclasses import replace

import numpy as np

from gatescope.layers import (
    Activation,
    Cell,
    Function,
    Layer,
    Quantization,
    Tensor,
    raw_sum_of,
    signals_of,
    sum_of,
)
from gatescope.layers.activation import SIGMOID, TANH
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.quantize.floats import bias_format, map_tensors
from gatescope.quantize.formats import FormatChooser
from gatescope.quantize.weights import round_matrices, round_nearest
from gatescope.util.memo import Memo

#: The widths of a simulation's signals unless edited: those of the int8 LSTM.
NARROW_SIGNALS = ("input", "hidden", "output")
#: The portable activations whose results fit Q0.15.
BOUNDED = (Function.SIGMOID, Function.TANH, Function.HARD_SIGMOID)


def default_bits(signal: str) -> int:
    return 8 if signal in NARROW_SIGNALS else 16


def integer_obstacle(cell: Cell) -> str | None:
    """Why no runtime's integer kernel can compute this cell, if so."""
    if cell.kind != "lstm":
        return f"no runtime has an integer {cell.kind.upper()} kernel"
    gates = [gate.activation for name, gate in cell.gates.items() if name != "candidate"]
    if set(gates) != {SIGMOID} or {cell.gates["candidate"].activation, cell.cell_activation} != {
        TANH
    }:
        return "integer kernels have only sigmoid gates and tanh"
    if cell.sum_clip:
        return "integer kernels cannot clip the gate sums"
    if cell.aux_inputs or cell.reads_aux:
        return "integer kernels have no auxiliary input"
    return None


def portable_obstacle(layer: Layer) -> str | None:
    """What the layer has that the portable operators cannot compute, if anything."""
    for cell in layer.cells:
        activations = [gate.activation for gate in cell.gates.values()]
        for each in [*activations, *[cell.cell_activation] * (cell.kind == "lstm")]:
            is_level = each.function is Function.HARD_SIGMOID and not each.alpha
            if is_level or each.function not in (*BOUNDED, Function.RELU, Function.IDENTITY):
                return f"the activation {each}"
        if cell.aux_inputs or cell.reads_aux:
            return "an auxiliary input"
    return None


def _rounded(chooser: FormatChooser, memo: Memo, vector_bits: dict[str, int]) -> Cell:
    """The cell with its matrices rounded, and the vectors of the given roles."""
    cell = round_matrices(
        chooser.cell, chooser.options, lambda: chooser.measure()[chooser.direction], memo
    )

    def vector(gate: str, role: str, tensor: Tensor) -> Tensor:
        bits = vector_bits.get(role)
        if bits is None or (tensor.quantization and tensor.quantization.bits == bits):
            return tensor
        return round_nearest(tensor, bits)

    return map_tensors(cell, vector)


def integer_cell(chooser: FormatChooser, memo: Memo, bits: int) -> Cell:
    """The converter's recipe: int8 (8 bits) or int16x8 (16 bits)."""
    formats = chooser.integer_formats(bits)
    cell = _rounded(chooser, memo, {"peephole": 16, "norm_gain": 16})
    is_new = chooser.cell.projection is not None and chooser.cell.projection.quantization is None
    if is_new and cell.projection_bias is None:
        # NNAPI and Arm NN crash without one.
        cell = replace(cell, projection_bias=Tensor(np.zeros(cell.outputs, np.float32)))

    def bias(gate: str, role: str, tensor: Tensor) -> Tensor:
        if role != "bias":
            return tensor
        quantization = bias_format(cell, formats, gate, 32 if bits == 8 else 64)
        stored = tensor.quantization
        if stored is None:
            return Tensor(quantization.quantize(tensor.real), quantization, tensor.name)
        # float32 cannot hold a large code, so go through float64.
        real = tensor.data * np.asarray(stored.scale, np.float64)
        return Tensor(quantization.quantize(real), quantization, tensor.name)

    return replace(map_tensors(cell, bias), formats=formats)


def hybrid_cell(chooser: FormatChooser, memo: Memo) -> Cell:
    """Dynamic range: int8 matrices and peepholes, everything else float."""

    def widened(gate: str, role: str, tensor: Tensor) -> Tensor:
        keeps_codes = role.endswith("weights") or role == "peephole"
        return tensor if keeps_codes else Tensor(tensor.real, name=tensor.name)

    return replace(map_tensors(_rounded(chooser, memo, {"peephole": 8}), widened), formats=None)


def _activation_range(activation: Activation) -> tuple[float, float] | None:
    return {
        Function.SIGMOID: (0.0, 1.0),
        Function.HARD_SIGMOID: (0.0, 1.0),
        Function.TANH: (-1.0, 1.0),
        Function.CLAMP: (activation.alpha, activation.beta),
    }.get(activation.function)


def _narrowed(wide: Quantization, bits: int) -> Quantization:
    """The range of a 16-bit format in fewer bits."""
    return Quantization(wide.scale * 2 ** (16 - bits), bits=bits)


def simulated_cell(chooser: FormatChooser, memo: Memo) -> Cell:
    """Float arithmetic on rounded weights, with every signal rounded to its own width."""
    cell, widths = chooser.cell, chooser.options.signal_bits
    bits = {name: widths.get(name, default_bits(name)) for name in signals_of(cell.kind)}
    rounding = {name: chooser.affine(name, bits[name]) for name in NARROW_SIGNALS if name in bits}
    if cell.kind == "lstm":
        rounding["cell"] = _narrowed(chooser.cell_format(limited=False), bits["cell"])
    for name, gate in cell.gates.items():
        total, bounded = sum_of(name), _activation_range(gate.activation)
        if cell.layer_norm:
            rounding[raw_sum_of(name)] = _narrowed(chooser.raw_sum_format(name), bits[total])
        # A bounded activation is flat beyond ±8, so its sum needs no wider range.
        if bounded:
            rounding[total] = _narrowed(GATE_SUM_FORMAT, bits[total])
        else:
            rounding[total] = Quantization.covering(*chooser.measured_range(total), bits[total])
        if name not in rounding:
            span = bounded or chooser.measured_range(name)
            rounding[name] = Quantization.covering(*span, bits[name])
    return replace(_rounded(chooser, memo, {}), formats=None, simulated=rounding)
