"""Each signal's values in the float reference, against the range that its format can hold."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np

from gatescope.edits.settings import Settings
from gatescope.layers import GATES, Array, Quantization, raw_sum_of, sum_of
from gatescope.layers.metrics import sqnr_db
from gatescope.run.experiment import CALIBRATION_VALUES, Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.signal_formats import signal_formats
from gatescope.util.progress import checkpoint
from gatescope.util.text import words

_BINS = 128
_FIT_VALUES, _OUTPUT_VALUES = 1 << 16, 1 << 17
INPUT_SAMPLE = Budget(episodes=256, calls=4096)
_BULK = (0.1, 99.9)  # percentiles


@dataclass(frozen=True, eq=False)
class Distribution:
    """A signal's values. It depends on the reference alone, so it outlasts edits of scales."""

    values: Array  # a sample
    low: float  # the exact extremes of what calibration sees
    high: float
    bulk: tuple[float, float]  # holds all but the outermost thousandth at each end
    edges: Array
    counts: Array

    @classmethod
    def of(cls, values: Array, extremes: tuple[float, float] | None = None) -> "Distribution":
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = float(values.min()), float(values.max())
        if extremes is not None and np.isfinite(extremes).all():
            low, high = extremes
        margin = 0.0 if high > low else max(abs(low), 1.0) / 2
        edges = np.linspace(low - margin, high + margin, _BINS + 1)
        counts, _ = np.histogram(values, edges)
        if len(values) > _FIT_VALUES:
            values = np.random.default_rng(0).choice(values, _FIT_VALUES)
        first, last = np.percentile(values, _BULK).tolist()
        return cls(values, low, high, (first, last), edges, counts)

    def beyond(self, low: float, high: float) -> float:
        """The share of the values outside these limits."""
        return float(np.mean((self.values < low) | (self.values > high)))


@dataclass(frozen=True, eq=False)
class SignalRange:
    """A signal's values beside the format that must hold them."""

    #: A trace's signal, "{gate}_raw_sum" before layer norm, or a port, as "model_input0".
    signal: str
    distribution: Distribution
    format: Quantization | None  # None where the signal is not rounded
    clip: float = 0.0

    @property
    def title(self) -> str:
        title = words(self.signal).replace("raw sum", "sum before layer norm")
        return re.sub(r"(?<=put)(?=\d)", " ", title)

    @property
    def outside(self) -> float:
        """The share of the values that the format clamps."""
        if self.format is None:
            return 0.0
        (low, high), margin = self.format.real_range, self.format.scale / 2
        return self.distribution.beyond(low - margin, high + margin)

    @property
    def clipped(self) -> float:
        """The share of the values beyond the clip."""
        return self.distribution.beyond(-self.clip, self.clip) if self.clip else 0.0

    @property
    def used(self) -> float:
        """The share of the format's range that the bulk of the values spans."""
        if self.format is None:
            return 1.0
        low, high = self.format.real_range
        first, last = np.clip(self.distribution.bulk, low, high)
        return float(max(last, 0) - min(first, 0)) / (high - low)

    @property
    def sqnr_db(self) -> float:
        """Of rounding these values once."""
        values = self.distribution.values
        if self.format is None:
            return np.inf
        error = self.format.dequantize(self.format.quantize(values)) - values
        return float(sqnr_db(*(np.square(x, dtype=np.float64).sum() for x in (values, error))))


def signal_ranges(
    experiment: Experiment, settings: Settings, layer: int, direction: int = 0
) -> tuple[SignalRange, ...]:
    """The input, the states, then the gates' sums. Only the first call for a layer runs it."""
    variant = experiment.resolved(settings)[layer].layer
    cell, calibration = variant.cells[direction], experiment.calibrations[layer]
    reference = experiment.reference(settings).layers[layer]
    measured = calibration.measure(reference)[direction]
    names = [name for name in ("input", "cell", "hidden", "output") if name in measured.samples]
    if cell.kind == "lstm" and cell.projection is None:
        names.remove("hidden")  # it is the output
    sums = [name(gate) for gate in GATES[cell.kind] for name in (raw_sum_of, sum_of)]
    names += [name for name in sums if name in measured.samples]
    formats = signal_formats(variant, direction)
    clips = {"cell": cell.cell_clip, "output": cell.projection_clip if cell.projection else 0.0}

    def distributions() -> list[Distribution]:
        return [Distribution.of(measured.samples[n], measured.extremes[n]) for n in names]

    found = calibration.memo.get(("distributions", reference, direction), distributions)
    return tuple(
        SignalRange(name, distribution, formats.get(name), clips.get(name, 0.0))
        for name, distribution in zip(names, found, strict=True)
    )


def input_ranges(experiment: Experiment, settings: Settings) -> dict[int, SignalRange]:
    """By number, the model's real-valued inputs that are rounded ahead of other operators."""
    variant, found = experiment.variant(settings), {}
    own = {signal_formats(layer, 0).get("input") for layer in variant.layers}

    def distribution(name: str) -> Distribution:
        groups = Sample.of(experiment.calibrated_on, INPUT_SAMPLE).experiment.data.groups
        return Distribution.of(np.concatenate([group[name].ravel() for group in groups]))

    ports = zip(variant.program.inputs, experiment.model.graph.inputs, strict=True)
    for j, (port, shipped) in enumerate(ports):
        is_real = experiment.data.groups[0][shipped.name].dtype.kind == "f"
        if port.quantization and port.quantization not in own and is_real:
            memo = experiment.calibrations[0].memo
            values = memo.get(("model input", j), partial(distribution, shipped.name))
            found[j] = SignalRange(f"model_input{j}", values, port.quantization)
    return found


def output_ranges(experiment: Experiment, settings: Settings) -> dict[int, SignalRange]:
    """The model's scored outputs that are quantized, by number."""
    program, reference = experiment.variant(settings).program, experiment.reference(settings)
    formats = {j: q for j in program.results if (q := program.outputs[j].quantization)}

    def distributions() -> dict[int, Distribution]:
        kept = {j: np.zeros(0, np.float32) for j in program.results}
        sample = Sample.of(experiment.calibrated_on, Budget(CALIBRATION_VALUES)).experiment
        for run in sample.chunks(reference, progress=checkpoint, results_only=True):
            kept = {j: _thinned(np.append(x, run.outputs[j].real)) for j, x in kept.items()}
        return {j: Distribution.of(values) for j, values in kept.items()}

    memo = experiment.calibrations[-1].memo
    found = memo.get(("outputs", reference), distributions) if formats else {}
    return {j: SignalRange(f"model_output{j}", found[j], q) for j, q in formats.items()}


def _thinned(values: Array) -> Array:
    if len(values) <= _OUTPUT_VALUES:
        return values
    kept = np.random.default_rng(0).choice(values, _OUTPUT_VALUES)
    return np.append(kept, [values.min(), values.max()])
