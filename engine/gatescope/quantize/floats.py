"""Takes a layer's weights to float, whatever they are stored in."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gatescope.layers import (
    AnyQuantization,
    Cell,
    Gate,
    IntegerFormats,
    Layer,
    Quantization,
    Tensor,
    VaryingQuantization,
)
from gatescope.layers.cell import ROLES

#: Keras LSTMs get this clip from the TFLite converter; their source has none.
CONVERTER_CELL_CLIP = 10.0


def map_tensors(cell: Cell, change: Callable[[str, str, Tensor], Tensor]) -> Cell:
    """Apply `change(gate, role, tensor)` to every weight, named as in `Cell.tensors`."""

    def changed(name: str, gate: Gate) -> Gate:
        present = {role: getattr(gate, role) for role in ROLES if getattr(gate, role) is not None}
        return replace(gate, **{r: change(name, r, t) for r, t in present.items()})  # type: ignore[arg-type]

    return replace(
        cell,
        gates={name: changed(name, gate) for name, gate in cell.gates.items()},
        projection=cell.projection and change("projection", "weights", cell.projection),
        projection_bias=cell.projection_bias and change("projection", "bias", cell.projection_bias),
    )


def bias_format(cell: Cell, formats: IntegerFormats, gate: str, bits: int) -> AnyQuantization:
    """The scale at which integer kernels read a bias, whatever scale the file states for it."""
    if gate == "projection":
        weights, factor = cell.projection, (formats.hidden or formats.state).scale
    elif cell.layer_norm:
        weights, factor = cell.gates[gate].norm_gain, 1 / 1024
    else:
        weights, factor = cell.gates[gate].input_weights, formats.input.scale
    assert weights is not None
    assert weights.quantization is not None
    scale = np.asarray(weights.quantization.scale, np.float64).ravel() * factor
    if scale.size == 1:
        return Quantization(scale.item(), bits=bits)
    return VaryingQuantization(scale.astype(np.float32), np.zeros(1, np.int32), bits=bits)


def with_true_bias_scales(cell: Cell) -> Cell:
    """The same codes, with biases that dequantize to what the kernel adds."""
    formats = cell.formats
    if formats is None or cell.step is not None:
        return cell

    def relabel(gate: str, role: str, tensor: Tensor) -> Tensor:
        if role != "bias":
            return tensor
        bits = 8 * tensor.data.dtype.itemsize
        return replace(tensor, quantization=bias_format(cell, formats, gate, bits))

    return map_tensors(cell, relabel)


def float_weights(cell: Cell, dtype: type[np.floating] = np.float32) -> Cell:
    """The cell with float weights. Its signal formats stay; biases must have their true scales."""
    return map_tensors(cell, lambda _, __, t: Tensor(t.real.astype(dtype, copy=False), name=t.name))


def as_float(layer: Layer) -> Layer:
    """The layer in float32; its biases must have their true scales."""
    cells = tuple(replace(float_weights(cell), formats=None) for cell in layer.cells)
    return replace(layer, cells=cells, precision="float32", own_operators=None)


def has_converter_clip(layer: Layer) -> bool:
    return layer.origin.format == "tflite" and layer.cells[0].cell_clip == CONVERTER_CELL_CLIP
