"""One pass over the data that watches every layer from inside."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Lock

import numpy as np

from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.results import LayerError, Switch
from gatescope.layers import GATES, Array, Layer, Saturation, sum_of
from gatescope.layers.metrics import energies, sqnr_db
from gatescope.layers.trace import Feed, Trace
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import ParallelScorer, in_parallel
from gatescope.run.stream import Replay, stream
from gatescope.util.progress import Progress

_TIME_BINS = 256
_OUTPUT_SAMPLE = 1 << 17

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
    clamped_sums: dict[str, int] = field(default_factory=dict)  # values, by gate
    _lock: Lock = field(default_factory=Lock)

    def add(self, start: int, traces: Sequence[Trace]) -> None:
        """Take in one block of each of the `_sides`, which begins at step `start`."""
        reference, found = traces[:2]
        exact, total, own, clean, tainted = (trace.real("output") for trace in traces)
        pairs = [
            energies(*pair, keep=1) for pair in ((exact, total), (exact, own), (clean, tainted))
        ]
        gates = GATES[self.layer.kind]
        clamped = {g: np.count_nonzero(found.events(sum_of(g)) & Saturation.CLAMP) for g in gates}
        seen = [(self.extremes, _extremes(found)), (self.reference_extremes, _extremes(reference))]
        with self._lock:
            self._add_energies(start, [pairs[0][0], *(error for _, error in pairs)])
            self.steps += reference.batch * reference.steps
            for gate, count in clamped.items():
                self.clamped_sums[gate] = self.clamped_sums.get(gate, 0) + int(count)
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
        bins = np.arange(start, stop) // self.span
        self.by_time += [np.bincount(bins, row, _TIME_BINS) for row in rows]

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
        return LayerError(self.layer.index, total, own, inherited, steps, by_step)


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


@dataclass(frozen=True, eq=False)
class Survey:
    """What every layer, and the reference's outputs, did on all the data."""

    layers: tuple[LayerSurvey, ...]
    outputs: tuple[Array, ...]  # a sample of each of the reference's outputs, with its extremes


def survey(simulation: Simulation, scorer: ParallelScorer, progress: Progress) -> Survey:
    layers = tuple(LayerSurvey(layer) for layer in simulation.variant.layers)
    tasks = [partial(_watch, simulation, scorer, subset, layers) for subset in scorer.subsets]
    samples = in_parallel(tasks, progress, "Watching the layers")
    return Survey(layers, tuple(map(np.concatenate, zip(*samples, strict=True))))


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
    simulation: Simulation,
    scorer: ParallelScorer,
    subset: Experiment,
    layers: tuple[LayerSurvey, ...],
    progress: Progress,
) -> list[Array]:
    reference, variant = simulation.reference, simulation.variant
    size = max(_OUTPUT_SAMPLE // len(scorer.subsets), 16)
    samples = [np.zeros(0, np.float32) for _ in variant.program.outputs]
    for chunk in stream(subset, reference, variant, progress=progress):
        for k, feed in chunk.runs[variant].feeds.items():
            for blocks in chunk.blocks(k, *_sides(simulation, k, feed)):
                layers[k].add(blocks[0].start, [block.trace for block in blocks])
        pairs = zip(samples, chunk.runs[reference].outputs, strict=True)
        samples = [_thinned(np.append(kept, output.real), size) for kept, output in pairs]
    return samples


def _thinned(values: Array, size: int) -> Array:
    if len(values) <= size:
        return values
    return np.append(np.random.default_rng(0).choice(values, size), [values.min(), values.max()])
