"""Findings on how a model behaves over time, rather than on one of its formats."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gatescope.diagnosis.findings.evidence import (
    NOTABLE_DB,
    WARNING_DB,
    Evidence,
    Fix,
    Observations,
    at_most_warning,
)
from gatescope.diagnosis.layer_statistics import LayerSurvey
from gatescope.diagnosis.results import finite_db
from gatescope.diagnosis.wording import FLOAT_DB, HEALTHY_DB, price_sentence
from gatescope.findings import Finding, Place
from gatescope.graph.program import calls_in
from gatescope.layers import Array
from gatescope.layers.metrics import ErrorStats, format_db, measure, sqnr_db
from gatescope.run.saturation import IdleUnit, idle_units
from gatescope.run.verdict import DEGRADED_DB
from gatescope.util.progress import Progress
from gatescope.util.text import counted

_GROWTH_DB = 10.0
_LEAST_LENGTH = 16  # steps, to tell early from late
_LEAST_STEPS = 100  # of all sequences together, to call a unit idle
_CARRIED_CALLS = 64
#: A cell runs away if it gets this far, and this many times as far in twice the steps.
_RUNAWAY_PEAK, _RUNAWAY_GROWTH = 32.0, 1.7


def growth_findings(evidence: Observations, root_fix: Fix) -> Iterator[Finding]:
    """A finding for the first layer whose error grows. The cost is that of its own output."""
    for watched in evidence.survey:
        bins = watched.filled[:2]
        if watched.length < _LEAST_LENGTH or watched.layer.bidirectional:
            continue
        quarters = np.array_split(bins[:, ::-1] if watched.layer.cells[0].reverse else bins, 4, 1)
        early, late = (float(sqnr_db(*quarters[k].sum(axis=1))) for k in (0, -1))
        if late >= FLOAT_DB or finite_db(early) - finite_db(late) < _GROWTH_DB:
            continue
        is_harmed = evidence.verdict.health != "healthy" and evidence.sqnr_db < HEALTHY_DB
        yield Finding(
            "error-grows-with-time",
            "warning" if is_harmed and late < DEGRADED_DB else "info",
            watched.layer.index,
            f"The error of {watched.layer.id} grows with time: from {format_db(early)} in the "
            f"first quarter of the steps to {format_db(late)} in the last.",
            "Repair the largest cause, and test on sequences as long as those in use.",
            min(early, FLOAT_DB) - finite_db(watched.error.total_db),
            Place("error", int(evidence.ranking.order[0])),
            root_fix,
        )
        return


def runaway_findings(evidence: Observations, known: Sequence[Finding]) -> Iterator[Finding]:
    """Cells that still grow at the end of the data, in the reference.

    It is a warning only where the cell's format costs something that no `known` fix recovers.
    """
    for watched in evidence.survey:
        layer, peaks = watched.layer, watched.cell_peaks[: watched.filled.shape[1]]
        if not peaks.size or watched.length < _LEAST_LENGTH:
            continue
        backward = np.repeat([cell.reverse for cell in layer.cells], layer.units)
        peaks = np.where(backward, peaks[::-1], peaks)
        early, late = (half.max(axis=0) for half in np.array_split(peaks, 2))
        growing = np.flatnonzero((late >= _RUNAWAY_PEAK) & (late >= _RUNAWAY_GROWTH * early))
        if not len(growing):
            continue
        unit = int(growing[late[growing].argmax()])
        about_cell = [
            finding
            for finding in known
            if finding.layer == layer.index and finding.place and finding.place.signal == "cell"
            if finding.severity != "info" and not finding.fix and finding.cost_db
        ]
        cost = max((finding.cost_db or 0.0 for finding in about_cell), default=None)
        others = f", like that of {counted(len(growing) - 1, 'other unit')}" * (len(growing) > 1)
        yield Finding(
            "cell-runs-away",
            "info" if cost is None else "warning",
            layer.index,
            f"The cell of unit {unit} in {layer.id} keeps growing{others}: in float it reaches "
            f"{late[unit]:.3g} in {watched.length:,} steps."
            + ("" if cost is None else f" {price_sentence(cost, simulated=True)}"),
            "Longer sequences take it further. Reset the state in time, or train with a cell clip.",
            cost,
            Place("gates", unit=unit, signal="cell"),
        )


def state_findings(evidence: Evidence, progress: Progress) -> Iterator[Finding]:
    """What it costs when calls that are whole sequences start from the last one's state."""
    experiment, simulation = evidence.experiment, evidence.simulation
    model, group = experiment.model, experiment.data.groups[0]
    keeps_state = any(
        layer.origin.format == "tflite" and not layer.origin.spelled_out for layer in model.layers
    )
    if model.graph.streaming or calls_in(group) < 2 or not (experiment.carry or keeps_state):
        return
    calls = {name: values[:_CARRIED_CALLS] for name, values in group.items()}
    data = replace(experiment.data, groups=[calls], truth=None)
    reset, carried = (experiment.on(data, state) for state in ("reset", "carry"))
    with_reset = without = ErrorStats()
    passes = (
        (reset, simulation.reference),
        (reset, simulation.variant),
        (carried, simulation.variant),
    )
    for runs in zip(
        *(on.chunks(variant, progress=progress) for on, variant in passes), strict=True
    ):
        for j in simulation.variant.program.results:
            reference, fresh, stale = (run.outputs[j] for run in runs)
            with_reset += measure(reference.real.ravel(), fresh.real.ravel())
            without += measure(reference.real.ravel(), stale.real.ravel())
    cost = min(with_reset.sqnr_db, FLOAT_DB) - finite_db(without.sqnr_db)
    if cost < WARNING_DB:
        return
    effect = f"the SQNR falls from {format_db(with_reset.sqnr_db)} to {format_db(without.sqnr_db)}"
    if experiment.carry:
        yield Finding(
            "state-not-reset",
            "warning",
            None,
            f"The state is not reset between calls. Against a reference that is, {effect}.",
            "Reset the state before each call, unless the calls continue one recording.",
            cost,
            Place("gates", 0),
        )
    else:
        yield Finding(
            "state-needs-reset",
            "info",
            None,
            f"The runtime keeps the state between calls; if nothing resets it, {effect}.",
            "Reset the interpreter's variables before each independent sequence.",
            cost,
            Place("gates", experiment.data.rows),
        )


