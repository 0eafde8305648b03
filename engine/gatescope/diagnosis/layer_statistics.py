"""One pass over the data that watches every layer from inside."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Lock

import numpy as np

from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.results import LayerError, Switch
from gatescope.layers import GATES, Array, Layer
from gatescope.layers.metrics import energies, sqnr_db
from gatescope.layers.trace import Feed, Trace
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import in_parallel, subsets_of
from gatescope.run.saturation import EventCount, counted_signals, events
from gatescope.run.stream import Replay, stream
from gatescope.util.progress import Progress

_TIME_BINS = 256

Extremes = dict[str, tuple[Array, Array]]  # by signal: each unit's lowest and highest value


@dataclass
class LayerSurvey:
    """What one layer did on all the data. Several threads may add to it."""

    layer: Layer
    steps: int = 0  # of all sequences together
    length: int = 0  # of the longest sequence
    span: int = 1  # steps in each bin of `by_time`
    #: At the output: the energy of the reference, and of the total, own and inherited errors.
    by_time: Array = field(default_factory=lambda: np.zeros((4, _TIME_BINS)))
    extremes: Extremes = field(default_factory=dict)
    reference_extremes: Extremes = field(default_factory=dict)
    events: dict[str, EventCount] = field(default_factory=dict)  # by counted signal
    #: [bin of time, unit]: the largest magnitude of the reference's cell, if it has one.
    cell_peaks: Array = field(default_factory=lambda: np.zeros((_TIME_BINS, 0), np.float32))
    _lock: Lock = field(default_factory=Lock)

    def add(self, start: int, traces: Sequence[Trace]) -> None:
        """Take in one block of each of the `_sides`, which begins at step `start`."""
        reference, found = traces[:2]
        exact, total, own, clean, tainted = (trace.real("output") for trace in traces)
        pairs = [
            energies(*pair, keep=1) for pair in ((exact, total), (exact, own), (clean, tainted))
        ]
        counts = {
            name: EventCount.of(events(self.layer, found, name, reference.real("input")))
            for name in counted_signals(self.layer)
        }
        peaks = np.abs(reference.real("cell")).max(axis=0) if "cell" in reference else None
        seen = [(self.extremes, _extremes(found)), (self.reference_extremes, _extremes(reference))]
        with self._lock:
            self._add_energies(start, [pairs[0][0], *(error for _, error in pairs)])
            self.steps += reference.batch * reference.steps
            for name, count in counts.items():
                self.events[name] = self.events.get(name, EventCount()) + count
            if peaks is not None:
                self._add_peaks(start, peaks)
            for kept, new in seen:
                for name, (low, high) in new.items():
                    lowest, highest = kept.get(name, (low, high))
                    kept[name] = np.minimum(lowest, low), np.maximum(highest, high)

    def _add_energies(self, start: int, rows: list[Array]) -> None:
        stop = start + len(rows[0])
        self.length = max(self.length, stop)
        while self.length > self.span * _TIME_BINS:
            halved = self.by_time.reshape(len(rows), -1, 2).sum(axis=2)
            self.by_time, self.span = np.hstack([halved, np.zeros_like(halved)]), 2 * self.span
            fewer = np.maximum(self.cell_peaks[::2], self.cell_peaks[1::2])
            self.cell_peaks = np.vstack([fewer, np.zeros_like(fewer)])
        bins = np.arange(start, stop) // self.span
        self.by_time += [np.bincount(bins, row, _TIME_BINS) for row in rows]

    def _add_peaks(self, start: int, peaks: Array) -> None:
        if not self.cell_peaks.size:
            self.cell_peaks = np.zeros((_TIME_BINS, peaks.shape[1]), np.float32)
        bins, firsts = np.unique((start + np.arange(len(peaks))) // self.span, return_index=True)
        self.cell_peaks[bins] = np.fmax(self.cell_peaks[bins], np.fmax.reduceat(peaks, firsts))

    @property
    def filled(self) -> Array:
        """The bins of `by_time` that hold steps."""
        return self.by_time[:, : -(-self.length // self.span)]

    @property
    def error(self) -> LayerError:
        reference, *errors = self.by_time.sum(axis=1)
        total, own, inherited = sqnr_db(reference, errors).tolist()
        by_step = sqnr_db(*self.filled[:2])
        steps = np.arange(len(by_step)) * self.span
        return LayerError(self.layer.index, total, own, inherited, steps, by_step, self.events)


def _extremes(trace: Trace) -> Extremes:
    found = {}
    for name in {*GATES[trace.kind], "output"}:
        values = trace.real(name)
        if trace.mask is not None:
            values = values[trace.mask][None]
        # Rows first: NumPy is far quicker on long runs of memory.
        low = values.min(axis=0).min(axis=0, initial=np.inf)
        found[name] = low, values.max(axis=0).max(axis=0, initial=-np.inf)
    return found


def survey(simulation: Simulation, progress: Progress) -> list[LayerSurvey]:
    layers = list(map(LayerSurvey, simulation.variant.layers))
    tasks = [
        partial(_watch, simulation, part, layers) for part in subsets_of(simulation.experiment)
    ]
    in_parallel(tasks, progress, "Watching the layers")
    return layers


def _sides(simulation: Simulation, k: int, feed: Feed) -> list[Replay]:
    """The reference, the variant, the variant on the reference's input, and float on each input.

    Input that arrives as codes was rounded to the layer's own format. That error is not
    inherited, so the float runs then round both inputs.
    """
    reference, variant = simulation.reference, simulation.variant
    rounding = [Switch(k, "input")] if feed.input.quantization else []
    neutral = simulation.with_sources(rounding).runners[k]
    return [
        Replay(reference, reference.runners[k]),
        Replay(variant, variant.runners[k]),
        Replay(reference, variant.runners[k]),
        Replay(reference, neutral),
        Replay(variant, neutral),
    ]


def _watch(
    simulation: Simulation, subset: Experiment, layers: Sequence[LayerSurvey], progress: Progress
) -> None:
    reference, variant = simulation.reference, simulation.variant
    for chunk in stream(subset, reference, variant, progress=progress, results_only=True):
        for k, feed in chunk.runs[variant].feeds.items():
            sides = _sides(simulation, k, feed)
            distinct = list(dict.fromkeys(sides))
            for blocks in chunk.blocks(k, *distinct):
                layers[k].add(blocks[0].start, [blocks[distinct.index(s)].trace for s in sides])
