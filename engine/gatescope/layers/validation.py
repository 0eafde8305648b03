"""Checks that a layer can run. Kernels trust its shapes, so every reader's result comes here."""

import math

import numpy as np

from gatescope.errors import ModelError
from gatescope.layers.cell import Cell
from gatescope.layers.layer import INTEGER_PRECISIONS, Layer
from gatescope.layers.signals import GATES
from gatescope.layers.tensor import Tensor

MAX_WIDTH = 16_384


def validate(layer: Layer) -> None:
    """Raise `ModelError`, naming the tensor, unless shapes and operand groups are consistent."""
    is_fused_integer = layer.precision in INTEGER_PRECISIONS and not layer.origin.spelled_out
    for cell in layer.cells:
        where = layer.id + (" (backward)" if layer.bidirectional and cell.reverse else "")
        problem = _gates(cell) or _shapes(cell) or _groups(cell) or _values(cell)
        if not problem and is_fused_integer:
            problem = _formats(cell)
        if problem:
            raise ModelError(f"{where}: {problem}")


def _describe(gate: str, role: str, tensor: Tensor | None = None) -> str:
    words = f"{gate} {role}".replace("_", " ")
    return f"tensor '{tensor.name}' ({words})" if tensor and tensor.name else f"the {words} tensor"


def _gates(cell: Cell) -> str | None:
    missing = [gate for gate in GATES[cell.kind] if gate not in cell.gates]
    if missing and missing not in (["input_gate"], ["forget_gate"]):
        return f"the weights of the {missing[-1].replace('_', ' ')} are missing"
    return None


def _shapes(cell: Cell) -> str | None:
    for gate, role, tensor in cell.tensors():
        rank = 2 if role.endswith("weights") else 1
        if tensor.data.ndim != rank or not all(0 < size <= MAX_WIDTH for size in tensor.shape):
            return (
                f"{_describe(gate, role, tensor)} has shape {list(tensor.shape)}; expected "
                f"{rank} {'axes' if rank == 2 else 'axis'} of 1 to {MAX_WIDTH:,} entries"
            )
    expected = {
        "input_weights": (cell.units, cell.inputs),
        "aux_weights": (cell.units, cell.aux_inputs),
        "recurrent_weights": (cell.units, cell.outputs),
        "weights": (cell.outputs, cell.units),
    }
    for gate, role, tensor in cell.tensors():
        shape = expected.get(role, (cell.outputs if gate == "projection" else cell.units,))
        if tensor.shape != shape:
            found = list(tensor.shape)
            return f"{_describe(gate, role, tensor)} has shape {found}; expected {list(shape)}"
    return None


def _groups(cell: Cell) -> str | None:
    for role in ("peephole", "norm_gain", "aux_weights"):
        tensors = {
            name: getattr(gate, role)
            for name, gate in cell.gates.items()
            if (role, name) != ("peephole", "candidate")
        }
        present = [name for name, tensor in tensors.items() if tensor is not None]
        absent = [name for name in tensors if name not in present]
        if present and absent:
            given = _describe(present[0], role, tensors[present[0]])
            return f"{_describe(absent[0], role)} is missing, though {given} is present"
    if cell.projection is None and cell.projection_bias is not None:
        return f"{_describe('projection', 'bias', cell.projection_bias)} needs projection weights"
    return None


def _values(cell: Cell) -> str | None:
    for gate, role, tensor in cell.tensors():
        scale = 1.0 if tensor.quantization is None else tensor.quantization.scale
        if not (np.isfinite(tensor.data).all() and np.isfinite(scale).all()):
            return f"{_describe(gate, role, tensor)} holds NaN or infinity"
    clips = {"cell": cell.cell_clip, "projection": cell.projection_clip, "gate": cell.sum_clip}
    for name, clip in clips.items():
        if not clip >= 0:
            return f"the {name} clip is {clip:g}; it must be positive, or 0 for none"
    return None


def _formats(cell: Cell) -> str | None:
    if cell.formats is None:
        return "an integer layer needs scales for its input, state and cell"
    for name in ("input", "state", "output", "cell"):
        quantization = getattr(cell.formats, name)
        lowest, highest = quantization.limits
        if not (math.isfinite(quantization.scale) and quantization.scale > 0):
            return f"the {name} tensor's scale is {quantization.scale:g}; it must be positive"
        if not lowest <= quantization.zero_point <= highest:
            return f"the {name} tensor's zero point {quantization.zero_point} is out of range"
    for gate, role, tensor in cell.tensors():
        if tensor.data.dtype.kind == "f" or tensor.quantization is None:
            return f"{_describe(gate, role, tensor)} is not quantized, but the layer is"
    return None
