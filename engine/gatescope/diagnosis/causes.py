"""Ranks error sources by their effect on the model's outputs, and opens one into its parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.results import Attribution, Breakdown, Cause, Switch, finite_db, shares_of
from gatescope.diagnosis.wording import FLOAT_DB, HEALTHY_DB
from gatescope.edits.settings import Settings
from gatescope.layers import Array
from gatescope.layers.metrics import energies, sqnr_db
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import ParallelScorer, in_parallel, subsets_of
from gatescope.run.scoring import Score
from gatescope.run.stream import Replay, stream
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, portion, portions, silent

#: A source is major if it alone comes this close to the SQNR of all together.
_MAJOR_DB = 10.0
#: Errors upstream hide a source if they take at least this much off its effect.
_HIDDEN_DB = 1.0
#: From this much on, the two mostly do the same damage.
_MASKED_DB = 6.0
#: So many of the largest causes are always found.
_LEADING = 3
#: Up to so many layers, ranking them first saves nothing. Deeper models seldom need more opened.
_FEW_LAYERS = 5
#: A layer's sources partly cancel, so one alone can be this much worse than all together.
_CANCELLED_DB = 6.0
_ACTIVITY = "Switching error sources on and off"


def opened_layers(experiment: Experiment) -> int:
    """In how many layers sources are likely to be told apart. Each takes some fifteen passes."""
    return min(len(experiment.model.layers), _FEW_LAYERS)


def attribute(
    simulation: Simulation, scorer: ParallelScorer, exact: Score, progress: Progress
) -> Attribution:
    """Rank the error sources by switching each on alone, and off alone.

    `exact` is the score of the arithmetic that is simulated.
    """
    present = simulation.switches
    everything = simulation.with_sources(present)
    searching, removing, checking = portions(progress, 5, 4, 1)
    alone, left_out = _alone(simulation, scorer, searching)
    switches = [switch for switch in present if switch in alone]
    without = [simulation.with_sources(set(present) - {switch}) for switch in switches]
    whole, *scores = scorer.scores([everything, *without], removing, _ACTIVITY, everything)
    causes = [
        Cause(
            s.layer,
            s.source,
            on.sqnr_db,
            on.sqnr_db,
            off.sqnr_db,
            int(on.error_energy.argmax()),
            without_metric=off.metric.value if off.metric else None,
        )
        for s, on, off in zip(switches, map(alone.__getitem__, switches), scores, strict=True)
    ]
    energy = float(exact.reference_energy.sum())

    def change_db(before: Variant, after: Variant, within: Progress) -> float:
        (score,) = scorer.against(before).scores([after], within, _ACTIVITY)
        return float(sqnr_db(energy, score.error_energy.sum()))

    # A range that was calibrated behind a faulty signal fits that signal, and fails on the true
    # one. Alone it looks as bad as the fault; behind the fault it changes little. So a major
    # source that follows another is charged only with what it changes there.
    majors = [k for k, cause in enumerate(causes) if cause.alone_db < whole.sqnr_db + _MAJOR_DB]
    for done, k in enumerate(majors[1:]):
        within = portion(checking, done / len(majors), (done + 1) / len(majors))
        before = present[: present.index(switches[k])]
        pair = simulation.with_sources(before), simulation.with_sources([*before, switches[k]])
        if (added_db := change_db(*pair, within)) > causes[k].alone_db + _HIDDEN_DB:
            earlier = min((causes[j] for j in majors[: done + 1]), key=lambda c: c.alone_db)
            masking = earlier.switch if added_db > causes[k].alone_db + _MASKED_DB else None
            causes[k] = replace(causes[k], sqnr_db=added_db, masked_by=masking)
    return Attribution(
        tuple(sorted(causes, key=lambda cause: cause.sqnr_db)),
        whole.sqnr_db,
        _shortfall(whole.sqnr_db, exact.sqnr_db),
        change_db(everything, simulation.variant, portion(checking, 1, 1)),
        max(min(finite_db(exact.sqnr_db), FLOAT_DB) - finite_db(whole.sqnr_db), 0.0),
        exact.sqnr_db,
        left_out,
    )


def _alone(
    simulation: Simulation, scorer: ParallelScorer, progress: Progress
) -> tuple[dict[Switch, Score], dict[int, float]]:
    """The score of each source alone, in the layers that matter; and the SQNR of each other layer.

    Layers are opened from the worst on, until the next does no harm and holds no leading cause.
    """

    def scores(groups: Sequence[Sequence[Switch]], within: Progress) -> list[Score]:
        return scorer.scores(list(map(simulation.with_sources, groups)), within, _ACTIVITY)

    def each(switches: Sequence[Switch], within: Progress) -> dict[Switch, Score]:
        return dict(zip(switches, scores([[s] for s in switches], within), strict=True))

    switches = simulation.switches
    by_layer = {s.layer: [o for o in switches if o.layer == s.layer] for s in switches}
    layers = [k for k in by_layer if k is not None]
    if len(layers) <= _FEW_LAYERS:
        return each(switches, progress), {}
    ranking, opening, further = portions(progress, len(layers), 7 * _LEADING, 14)
    totals = (score.sqnr_db for score in scores([by_layer[k] for k in layers], ranking))
    closed = dict(sorted(zip(layers, totals, strict=True), key=lambda pair: pair[1]))
    worst, others = [*closed][:_LEADING], [*closed][_LEADING:]
    alone = each([switch for switch in switches if switch.layer in (None, *worst)], opening)
    for done, k in enumerate(others):
        least_leading_db = sorted(score.sqnr_db for score in alone.values())[_LEADING - 1]
        if closed[k] >= max(HEALTHY_DB, least_leading_db + _CANCELLED_DB):
            return alone, {left: closed[left] for left in others[done:]}
        alone |= each(by_layer[k], portion(further, done / len(others), (done + 1) / len(others)))
    return alone, {}


def _shortfall(simulated_db: float, exact_db: float) -> float:
    return 0.0 if simulated_db <= exact_db else 1 - 10 ** ((exact_db - simulated_db) / 10)


def open_cause(
    experiment: Experiment, settings: Settings, cause: Switch, progress: Progress = silent
) -> Breakdown:
    """A cause by gate and by unit. The rest of the model has neither."""
    if cause.layer is None:
        return Breakdown((), "", np.zeros(0))
    switch, simulation = Switch(cause.layer, cause.source), Simulation(experiment, settings)
    scorer = ParallelScorer(simulation.experiment, simulation.reference)
    gates = simulation.gates(switch)
    variants = [simulation.with_sources([switch], gate) for gate in gates]
    split = len(gates) / (len(gates) + 2)
    scores = scorer.scores(variants, portion(progress, 0, split), "Switching gates")
    by_gate = sorted(zip(gates, (s.sqnr_db for s in scores), strict=True), key=lambda g: g[1])
    layer, alone = simulation.reference.layers[cause.layer], simulation.with_sources([switch])
    signal = "hidden" if layer.kind == "lstm" and switch.source != "projection" else "output"
    if switch.source == "input" and "input" in alone.layers[layer.index].cells[0].simulated:
        signal = "input"
    tasks = [
        partial(_unit_errors, subset, simulation.reference, alone, layer.index, signal)
        for subset in subsets_of(simulation.experiment)
    ]
    errors = in_parallel(tasks, portion(progress, split, 1), "Measuring each unit")
    by_unit = np.sum(errors, axis=0)
    if signal == "input":  # a feature's rounding matters as much as the gates listen to it
        weights = [gate.input_weights.real for cell in layer.cells for gate in cell.gates.values()]
        by_unit = by_unit * np.square(np.concatenate(weights), dtype=np.float64).sum(axis=0)
    return Breakdown(tuple(by_gate), signal, shares_of(by_unit))


def _unit_errors(
    subset: Experiment, reference: Variant, alone: Variant, k: int, signal: str, progress: Progress
) -> Array:
    errors = np.zeros(1)
    sides = [Replay(reference, each.runners[k]) for each in (reference, alone)]
    for chunk in stream(subset, reference, until=k, progress=progress, results_only=True):
        for blocks in chunk.blocks(k, *sides):
            exact, found = (block.trace.real(signal) for block in blocks)
            errors = errors + energies(exact, found, keep=2)[1]
    return errors