def idle_findings(evidence: Evidence, root_fix: Fix, progress: Progress) -> Iterator[Finding]:
    for watched in evidence.survey:
        if watched.steps < _LEAST_STEPS:
            continue
        layer = watched.layer
        idle, inborn = (
            idle_units(layer, seen) for seen in (watched.extremes, watched.reference_extremes)
        )
        for code, is_dead in (("dead-units", True), ("stuck-units", False)):
            if not (units := [unit for unit in idle if (unit.state == "dead") == is_dead]):
                continue
            lost = [unit for unit in units if unit not in inborn]
            cost = _cost_of_holding(evidence, watched, lost, progress) if lost else 0.0
            what = "an output that never moves" if is_dead else "a gate stuck at one end"
            count, shown = len({unit.unit for unit in units}), (lost or units)[0]
            harms = cost >= NOTABLE_DB
            yield Finding(
                code,
                at_most_warning(evidence.severity(cost)),
                layer.index,
                f"{layer.id} has {counted(count, 'unit')} with {what}, "
                + (
                    f"{len({unit.unit for unit in lost})} more than in the reference."
                    if lost
                    else "as in the reference."
                ),
                "Repair the largest cause; finer steps bring such units back."
                if harms
                else "On this data that does no harm; a smaller layer might do.",
                cost,
                Place("gates", unit=shown.unit, signal=shown.signal),
                root_fix if harms else {},
            )


def _cost_of_holding(
    evidence: Evidence, watched: LayerSurvey, units: Sequence[IdleUnit], progress: Progress
) -> float:
    """Hold these units in the reference, and see how much of the real error that makes."""
    reference, k = evidence.simulation.reference, watched.layer.index
    held: dict[str, Array] = {}
    for unit in units:
        lowest, highest = watched.extremes[unit.signal]
        values = held.setdefault(unit.signal, np.full(len(lowest), np.nan, np.float32))
        values[unit.unit] = (lowest[unit.unit] + highest[unit.unit]) / 2

    def forced(direction: int, probes: Mapping[str, Array]) -> Mapping[str, Array]:
        own = {name: np.split(x, len(watched.layer.cells))[direction] for name, x in held.items()}
        return {**probes, **{n: np.where(np.isnan(x), probes.get(n, x), x) for n, x in own.items()}}

    cells = tuple(
        replace(c, forced=forced(d, c.forced)) for d, c in enumerate(reference.layers[k].cells)
    )
    variant = reference.with_layer(replace(reference.layers[k], cells=cells))
    (score,) = evidence.scorer.scores([variant], progress, "Holding idle units")
    share = 10 ** ((evidence.sqnr_db - finite_db(score.sqnr_db)) / 10)
    return 10 * math.log10(1 / (1 - min(share, 0.99)))
