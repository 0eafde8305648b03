"""The sample that a diagnosis can afford, and a diagnosis of it in the whole data's numbers."""

import math
from dataclasses import replace

import numpy as np

from gatescope.diagnosis.results import Attribution, Diagnosis, Ranking, finite_db
from gatescope.diagnosis.sequences import rank_sequences
from gatescope.diagnosis.wording import HEALTHY_DB
from gatescope.edits.settings import Settings
from gatescope.findings import Finding
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.util.progress import Progress

#: One call of a model takes about as long as this many unit-steps, however small it is.
_CALL_COST = 500
#: Past this many inputs and outputs, a unit-step's time grows with their number.
_PLAIN_WIDTH = 64
#: A sample's figures differ from the whole's, which is not worth a smaller saving than this.
_LEAST_SAVING = 3
#: A sample whose SQNR is further than this from the whole's is taken so many times larger.
_ALIKE_DB, _GROWTH = 3.0, 4


def affordable_share(whole: Experiment, unit_steps: float) -> float:
    """The share of the data that takes the time of so many plain unit-steps; 1 if that is near."""
    calls = whole.count_calls()
    widths = [layer.inputs + layer.outputs for layer in whole.model.layers]
    cost = sum(whole.unit_steps * max(w / _PLAIN_WIDTH, 1) + _CALL_COST * calls for w in widths)
    return 1.0 if cost <= _LEAST_SAVING * unit_steps else unit_steps / cost


def _budget(whole: Experiment, unit_steps: float) -> Budget:
    return Budget(whole.unit_steps * affordable_share(whole, unit_steps))


def affordable_sample(whole: Experiment, unit_steps: float = math.inf) -> Sample:
    return Sample.of(whole, _budget(whole, unit_steps))


def telling_sample(
    whole: Experiment, settings: Settings, ranking: Ranking, unit_steps: float, progress: Progress
) -> tuple[Sample, Ranking]:
    """An affordable sample with its ranking. It grows until it has any harm that the whole has.

    It is spread from the worst episode to the best.
    """
    errors = ranking.score.error_energy.reshape(whole.episodes, -1).sum(axis=1)
    order = np.argsort(-errors, kind="stable").tolist()
    while True:
        if (sample := Sample.of(whole, _budget(whole, unit_steps), order)).is_whole:
            return sample, ranking
        own = rank_sequences(sample.experiment, settings, progress)
        low, high = sorted(finite_db(each.score.sqnr_db) for each in (own, ranking))
        if high - low <= _ALIKE_DB or low >= HEALTHY_DB:
            return sample, own
        unit_steps *= _GROWTH


def renumbered_finding(finding: Finding, sample: Sample) -> Finding:
    """A finding on a sample, naming its sequence as the whole does."""
    place = finding.place
    if place is None or place.sequence is None or sample.is_whole:
        return finding
    return replace(finding, place=replace(place, sequence=int(sample.sequences[place.sequence])))


def renumbered_causes(attribution: Attribution, sample: Sample) -> Attribution:
    numbers = sample.sequences.tolist()
    causes = (replace(c, worst_sequence=numbers[c.worst_sequence]) for c in attribution.causes)
    return replace(attribution, causes=tuple(causes))


def renumbered(diagnosis: Diagnosis, sample: Sample) -> Diagnosis:
    """A sample's diagnosis, naming sequences as the whole does. Its ranking stays the sample's."""
    start = diagnosis.divergence
    return replace(
        diagnosis,
        divergence=start and replace(start, sequence=int(sample.sequences[start.sequence])),
        attribution=renumbered_causes(diagnosis.attribution, sample),
        findings=tuple(renumbered_finding(finding, sample) for finding in diagnosis.findings),
    )
