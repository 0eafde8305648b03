"""A diagnosis in plain words, for the command line, the window and the report."""

from collections.abc import Iterator

from gatescope.diagnosis.results import EXACT_DB, Diagnosis
from gatescope.findings import Finding
from gatescope.layers.metrics import format_db
from gatescope.util.text import counted, percent

#: Below the first an output is damaged; from the second on it is as good as 8 bits get.
DAMAGED_DB, HEALTHY_DB = 25.0, 35.0
#: Past this, what is left is float32's own rounding.
FLOAT_DB = 90.0
_FEW = 0.05  # of the sequences

WEIGHTS_UNMEASURED = (
    "The reference is the model's own weights in float, so their rounding is not measured. "
    "Give the float source as the reference to include it."
)


def price_sentence(cost_db: float) -> str:
    return f"That costs {cost_db:.1f} dB."


def as_options(finding: Finding) -> list[str]:
    """A fix on the command line. Nine digits name a float32 exactly."""
    options = []
    for key, value in finding.fix.items():
        text = f"{value:.9g}" if isinstance(value, float) else value
        options.append(f"(without {key})" if value is None else f"--set {key}={text}")
    return options


def health(diagnosis: Diagnosis) -> str:
    """One of "damaged", "degraded" and "healthy"."""
    severities = {finding.severity for finding in diagnosis.findings}
    if "error" in severities:
        return "damaged"
    return "degraded" if diagnosis.sqnr_db < DAMAGED_DB else "healthy"


def verdict(diagnosis: Diagnosis) -> list[str]:
    """A few sentences, the most important first."""
    return [*_overall(diagnosis), *_blame(diagnosis), *_spread(diagnosis)]


def _overall(diagnosis: Diagnosis) -> Iterator[str]:
    score = diagnosis.ranking.score
    what = "The what-if" if diagnosis.what_if else "The model"
    data = counted(len(score.error_energy), "sequence")
    if diagnosis.sqnr_db >= EXACT_DB:
        yield f"{what} matches its reference exactly on {data}."
    else:
        yield f"{what} is {health(diagnosis)}: {format_db(diagnosis.sqnr_db)} SQNR on {data}."
    if score.accuracy is not None:
        yield (
            f"Accuracy is {score.accuracy:.1%}, against {score.reference_accuracy:.1%} for the "
            f"reference; their top classes agree {score.agreement:.1%} of the time."
        )
    elif score.agreement is not None:
        yield f"It picks the same top class as the reference {score.agreement:.1%} of the time."


def _blame(diagnosis: Diagnosis) -> Iterator[str]:
    if not diagnosis.causes or diagnosis.sqnr_db >= FLOAT_DB:
        return
    first, converted = diagnosis.causes[0], diagnosis.stages[1]
    incomplete = diagnosis.attribution.is_incomplete
    if incomplete:
        unexplained = percent(diagnosis.attribution.unexplained)
        yield f"{unexplained} of the error is unexplained: it arises in the runtime's arithmetic."
    if first.alone_db < FLOAT_DB:
        largest = "The largest other cause" if incomplete else "The largest cause"
        yield f"{largest} is the {first.title}: alone it leaves {format_db(first.alone_db)}."
    second = min(diagnosis.causes[1:], key=lambda cause: cause.alone_db, default=None)
    if second and max(first.without_db, second.alone_db) < DAMAGED_DB:
        yield f"The {second.title} does damage too: alone it leaves {format_db(second.alone_db)}."
    if converted.sqnr_db < HEALTHY_DB:
        yield (
            "Damage is done before any rounding: the converted float model reaches only "
            f"{format_db(converted.sqnr_db)}."
        )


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
