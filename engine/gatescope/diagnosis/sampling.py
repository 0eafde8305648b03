"""The sample that a diagnosis can afford, and a diagnosis of it in the whole data's numbers."""

import math
from dataclasses import replace

from gatescope.diagnosis.results import Diagnosis
from gatescope.findings import Finding
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample

#: One call of a model takes about as long as this many unit-steps, however small it is.
_CALL_COST = 500
#: Past this many inputs and outputs, a unit-step's time grows with their number.
_PLAIN_WIDTH = 64
#: A sample's figures differ from the whole's, which is not worth a smaller saving than this.
_LEAST_SAVING = 3


def affordable_sample(whole: Experiment, unit_steps: float = math.inf) -> Sample:
    """As much data as takes the time of so many plain unit-steps, or all if that is near."""
    calls = whole.count_calls()
    widths = [layer.inputs + layer.outputs for layer in whole.model.layers]
    cost = sum(whole.unit_steps * max(w / _PLAIN_WIDTH, 1) + _CALL_COST * calls for w in widths)
    if cost <= _LEAST_SAVING * unit_steps:
        return Sample.of(whole, Budget())
    return Sample.of(whole, Budget(whole.unit_steps * unit_steps / cost))


def renumbered(diagnosis: Diagnosis, sample: Sample) -> Diagnosis:
    """A sample's diagnosis, naming sequences as the whole does. Its ranking stays the sample's."""
    numbers = sample.sequences.tolist()

    def moved(finding: Finding) -> Finding:
        place = finding.place
        if place is None or place.sequence is None:
            return finding
        return replace(finding, place=replace(place, sequence=numbers[place.sequence]))

    start = diagnosis.divergence
    causes = (replace(c, worst_sequence=numbers[c.worst_sequence]) for c in diagnosis.causes)
    return replace(
        diagnosis,
        divergence=start and replace(start, sequence=numbers[start.sequence]),
        attribution=replace(diagnosis.attribution, causes=tuple(causes)),
        findings=tuple(map(moved, diagnosis.findings)),
    )
