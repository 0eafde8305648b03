"""Reads a layer's quantization edits into a recipe's options."""

import math

from gatescope.edits.keys import STRUCTURE_GROUPS, group_of
from gatescope.edits.settings import Edits, EditValue
from gatescope.errors import EditError
from gatescope.layers import Layer, Precision, Quantization
from gatescope.quantize.options import QuantizeOptions
from gatescope.quantize.recipes import default_bits

DEFAULT_PERCENTILE = 99.9

_WEIGHT_CHOICES = ("weights", "weight_rounding", "bias_correction")


def has_effect(name: str, precision: Precision) -> bool:
    """Whether the edit changes anything at this precision."""
    group = group_of(name)
    if group == "arithmetic":
        return name == "precision" or precision == "portable"
    if group in STRUCTURE_GROUPS or precision == "simulated":
        return True
    if precision == "portable":
        return group not in ("bits", "weights")
    if precision == "hybrid":
        return group == "weights" or name in _WEIGHT_CHOICES
    return group != "bits" and not precision.startswith("float")


def defaults(shipped: Layer, precision: Precision) -> dict[str, EditValue]:
    """The choices of a precision's recipe, where no edit makes another."""
    is_portable, step = precision == "portable", shipped.cells[0].step
    return {
        "weight_rounding": "error_feedback" if is_portable else "nearest",
        "bias_correction": is_portable,
        "second_products": bool(is_portable and step and step.second_products),
    }


def missing_part(
    name: str, shipped: Layer, toggled: Layer, edits: Edits, precision: Precision
) -> str | None:
    """What the layer needs before this edit can change anything, if it lacks that."""
    cell = toggled.cells[0]
    if name == "peephole_strength" and (shipped.cells[0].peephole or not cell.peephole):
        return "This sets the size of added peepholes; this layer has none, or trained ones."
    if name.startswith("projection_") and cell.projection is None:
        return "Switch the projection on first."
    if name == "percentile" and edits.get("calibration", name if name in edits else "") != name:
        return "Choose percentile ranges first."
    is_tied = cell.cifg if group_of(name) == "parameters" else "input_gate" not in cell.gates
    if name.startswith("input_gate") and is_tied:
        return "With CIFG the input gate is 1 − f and has no weights of its own."
    if group_of(name) == "sums" and not cell.layer_norm and precision == "portable":
        return "Without layer norm a gate's sum has the format that its activation takes."
    # An operator description states these scales for Arm NN, which uses them in any case.
    if group_of(name) == "sums" and not cell.layer_norm and shipped.origin.format != "operator":
        return "Without layer norm the gate sums are fixed at Q3.12."
    return None


def _ending(edits: Edits, suffix: str) -> dict[str, float]:
    return {k.removesuffix(suffix): float(v) for k, v in edits.items() if k.endswith(suffix)}


def _cell_exponent(layer: Layer, edits: Edits) -> int | None:
    if "cell_scale" not in edits:
        return int(edits["cell_exponent"]) if "cell_exponent" in edits else None
    exponent = math.log2(float(edits["cell_scale"]))
    nearest = round(exponent)
    if abs(exponent - nearest) > 0.01:
        reason = f"must be a power of two; the nearest is {2.0**nearest:g}"
        raise EditError(f"{layer.id}.cell_scale", reason)
    if edits.get("cell_exponent", nearest) != nearest:
        raise EditError(f"{layer.id}.cell_scale", "disagrees with cell_exponent")
    return nearest


def _check_signals(layer: Layer, options: QuantizeOptions, precision: Precision) -> None:
    for signal, zero_point in options.zero_points.items():
        bits = options.signal_bits.get(signal, default_bits(signal))
        lowest, highest = Quantization(1.0, bits=bits).limits
        key = f"{layer.id}.{signal}_zero_point"
        if precision in ("int16x8", "portable") and zero_point:
            raise EditError(key, f"must be 0 in {precision}")
        if not lowest <= zero_point <= highest:
            raise EditError(key, f"must be from {lowest} to {highest}, not {zero_point}")
    for name, values in (("scale", options.scales), ("zero_point", options.zero_points)):
        differ = "hidden" in values and "output" in values and values["hidden"] != values["output"]
        if differ and layer.cells[0].projection is None:
            reason = f"must equal hidden_{name}: without a projection they are one signal"
            raise EditError(f"{layer.id}.output_{name}", reason)


def recipe_options(layer: Layer, edits: Edits, precision: Precision) -> QuantizeOptions:
    """`edits` are checked ones that have an effect, and `layer` is already toggled."""
    edits = {**defaults(layer, precision), **edits}
    method = edits.get("calibration", "percentile" if "percentile" in edits else "shipped")
    percentile = float(edits.get("percentile", DEFAULT_PERCENTILE))
    widths = {signal: int(bits) for signal, bits in _ending(edits, "_bits").items()}
    options = QuantizeOptions(
        recalibrate=method != "shipped",
        percentile=percentile if method == "percentile" else 100.0,
        scales={k: v for k, v in _ending(edits, "_scale").items() if k != "cell"},
        zero_points={k: int(v) for k, v in _ending(edits, "_zero_point").items()},
        cell_exponent=_cell_exponent(layer, edits),
        weight_ranges=_ending(edits, "_range"),
        error_feedback=edits.get("weight_rounding") == "error_feedback",
        bias_correction=bool(edits.get("bias_correction")),
        second_products=bool(edits["second_products"]),
        weight_bits=widths.pop("weight", 8),
        signal_bits=widths,
        per_channel=bool(edits.get("per_channel")),
    )
    _check_signals(layer, options, precision)
    return options
