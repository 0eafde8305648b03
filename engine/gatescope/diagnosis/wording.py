"""A diagnosis in plain words, for the command line, the window and the report."""

from collections.abc import Callable, Iterator

from gatescope.diagnosis.results import EXACT_DB, Cause, Diagnosis
from gatescope.layers.metrics import format_db
from gatescope.run.answers import Answers
from gatescope.run.saturation import EventCount
from gatescope.run.scoring import Score
from gatescope.run.verdict import DEGRADED_DB, RUINED_DB, Verdict
from gatescope.util.text import counted, percent

#: From here on an output is as good as 8 bits get.
HEALTHY_DB = 35.0
#: Past this, what is left is float32's own rounding.
FLOAT_DB = 90.0
_FEW = 0.05  # of the sequences

WEIGHTS_UNMEASURED = (
    "The reference is the model's own weights in float, so their rounding is not measured. "
    "Give the float source as the reference to include it."
)

#: The findings whose cost the simulation cannot show, each with the start of its sentence.
UNSIMULATED = {
    "bias-scale-mismatch": "Biases at the wrong scale cost",
    "state-forgotten": "The state that is forgotten at every call costs",
    "layer-norm-overflows": "The overflow in layer norm costs",
}


def price_sentence(cost_db: float, simulated: bool = False) -> str:
    return f"{'In simulation, that' if simulated else 'That'} costs {cost_db:.1f} dB."


def gain_sentence(what: str, before: Score, after: Score) -> str:
    """What a repair does to the task's metric, after a space; empty without a metric."""
    if before.metric is None or after.metric is None:
        return ""
    return f" {what} {after.metric.change(before.metric.value)}."


def change_table(answers: Answers | None, name: Callable[[int], str]) -> list[tuple[object, ...]]:
    """The answers that changed class, as a header and rows; empty if none did."""
    if answers is None or not (changes := answers.changes):
        return []
    header = ("reference", "now", "steps" if answers.each_step else "sequences", "broken", "fixed")
    rows = [(name(c.reference), name(c.prediction), c.count, c.broken, c.fixed) for c in changes]
    return [row[: 5 if answers.metric else 3] for row in (header, *rows)]


def share_of(count: int, among: EventCount, signal: str) -> str:
    """A share with its denominator, as in "39% of the cell's 76,800 values"."""
    whose = signal.replace("_", " ")
    return f"{percent(count / max(among.values, 1))} of the {whose}'s {among.values:,} values"


def summary(diagnosis: Diagnosis) -> list[str]:
    """The verdict and its reasons in a few sentences, the most important first."""
    judged = verdict_sentences(diagnosis.verdict, diagnosis.what_if)
    mistakes = (f for f in diagnosis.findings if f.code.startswith("conversion-"))
    first = next((f.message for f in mistakes if f.severity != "info"), None)
    return [*judged, *([first] if first else []), *_blame(diagnosis), *_spread(diagnosis)]


def verdict_sentences(verdict: Verdict, what_if: bool) -> Iterator[str]:
    """The headline, the task's metric, an edit's cost, and what the output does not show."""
    total, data = verdict.total, counted(verdict.sequences, "sequence")
    what = "The what-if" if what_if else "The model"
    if verdict.has_wrong_sizes:
        yield f"{what} is damaged: its outputs have other sizes than its source's."
        return
    figure = f"{format_db(total.sqnr_db)} SQNR"
    if verdict.edit:
        what, figure = "The edited model", f"{figure} against the unedited one"
    if metric := total.metric:
        figure = f"{metric.beside('was' if verdict.edit else 'reference')} and {figure}"
    if total.sqnr_db >= EXACT_DB and verdict.health == "healthy":
        other = "the unedited one" if verdict.edit else "its reference"
        reached = f": {metric.name} {metric.text(metric.value)}" if metric else ""
        if verdict.is_of_layers and not verdict.edit:
            yield (
                f"{what}'s recurrent layers match the reference's exactly on {data}{reached}. "
                "What lies around them was not compared."
            )
        else:
            yield f"{what} matches {other} exactly on {data}{reached}."
    else:
        yield f"{what} is {verdict.health}: {figure} on {data}."

    if verdict.is_out_of_scale:
        yield "The input saturates the float model too, so the figures say little."
    elif metric and metric.doubt:
        yield metric.doubt
    if verdict.edit:
        yield edit_sentence(verdict.edit)
        if verdict.rounding.sqnr_db < EXACT_DB:
            yield (
                f"Apart from that, rounding leaves {format_db(verdict.rounding.sqnr_db)} against "
                "the edited float model. The causes are those of this error."
            )
    elif metric and metric.mae_beside():
        yield f"It has {metric.mae_beside()}."
    elif total.agreement is not None:
        yield f"It picks the same top class as the reference {total.agreement:.1%} of the time."
    if (ruined := verdict.ruined_layers) and (
        len(verdict.layers_db) > 1 or total.sqnr_db >= RUINED_DB
    ):
        others = f", like that of {counted(len(ruined) - 1, 'other layer')}" * (len(ruined) > 1)
        worst = format_db(verdict.layers_db[ruined[0]])
        yield f"The output of layer{ruined[0]} is ruined, at {worst}{others}."


