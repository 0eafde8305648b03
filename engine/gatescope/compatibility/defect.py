"""The description of one way in which a runtime goes wrong without saying so."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from gatescope.edits.settings import EditValue
from gatescope.findings import Severity
from gatescope.layers import AnyQuantization, Cell, IntegerFormats, Layer, Runtime
from gatescope.layers.activation import IDENTITY
from gatescope.layers.runtime import builds_of
from gatescope.runtimes.fused import activation_of, is_fused

#: "armnn" is its CpuRef backend.
Backend = Runtime | Literal["neon", "cl", "one", "one_acl"]

CMSIS_NN = tuple(runtime for runtime in builds_of("tflm") if runtime != "tflm")
Condition = Callable[[Layer, Cell], object]
Fix = Mapping[str, EditValue | None]


@dataclass(frozen=True)
class Defect:
    code: str
    backends: tuple[Backend, ...]
    severity: Severity  # "error" where the results are plainly wrong
    touches: Condition  # truthy if a cell of a fused operator is affected
    effect: str  # continues a sentence that begins with the backend's name
    remedy: str
    fix: Callable[[Cell], Fix] = lambda cell: {}  # edits, without their layer's prefix


def integer(test: Callable[[Layer, Cell, IntegerFormats], object]) -> Condition:
    """A condition on int8 and int16x8 layers alone."""
    return lambda layer, cell: (
        cell.formats and layer.precision != "uint8" and test(layer, cell, cell.formats)
    )


def lacks_activation(layer: Layer, cell: Cell) -> bool:
    """Whether a fused float or hybrid LSTM has the activation NONE."""
    is_fused_float = is_fused(layer) and cell.formats is None
    return is_fused_float and cell.kind == "lstm" and activation_of(cell) == IDENTITY


def weight_formats(layer: Layer, cell: Cell) -> list[AnyQuantization]:
    """Those of an int8, int16x8 or hybrid layer's weights."""
    weights = (tensor.quantization for _, role, tensor in cell.tensors() if role != "bias")
    return [] if layer.precision == "uint8" else [each for each in weights if each is not None]


def nearest_exponent(formats: IntegerFormats) -> int:
    return round(math.log2(formats.cell.scale))
