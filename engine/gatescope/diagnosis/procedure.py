"""The whole diagnosis of a model on its data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from gatescope.data.truth import AnswerForm
from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.causes import attribute, opened_layers
from gatescope.diagnosis.findings import Evidence, Observations, findings_from, first_findings
from gatescope.diagnosis.layer_statistics import survey
from gatescope.diagnosis.results import Diagnosis, Milestone, MilestoneName, Ranking
from gatescope.diagnosis.sampling import renumbered_causes, telling_sample
from gatescope.diagnosis.sequences import divergence_of, rank_sequences
from gatescope.diagnosis.wording import WEIGHTS_UNMEASURED
from gatescope.edits.settings import Settings
from gatescope.findings import Finding
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import ParallelScorer
from gatescope.run.sampling import affordable_share
from gatescope.run.scoring import Score, threshold
from gatescope.util.progress import Progress, portions, silent

#: In plain unit-steps: the data that causes are sought on, for a model of one layer.
CAUSES_BUDGET = 1 << 23


def diagnose(
    experiment: Experiment,
    settings: Settings,
    progress: Progress = silent,
    ranking: Ranking | None = None,
    budget: float = CAUSES_BUDGET,
    publish: Callable[[tuple[Finding, ...]], None] = lambda findings: None,
) -> Diagnosis:
    """Find how large a variant's error is, where it begins and what causes it.

    `ranking` spares a pass, if `rank_sequences` has already run with these arguments. Causes and
    the findings on them are of a sample within `budget`. `publish` gets the findings so far.
    """
    progress(0.0, "Preparing the model")
    simulation = Simulation(experiment, settings)
    experiment, variant, reference = simulation.experiment, simulation.variant, simulation.reference
    opened = opened_layers(experiment)
    share = affordable_share(experiment, budget / opened)
    passes = 0 if ranking else 4, 12, 2, 8 / experiment.episodes, 4 * share * (share < 1)
    ranks, watches, converts, follows, samples, switches, tries = portions(
        progress, *passes, share * (10 + 10 * opened), share * (5 + 3 * opened)
    )
    ranking = ranking or rank_sequences(experiment, settings, ranks)
    whole = Observations(simulation, ranking, survey(simulation, watches), ranking.verdict)
    publish(first_findings(whole))
    stages = _stages(simulation, ranking.score, converts)
    divergence = divergence_of(experiment, variant, reference, int(ranking.order[0]), follows)

    sample, ranked = telling_sample(experiment, settings, ranking, budget / opened, samples)
    on_sample = simulation.on(sample.experiment)
    scorer = ParallelScorer(sample.experiment, reference)
    attribution = attribute(on_sample, scorer, ranked.score, switches)
    evidence = Evidence(on_sample, ranked, whole.survey, whole.verdict, scorer, attribution)
    return Diagnosis(
        variant.settings,
        variant.label,
        variant.what_if,
        ranking.verdict,
        ranking,
        divergence,
        stages,
        tuple(layer.error for layer in whole.survey),
        renumbered_causes(attribution, sample),
        findings_from(whole, evidence, sample, tries, publish),
        tuple(dict.fromkeys(_notes(simulation))),
        None if sample.is_whole else sample.title,
    )


def _stages(simulation: Simulation, exact: Score, progress: Progress) -> tuple[Milestone, ...]:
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
    scorer = ParallelScorer(simulation.experiment, simulation.reference)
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
