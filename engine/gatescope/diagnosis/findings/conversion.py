"""Findings on how a model differs from its source by more than rounding."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gatescope.diagnosis.findings.evidence import Evidence
from gatescope.diagnosis.wording import FLOAT_DB
from gatescope.findings import Finding, Place, Severity
from gatescope.layers import Layer
from gatescope.layers.metrics import absolute_error, format_db
from gatescope.run.mistakes import with_mistakes
from gatescope.run.scoring import Score
from gatescope.run.stream import Replay, stream
from gatescope.run.variant import Variant
from gatescope.run.verdict import DEGRADED_DB
from gatescope.util.progress import Progress

_ACTIVITY = "Testing conversion mistakes"
#: A difference that would leave this much less than the model really reaches is not in its way.
_DISPROVED_DB = 10.0
_VISIBLE = 0.25  # of the largest difference: where the plots are opened


def conversion_findings(evidence: Evidence, progress: Progress) -> Iterator[Finding]:
    """Each difference, in the order in which a value meets them, with what it does alone."""
    experiment, reference = evidence.experiment, evidence.simulation.reference
    conversion = experiment.conversion
    if conversion.is_faithful:
        return

    def composed(layers: list[Layer], own_graph: bool = False) -> Variant:
        parts = [
            replace(p, layer=layer) for p, layer in zip(reference.resolved, layers, strict=True)
        ]
        return experiment.compose(parts, "float" if own_graph else None)

    def measured(variant: Variant, against: Variant = reference) -> tuple[Score, int]:
        (score,) = evidence.scorer.against(against).scores([variant], progress, _ACTIVITY)
        return score, int(score.error_energy.argmax())

    converted = list(map(conversion.converted, reference.layers))
    found: list[tuple[float, Finding]] = []  # with its position among the layers
    for k, mistakes in enumerate(conversion.mistakes):
        for mistake in mistakes:
            alone = reference.with_layer(with_mistakes(reference.layers[k], [mistake]))
            score, worst = measured(alone)
            place = _place(evidence, alone, worst, k, mistake.signal)
            message = f"{mistake.problem}. {_effect(score)}"
            severity = _severity(score.sqnr_db)
            found.append(
                (k, Finding(mistake.code, severity, k, message, mistake.remedy, None, place))
            )
    if parting := conversion.parting:
        alone, at = composed(converted, own_graph=True), parting.layer
        score, worst = measured(alone, composed(converted))
        place = Place("gates", worst, signal="output")
        if at is not None:
            place = _place(evidence, alone, worst, at, parting.signal)
        message, severity = f"{parting.problem}. {_effect(score)}", _severity(score.sqnr_db)
        if conversion.changes_sizes:
            message, severity = f"{parting.problem}, so that their outputs differ in size.", "error"
        if conversion.changes_sizes or evidence.sqnr_db < score.sqnr_db + _DISPROVED_DB:
            finding = Finding(parting.code, severity, at, message, parting.remedy, None, place)
            found.append((len(converted) if at is None else at - 0.5, finding))
    yield from (finding for _, finding in sorted(found, key=lambda pair: pair[0]))


def _severity(alone_db: float) -> Severity:
    return "error" if alone_db < DEGRADED_DB else "warning" if alone_db < FLOAT_DB else "info"


def _effect(alone: Score) -> str:
    if alone.sqnr_db >= FLOAT_DB:
        return "On this data that does no harm."
    task = f", and {alone.metric.change(alone.metric.reference)}" if alone.metric else ""
    return f"In float, that alone leaves {format_db(alone.sqnr_db)}{task}."


def _place(evidence: Evidence, alone: Variant, sequence: int, k: int, signal: str) -> Place:
    """The first step at which a signal visibly leaves the source's, and its worst unit there."""
    experiment, reference = evidence.experiment, evidence.simulation.reference
    episode, row = divmod(sequence, experiment.data.rows)
    chunk = next(stream(experiment, reference, alone, episodes=[episode]))
    blocks = next(chunk.blocks(k, *(Replay(each, each.runners[k]) for each in (reference, alone))))
    traces = (block.trace for block in blocks)
    errors = absolute_error(*(t.signals[signal][row % t.batch].real for t in traces))
    steps = np.flatnonzero(errors.max(axis=1) >= _VISIBLE * errors.max())
    step = int(steps[-1 if all(cell.reverse for cell in alone.layers[k].cells) else 0])
    return Place("gates", sequence, step, int(errors[step].argmax()), signal)
