"""Rounds weight matrices, optionally steering the error away from the data."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gatescope.layers import AnyQuantization, Array, Cell, Quantization, Tensor, VaryingQuantization
from gatescope.layers.tensor import round_half_away
from gatescope.quantize.calibration import Statistics
from gatescope.quantize.floats import map_tensors
from gatescope.quantize.options import QuantizeOptions
from gatescope.util.memo import Memo

#: The signal that each kind of matrix multiplies.
_OPERANDS = {
    "input_weights": "input",
    "aux_weights": "aux",
    "recurrent_weights": "previous_output",
    "weights": "hidden",
}
#: CMSIS-NN's int16 sums wrap once a row's codes add up to 65,535; the rest is room for rounding.
_LARGEST_ROW_SUM = 60_000
_WIDEST_FEEDBACK = 2048  # error feedback costs the cube of a row's width
_DAMPING = 0.01  # of the mean input power; keeps the inverse stable for correlated inputs


def _symmetric_format(real: Array, peak: float | None, bits: int, rows: bool) -> AnyQuantization:
    if not rows:
        return Quantization.symmetric(peak or float(np.abs(real).max()), bits)
    peaks = np.minimum(np.abs(real).max(axis=1, keepdims=True), peak or np.inf)
    scale = np.where(peaks > 1e-30, peaks, 1) / ((1 << (bits - 1)) - 1)
    return VaryingQuantization(scale.astype(np.float32), np.zeros((1, 1), np.int32), bits=bits)


def round_nearest(
    tensor: Tensor, bits: int, peak: float | None = None, per_channel: bool = False
) -> Tensor:
    """Symmetric codes. The lowest code stays unused, since some kernels mishandle it."""
    real = tensor.real
    quantization = _symmetric_format(real, peak, bits, per_channel)
    codes = np.maximum(quantization.quantize(real), -quantization.limits[1])
    return Tensor(codes, quantization, tensor.name)


def _round_with_feedback(real: Array, nearest: Tensor, operand: Array) -> Tensor:
    """Round column by column, moving each error into the later columns that can best absorb it."""
    assert nearest.quantization is not None
    power = (operand.T @ operand).astype(np.float64) / len(operand)
    power += np.eye(len(power)) * (_DAMPING * np.trace(power) / len(power) + 1e-12)
    spread = np.linalg.cholesky(np.linalg.inv(power)).T
    highest = nearest.quantization.limits[1]
    scales = np.broadcast_to(nearest.quantization.scale, real.shape).astype(np.float64)
    wanted = real.astype(np.float64)
    codes = np.empty_like(nearest.data)
    for j in range(len(power)):
        codes[:, j] = np.clip(round_half_away(wanted[:, j] / scales[:, j]), -highest, highest)
        error = wanted[:, j] - codes[:, j] * scales[:, j]
        wanted[:, j:] -= np.outer(error, spread[j, j:] / spread[j, j])
    return replace(nearest, data=codes)


def has_row_codes(matrix: Tensor, least_scale: float) -> bool:
    """Whether a product can take a matrix's codes as they are."""
    stored = matrix.quantization
    if stored is None or matrix.data.dtype != np.int8 or np.any(stored.zero_point):
        return False
    scales = np.broadcast_to(stored.scale, matrix.shape)
    fits = np.abs(matrix.data.astype(np.int32)).sum(1).max() <= _LARGEST_ROW_SUM
    return bool(fits and (scales == scales[:, :1]).all() and scales.min() >= least_scale)


def round_rows(
    real: Array, operand: Array, least_scale: float, second: bool = False
) -> tuple[list[Tensor], Array]:
    """A product's matrix as int8 with a scale for each row, and what to add to its bias.

    `operand` is a sample of the rows that it multiplies, which steers the rounding. With `second`,
    another matrix holds the first one's error. The runtimes take no scale below `least_scale`.
    """
    (matrices,), drift = round_blocks([real], [operand], [least_scale], second)
    return matrices, drift


def round_blocks(
    reals: Sequence[Array],
    operands: Sequence[Array],
    least_scales: Sequence[float],
    second: bool = False,
    steered: bool = True,
) -> tuple[list[list[Tensor]], Array]:
    """`round_rows` for products that are added. Each has its own scales, but they share errors."""
    rest, operand = np.hstack(reals).astype(np.float64), np.hstack(operands)
    widths = [real.shape[1] for real in reals]
    ends = np.cumsum(widths)[:-1]
    matrices: list[list[Tensor]] = [[] for _ in reals]
    for remaining in reversed(range(1 + second)):
        columns = list(map(_row_scales, np.hsplit(rest, ends), least_scales))
        scales = np.repeat(np.hstack(columns), widths, axis=1)
        format = VaryingQuantization(scales, np.zeros((1, 1), np.int32))
        whole = Tensor(np.maximum(format.quantize(rest), -127), format)
        if steered and not remaining and rest.shape[1] <= _WIDEST_FEEDBACK:
            whole = _round_with_feedback(rest, whole, operand)
        for parts, codes, column in zip(
            matrices, np.hsplit(whole.data, ends), columns, strict=True
        ):
            parts.append(Tensor(codes, replace(format, scale=column)))
        rest = rest - whole.real
    return matrices, rest @ operand.mean(0)


def _row_scales(real: Array, least: float) -> Array:
    magnitudes = np.abs(real)
    scale = np.maximum(magnitudes.max(1) / 127, magnitudes.sum(1) / _LARGEST_ROW_SUM)
    column: Array = np.maximum(scale, least).astype(np.float32)[:, None]
    return column


def round_matrices(
    cell: Cell, options: QuantizeOptions, statistics: Callable[[], Statistics], memo: Memo
) -> Cell:
    """Round every matrix, except those that already have fitting codes."""

    def rounded(gate: str, role: str, tensor: Tensor) -> Tensor:
        peak = options.weight_ranges.get(f"{gate}_{role}")
        stored = tensor.quantization
        fits = stored is not None and stored.signed and stored.bits == options.weight_bits
        if role not in _OPERANDS or (fits and peak is None and not options.per_channel):
            return tensor
        measured = statistics() if options.error_feedback else None

        def compute() -> Tensor:
            nearest = round_nearest(tensor, options.weight_bits, peak, options.per_channel)
            if measured is None:
                return nearest
            return _round_with_feedback(tensor.real, nearest, measured.samples[_OPERANDS[role]])

        return memo.get((tensor, peak, options.weight_bits, options.per_channel, measured), compute)

    result = map_tensors(cell, rounded)
    return _correct_biases(cell, result, statistics()) if options.bias_correction else result


def _correct_biases(exact: Cell, rounded: Cell, statistics: Statistics) -> Cell:
    """Take the mean error of the rounded products out of each bias."""
    before = {(gate, role): tensor for gate, role, tensor in exact.tensors()}
    present = set(before)
    drift: dict[tuple[str, str], Array] = {}
    for gate, role, tensor in rounded.tensors():
        # With layer norm a gate's bias comes after the normalization, so it cannot cancel this.
        if role in _OPERANDS and (gate == "projection" or not exact.layer_norm):
            mean = statistics.samples[_OPERANDS[role]].mean(axis=0)
            inner = role == "recurrent_weights" and (gate, "recurrent_bias") in present
            target = gate, "recurrent_bias" if inner else "bias"
            drift[target] = drift.get(target, 0) + (tensor.real - before[gate, role].real) @ mean

    def corrected(gate: str, role: str, tensor: Tensor) -> Tensor:
        if (gate, role) not in drift:
            return tensor
        return Tensor(tensor.real - drift[gate, role], name=tensor.name)

    return map_tensors(rounded, corrected)
