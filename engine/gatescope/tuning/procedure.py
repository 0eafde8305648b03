"""Searches on one part of the data, and lets the other part decide."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from gatescope.compatibility import forgotten_state
from gatescope.edits.settings import Settings
from gatescope.errors import DataError, GatescopeError, UnsupportedError
from gatescope.graph.program import Program
from gatescope.layers.metrics import format_db
from gatescope.lowering.integer_graph import Widths
from gatescope.quantize.recipes import portable_obstacle
from gatescope.run.experiment import Experiment, opening_settings
from gatescope.run.parallel import usable_cores
from gatescope.run.scoring import Score, Scorer
from gatescope.run.variant import Variant
from gatescope.tuning.holdout import MIN_EPISODES, confidence, split, with_enough_episodes
from gatescope.tuning.knobs import Knob, Position, find_knobs
from gatescope.tuning.search import Objective, Positions, Search, Trial
from gatescope.util.progress import Progress, portion, silent
from gatescope.util.text import counted

#: A gain is clear if it is this large on the held-out data, and holds in this share of resamplings.
CLEAR_GAIN_DB = 0.5
CLEAR_CONFIDENCE = 0.9
#: Damage may lie in a few sequences. A gain of this size is clear however few they are,
#: and the plain knobs alone are kept if they gain the second on all the data.
_LARGE_GAIN_DB, _PLAIN_GAIN_DB = 3.0, 0.5
_AMPLE_DB = 50.0  # beyond which 16-bit activations are not worth a trial
_WENT_PORTABLE = "No int8 operator holds these layers, so they are tuned as portable (16-bit)."
MAX_TRIALS = 300
_LEAST_WORTH_DB = 0.05  # less is shown as zero
_SEARCH_VALUES = 1 << 20  # unit-steps in one trial; more data is thinned out


@dataclass(frozen=True)
class Repair:
    """One entry of the edit list."""

    title: str
    edits: Position
    before: str
    after: str
    worth_db: float  # the held-out SQNR that is lost by leaving out this entry alone


@dataclass(frozen=True, eq=False)
class Tuning:
    """The edits that a search found, and the held-out data's verdict on them."""

    original: Settings
    start: Settings  # the original, made tunable: int8, or portable where no kernel has it
    repairs: tuple[Repair, ...]
    before: Score  # both on the held-out data
    after: Score
    accepted: bool  # whether the gain is clear
    verdict: str
    trials: int
    searched_sequences: int
    held_out: Scorer  # for judging another choice of repairs
    portable: Score | None = None  # what `quantize` reaches there, if that is clearly more

    @property
    def advice(self) -> str:
        """Empty unless int8 is the limit."""
        if self.portable is None:
            return ""
        return (
            "8-bit activations are the limit: quantize, with 16 bits, reaches "
            f"{format_db(self.portable.sqnr_db)} on the same held-out sequences."
        )

    @property
    def settings(self) -> Settings:
        """What to keep: the repairs if their gain is clear, else the original."""
        return self.with_repairs(self.repairs) if self.accepted else self.original

    @property
    def caveat(self) -> str:
        """Why edits of negative worth are still proposed; empty if there are none."""
        if not (count := sum(repair.worth_db <= -_LEAST_WORTH_DB for repair in self.repairs)):
            return ""
        return (
            f"Below zero: {counted(count, 'edit')} that helped on the searched part, or left room "
            "for unseen values, but not on the held-out part. That part judges the edits together; "
            "choosing among them by it would flatter its figure."
        )

    def with_repairs(self, repairs: Iterable[Repair]) -> Settings:
        settings = self.start
        for repair in repairs:
            settings = settings.edited(repair.edits)
        return settings


