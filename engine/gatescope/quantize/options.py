"""The choices that a quantization recipe takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class QuantizeOptions:
    """The choices that a recipe takes.

    Whatever is left out comes from the file where it has it, else from calibration.
    """

    recalibrate: bool = False  # ignore the file's signal formats
    percentile: float = 100.0
    scales: Mapping[str, float] = field(default_factory=dict)  # by signal
    zero_points: Mapping[str, int] = field(default_factory=dict)
    cell_exponent: int | None = None
    #: By matrix, as in "forget_gate_input_weights": the magnitude that gets the highest code.
    weight_ranges: Mapping[str, float] = field(default_factory=dict)
    error_feedback: bool = False
    bias_correction: bool = False
    second_products: bool = False  # portable only
    signal_bits: Mapping[str, int] = field(default_factory=dict)  # the last three: simulation only
    weight_bits: int = 8
    per_channel: bool = False
