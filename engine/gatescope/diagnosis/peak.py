"""Where in one sequence the error is largest."""

import numpy as np

from gatescope.diagnosis.sequences import side_by_side
from gatescope.edits.settings import Settings
from gatescope.layers.metrics import absolute_error
from gatescope.run.experiment import Experiment
from gatescope.util.progress import Progress, silent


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
