"""A diagnosis that is quick enough to follow edits, as the window shows it.

The window imports this as it starts, so the diagnosis and Numba load only when one is made.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gatescope.api.session import Session
from gatescope.edits.settings import Settings
from gatescope.run.sampling import Sample, affordable_sample
from gatescope.util.progress import Progress, portions

if TYPE_CHECKING:
    from gatescope.diagnosis import Diagnosis, LayerError, Ranking
    from gatescope.findings import Finding
    from gatescope.run.experiment import Experiment

#: In unit-steps. Ranking takes two passes over its data, and diagnosing some thirty a layer.
RANKING_BUDGET, DIAGNOSIS_BUDGET = 1 << 24, 1 << 21


@dataclass(frozen=True, eq=False)
class Examination:
    """A ranking of the sequences and a diagnosis, each of its own sample of the data.

    Apart from the ranking, sequences are numbered as in the whole data.
    """

    settings: Settings
    what_if: bool
    ranked: Sample
    ranking: Ranking
    diagnosed: Sample
    diagnosis: Diagnosis | None = None  # it follows the ranking
    first_findings: tuple[Finding, ...] = ()  # what is known until then


@dataclass(frozen=True, eq=False)
class LayerErrors:
    """Each layer's error on a sample of the data."""

    sample: Sample
    layers: tuple[LayerError, ...]


def measure_layers(experiment: Experiment, settings: Settings, progress: Progress) -> LayerErrors:
    """One pass, over the sample that the verdict is given on."""
    from gatescope.diagnosis.ablation import Simulation
    from gatescope.diagnosis.layer_statistics import survey

    sample = affordable_sample(experiment, RANKING_BUDGET)
    layers = survey(Simulation(sample.experiment, settings), progress)
    return LayerErrors(sample, tuple(layer.error for layer in layers))


def examine(
    session: Session,
    whole: bool,
    progress: Progress,
    publish: Callable[[Examination], None],
) -> Examination:
    """Diagnose affordable samples, or the `whole` data.

    The ranking is published first, and then the findings as they come.
    """
    from gatescope.diagnosis import diagnose, rank_sequences
    from gatescope.diagnosis.causes import opened_layers
    from gatescope.diagnosis.sampling import renumbered, renumbered_finding

    experiment, settings = session.experiment, session.settings
    opened = opened_layers(experiment)
    budgets = RANKING_BUDGET, DIAGNOSIS_BUDGET / opened
    ranked, diagnosed = (affordable_sample(experiment, math.inf if whole else b) for b in budgets)
    passes = 4 * ranked.experiment.unit_steps, (30 + 13 * opened) * diagnosed.experiment.unit_steps
    ranks, diagnoses = portions(progress, *passes)
    ranking = rank_sequences(ranked.experiment, settings, ranks)
    results = Examination(
        settings, experiment.variant(settings).what_if, ranked, ranking, diagnosed
    )
    publish(results)

    def show(findings: tuple[Finding, ...]) -> None:
        if findings:
            first = tuple(renumbered_finding(finding, diagnosed) for finding in findings)
            publish(replace(results, first_findings=first))

    known = ranking if diagnosed.experiment is ranked.experiment else None
    diagnosis = diagnose(diagnosed.experiment, settings, diagnoses, known, math.inf, show)
    diagnosis = replace(renumbered(diagnosis, diagnosed), verdict=ranking.verdict)
    return replace(results, diagnosis=diagnosis)
