"""The sample that causes are sought on, and a diagnosis of a sample in the whole data's numbers."""

from dataclasses import replace

import numpy as np

from gatescope.diagnosis.results import Attribution, Diagnosis, Ranking, finite_db
from gatescope.diagnosis.sequences import rank_sequences
from gatescope.diagnosis.wording import HEALTHY_DB
from gatescope.edits.settings import Settings
from gatescope.findings import Finding
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Sample, affordable_sample
from gatescope.util.progress import Progress

#: A sample whose SQNR is further than this from the whole's is taken so many times larger.
_ALIKE_DB, _GROWTH = 3.0, 4


def telling_sample(
    whole: Experiment, settings: Settings, ranking: Ranking, unit_steps: float, progress: Progress
) -> tuple[Sample, Ranking]:
    """An affordable sample with its ranking. It grows until it has any harm that the whole has.

    It is spread from the worst episode to the best.
    """
    errors = ranking.score.error_energy.reshape(whole.episodes, -1).sum(axis=1)
    order = np.argsort(-errors, kind="stable").tolist()
    while True:
        if (sample := affordable_sample(whole, unit_steps, order)).is_whole:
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
