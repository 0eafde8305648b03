"""The compiled kernels: a kind of cell in an arithmetic. Each is compiled on first use."""

from collections.abc import Callable

from gatescope.kernels.floating.arithmetic import Arithmetic, HalfArithmetic
from gatescope.kernels.floating.cells import banded_lstm_step, gru_step, lstm_step, rnn_step
from gatescope.kernels.floating.hybrid import LiteRtArithmetic, OnnxRuntimeArithmetic
from gatescope.kernels.floating.layout import FloatBuffers, PackedCell, Scratch
from gatescope.kernels.floating.loop import RowGroup, run
from gatescope.kernels.floating.onnx_gru import OnnxGruArithmetic
from gatescope.layers.signals import Kind
from gatescope.simd import Data, kernel, traced

#: Whatever an arithmetic needs besides the cell.
Extra = tuple[Data, ...]
Kernel = Callable[[PackedCell, Data, Scratch, FloatBuffers, Extra], None]

_VARIANTS: dict[str, tuple[Kind, Callable[[RowGroup], None], Callable[..., Arithmetic]]] = {
    "float_lstm": ("lstm", banded_lstm_step, Arithmetic),
    "float_gru": ("gru", gru_step, Arithmetic),
    "float_rnn": ("rnn", rnn_step, Arithmetic),
    "onnx_gru": ("gru", gru_step, OnnxGruArithmetic),
    "half_rnn": ("rnn", rnn_step, HalfArithmetic),
    "litert_hybrid_lstm": ("lstm", lstm_step, LiteRtArithmetic),
    "litert_hybrid_rnn": ("rnn", rnn_step, LiteRtArithmetic),
    "onnx_hybrid_lstm": ("lstm", lstm_step, OnnxRuntimeArithmetic),
}


@traced
def _run(
    name: str, cell: PackedCell, x: Data, scratch: Scratch, buffers: FloatBuffers, extra: Extra
) -> None:
    kind, advance, arithmetic = _VARIANTS[name]
    run(kind, advance, arithmetic(*extra), cell, x, scratch, buffers)


def _compiled(name: str) -> Kernel:
    def entry(cell: PackedCell, x: Data, scratch: Scratch, out: FloatBuffers, extra: Extra) -> None:
        _run(name, cell, x, scratch, out, extra)

    entry.__name__ = entry.__qualname__ = name  # for its cache file, and for profilers
    return kernel(entry)


KERNELS = {name: _compiled(name) for name in _VARIANTS}
