"""Turns one knob at a time and keeps what helps."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from gatescope.edits.settings import Settings
from gatescope.errors import EditError, UnsupportedError
from gatescope.run.scoring import Score
from gatescope.run.variant import Variant
from gatescope.tuning.knobs import Knob, Position, Proposal

#: A chancy knob's gain is taken if it is large, or if it is small but spread over many sequences.
#: One sequence alone reaches one standard error, and each knob has many tries at it.
_LARGE_GAIN_DB = 3.0
_SMALL_GAIN_DB = 0.05
_STANDARD_ERRORS = 2.0
_HEADROOM_COST_DB = 1.0  # what room for unseen values may cost on the data seen
_ROUNDS = 3

Positions = dict[Knob, Position]


@dataclass(frozen=True)
class Trial:
    """One evaluation on the search data, for a live plot."""

    number: int
    knob: str
    sqnr_db: float
    best_db: float


@dataclass(frozen=True)
class Objective:
    """How the search makes a variant, and scores it."""

    variant: Callable[[Settings], Variant]
    score: Callable[[Variant], Score | None]  # None if the variant is not allowed


class Search:
    """A greedy search over knobs. It stops by a count of trials, never by the clock."""

    def __init__(
        self,
        objective: Objective,
        start: Settings,
        budget: int,
        pool: Executor,
        watch: Callable[[Trial], None],
        given: Positions,
    ) -> None:
        self._objective, self._start, self._budget = objective, start, budget
        self._pool, self._watch = pool, watch
        self._scores: dict[Settings, Score | None] = {}
        self.positions = given
        self._best = objective.score(self.variant(given))

    @property
    def best_db(self) -> float:
        return _decibels(self._best)

    def settings(self, positions: Positions) -> Settings:
        settings = self._start
        for position in positions.values():
            settings = settings.edited(position)
        return settings

    def variant(self, positions: Positions) -> Variant:
        return self._objective.variant(self.settings(positions))

    def run(self, knobs: Sequence[Knob]) -> None:
        coarse = [knob for knob in knobs if knob.coarse]
        # Two faults can hide each other, so begin by trying every first guess at once.
        start = self._objective.variant(self._start)
        guesses = {knob: found[0] for knob in coarse if (found := knob.positions(start))}
        self._adopt_best("everything afresh", [self.positions | guesses], chancy=False)
        for stage in (coarse, knobs):
            for _ in range(_ROUNDS):
                if not self._sweep(stage):
                    break
        # Turn back what no longer matters, or only by luck.
        for knob in [knob for knob in self.positions if knob in knobs]:
            without = {other: p for other, p in self.positions.items() if other is not knob}
            (score,) = self._evaluate(knob.title, [without])
            if not _is_gain(score, self._best, knob.chancy):
                self._best, self.positions = score, without
        for knob in knobs:
            self._adopt_first(knob.title, self._moves(knob, knob.safest), _HEADROOM_COST_DB)

    def _moves(self, knob: Knob, propose: Proposal) -> list[Positions]:
        present = self.variant(self.positions)
        return [self.positions | {knob: position} for position in propose(present)]

    def _sweep(self, knobs: Sequence[Knob]) -> bool:
        """Turn each knob once, and say if any moved."""
        before = self.positions
        for knob in knobs:
            if len(self._scores) < self._budget:
                self._adopt_best(knob.title, self._moves(knob, knob.positions), knob.chancy)
        return self.positions is not before

    def _adopt_best(self, title: str, candidates: Sequence[Positions], chancy: bool) -> None:
        scored = zip(self._evaluate(title, candidates), candidates, strict=True)
        gains = [(score, moved) for score, moved in scored if _is_gain(self._best, score, chancy)]
        if gains:
            self._best, self.positions = max(gains, key=lambda gain: _decibels(gain[0]))

    def _adopt_first(self, title: str, candidates: Sequence[Positions], cost_db: float) -> None:
        for score, moved in zip(self._evaluate(title, candidates), candidates, strict=True):
            if score is not None and score.sqnr_db >= self.best_db - cost_db:
                self._best, self.positions = score, moved
                return

    def _evaluate(self, title: str, candidates: Sequence[Positions]) -> list[Score | None]:
        settings = [self.settings(candidate) for candidate in candidates]
        untried = [each for each in dict.fromkeys(settings) if each not in self._scores]
        for each, score in zip(untried, self._pool.map(self._score, untried), strict=True):
            self._scores[each] = score
            self._watch(Trial(len(self._scores), title, _decibels(score), self.best_db))
        return [self._scores[each] for each in settings]

    def _score(self, settings: Settings) -> Score | None:
        try:
            return self._objective.score(self._objective.variant(settings))
        except (EditError, UnsupportedError):
            return None  # outside what the runtime or the graph allows


def _decibels(score: Score | None) -> float:
    return -np.inf if score is None else score.sqnr_db


def _is_gain(best: Score | None, score: Score | None, chancy: bool) -> bool:
    if score is None or best is None:
        return score is not None
    if not score.sqnr_db >= best.sqnr_db + _SMALL_GAIN_DB:
        return False
    if not chancy or score.sqnr_db >= best.sqnr_db + _LARGE_GAIN_DB:
        return True
    saved = best.error_energy - score.error_energy
    return bool(saved.mean() > _STANDARD_ERRORS * saved.std() / np.sqrt(len(saved)))
