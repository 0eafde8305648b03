"""Each unit's range, half-life, saturation and error over a sample of the data."""

from dataclasses import dataclass

import numpy as np

from gatescope.layers import GATES, Array, Layer
from gatescope.layers.half_life import HalfLives
from gatescope.layers.metrics import energies, sqnr_db
from gatescope.layers.trace import Trace
from gatescope.run import saturation
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import affordable_sample
from gatescope.run.stream import stream
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

_UNIT_STEPS = 1 << 24


@dataclass(frozen=True, eq=False)
class UnitFigures:
    """Each array has a value for each unit of one signal. Masked steps do not count."""

    sample: str  # what they were measured on
    lowest: Array
    highest: Array
    sqnr_db: Array  # against the reference
    saturated: Array  # the share of steps with a clip, clamp or wrap in any signal of the unit
    flat: Array | None  # the share of steps on a flat end, for a gate or a cell
    half_life: Array | None  # in steps, where the signal's units are the cell's


def is_of_cell(layer: Layer, signal: str) -> bool:
    """Whether a signal's units are the cell's, and not input features or projected outputs."""
    return signal != "input" and (signal != "output" or layer.cells[0].projection is None)


def measure_units(
    whole: Experiment,
    variant: Variant,
    reference: Variant,
    layer: int,
    signal: str,
    progress: Progress = silent,
) -> UnitFigures:
    sample, tally = affordable_sample(whole, _UNIT_STEPS), _Tally(variant.layers[layer], signal)
    for chunk in stream(
        sample.experiment, variant, reference, until=layer, progress=progress, results_only=True
    ):
        for ours, theirs in chunk.blocks(layer, variant, reference) if layer in chunk.spans else ():
            tally.add(ours.trace, theirs.trace)
    return tally.result(sample.title)


class _Tally:
    def __init__(self, layer: Layer, signal: str) -> None:
        self._layer, self._signal, self._steps = layer, signal, 0
        self._lowest: Array = np.array(np.inf)
        self._highest: Array = np.array(-np.inf)
        self._sums: Array = np.zeros((4, 1))  # both energies, saturated steps and flat steps
        self._half_lives = HalfLives(layer) if is_of_cell(layer, signal) else None
        own = (name for name in saturation.counted_signals(layer) if is_of_cell(layer, name))
        self._own_signals = list(own) if self._half_lives else [signal]

    def add(self, trace: Trace, reference: Trace) -> None:
        def by_step(array: Array) -> Array:
            return array.reshape(-1, array.shape[2]) if trace.mask is None else array[trace.mask]

        layer, signal, given = self._layer, self._signal, reference.real("input")
        values = by_step(trace.real(signal))
        events = [saturation.events(layer, trace, name, given) for name in self._own_signals]
        saturated = np.count_nonzero(by_step(np.bitwise_or.reduce(events)), axis=0)
        flat = np.zeros_like(saturated)
        if self._can_be_flat:
            flat = np.count_nonzero(saturation.flat(layer, signal, values), axis=0)
        both = energies(by_step(reference.real(signal)), values, keep=1)
        self._sums = self._sums + np.stack([*both, saturated, flat])
        self._lowest = np.minimum(self._lowest, values.min(axis=0, initial=np.inf))
        self._highest = np.maximum(self._highest, values.max(axis=0, initial=-np.inf))
        self._steps += len(values)
        if self._half_lives:
            self._half_lives.add(trace)

    def result(self, sample: str) -> UnitFigures:
        saturated, flat = self._sums[2:] / max(self._steps, 1)
        return UnitFigures(
            sample,
            self._lowest,
            self._highest,
            sqnr_db(*self._sums[:2]),
            saturated,
            flat if self._can_be_flat else None,
            self._half_lives.steps if self._half_lives else None,
        )

    @property
    def _can_be_flat(self) -> bool:
        return self._signal == "cell" or self._signal in GATES[self._layer.kind]
