"""Which sequences carry the error, and where in a sequence it begins and peaks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gatescope.diagnosis.results import Onset, Ranking
from gatescope.edits.settings import Settings
from gatescope.layers import Array
from gatescope.layers.metrics import absolute_error, energies
from gatescope.run.division import divided
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import in_parallel, subsets_of
from gatescope.run.stream import stream
from gatescope.run.variant import Variant
from gatescope.run.verdict import Verdict, measure_verdict
from gatescope.util.progress import Progress, portion, silent

_LARGE_SHARE = 0.01  # of the peak squared error
_ABOVE_NOISE = 10
#: The first layer with this share of the worst layer's relative error is where it begins.
_LAYER_SHARE = 0.1


def rank_sequences(
    experiment: Experiment, settings: Settings, progress: Progress = silent
) -> Ranking:
    """Rank all the sequences by error and judge them, on all cores."""
    variants = experiment.variant(settings), experiment.reference(settings), experiment.reference()
    subsets = subsets_of(divided(experiment, *dict.fromkeys(variants)))
    tasks = [partial(measure_verdict, subset, settings) for subset in subsets]
    return Ranking(Verdict.joined(in_parallel(tasks, progress, "Running every sequence")))


def find_divergence(
    experiment: Experiment, settings: Settings, sequence: int, progress: Progress = silent
) -> Onset | None:
    """Where a sequence starts to leave its reference; None if no layer differs."""
    pair = experiment.variant(settings), experiment.reference(settings)
    return divergence_of(experiment, *pair, sequence, progress)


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
    experiment: Experiment,
    variant: Variant,
    reference: Variant,
    sequence: int,
    progress: Progress,
    layer: int | None = None,
) -> Iterator[tuple[int, str, Array, Array]]:
    """One sequence's states in blocks of [steps, units]: layer, signal, reference and variant."""
    episode, row = divmod(sequence, experiment.data.rows)
    sides = reference, variant
    for chunk in stream(
        divided(experiment, *sides),
        *sides,
        episodes=[episode],
        traced=layer is None,
        until=layer,
        progress=progress,
        results_only=True,
    ):
        for k, span in chunk.spans.items():
            if layer not in (None, k) or (chunk.run.first_call and not span.carried):
                continue  # later calls of such a layer are other rows, not later steps
            for blocks in chunk.blocks(k, *sides):
                traces = [block.trace for block in blocks]
                for signal in filter(traces[0].__contains__, ("output", "cell")):
                    exact, found = (t.signals[signal][row % t.batch].real for t in traces)
                    yield k, signal, exact, found


def divergence_of(
    experiment: Experiment,
    variant: Variant,
    reference: Variant,
    sequence: int,
    progress: Progress,
    layer: int | None = None,
) -> Onset | None:
    """In `layer` or the first with much of the error, and in the unit that most spoils its output.

    A cell can be far off and do no harm, where its tanh is flat or its output gate is shut.
    """
    walk = partial(side_by_side, experiment, variant, reference, sequence)
    sums: dict[tuple[int, str], Array] = {}  # the reference's and the error's energy, by unit
    for k, signal, exact, found in walk(portion(progress, 0, 0.6), layer):
        sums[k, signal] = sums.get((k, signal), 0.0) + np.stack(energies(exact, found, keep=1))
    relative = {key: _relative(*both) for key, both in sums.items()}
    if (largest := max(relative.values())) == 0:
        return None
    layer = min(k for (k, _), error in relative.items() if error >= largest * _LAYER_SHARE)
    signal = max((name for k, name in sums if k == layer), key=lambda name: relative[layer, name])
    cells = reference.layers[layer].cells
    # A projection mixes the units, so then the output says nothing of a cell.
    telling = "output" if cells[0].projection is None and relative[layer, "output"] else signal
    unit = int(sums[layer, telling][1].argmax())

    courses = []  # of that unit's error, and of all units'
    for _, name, exact, found in walk(portion(progress, 0.6, 1), layer):
        if name == signal:
            squared = np.square(absolute_error(exact, found))
            courses.append([squared[:, unit].copy(), squared.sum(axis=1)])
    errors = np.concatenate(courses, axis=1)
    is_backward = cells[unit * len(cells) // sums[layer, signal].shape[1]].reverse
    # One unit's noise is uneven, so it cannot leave the reference before the layer does.
    step = max(map(_onset, errors[:, ::-1] if is_backward else errors))
    step = errors.shape[1] - 1 - step if is_backward else step
    return Onset(sequence, layer, step, signal, unit)


def _relative(energy: Array, error: Array) -> float:
    return float(error.sum()) / (float(energy[np.isfinite(energy)].sum()) or 1.0)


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
    blocks = side_by_side(experiment, *variants, sequence, progress, layer)
    for _, signal, reference, variant in blocks:
        if signal == "output":
            squared = np.square(absolute_error(reference, variant))
            step = int(squared.sum(axis=1).argmax())
            if (energy := float(squared[step].sum())) > largest:
                largest, found = energy, (start + step, int(squared[step].argmax()))
            start += len(squared)
    return found
