"""What the search may turn. A knob is a few edits that only make sense together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np

from gatescope.checking.overflow import ARM64, SUM_HEADROOM
from gatescope.edits.fields import signal_format
from gatescope.edits.options import defaults, has_effect
from gatescope.edits.settings import EditValue
from gatescope.edits.stack import producer_of
from gatescope.layers import Array, Cell, Layer, Quantization, Runtime, raw_sum_of, sum_of
from gatescope.loading.tflite.graph import TfliteGraph
from gatescope.quantize.calibration import Statistics
from gatescope.quantize.formats import cell_exponent_for
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.fused import CELL_EXPONENTS
from gatescope.tuning.ranges import nearby_formats, promising_formats, safe_format
from gatescope.util.text import span, words

#: A value for each of a knob's edits; None removes one.
Position = Mapping[str, EditValue | None]
Proposal = Callable[[Variant], Sequence[Position]]


@dataclass(frozen=True)
class Knob:
    """One thing that the search may change, with the positions to try."""

    title: str
    positions: Proposal  # worth trying from this variant
    reading: Callable[[Variant], str]  # where it stands in this variant, in words
    coarse: bool = True  # can undo gross damage, so it is turned before the fine ones
    chancy: bool = True  # each position rounds differently, so a small gain may be mere luck
    plain: bool = False  # has so few positions that choosing one cannot overfit
    safest: Proposal = lambda variant: ()  # best on new data, though not on the data seen


def find_knobs(
    experiment: Experiment, reference: Variant, start: Variant, only: int | None = None
) -> list[Knob]:
    """The knobs of a model or of `only` one layer, with ranges from the reference's run."""
    knobs: list[Knob] = []
    for shipped, layer in zip(experiment.model.layers, start.layers, strict=True):
        if only not in (None, layer.index):
            continue
        calibration = experiment.calibrations[layer.index]
        measure = partial(calibration.measure, reference.layers[layer.index])
        is_fed = only is None and producer_of(shipped, experiment.model.layers) is not None
        if has_effect("input_scale", layer.precision):
            knobs += _signal_knobs(
                layer, measure(), is_fed, reference.layers[layer.index], start.settings.runtime
            )
        # Rounding the file's codes a second time can only move them further from their source.
        has_finer_weights = calibration.source or shipped.precision.startswith("float")
        if has_finer_weights and has_effect("weights", layer.precision):
            knobs += _weight_knobs(layer, calibration.source is not None)
    return knobs + list(_graph_knobs(experiment, reference, start))


def _span(quantization: Quantization | None) -> str:
    return span(*quantization.real_range, 4) if quantization else "float"


def _formats_proposal(
    prefix: str,
    present: Callable[[Variant], Quantization | None],
    propose: Callable[[Quantization], list[Quantization]],
) -> Proposal:
    def positions(variant: Variant) -> list[Position]:
        if (now := present(variant)) is None:
            return []
        formats = (each.with_sign(now.signed) for each in propose(now))
        scale, zero_point = f"{prefix}scale", f"{prefix}zero_point"
        return [{scale: q.scale, zero_point: q.zero_point} for q in formats]

    return positions


def _cell_in(variant: Variant, layer: Layer) -> Cell:
    return variant.layers[layer.index].cells[0]


def _signal_knobs(
    layer: Layer,
    measured: Sequence[Statistics],
    is_fed: bool,
    source: Layer,
    runtime: Runtime | None,
) -> Iterator[Knob]:
    cell = layer.cells[0]
    signals = [] if is_fed else ["input"]  # a fed layer's input is its producer's output
    signals += ["hidden"] if layer.kind == "lstm" else []
    signals += ["output"] if layer.kind != "lstm" or cell.projection is not None else []

    for signal in signals:
        yield _range_knob(layer, signal, np.concatenate([m.samples[signal] for m in measured]))
    if layer.kind == "lstm":
        yield _cell_knob(layer, max(part.peak("cell") for part in measured), source)
    if cell.layer_norm and cell.formats is not None:
        for gate in cell.gates:
            peak = max(part.peak(raw_sum_of(gate)) for part in measured)
            yield _sum_knob(layer, gate, peak, needs_room=runtime == ARM64)


def _range_knob(layer: Layer, signal: str, values: Array) -> Knob:
    promising = cache(lambda bits: promising_formats(values, Quantization(1.0, bits=bits)))

    def present(variant: Variant) -> Quantization | None:
        return signal_format(_cell_in(variant, layer), signal)

    positions = _formats_proposal(
        f"{layer.id}.{signal}_", present, lambda now: promising(now.bits) + nearby_formats(now)
    )
    return Knob(f"{layer.id} {signal} range", positions, lambda variant: _span(present(variant)))


def _cell_knob(layer: Layer, peak: float, source: Layer) -> Knob:
    """Scale and clip together: a wider scale gains nothing while the clip stands.

    A scale that covers the peak is often too coarse, so the finer ones are tried too.
    """
    # Keeping to LiteRT's exponents costs little, and a fused operator then runs on every runtime.
    widest = 0 if layer.precision == "portable" else CELL_EXPONENTS[-1]
    reach = min(cell_exponent_for(peak), widest)
    exponents = {int(np.clip(reach + d, CELL_EXPONENTS[0], widest)) for d in range(-3, 2)}

    def positions(variant: Variant) -> list[Position]:
        cells = source.cells[0], _cell_in(variant, layer), layer.cells[0]
        clips = dict.fromkeys((*(cell.cell_clip for cell in cells), 0.0))
        return [
            {f"{layer.id}.cell_exponent": exponent, f"{layer.id}.cell_clip": clip}
            for clip, exponent in product(
                clips, sorted(exponents, key=lambda e: (abs(e - reach), -e))
            )
            if clip < 2.0 ** (exponent + 15) or clip == cells[0].cell_clip
        ]

    def reading(variant: Variant) -> str:
        cell = _cell_in(variant, layer)
        quantization = signal_format(cell, "cell")
        reaches = f"±{-quantization.real_range[0]:g}" if quantization else "float"
        return f"{reaches}, " + (f"clip {cell.cell_clip:g}" if cell.cell_clip else "no clip")

    return Knob(f"{layer.id} cell range and clip", positions, reading, chancy=False, plain=True)


