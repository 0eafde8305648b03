"""Biases that an integer kernel reads at another scale than their own."""

from collections.abc import Iterator

from gatescope.diagnosis.findings.evidence import Evidence
from gatescope.diagnosis.results import finite_db
from gatescope.diagnosis.wording import gain_sentence, price_sentence
from gatescope.edits.settings import StateMode
from gatescope.findings import Finding, Place
from gatescope.formats.tflite.biases import misread_biases, with_biases_rescaled
from gatescope.formats.tflite.pack import pack
from gatescope.loading import load
from gatescope.loading.tflite.graph import TfliteGraph
from gatescope.run.experiment import Experiment
from gatescope.run.scoring import Scorer
from gatescope.util.progress import Progress
from gatescope.util.text import counted

_NAMED = 3


def bias_findings(evidence: Evidence, progress: Progress) -> Iterator[Finding]:
    """The cost is what the file gains, in its real arithmetic, with each bias at its true scale."""
    experiment = evidence.experiment
    model, graph = experiment.model, experiment.model.graph
    if not isinstance(graph, TfliteGraph) or evidence.simulation.variant.what_if:
        return
    if not (misread := misread_biases(graph.file)):
        return
    assumed = {assumption.key: assumption.value for assumption in model.assumptions}
    repaired = load(pack(with_biases_rescaled(graph.file, misread)), assumed)
    state: StateMode = "carry" if experiment.carry else "reset"
    variant = Experiment(repaired, experiment.data, state=state).variant(evidence.settings)
    score = Scorer(experiment, evidence.simulation.reference).score(variant, progress)
    cost = max(finite_db(score.sqnr_db) - evidence.sqnr_db, 0.0)

    worst = max(misread, key=lambda bias: abs(bias.factor - 1))
    names = [f"'{name}'" for name in dict.fromkeys(bias.name for bias in (worst, *misread))]
    listed = ", ".join(names[:_NAMED]) + " and others" * (len(names) > _NAMED)
    owners = (
        c.layer.index for c in graph.cuts if not worst.subgraph and worst.operator in c.operators
    )
    yield Finding(
        "bias-scale-mismatch",
        evidence.severity(cost),
        next(owners, None),
        f"In {counted(len(misread), 'operator')}, the bias's scale is not input times weights, so "
        f"the kernel adds as much as {worst.factor:.2g} times the true bias: {listed}. "
        + price_sentence(cost),
        "Steps with different input scales cannot share a bias. Convert the layer without "
        "unrolling it, or quantize its float source again."
        + gain_sentence("Putting each bias right", evidence.ranking.score, score),
        cost,
        Place("error", int(evidence.ranking.order[0])),
    )
