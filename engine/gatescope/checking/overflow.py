"""Whether the data makes ARM64's int8 layer norm overflow, and the scales that prevent it."""

from collections import Counter

import numpy as np

from gatescope.edits.settings import EditValue, Settings
from gatescope.findings import Finding, Place
from gatescope.layers import RUNTIME_NAMES, Layer, Quantization, Runtime, Saturation, sum_of
from gatescope.layers.signals import raw_sum_of
from gatescope.run.experiment import Experiment
from gatescope.run.stream import Replay, stream
from gatescope.run.variant import Variant
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress, silent
from gatescope.util.text import percent

ARM64: Runtime = "litert-arm64"
#: Four squares overflow from 71% of a sum's range on, so with this much room none does.
SUM_HEADROOM = 1.5


def can_overflow(layer: Layer) -> bool:
    return layer.precision == "int8" and not layer.own_operators and layer.cells[0].layer_norm


def wider_sums(experiment: Experiment, settings: Settings, layer: Layer) -> dict[str, EditValue]:
    """Edits that give each gate's sum room beyond its present range, and beyond its peak."""
    in_float = experiment.in_float(settings).layers[layer.index]
    measured = experiment.calibrations[layer.index].measure(in_float)
    edits: dict[str, EditValue] = {}
    for gate in layer.cells[0].gates:
        formats = [cell.formats.sums[gate] for cell in layer.cells if cell.formats]
        formats += [Quantization.symmetric(part.peak(raw_sum_of(gate)), 16) for part in measured]
        edits[f"{layer.id}.{sum_of(gate)}_scale"] = SUM_HEADROOM * max(q.scale for q in formats)
    return edits


def norm_overflows(
    experiment: Experiment, variant: Variant, progress: Progress = silent
) -> list[Finding]:
    """A finding for each layer whose sum of squares wraps on ARM64, on the variant's own feeds."""
    sides = {
        layer.index: [Replay(variant, LayerRunner(layer, each)) for each in (ARM64, "litert")]
        for layer in variant.layers
        if can_overflow(layer)
    }
    steps, wrapped, signals = Counter[int](), Counter[int](), dict[int, str]()
    for chunk in stream(experiment, variant, progress=progress) if sides else ():
        for k, pair in sides.items():
            for arm, x86 in chunk.blocks(k, *pair):
                names = list(map(sum_of, variant.layers[k].cells[0].gates))
                # A wrap that x86-64 has too is one of an accumulator, and not of the squares.
                only_arm = [arm.trace.events(n) & ~x86.trace.events(n) for n in names]
                by_gate = [(flags & Saturation.WRAP.value).any(axis=2) for flags in only_arm]
                for name, found in zip(names, by_gate, strict=True):
                    if found.any():
                        signals.setdefault(k, name)
                steps[k] += by_gate[0].size
                wrapped[k] += int(np.any(by_gate, axis=0).sum())
    return [
        _finding(experiment, variant, k, wrapped[k] / steps[k], signal)
        for k, signal in sorted(signals.items())
    ]


def _finding(experiment: Experiment, variant: Variant, k: int, share: float, at: str) -> Finding:
    return Finding(
        "layer-norm-overflows",
        "warning",
        k,
        f"{RUNTIME_NAMES[ARM64]} overflows in this layer norm on {percent(share)} of the "
        "steps: a sum of squares wraps, and the gate is amplified far too much.",
        "Widen the gate sums' intermediate scales, to half as much again as their peaks need.",
        place=Place("saturation", signal=at),
        fix=wider_sums(experiment, variant.settings, variant.layers[k]),
    )