def tune(
    experiment: Experiment,
    settings: Settings,
    lock_interface: bool = False,
    progress: Progress = silent,
    watch: Callable[[Trial], None] = lambda trial: None,
    layer: int | None = None,
) -> Tuning:
    """Optimise the model's outputs against the reference, in the exact arithmetic of `settings`.

    `lock_interface` keeps the quantization of the model's inputs and outputs. With `layer`, only
    that one is quantized and tuned, and the rest of the model runs in float.
    """
    if experiment.data.generated:
        raise DataError("tuning needs real input: ranges fitted to a generated signal would harm")
    original, start = starting_points(experiment, experiment.checked(settings))

    carried = [experiment.resolved(start)[k].layer for k in experiment.carried_layers]
    if start.runtime and (finding := forgotten_state(carried, start.runtime)):
        raise UnsupportedError(f"no scale can repair this. {finding.message} {finding.remedy}")

    def variant_of(chosen: Settings) -> Variant:
        variant = experiment.variant(chosen)
        return variant if layer is None else experiment.isolated(variant, layer)

    # A simulated figure cannot be set against an exact one, so the simulation then competes alone.
    is_simulated = _is_simulated(experiment, start)
    reference = experiment.reference(start)
    unedited = variant_of(start if is_simulated else original)
    whole = with_enough_episodes(experiment)
    ranking = Scorer(whole, reference).score(unedited, portion(progress, 0.0, 0.05))
    most = max(_SEARCH_VALUES * whole.episodes // whole.unit_steps, MIN_EPISODES)
    # Each is calibrated on its own data, so that no proposed range has seen what is held out.
    samples = split(whole, ranking, most)
    parts = (whole.on(sample.experiment.data) for sample in samples)
    searched, held = (Scorer(part, reference) for part in parts)
    knobs = find_knobs(searched.experiment, reference, variant_of(start), layer)
    if not knobs:
        raise UnsupportedError(f"there is nothing to tune in {unedited.label}; choose int8")

    def report(trial: Trial) -> None:
        trial = replace(trial, number=len(trials) + 1)
        progress(0.05 + 0.85 * min(trial.number / MAX_TRIALS, 1.0), f"Tuning: {trial.knob}")
        trials.append(trial)
        watch(trial)

    def searching(scorer: Scorer, among: list[Knob], given: Positions) -> Search:
        def score(variant: Variant) -> Score | None:
            moves_interface = _interface(variant.program) != _interface(unedited.program)
            return None if lock_interface and moves_interface else scorer.score(variant)

        pool = ThreadPoolExecutor(usable_cores())
        try:
            search = Search(Objective(variant_of, score), start, MAX_TRIALS, pool, report, given)
            search.run(among)
            return search
        finally:
            pool.shutdown(cancel_futures=True)

    trials: list[Trial] = []
    search = searching(searched, knobs, {})
    before, after = held.score(unedited), held.score(search.variant(search.positions))
    accepted, verdict = _verdict(before, after)
    if plain := [knob for knob in knobs if knob.plain]:
        # The few sequences that stretch a cell decide its range, so none of them may be left out.
        both = Scorer(whole.subset(sorted(e for part in samples for e in part.episodes)), reference)
        second = searching(both, plain, search.positions if accepted else {})
        settled, unedited_db = (
            held.score(second.variant(second.positions)),
            both.score(unedited).sqnr_db,
        )
        if accepted and (judged := _verdict(before, settled))[0]:
            search, after, verdict = second, settled, judged[1]
        elif not accepted and second.positions and second.best_db >= unedited_db + _PLAIN_GAIN_DB:
            search, after, accepted = second, settled, True
            verdict = (
                f"The cell's range and clip raise the output SQNR from {format_db(unedited_db)} to "
                f"{format_db(second.best_db)} on the {both.experiment.sequences} sequences that "
                "chose them. No other edit gains clearly on held-out ones."
            )
    repairs: list[Repair] = []
    for knob in (knob for knob in knobs if knob in search.positions):
        progress(0.9 + 0.1 * len(repairs) / len(search.positions), "Checking on held-out data")
        repairs.append(_repair(search, knob, held, after))
    if is_simulated:
        verdict += " Both figures are simulated, and are not those of any file."
    if not experiment.conversion.is_faithful:
        verdict += " The model differs from its source by more than rounding; diagnose says how."
    reach = None
    if start.precision == "portable" != settings.precision:
        verdict = f"{_WENT_PORTABLE} {verdict}"
    elif start.precision != "portable":
        progress(0.98, "Trying portable")
        reach = _portable_reach(searched, held, reference, after if accepted else before)
    counts = len(trials), searched.experiment.sequences
    return Tuning(
        original, start, tuple(repairs), before, after, accepted, verdict, *counts, held, reach
    )


def starting_points(experiment: Experiment, settings: Settings) -> tuple[Settings, Settings]:
    """What the result must beat, and where the search starts."""
    layers, original, start = experiment.model.layers, settings, settings
    if settings.precision == "shipped":
        original = start = replace(settings, precision=opening_settings(experiment.model).precision)
        if any(layer.precision == "portable" for layer in layers):
            start = replace(original, precision="portable")
        elif any(layer.own_operators for layer in layers):
            start = replace(original, precision="int8")
    is_asked = "simulated" in (settings.precision, *settings.edits.values())
    if is_asked or not _is_simulated(experiment, start) or any(map(portable_obstacle, layers)):
        return original, start
    start = replace(start, precision="portable")
    return start if _is_simulated(experiment, original) else original, start


def _is_simulated(experiment: Experiment, settings: Settings) -> bool:
    return any(part.layer.precision == "simulated" for part in experiment.resolved(settings))


def _portable_reach(
    searched: Scorer, held: Scorer, reference: Variant, best: Score
) -> Score | None:
    """How the portable file does on the held-out data, if int8 is what limits `best`."""
    if best.sqnr_db >= _AMPLE_DB:
        return None
    whole = searched.experiment.in_integers(reference.settings)
    try:
        score = held.score(
            whole.variant(replace(reference.settings, precision="portable"), Widths())
        )
    except GatescopeError:
        return None  # no such file can be written
    return score if score.sqnr_db >= best.sqnr_db + _LARGE_GAIN_DB else None


def _interface(program: Program) -> list[object]:
    return [port.quantization for port in (*program.inputs, *program.outputs)]


def _repair(search: Search, knob: Knob, held: Scorer, after: Score) -> Repair:
    others = {other: p for other, p in search.positions.items() if other is not knob}
    try:
        worth = after.sqnr_db - held.score(search.variant(others)).sqnr_db
    except GatescopeError:
        worth = np.inf  # the other entries do not run without this one
    readings = (knob.reading(search.variant(p)) for p in ({}, search.positions))
    return Repair(knob.title, search.positions[knob], next(readings), next(readings), worth)


def _verdict(before: Score, after: Score) -> tuple[bool, str]:
    change = f"{format_db(before.sqnr_db)} to {format_db(after.sqnr_db)}"
    on = f"{len(before.error_energy)} held-out sequences"
    if not after.sqnr_db >= before.sqnr_db + CLEAR_GAIN_DB:
        return False, f"Kept the original: the best edits only go from {change} on {on}."
    is_large = after.sqnr_db >= before.sqnr_db + _LARGE_GAIN_DB
    if not is_large and confidence(before, after) < CLEAR_CONFIDENCE:
        return False, f"Kept the original: the gain from {change} rests on too few of the {on}."
    return True, f"The edits raise the output SQNR from {change} on {on}."
