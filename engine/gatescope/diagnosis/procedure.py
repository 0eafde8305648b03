"""The whole diagnosis of a model on its data."""

import math
from collections.abc import Iterator
from dataclasses import replace

from gatescope.data.truth import AnswerForm
from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.causes import attribute
from gatescope.diagnosis.findings import Evidence, findings_from
from gatescope.diagnosis.layer_statistics import survey
from gatescope.diagnosis.results import Diagnosis, Milestone, MilestoneName, Ranking
from gatescope.diagnosis.sequences import divergence_of, rank_sequences
from gatescope.diagnosis.wording import WEIGHTS_UNMEASURED
from gatescope.edits.settings import Settings
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import ParallelScorer
from gatescope.run.scoring import Score, threshold
from gatescope.util.progress import Progress, portion, silent


def diagnose(
    experiment: Experiment,
    settings: Settings,
    progress: Progress = silent,
    ranking: Ranking | None = None,
) -> Diagnosis:
    """Find how large a variant's error is, where it begins and what causes it.

    `ranking` spares a pass, if `rank_sequences` has already run with these arguments.
    """
    progress(0.0, "Preparing the model")
    simulation = Simulation(experiment, settings)
    variant, reference = simulation.variant, simulation.reference
    scorer = ParallelScorer(experiment, reference)
    ranking = ranking or rank_sequences(experiment, settings, portion(progress, 0, 0.05))
    worst = int(ranking.order[0])
    divergence = divergence_of(experiment, variant, reference, worst, portion(progress, 0.05, 0.06))
    stages = _stages(simulation, scorer, ranking.score, portion(progress, 0.06, 0.1))
    attribution = attribute(simulation, scorer, ranking.score, portion(progress, 0.1, 0.6))
    watched = survey(simulation, scorer, portion(progress, 0.6, 0.75))
    evidence = Evidence(simulation, scorer, ranking, attribution, watched)
    return Diagnosis(
        variant.settings,
        variant.label,
        variant.what_if,
        ranking.verdict,
        ranking,
        divergence,
        stages,
        tuple(layer.error for layer in watched.layers),
        attribution,
        findings_from(evidence, portion(progress, 0.75, 1)),
        tuple(dict.fromkeys(_notes(simulation))),
    )


def _stages(
    simulation: Simulation, scorer: ParallelScorer, exact: Score, progress: Progress
) -> tuple[Milestone, ...]:
    """A quantized file's float stage is the source with the file's mistakes and clips."""

    def stage(name: MilestoneName, score: Score) -> Milestone:
        return Milestone(name, score.sqnr_db, score.agreement, score.metric, score is not exact)

    own = exact.metric
    own = own and replace(own, value=own.reference, mae=own.reference_mae)
    source = Milestone("source", math.inf, None if exact.agreement is None else 1.0, own)
    if all(layer.precision == "float32" for layer in simulation.variant.layers):
        return source, stage("converted float", exact)
    unrounded = ("conversion", "cell_clip")
    clips = simulation.with_sources(s for s in simulation.switches if s.source in unrounded)
    (converted,) = scorer.scores([clips], progress, "Running the converted float model")
    return source, stage("converted float", converted), stage("quantized", exact)


def _notes(simulation: Simulation) -> Iterator[str]:
    experiment = simulation.experiment
    yield from experiment.model.notes
    yield from experiment.data.notes
    if experiment.data.generated:
        is_drawn = not experiment.calibrated_on.data.generated
        what = "made by hand" if is_drawn else "a generated signal"
        yield f"The input is {what}; only real data shows whether the ranges fit."
    if experiment.data.labels is not None and AnswerForm.of(experiment.model).width == 1:
        kind = "a probability" if (limit := threshold(experiment)) else "a logit"
        name = experiment.data.class_name(1)
        yield f"The one output is taken for {kind}: above {limit:g}, the class is {name}."
    yield from simulation.variant.notes
    yield from simulation.reference.notes
    is_rounded = any(layer.precision != "float32" for layer in experiment.model.layers)
    if is_rounded and experiment.reference_model is None:
        yield WEIGHTS_UNMEASURED
