"""Which sequences carry the error, and where in a sequence it begins and peaks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gatescope.diagnosis.results import Onset, Ranking
from gatescope.edits.settings import Settings
from gatescope.layers import Array
from gatescope.layers.metrics import absolute_error
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import ParallelScorer
from gatescope.run.stream import Replay, stream
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

_LARGE_SHARE = 0.01  # of the peak squared error
_ABOVE_NOISE = 10
#: The first layer with this share of the worst layer's relative error is where it begins.
_LAYER_SHARE = 0.1


def rank_sequences(
    experiment: Experiment, settings: Settings, progress: Progress = silent
) -> Ranking:
    """Rank all the sequences by error, in one pass of the variant and one of the reference."""
    scorer = ParallelScorer(experiment, experiment.reference(settings))
    (score,) = scorer.scores([experiment.variant(settings)], progress, "Running every sequence")
    return Ranking(score)


def find_divergence(
    experiment: Experiment, settings: Settings, sequence: int, progress: Progress = silent
) -> Onset | None:
    """Where a sequence starts to leave its reference; None if no layer differs."""
    pair = experiment.variant(settings), experiment.reference(settings)
    return divergence_of(experiment, *pair, sequence, progress)


@dataclass
class _Course:
    """One signal's error along a sequence, gathered block by block."""

    layer: int
    signal: str
    errors: list[Array]
    worst_units: list[Array]
    energy: float = 0.0

    def add(self, reference: Array, found: Array) -> None:
        squared = np.square(absolute_error(reference, found))
        self.errors.append(squared.sum(axis=1))
        self.worst_units.append(squared.argmax(axis=1))
        self.energy += float(np.nansum(np.square(reference, dtype=np.float64)))

    @property
    def relative_error(self) -> float:
        return sum(float(part.sum()) for part in self.errors) / (self.energy or 1.0)

    def onset(self, sequence: int, backward: bool) -> Onset:
        errors = np.concatenate(self.errors)
        step = len(errors) - 1 - _onset(errors[::-1]) if backward else _onset(errors)
        unit = int(np.concatenate(self.worst_units)[step])
        return Onset(sequence, self.layer, step, self.signal, unit)


def _onset(errors: Array) -> int:
    """Find where the error first grows large, then go back to where it left the noise."""
    peak, floor = errors.max(), np.sort(errors)[len(errors) // 10]
    # Rounding noise is there from the first step, so the threshold must stand clear of it.
    large = int(np.argmax(errors >= max(peak * _LARGE_SHARE, min(4 * floor, peak / 2))))
    if large == 0:
        return 0
    noise = np.sort(errors[:large])[large // 4]
    return int(np.flatnonzero(errors[:large] <= _ABOVE_NOISE * noise)[-1]) + 1


def side_by_side(
    experiment: Experiment, variant: Variant, reference: Variant, sequence: int, progress: Progress
) -> Iterator[tuple[int, str, Array, Array]]:
    """One sequence's states in blocks of [steps, units]: layer, signal, reference and variant."""
    episode, row = divmod(sequence, experiment.data.rows)
    for chunk in stream(experiment, reference, variant, episodes=[episode], progress=progress):
        for k, span in chunk.spans.items():
            if chunk.run.first_call and not span.carried:
                continue  # later calls of this layer are other rows, not later steps
            sides = (Replay(each, each.runners[k]) for each in (reference, variant))
            for blocks in chunk.blocks(k, *sides):
                traces = [block.trace for block in blocks]
                for signal in filter(traces[0].__contains__, ("output", "cell")):
                    exact, found = (t.signals[signal][row % t.batch].real for t in traces)
                    yield k, signal, exact, found


def divergence_of(
    experiment: Experiment, variant: Variant, reference: Variant, sequence: int, progress: Progress
) -> Onset | None:
    courses: dict[tuple[int, str], _Course] = {}
    for k, signal, *values in side_by_side(experiment, variant, reference, sequence, progress):
        courses.setdefault((k, signal), _Course(k, signal, [], [])).add(*values)
    ranked = sorted(courses.values(), key=lambda course: -course.relative_error)
    if (largest := ranked[0].relative_error) == 0:
        return None
    large = (course for course in ranked if course.relative_error >= largest * _LAYER_SHARE)
    first = min(large, key=lambda course: course.layer)
    return first.onset(sequence, all(cell.reverse for cell in reference.layers[first.layer].cells))


def worst_step(
    experiment: Experiment,
    settings: Settings,
    sequence: int,
    layer: int,
    progress: Progress = silent,
) -> tuple[int, int]:
    """The step with the most error energy in a layer's output, and that step's worst unit."""
    variants = experiment.variant(settings), experiment.reference(settings)
    largest, found, start = 0.0, (0, 0), 0
    for k, signal, reference, variant in side_by_side(experiment, *variants, sequence, progress):
        if (k, signal) == (layer, "output"):
            squared = np.square(absolute_error(reference, variant))
            step = int(squared.sum(axis=1).argmax())
            if (energy := float(squared[step].sum())) > largest:
                largest, found = energy, (start + step, int(squared[step].argmax()))
            start += len(squared)
    return found
