"""Runs work over a whole data set, shard by shard, on all cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from gatescope.errors import CancelledError
from gatescope.layers import Array
from gatescope.run.experiment import Experiment
from gatescope.run.scoring import Score, Scorer
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, portion, silent

T = TypeVar("T")

_SHARD_VALUES = 1 << 18  # unit-steps; a core holds the signals of one shard at a time
_REPORT_SECONDS = 0.05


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

    pool = ThreadPoolExecutor(os.cpu_count())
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


class Bench:
    """An experiment's data in shards, and the reference that variants are scored against."""

    def __init__(self, experiment: Experiment, reference: Variant) -> None:
        self.experiment, self.reference = experiment, reference
        count = min(-(-experiment.unit_steps // _SHARD_VALUES), experiment.episodes)
        edges = np.linspace(0, experiment.episodes, count + 1).astype(int).tolist()
        self.shards = [range(*ends) for ends in pairwise(edges)]

    def on(self, shard: range) -> Experiment:
        experiment = self.experiment
        return experiment.on(experiment.data.subset(shard, experiment.carry))

    def against(self, reference: Variant) -> "Bench":
        return Bench(self.experiment, reference)

    def scores(
        self, variants: Sequence[Variant], progress: Progress = silent, activity: str = "Running"
    ) -> list[Score]:
        # With fewer shards than cores, the variants are divided too.
        teams = min(-(-(os.cpu_count() or 1) // len(self.shards)), len(variants))
        tasks = [
            partial(self._score_shard, shard, variants[team::teams])
            for team in range(teams)
            for shard in self.shards
        ]
        results, count = in_parallel(tasks, progress, activity), len(self.shards)
        by_team = [results[team * count : (team + 1) * count] for team in range(teams)]
        return [
            _joined([shard[number // teams] for shard in by_team[number % teams]])
            for number in range(len(variants))
        ]

    def _score_shard(
        self, shard: range, variants: Sequence[Variant], progress: Progress
    ) -> list[Score]:
        scorer, count = Scorer(self.on(shard), self.reference), len(variants)
        return [
            scorer.score(variant, portion(progress, k / count, (k + 1) / count))
            for k, variant in enumerate(variants)
        ]


def _joined(parts: Sequence[Score]) -> Score:
    def optional(name: str) -> Array | None:
        arrays = [getattr(part, name) for part in parts]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    return Score(
        np.concatenate([part.reference_energy for part in parts]),
        np.concatenate([part.error_energy for part in parts]),
        np.concatenate([part.agreeing for part in parts]),
        optional("predictions"),
        optional("reference_predictions"),
        optional("labels"),
    )
