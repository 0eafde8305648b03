"""The cell's clip and scale, and the gates' sums."""

from collections.abc import Iterator, Mapping

import numpy as np

from gatescope.diagnosis.findings.evidence import Evidence, Fix, Suspect
from gatescope.diagnosis.ranges import Distribution, SignalRange
from gatescope.diagnosis.results import Switch
from gatescope.diagnosis.wording import share_of
from gatescope.layers import GATES, RUNTIMES, Layer, Quantization, raw_sum_of, sum_of
from gatescope.quantize.floats import has_converter_clip
from gatescope.quantize.formats import cell_exponent_for
from gatescope.recognition.findings import narrow_cell_finding
from gatescope.runtimes.fused import CELL_EXPONENTS

_SPARE_CELL_BITS = 3
_CLAMPED_SUMS_SHARE = 0.01


def _peak(values: Distribution, clip: float = 0.0) -> float:
    return min(max(-values.low, values.high), clip or np.inf)


def _highest_exponent(evidence: Evidence, layer: Layer) -> int:
    """In 8 bits, only TFLite Micro takes a cell beyond ±64."""
    runtime = evidence.simulation.variant.resolved[layer.index].runtime
    return (
        CELL_EXPONENTS[-1]
        if layer.precision in ("int8", "uint8") and RUNTIMES[runtime].family != "tflm"
        else 0
    )


def _exponent_fixes(evidence: Evidence, layer: Layer, peak: float) -> list[Fix]:
    """The scale that reaches `peak`, and the next finer one, as far as the runtime allows."""
    highest = _highest_exponent(evidence, layer)
    exponents = np.clip(cell_exponent_for(peak) - np.arange(2), CELL_EXPONENTS[0], highest)
    return [
        {f"{layer.id}.cell_exponent": exponent, f"{layer.id}.cell_scale": None}
        for exponent in dict.fromkeys(exponents.tolist())
    ]


def clip_suspects(evidence: Evidence, layer: Layer, cell: SignalRange) -> Iterator[Suspect]:
    true_clip = evidence.simulation.reference.layers[layer.index].cells[0].cell_clip
    peak = _peak(cell.distribution)
    if cell.clip == true_clip or not 0 < cell.clip < peak:
        return
    lifted: Fix = {f"{layer.id}.cell_clip": true_clip}
    # The cell's range was calibrated behind the clip, so lifting the clip alone gains little.
    widened = [{**lifted, **fix} for fix in _exponent_fixes(evidence, layer, peak) if cell.format]
    cut = evidence.survey[layer.index].events["cell"]
    by_converter = has_converter_clip(layer)
    yield Suspect(
        "converter-cell-clip" if by_converter else "harmful-cell-clip",
        Switch(layer.index, "cell_clip"),
        "cell",
        ("The converter's" if by_converter else "The")
        + f" cell clip of {cell.clip:g} in {layer.id} cuts "
        f"{share_of(cut.clipped, cut, 'cell')}; they reach {peak:.3g} without it",
        "Lift the clip" + (", and widen the cell's range." if widened else "."),
        [*widened, lifted],
        "saturation",
        conspicuous=True,
    )


def cell_suspects(evidence: Evidence, layer: Layer, cell: SignalRange) -> Iterator[Suspect]:
    if cell.format is None:
        return
    reach, peak = -cell.format.real_range[0], _peak(cell.distribution, cell.clip)
    holds = f"The cell of {layer.id} holds ±{reach:g}"
    if narrow := narrow_cell_finding(layer):
        code, problem, remedy = narrow.code, narrow.message.removesuffix("."), narrow.remedy
    elif peak > reach:
        code, remedy = "cell-range-too-narrow", "Raise the cell's exponent."
        problem = f"{holds}, but its values reach {peak:.3g}"
        if cell_exponent_for(reach) >= _highest_exponent(evidence, layer):
            remedy = (
                "This runtime allows no wider range. Reset the state sooner, train with a cell "
                "clip, or use TFLite Micro, which does."
            )
    elif peak * 2**_SPARE_CELL_BITS < reach:
        code, remedy = "cell-scale-too-coarse", "Lower the cell's exponent."
        problem = f"{holds} in steps of {cell.format.scale:.2g}, but needs only ±{peak:.3g}"
    else:
        return
    switch = Switch(layer.index, "cell")
    yield Suspect(code, switch, "cell", problem, remedy, _exponent_fixes(evidence, layer, peak))


def sum_suspects(
    evidence: Evidence, layer: Layer, signals: Mapping[str, SignalRange]
) -> Iterator[Suspect]:
    events = evidence.survey[layer.index].events
    gate = max(GATES[layer.kind], key=lambda name: events[name].clamped)
    count, values = events[gate].clamped, events[gate].values
    # Only a sum that layer norm follows has a scale of its own.
    peaks = {
        name: _peak(raw.distribution)
        for name in GATES[layer.kind]
        if (raw := signals.get(raw_sum_of(name))) and raw.format
        if _peak(raw.distribution) > raw.format.real_range[1] + raw.format.scale
    }
    if not count or (not peaks and count < _CLAMPED_SUMS_SHARE * values):
        return
    widened = {
        f"{layer.id}.{sum_of(name)}_scale": Quantization.symmetric(1.25 * peak, 16).scale
        for name, peak in peaks.items()
    }
    yield Suspect(
        "gate-sums-clamped",
        Switch(layer.index, "gate_sums"),
        gate,
        f"In {layer.id}, the sum is clamped for {share_of(count, events[gate], gate)}",
        "Widen the range of the sums before layer norm."
        if peaks
        else "The sums' range is fixed, and ends where their activation is flat."
        if layer.precision == "portable"
        else "The sums' range of ±8 is fixed; train with smaller inputs or weights, or layer norm.",
        [widened] if peaks else [],
        "saturation",
        conspicuous=True,
    )
