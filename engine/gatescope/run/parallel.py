"""Runs work over a whole data set on all the cores that the process may use."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from gatescope.errors import CancelledError
from gatescope.run.experiment import Experiment
from gatescope.run.scoring import Score, Scorer
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

T = TypeVar("T")

_SUBSET_VALUES = 1 << 18  # unit-steps; a core holds the signals of one subset at a time
_TEAM = 4  # variants: fewer are not worth another run of what they share
_REPORT_SECONDS = 0.05


def usable_cores() -> int:
    """How many cores this process may run on, which can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def subsets_of(experiment: Experiment) -> list[Experiment]:
    """The data in consecutive parts, each of which is a task for one core."""
    count = min(-(-experiment.unit_steps // _SUBSET_VALUES), experiment.episodes)
    edges = np.linspace(0, experiment.episodes, count + 1).astype(int).tolist()
    return [experiment.subset(range(*ends)) for ends in pairwise(edges)]


def in_parallel(
    tasks: Sequence[Callable[[Progress], T]], progress: Progress, activity: str
) -> list[T]:
    """The tasks' results, in order.

    `progress` is called on this thread only. While it blocks, the tasks wait too.
    """
    shares, stopped, turn = np.zeros(len(tasks)), threading.Event(), threading.Lock()

    def run(number: int) -> T:
        def report(share: float, _: str) -> None:
            with turn:
                shares[number] = share
            if stopped.is_set():
                raise CancelledError

        result = tasks[number](report)
        shares[number] = 1.0
        return result

    pool = ThreadPoolExecutor(usable_cores())
    try:
        futures = [pool.submit(run, number) for number in range(len(tasks))]
        pending = set(futures)
        while pending:
            with turn:
                progress(float(shares.mean()), activity)
            done, pending = wait(pending, _REPORT_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


class ParallelScorer:
    """Scores variants against one reference, with the data divided among the cores."""

    def __init__(self, experiment: Experiment, reference: Variant) -> None:
        self.experiment, self.reference = experiment, reference
        self._subsets = subsets_of(experiment)

    def against(self, reference: Variant) -> "ParallelScorer":
        return ParallelScorer(self.experiment, reference)

    def scores(
        self,
        variants: Sequence[Variant],
        progress: Progress = silent,
        activity: str = "Running",
        like: Variant | None = None,
    ) -> list[Score]:
        """`like` is as for `Scorer.scores`."""
        if not variants:
            return []
        # With fewer subsets than cores, the variants are divided too.
        teams = min(-(-usable_cores() // len(self._subsets)), -(-len(variants) // _TEAM))
        tasks = [
            partial(self._score_subset, subset, variants[team::teams], like)
            for team in range(teams)
            for subset in self._subsets
        ]
        results, count = in_parallel(tasks, progress, activity), len(self._subsets)
        by_team = [results[team * count : (team + 1) * count] for team in range(teams)]
        return [
            Score.joined([subset[number // teams] for subset in by_team[number % teams]])
            for number in range(len(variants))
        ]

    def _score_subset(
        self, on: Experiment, variants: Sequence[Variant], like: Variant | None, progress: Progress
    ) -> list[Score]:
        return Scorer(on, self.reference).scores(variants, progress, like)
