"""Findings that no edit can fix, because they lie outside the layers or in the reference too."""

from collections.abc import Iterator
from dataclasses import replace

from gatescope.diagnosis.findings.evidence import WARNING_DB, Evidence
from gatescope.diagnosis.findings.range_suspects import RANGE_REMEDIES, misfit_of
from gatescope.diagnosis.ranges import INPUT_SAMPLE, input_ranges, signal_ranges
from gatescope.diagnosis.results import finite_db
from gatescope.diagnosis.wording import FLOAT_DB, HEALTHY_DB, price_sentence
from gatescope.findings import Finding, Place
from gatescope.layers.metrics import format_db
from gatescope.run.sampling import Sample
from gatescope.run.scoring import Scorer
from gatescope.util.progress import Progress


def input_findings(evidence: Evidence, progress: Progress) -> Iterator[Finding]:
    """A model's input that other operators read first, so that no layer's range stands for it.

    The cost is what the SQNR gains when the reference is given the same rounded input.
    """
    experiment, variant = evidence.experiment, evidence.simulation.variant
    for j, found in input_ranges(experiment, evidence.settings).items():
        rounding, name = found.format, experiment.model.graph.inputs[j].name
        if rounding is None or not (misfit := misfit_of(found, f"the model's input '{name}'")):
            continue
        data = Sample.of(experiment, INPUT_SAMPLE).experiment.data
        groups = data.groups
        rounded = [{**g, name: rounding.dequantize(rounding.quantize(g[name]))} for g in groups]
        samples = (replace(data, groups=g, truth=None) for g in (groups, rounded))
        scorers = (Scorer(experiment.on(part), evidence.simulation.reference) for part in samples)
        before, after = (finite_db(scorer.score(variant, progress).sqnr_db) for scorer in scorers)
        if (severity := evidence.severity(cost := after - before)) != "info":
            code, problem = misfit
            remedy = f"{RANGE_REMEDIES[code]} This takes a new conversion."
            place = Place("ranges", int(evidence.ranking.order[0]), signal=found.signal)
            message = f"{problem}. {price_sentence(cost)}"
            yield Finding(code, severity, None, message, remedy, cost, place)


def shared_clip_findings(evidence: Evidence, progress: Progress) -> Iterator[Finding]:
    """A clip that the model's own weights in float keep, so that no error figure shows it."""
    experiment, reference = evidence.experiment, evidence.simulation.reference
    if experiment.reference_model is not None:
        return
    for layer, exact in zip(evidence.simulation.variant.layers, reference.layers, strict=True):
        clip = exact.cells[0].cell_clip
        if not 0 < clip == layer.cells[0].cell_clip:
            continue
        ranges = signal_ranges(experiment, evidence.settings, layer.index)
        cell = next(found.distribution for found in ranges if found.signal == "cell")
        if max(-cell.low, cell.high) < clip:
            continue
        free = replace(exact, cells=tuple(replace(cell, cell_clip=0.0) for cell in exact.cells))
        scorer = evidence.scorer.against(reference.with_layer(free))
        (score,) = scorer.scores([evidence.simulation.variant], progress, "Lifting the clip")
        if score.sqnr_db < min(HEALTHY_DB, evidence.sqnr_db - WARNING_DB):
            yield Finding(
                "cell-clip-assumed-trained",
                "warning",
                layer.index,
                f"The cell clip of {clip:g} in {layer.id} is taken to be part of the model. If it "
                f"was trained without one, its SQNR is only {format_db(score.sqnr_db)}.",
                "Give the float source as the reference to settle it.",
                min(evidence.sqnr_db, FLOAT_DB) - finite_db(score.sqnr_db),
                Place("saturation", int(score.error_energy.argmax()), signal="cell"),
            )
