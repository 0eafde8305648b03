"""Each weight tensor's rounding error, and how well it uses its codes."""

from dataclasses import dataclass

import numpy as np

from gatescope.diagnosis.sources import CellPair
from gatescope.edits.settings import Settings
from gatescope.layers import Array, Tensor
from gatescope.layers.metrics import ErrorStats, measure
from gatescope.quantize.floats import with_true_bias_scales
from gatescope.run.experiment import Experiment


@dataclass(frozen=True, eq=False)
class WeightStats:
    """One weight tensor, and how it was rounded."""

    direction: int
    gate: str  # or "projection"
    role: str
    tensor: Tensor  # as it runs; `tensor.name` is the file's text
    reference: Array | None  # None where the reference has the very same values, or lacks it
    error: ErrorStats | None
    #: The share of the codes that occur, of as many as could. None for float and for wide biases.
    codes_used: float | None
    edit: str = ""  # what was done to the trained values, as in "bias +2"

    @property
    def peak(self) -> float:
        return float(np.abs(self.tensor.real).max())


def weight_stats(experiment: Experiment, settings: Settings, layer: int) -> tuple[WeightStats, ...]:
    """The statistics of a layer's weights.

    A quantized file's rounding error shows only against a reference model.
    """
    variant = experiment.resolved(settings)[layer].layer
    source = experiment.reference(settings).layers[layer]
    found = []
    for direction, cell in enumerate(variant.cells):
        pair = CellPair.of(variant, source, direction)
        exact = {(g, r): t.real for g, r, t in pair.reference.tensors() if (g, r) in pair.weights}
        for gate, role, tensor in with_true_bias_scales(cell).tensors():
            reference = exact.get((gate, role))
            error = None if reference is None else measure(reference, tensor.real)
            used, edit = _codes_used(tensor), cell.edited.get(gate, {}).get(role, "")
            found.append(WeightStats(direction, gate, role, tensor, reference, error, used, edit))
    return tuple(found)


def _codes_used(tensor: Tensor) -> float | None:
    if tensor.quantization is None or tensor.quantization.bits > 16:
        return None
    possible = min((1 << tensor.quantization.bits) - tensor.quantization.signed, tensor.data.size)
    return min(len(np.unique(tensor.data)) / possible, 1.0)
