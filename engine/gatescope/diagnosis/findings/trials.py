"""Tries each suspect's edits in the exact arithmetic, and reports those that prove guilty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gatescope.diagnosis.findings.evidence import NOTABLE_DB, Evidence, Fix, Suspect
from gatescope.diagnosis.results import Cause, finite_db
from gatescope.diagnosis.sequences import divergence_of
from gatescope.diagnosis.wording import FLOAT_DB, HEALTHY_DB, gain_sentence, price_sentence
from gatescope.errors import EditError, UnsupportedError
from gatescope.findings import Finding, Place
from gatescope.run.scoring import Score
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, portion

#: A source whose SQNR alone is this far above the model's cannot be what spoils it.
_NEGLIGIBLE_DB = 12.0
_ACTIVITY = "Trying repairs"


@dataclass(frozen=True, eq=False)
class TriedFix:
    """A fix, and the score that it gave."""

    fix: Fix
    score: Score
    joint: bool = False  # it also repairs other suspects

    @property
    def sqnr_db(self) -> float:
        return finite_db(self.score.sqnr_db)


def try_suspects(
    evidence: Evidence, suspects: Sequence[Suspect], progress: Progress
) -> Iterator[Finding]:
    """Findings in the order of their causes."""
    charged = [
        (s, c) for c in evidence.attribution.causes for s in suspects if s.switch == c.switch
    ]
    for number, (suspect, cause) in enumerate(charged):
        within = portion(progress, number / len(charged), (number + 1) / len(charged))
        # Integer kernels also round products to the cell's scale, which the simulation misses.
        unproven = cause.source == "cell" and evidence.attribution.is_incomplete
        worth_trying = unproven or cause.alone_db < evidence.sqnr_db + _NEGLIGIBLE_DB
        best = best_fix(evidence, suspect.fixes if worth_trying else [], portion(within, 0, 0.7))
        # One bad calibration spoils several ranges, and the worst hides the others until it is
        # repaired. So the first suspect's fix may take theirs along.
        others = [s for s, c in charged[1:] if s.fixes and c.alone_db < HEALTHY_DB]
        if number == 0 and best and others:
            together = {key: value for other in others for key, value in other.fixes[0].items()}
            joint = best_fix(evidence, [{**together, **best.fix}], portion(within, 0.7, 0.9))
            if joint and joint.sqnr_db > best.sqnr_db + NOTABLE_DB:
                best = TriedFix(joint.fix, joint.score, joint=True)
        if finding := _finding(evidence, suspect, cause, best, portion(within, 0.9, 1)):
            yield finding


def best_fix(evidence: Evidence, fixes: Sequence[Fix], progress: Progress) -> TriedFix | None:
    """The fix that gives the highest SQNR; None if none of them can run."""
    runnable: list[tuple[Fix, Variant]] = []
    present = evidence.settings.edits
    for proposed in fixes:
        fix = {key: value for key, value in proposed.items() if value is not None or key in present}
        try:
            runnable.append((fix, evidence.experiment.variant(evidence.settings.edited(fix))))
        except (EditError, UnsupportedError):
            continue  # this precision or runtime cannot take it, so it is no fix
    if not runnable:
        return None
    like = evidence.simulation.variant if len(runnable) > 2 else None
    scores = evidence.scorer.scores([variant for _, variant in runnable], progress, _ACTIVITY, like)
    trials = (TriedFix(f, s) for (f, _), s in zip(runnable, scores, strict=True))
    return max(trials, key=lambda trial: trial.sqnr_db)


def _finding(
    evidence: Evidence, suspect: Suspect, cause: Cause, best: TriedFix | None, progress: Progress
) -> Finding | None:
    """The cost is what the fix gains; without one, what switching the source off gains."""
    remedy, fix = suspect.remedy, {}
    if best and best.sqnr_db >= evidence.sqnr_db + NOTABLE_DB:
        before, after, fix = evidence.sqnr_db, best.sqnr_db, dict(best.fix)
        remedy += " The fix also corrects the other ranges that do not fit." * best.joint
        remedy += gain_sentence("The fix", evidence.ranking.score, best.score)
    else:
        before, after = map(finite_db, (evidence.attribution.simulated_db, cause.without_db))
        if evidence.attribution.is_incomplete:
            after = before  # the simulation's gain says little about the exact arithmetic
    cost = max(after - before, 0.0)
    if not fix and not suspect.conspicuous and evidence.severity(cost, cause.layer) == "info":
        return None
    if cost < NOTABLE_DB and evidence.attribution.is_incomplete and evidence.sqnr_db < HEALTHY_DB:
        price = "Its effect cannot be told from the error that is left unexplained."
    elif cost < NOTABLE_DB and cause.alone_db < HEALTHY_DB:
        price = "Larger errors hide its effect for now."
    elif cost < NOTABLE_DB and evidence.verdict.is_out_of_scale:
        price, remedy = "The float model is as saturated.", "Scale the input first."
    elif cost < NOTABLE_DB:
        price, remedy = "On this data that does no harm.", "Nothing needs to change."
    elif after >= FLOAT_DB:
        price = "That is all of the error." if fix else "In simulation, that is all of the error."
    else:
        price = price_sentence(cost, simulated=not fix)
    metric = evidence.ranking.score.metric
    if not fix and cost >= NOTABLE_DB and metric and cause.without_metric is not None:
        remedy += f" Simulated without it, {metric.name} is {metric.text(cause.without_metric)}."
    return Finding(
        suspect.code,
        evidence.severity(cost, cause.layer),
        cause.layer,
        f"{suspect.problem}. {price}",
        remedy,
        cost,
        _place(evidence, suspect, cause, progress),
        fix,
    )


def _place(evidence: Evidence, suspect: Suspect, cause: Cause, progress: Progress) -> Place:
    """Where the source, switched on alone, starts to do its worst."""
    simulation, sequence = evidence.simulation, cause.worst_sequence
    pair, start = (simulation.with_sources([cause.switch]), simulation.reference), None
    if cause.layer is not None:
        start = divergence_of(evidence.experiment, *pair, sequence, progress, cause.layer)
    if start is None:
        return Place(suspect.view, sequence, signal=suspect.signal)
    unit = start.unit if start.signal == suspect.signal else None
    # A cut is plainest on the curve of the unit that it spoils.
    view = "traces" if suspect.view == "saturation" and unit is not None else suspect.view
    return Place(view, sequence, start.step, unit, suspect.signal)