def _sum_knob(layer: Layer, gate: str, peak: float, needs_room: bool) -> Knob:
    """With `needs_room`, the range stays so wide that the layer norm cannot overflow."""
    key = f"{layer.id}.{sum_of(gate)}_scale"
    factors = (SUM_HEADROOM, 2, 4) if needs_room else (1.25, 0.7, 2, 4)
    scales = [Quantization.symmetric(peak * factor, 16).scale for factor in factors]

    def safest(variant: Variant) -> list[Position]:
        formats = _cell_in(variant, layer).formats
        is_narrow = formats is not None and formats.sums[gate].scale < scales[0]
        return [{key: scale} for scale in scales] if needs_room and is_narrow else []

    def reading(variant: Variant) -> str:
        formats = _cell_in(variant, layer).formats
        return _span(formats.sums.get(gate) if formats else None)

    title = f"{layer.id} {words(sum_of(gate)).lower()} range"
    return Knob(title, lambda _: [{key: scale} for scale in scales], reading, safest=safest)


def _weight_knobs(layer: Layer, has_source: bool) -> Iterator[Knob]:
    yield _rounding_knob(layer, has_source)
    for gate, role, tensor in layer.cells[0].tensors():
        if role in ("input_weights", "recurrent_weights", "weights"):
            peak = max(
                float(np.abs(other.real).max())
                for cell in layer.cells
                for *name, other in cell.tensors()
                if name == [gate, role]
            )
            if peak > 0 and isinstance(tensor.quantization, Quantization):
                yield _matrix_knob(layer, gate, role, peak)


def _rounding_knob(layer: Layer, has_source: bool) -> Knob:
    names = "weights", "weight_rounding", "bias_correction"
    keys, usual = [f"{layer.id}.{name}" for name in names], defaults(layer, layer.precision)
    rounding = "nearest" if usual["weight_rounding"] == "error_feedback" else "error_feedback"
    choices = product(
        ("reference", None) if has_source else (None,),
        (rounding, None),
        (None, not usual["bias_correction"]),
    )
    positions = [dict(zip(keys, choice, strict=True)) for choice in choices]

    def reading(variant: Variant) -> str:
        source, feedback, corrected = (
            variant.settings.edits.get(key, usual.get(name))
            for key, name in zip(keys, names, strict=True)
        )
        return ", ".join(
            ["from the reference"] * (source == "reference")
            + ["error feedback" if feedback == "error_feedback" else "nearest"]
            + ["bias corrected"] * bool(corrected)
        )

    return Knob(f"{layer.id} weight rounding", lambda _: positions, reading, chancy=False)


def _matrix_knob(layer: Layer, gate: str, role: str, peak: float) -> Knob:
    """Each range rounds the weights differently, and some roundings suit the model better."""
    key = f"{layer.id}.{gate}_{role}_range"
    factors = (0.8, 0.86, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 1.01, 1.02, 1.03, 1.05)

    def reading(variant: Variant) -> str:
        tensors = {(g, r): tensor for g, r, tensor in _cell_in(variant, layer).tensors()}
        quantization = tensors[gate, role].quantization
        if not isinstance(quantization, Quantization):
            return "float" if quantization is None else "per channel"
        return f"±{quantization.real_range[1]:.4g}"

    positions: list[Position] = [{key: float(np.float32(peak * factor))} for factor in factors]
    title = f"{layer.id} {words(f'{gate}_{role}').lower()} range"
    return Knob(title, lambda _: positions, reading, coarse=False)


def _graph_knobs(experiment: Experiment, reference: Variant, start: Variant) -> Iterator[Knob]:
    """The ranges around the layers: a front end's input, the scores before a softmax, outputs."""
    graph = experiment.model.graph
    is_editable = start.program.formats and start.settings.precision != "portable"
    if not (is_editable and isinstance(graph, TfliteGraph)):
        return
    owners, program = graph.watching_free_tensors()
    runs = experiment.chunks(replace(reference, program=program)) if owners else ()
    samples = [[output.real.ravel() for output in run.outputs] for run in runs]
    for j, owner in enumerate(owners):
        yield _format_knob(owner, np.concatenate([sample[j] for sample in samples]))


def _format_knob(owner: str, values: Array) -> Knob:
    def present(variant: Variant) -> Quantization | None:
        return variant.program.formats.get(owner)

    def reading(variant: Variant) -> str:
        return _span(present(variant))

    safe = _formats_proposal(f"{owner}.", present, lambda now: [safe_format(values, now)])
    if owner.startswith("output"):
        # The search data would always favour too snug a range, so only one is offered.
        return Knob(f"{owner} range", safe, reading, chancy=False, safest=safe)
    promising = cache(lambda now: [safe_format(values, now), *promising_formats(values, now)[:3]])
    return Knob(f"{owner} range", _formats_proposal(f"{owner}.", present, promising), reading)