def edit_sentence(edit: Score) -> str:
    """What the edits of the model cost, given their score against the unedited model."""
    if not edit.error_energy.any():
        return "In float, the edit leaves the model's output exactly as it was."
    effect = f"leaves {format_db(edit.sqnr_db)} of the output"
    if edit.metric:
        effect += f", and {edit.metric.change(edit.metric.reference)}"
    elif edit.agreement is not None:
        effect += f", with the same top class {edit.agreement:.1%} of the time"
    return f"In float, the edit alone {effect}."


def simulation_sentence(diagnosis: Diagnosis) -> str:
    """How all the simulated causes together compare with the real error, and what they omit."""
    attribution = diagnosis.attribution
    match = f"{percent(attribution.unexplained)} of the real error is unexplained"
    if attribution.overstates:
        match = "the simulation overstates the error, so its ranking is in doubt"
    return (
        f"Simulated together they give {format_db(attribution.simulated_db)}, and the real "
        f"arithmetic {format_db(attribution.exact_db)}: {match}."
        + "".join(f" {sentence}" for sentence in _omissions(diagnosis))
    )


def _omissions(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.sampled:
        yield (
            f"The causes and their costs are of {diagnosis.sampled}; the verdict and the layers' "
            "errors are of all the data."
        )
    if left_out := diagnosis.attribution.left_out:
        worst = min(left_out, key=left_out.__getitem__)
        yield (
            f"The causes in {counted(len(left_out), 'layer')} of {len(diagnosis.layers)} are not "
            f"listed. The worst of those, layer{worst}, alone leaves {format_db(left_out[worst])}."
        )


def _blame(diagnosis: Diagnosis) -> Iterator[str]:
    if not diagnosis.causes or diagnosis.sqnr_db >= FLOAT_DB:
        return
    first, converted = diagnosis.causes[0], diagnosis.stages[1]
    incomplete = diagnosis.attribution.is_incomplete
    outside = [f for f in diagnosis.findings if f.code in UNSIMULATED and f.severity != "info"]
    if worst := max(outside, key=lambda finding: finding.cost_db or 0.0, default=None):
        yield f"{UNSIMULATED[worst.code]} {worst.cost_db:.1f} dB, in the real arithmetic."
    elif incomplete:
        unexplained = percent(diagnosis.attribution.unexplained)
        yield f"{unexplained} of the error is unexplained: it arises in the runtime's arithmetic."
    if first.alone_db < FLOAT_DB and not diagnosis.attribution.overstates:
        largest = "The largest other cause" if incomplete else "The largest cause"
        yield f"{largest} is the {first.title}: {_alone(first)}."
    second = min(diagnosis.causes[1:], key=lambda cause: cause.alone_db, default=None)
    if second and second.masked_by and second.alone_db < HEALTHY_DB:
        yield (
            f"The {second.masked_by.title} and the {second.title} mask each other: each does "
            "the damage alone, so removing only one gains little."
        )
    elif second and max(first.without_db, second.alone_db) < DEGRADED_DB:
        yield f"The {second.title} does damage too: {_alone(second)}."
    if converted.sqnr_db < HEALTHY_DB:
        yield (
            f"Damage is done before any rounding: the converted float model reaches only "
            f"{format_db(converted.sqnr_db)}{', simulated' * converted.simulated}."
        )


def _alone(cause: Cause) -> str:
    return f"simulated alone, it leaves {format_db(cause.alone_db)}"


def _spread(diagnosis: Diagnosis) -> Iterator[str]:
    ranking, start = diagnosis.ranking, diagnosis.divergence
    if start is None or diagnosis.sqnr_db >= FLOAT_DB:
        return
    few = int(_FEW * len(ranking.order))
    if few and (share := ranking.share_of_worst(few)) >= 0.5:
        yield f"The worst {_FEW:.0%} of the sequences carry {percent(share)} of the error."
    if diagnosis.sqnr_db >= HEALTHY_DB:
        return  # ordinary rounding is no divergence
    what = f"The worst sequence, {start.sequence}," if len(ranking.order) > 1 else "The run"
    yield (
        f"{what} starts to diverge at step {start.step}, "
        f"in unit {start.unit} of layer{start.layer}'s {start.signal}."
    )
