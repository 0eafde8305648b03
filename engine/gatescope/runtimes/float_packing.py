"""Lays a cell out as the float and hybrid kernels read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from gatescope.kernels.floating import layout
from gatescope.kernels.floating.layout import (
    PANEL,
    FloatOptions,
    PackedCell,
    PackedMatrix,
    Treatments,
)
from gatescope.kernels.floating.plain import is_plain
from gatescope.layers import GATES, Array, Cell, Tensor, raw_sum_of, sum_of
from gatescope.layers.signals import KEPT_CELL, SIGNAL_NUMBERS
from gatescope.simd import LANES, aligned_copy

#: Packs matrices [units, features], one for each gate, as `stacked` orders them for a band size.
MatrixPacker = Callable[[Sequence[Tensor], int], PackedMatrix]


@dataclass(frozen=True)
class Quirks:
    """Where a runtime's float arithmetic departs from the textbook's."""

    #: Layer norm takes mean(x²) - mean², and uses its epsilon only in place of exactly zero.
    squares_variance: bool = False
    #: The output gate multiplies the candidate instead of the activated cell.
    hidden_from_candidate: bool = False
    #: The input and the recorded output are float16; the state stays float32.
    half_signals: bool = False
    #: The state is rounded to float16 after every step.
    half_state: bool = False
    #: An RNN rounds every product and partial sum to float16.
    half_sums: bool = False
    #: A GRU adds in ONNX Runtime's order, and uses its approximations of sigmoid and tanh.
    onnx_gru: bool = False


def padded(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


def stacked(gates: Sequence[Array], band: int) -> Array:
    """The gates' rows as a kernel's columns: band by band, gate by gate, in whole panels.

    A gate's block is padded to whole vectors, but is never longer than `band`.
    """
    units, *rest = gates[0].shape
    blocks = [gate[start : start + band] for start in range(0, units, band) for gate in gates]
    sizes = [min(padded(len(block)), band) for block in blocks]
    whole = np.zeros((padded(sum(sizes), PANEL), *rest), gates[0].dtype)
    for block, start in zip(blocks, accumulate(sizes, initial=0), strict=False):
        whole[start : start + len(block)] = block
    return whole


def in_panels(matrix: Array) -> Array:
    """[columns, depth] as [panel, depth, PANEL], so that a product reads it front to back."""
    return aligned_copy(matrix.reshape(-1, PANEL, matrix.shape[1]).transpose(0, 2, 1))


def float_matrix(tensors: Sequence[Tensor], band: int) -> PackedMatrix:
    columns = stacked([tensor.real for tensor in tensors], band)
    narrow = band >= tensors[0].shape[0] and 0 < len(tensors) * band % PANEL <= LANES
    return PackedMatrix(in_panels(columns), tensors[0].shape[1], narrow=narrow)


def pack(cell: Cell, quirks: Quirks, matrix: MatrixPacker, band: int | None) -> PackedCell:
    names, width = GATES[cell.kind], padded(cell.units)
    # Unpadded blocks save a small layer many columns, where no stage overwrites its sums.
    close_packed = cell.kind == "lstm" and not cell.layer_norm
    band = band or (cell.units if close_packed else width)
    gates = [cell.gates[name] for name in names if name in cell.gates]
    recurrent = [gate.recurrent_weights for gate in gates]
    second, second_bias = cell.projection, cell.projection_bias
    if cell.kind == "gru":
        second, second_bias = recurrent.pop(), gates[-1].recurrent_bias
    aux = [gate.aux_weights for gate in gates if gate.aux_weights is not None]
    biases = [_values(None if cell.layer_norm else gate.bias, cell.units) for gate in gates]
    limits = [cell.input_term_limits.get(name, np.inf) for name in names if name in cell.gates]
    activations = [(cell.gates.get(name) or gates[0]).activation for name in names]
    activations.append(cell.cell_activation)
    recurrent_matrix = matrix(recurrent, band)

    def by_gate(role: str) -> Array:
        tensors = [getattr(cell.gates.get(name), role, None) for name in names]
        return np.stack([_values(tensor, width) for tensor in tensors])

    packed = PackedCell(
        options=_options(cell, quirks, band),
        gates=np.array([k for k, name in enumerate(names) if name in cell.gates], np.int64),
        input=matrix([gate.input_weights for gate in gates], band),
        aux=matrix(aux, band) if aux else None,
        recurrent=recurrent_matrix,
        bias=stacked(biases, band),
        input_term_limits=stacked([np.full(cell.units, end, np.float32) for end in limits], band),
        # Where there is none, any matrix of the same type spares compiling another kernel.
        second=recurrent_matrix if second is None else matrix([second], padded(cell.outputs)),
        second_bias=_values(second_bias, padded(cell.outputs, PANEL)),
        peepholes=by_gate("peephole"),
        norm_gains=by_gate("norm_gain"),
        norm_biases=by_gate("bias"),
        functions=np.array([each.function for each in activations], np.int32),
        parameters=np.array([(each.alpha, each.beta) for each in activations], np.float32),
        treatments=_treatments(cell),
    )
    return packed._replace(is_plain=is_plain(packed))


def _values(tensor: Tensor | None, width: int) -> Array:
    row = np.zeros(width, np.float32)
    if tensor is not None:
        row[: tensor.shape[0]] = tensor.real
    return row


def _options(cell: Cell, quirks: Quirks, band: int) -> FloatOptions:
    return FloatOptions(
        units=cell.units,
        bands=-(-cell.units // band),
        block=band,
        coupled=cell.cifg,
        peephole=cell.peephole,
        layer_norm=cell.layer_norm,
        norm_epsilon=np.float32(cell.norm_epsilon),
        projection=cell.projection is not None,
        reset_after=bool(cell.reset_after),
        squares_variance=bool(quirks.squares_variance),
        hidden_from_candidate=bool(quirks.hidden_from_candidate),
        half_state=bool(quirks.half_state),
        clamps_input_term=bool(cell.input_term_limits),
    )


def _treatments(cell: Cell) -> Treatments:
    gates = GATES[cell.kind]
    raw_sums = {raw_sum_of(gate): layout.RAW_SUM + k for k, gate in enumerate(gates)}
    numbers = SIGNAL_NUMBERS[cell.kind] | raw_sums | {KEPT_CELL: layout.KEPT}
    count, output = layout.TREATED_SIGNALS, numbers["output"]
    clips, scales, lowest, highest = np.zeros((4, count), np.float32)
    clips[[numbers[sum_of(gate)] for gate in gates]] = cell.sum_clip
    if cell.kind == "lstm":
        clips[numbers["cell"]] = cell.cell_clip
    clips[output] = 0 if cell.projection is None else cell.projection_clip
    forced = np.full((count, padded(max(cell.units, cell.outputs))), np.nan, np.float32)
    for name, number in numbers.items():
        if rounding := cell.simulated.get(name):
            scales[number] = rounding.scale
            lowest[number], highest[number] = (end - rounding.zero_point for end in rounding.limits)
        if name in cell.forced:
            forced[number, : len(cell.forced[name])] = cell.forced[name]
    active = (clips > 0) | (scales > 0) | ~np.isnan(forced).all(axis=1)
    bits = sum(1 << int(number) for number in np.flatnonzero(active))
    clips[clips == 0] = np.inf
    widths = np.where(np.arange(count) == output, cell.outputs, cell.units)
    return Treatments(bits, widths, clips, scales, lowest, highest, forced)
