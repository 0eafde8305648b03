"""Each edit of a layer as a form shows it: its present value, its meaning, and if it applies."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gatescope.edits.keys import NEUTRAL, OUTPUT_KEYS, Key, find_key, keys_of
from gatescope.edits.options import DEFAULT_PERCENTILE, defaults, has_effect, missing_part
from gatescope.edits.settings import Edits, EditValue, Settings
from gatescope.edits.toggles import DEFAULT_PEEPHOLE_STRENGTH, default_rank
from gatescope.layers import Cell, Layer, Quantization, raw_sum_of, sum_of
from gatescope.quantize.floats import with_true_bias_scales


@dataclass(frozen=True)
class Field:
    name: str  # as in `Settings.edits`: "layer0.cifg"
    key: Key  # label, group, type, bounds, choices and help
    value: EditValue | None  # None where it does not apply, or for a bias or gate left alone
    edited: bool
    real_range: tuple[float, float] | None = None  # what the value lets the signal reach
    disabled: str | None = None  # why it cannot be changed now


def layer_fields(shipped: Layer, resolved: Layer, settings: Settings) -> list[Field]:
    """The fields of a layer in form order. The four LSTM options are listed for every kind."""
    edits = settings.edits_of(shipped.id)
    values = {name: (value, span) for name, value, span in _values(shipped, resolved, edits)}
    values["precision"] = settings.precision_of(shipped.id), None
    keys = {name: key for name, key in keys_of("lstm").items() if key.group == "options"}
    keys |= keys_of(shipped.kind)
    keys |= {name: find_key(shipped, name) for name in sorted(edits) if name not in keys}
    fields = []
    for name, key in keys.items():
        if name != "cell_scale":
            value, span = values.get(name, (None, None))
            if key.group in ("parameters", "probes"):
                value = edits.get(name, NEUTRAL.get(name.rpartition("_")[2]))
            reason = _obstacle(shipped, resolved, edits, key, value)
            fields.append(Field(f"{shipped.id}.{name}", key, value, name in edits, span, reason))
    return fields


def format_fields(formats: Mapping[str, Quantization], settings: Settings) -> list[Field]:
    """The fields of `Program.formats`. A graph has many inner tensors, so only edited ones show."""
    return [
        Field(
            name=f"{owner}.{part}",
            key=key,
            value=getattr(quantization, part),
            edited=f"{owner}.{part}" in settings.edits,
            real_range=quantization.real_range,
        )
        for owner, quantization in formats.items()
        if not owner.startswith("tensor") or settings.edits_of(owner)
        for part, key in OUTPUT_KEYS.items()
    ]


def signal_format(cell: Cell, signal: str) -> Quantization | None:
    """The integer or simulated format of "input", "hidden", "output" or "cell"."""
    if cell.step is not None:
        return cell.step.formats.get(signal)
    return cell.simulated.get(signal) or getattr(cell.formats, signal, None)


_Value = tuple[str, EditValue, tuple[float, float] | None]


def _values(shipped: Layer, layer: Layer, edits: Edits) -> Iterator[_Value]:
    cell = layer.cells[0]
    is_measured = shipped.cells[0].formats is None
    chosen: dict[str, EditValue] = {
        "peephole_strength": DEFAULT_PEEPHOLE_STRENGTH,
        "calibration": "percentile"
        if "percentile" in edits
        else "minmax"
        if is_measured
        else "shipped",
        "percentile": DEFAULT_PERCENTILE,
        "weights": "shipped",
        **defaults(shipped, layer.precision),
        "weight_bits": 8,
        "per_channel": False,
    }
    yield from ((name, edits.get(name, default), None) for name, default in chosen.items())
    yield "cifg", cell.cifg, None
    yield "peephole", cell.peephole, None
    yield "projection", cell.projection is not None, None
    yield "projection_rank", default_rank(layer), None
    yield "layer_norm", cell.layer_norm, None
    for name, clip in (("cell_clip", cell.cell_clip), ("projection_clip", cell.projection_clip)):
        yield name, clip, (-clip, clip) if clip else None
    yield from _signal_values(cell)
    for gate, own in with_true_bias_scales(cell).gates.items():
        span = float(own.bias.real.min()), float(own.bias.real.max())
        yield from ((f"{gate}_{edit}", 0.0, span) for edit in ("bias", "bias_shift"))
    for gate, role, tensor in cell.tensors():
        if role.endswith("weights") and tensor.quantization is not None:
            highest = tensor.quantization.limits[1] - np.min(tensor.quantization.zero_point)
            peak = float(np.max(tensor.quantization.scale) * highest)
            yield f"{gate}_{role}_range", peak, (-peak, peak)


def _signal_values(cell: Cell) -> Iterator[_Value]:
    for signal in ("input", "hidden", "output"):
        if found := signal_format(cell, signal):
            yield f"{signal}_scale", found.scale, found.real_range
            yield f"{signal}_zero_point", found.zero_point, found.real_range
    if found := signal_format(cell, "cell"):
        yield "cell_exponent", round(math.log2(found.scale)) + found.bits - 16, found.real_range
    for gate in cell.gates:
        found = (
            cell.formats.sums.get(gate) if cell.formats else cell.simulated.get(raw_sum_of(gate))
        )
        if found:
            yield f"{sum_of(gate)}_scale", found.scale * 2.0 ** (found.bits - 16), found.real_range
    yield from ((f"{signal}_bits", q.bits, q.real_range) for signal, q in cell.simulated.items())


def _obstacle(
    shipped: Layer, layer: Layer, edits: Edits, key: Key, value: EditValue | None
) -> str | None:
    cell, name = layer.cells[0], key.name
    if key.group == "options" and layer.kind != "lstm":
        return f"Only an LSTM has this option; this layer is {layer.title}."
    if not has_effect(name, layer.precision):
        if name == "second_products":
            return "Only the portable precision has second products."
        if key.group == "weights" and layer.precision == "portable":
            return "In portable, each row of a matrix has a scale of its own."
        if key.group == "bits":
            return "Choose the simulated precision to set bit widths."
        return f"This has no effect in {layer.precision}. Choose int8 to edit it."
    if reason := missing_part(name, shipped, layer, edits, layer.precision):
        return reason
    if name.endswith("_zero_point") and layer.precision == "portable":
        return "In portable, every zero point is 0."
    if name.startswith("output_") and key.group == "signals" and cell.kind == "lstm":
        return None if cell.projection else "Without a projection, the output is the hidden signal."
    if value is None and key.group not in ("parameters", "probes"):
        return "The file's own operators set this. Choose int8 for a fused what-if."
    return None
