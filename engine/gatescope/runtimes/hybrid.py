"""Plans for 8-bit weights with float signals: LiteRT's hybrid kernels and DynamicQuantizeLSTM."""

from collections.abc import Sequence

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.kernels.floating.entries import KERNELS
from gatescope.kernels.floating.hybrid import OperatorCall, Quantized
from gatescope.kernels.floating.layout import PackedMatrix, Scratch
from gatescope.layers import Array, Cell, Layer, Plan, Tensor
from gatescope.runtimes.float_packing import Quirks, in_panels, padded, stacked
from gatescope.runtimes.floating import NO_QUIRKS, FloatPlan
from gatescope.simd import Data

#: LiteRT keeps the gates in the order input, candidate, forget, output. The last entry is for the
#: cell's activation, which it computes from the start of another buffer.
_PLACES = np.array([0, 2, 1, 3, 0], np.int64)


def plan(layer: Layer, cell: Cell, quirks: Quirks = NO_QUIRKS) -> Plan:
    """LiteRT's arithmetic, as its x86-64 builds compute it."""
    if cell.kind == "gru":
        raise UnsupportedError("LiteRT has no hybrid GRU kernel")
    return _LiteRtPlan(layer, cell, quirks)


def onnx_runtime_plan(cell: Cell, saturating: bool = True) -> Plan:
    """DynamicQuantizeLSTM's arithmetic.

    The input's scale comes from all the steps given to `run`, as it does from a whole call.
    With symmetric int8 weights, x86 processors without VNNI are `saturating`; others are exact.
    """
    if cell.kind != "lstm":
        raise UnsupportedError(f"ONNX Runtime has no quantized kernel for {cell.kind.upper()}")
    return _OnnxRuntimePlan(cell, saturating)


class _LiteRtPlan(FloatPlan):
    def __init__(self, layer: Layer, cell: Cell, quirks: Quirks) -> None:
        super().__init__(cell, KERNELS[f"litert_hybrid_{cell.kind}"], _coded_matrix, quirks)
        self._origin = layer.origin
        self._places = np.maximum(_PLACES - cell.cifg, 0)

    def _arithmetic_arguments(self, scratch: Scratch, call_rows: int) -> tuple[Data, ...]:
        origin = self._origin
        whole_batch = bool(origin.time_major or origin.single_step)
        asymmetric = bool(origin.asymmetric_inputs)
        call = OperatorCall(asymmetric, self._units, int(call_rows), whole_batch, self._places)
        return _room(self.cell, scratch), call


class _OnnxRuntimePlan(FloatPlan):
    resumable = False  # the input's scale comes from all of a call's steps

    def __init__(self, cell: Cell, saturating: bool) -> None:
        super().__init__(cell, KERNELS["onnx_hybrid_lstm"], _coded_matrix)
        formats = [t.quantization for _, role, t in cell.tensors() if role.endswith("weights")]
        symmetric = all(each and each.signed and not np.any(each.zero_point) for each in formats)
        self._pair_limit = np.int32(
            np.iinfo(np.int16 if saturating and symmetric else np.int32).max
        )

    def _group(self, batch: int, call_rows: int) -> int:
        return min(batch, call_rows)

    def _arithmetic_arguments(self, scratch: Scratch, call_rows: int) -> tuple[Data, ...]:
        return _room(self.cell, scratch), self._pair_limit


def _room(cell: Cell, scratch: Scratch) -> Quantized:
    rows = max(scratch.sums.shape[:2])
    features = max(cell.inputs, cell.aux_inputs, cell.units, cell.outputs)
    codes = np.zeros((rows, padded(features, 2)), np.int16)
    return Quantized(codes, codes.view(np.int32), np.zeros(rows, "f4"), np.zeros(rows, "i4"))


def _coded_matrix(tensors: Sequence[Tensor], band: int) -> PackedMatrix:
    codes, scales = zip(*map(_codes_and_scales, tensors), strict=True)
    columns = stacked(codes, band)
    panels, totals = in_panels(columns.view(np.int32)), columns.sum(axis=1, dtype=np.int32)
    return PackedMatrix(panels, tensors[0].shape[1], stacked(scales, band), totals)


def _codes_and_scales(tensor: Tensor) -> tuple[Array, Array]:
    """int16 codes less their zero point, in an even number of columns, and each row's scale."""
    quantization, (rows, features) = tensor.quantization, tensor.shape
    name = f"tensor '{tensor.name}'" if tensor.name else "a weight matrix"
    if quantization is None or tensor.data.dtype.itemsize != 1:
        raise UnsupportedError(f"{name} is not 8-bit, as all of a hybrid layer's must be")
    scales = np.broadcast_to(np.asarray(quantization.scale, np.float32), tensor.shape)
    if (scales != scales[:, :1]).any():
        raise UnsupportedError(f"{name} has a scale for each input, which no hybrid kernel takes")
    codes = np.zeros((rows, padded(features, 2)), np.int16)
    codes[:, :features] = tensor.data.astype(np.int32) - quantization.zero_point
    return codes, scales[:, 0]
