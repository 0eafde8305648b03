"""Divides the data into a part to search on and a part to judge by."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatescope.data.dataset import Dataset
from gatescope.errors import DataError
from gatescope.graph.program import Values, calls_in
from gatescope.run.experiment import Experiment
from gatescope.run.scoring import Score

MIN_EPISODES = 6
_HELD_EVERY = 3
_STRETCHES = 12  # a few long recordings are cut into at least this many
_MIN_STRETCH_STEPS = 4
_RESAMPLES = 2000


def with_enough_episodes(experiment: Experiment) -> Experiment:
    """The experiment, with long recordings cut into stretches if there are too few of them."""
    if experiment.episodes >= MIN_EPISODES:
        return experiment
    parts = -(-_STRETCHES // experiment.episodes)
    episodes = (experiment.data.pieces([e], experiment.carry) for e in range(experiment.episodes))
    groups = [cut for (episode,) in episodes for cut in _stretches(experiment, episode, parts)]
    if len(groups) < MIN_EPISODES:
        raise DataError(
            f"{experiment.data.name}: tuning holds out a third of the data, so it needs at least "
            f"{MIN_EPISODES} independent calls or a longer recording; there are {len(groups)}"
        )
    return experiment.on(replace(experiment.data, groups=groups, labels=None))


def _stretches(experiment: Experiment, episode: Values, parts: int) -> list[Values]:
    axis, length = 0, calls_in(episode)
    if length == 1:
        ports = experiment.model.graph.inputs
        time_axis = ports[0].time_axis
        if len(ports) > 1 or time_axis is None or ports[0].shape[time_axis] is not None:
            return [episode]
        axis = time_axis + 1
        length = episode[ports[0].name].shape[axis]
    count = max(min(parts, length // _MIN_STRETCH_STEPS), 1)
    cut = {name: np.array_split(values, count, axis) for name, values in episode.items()}
    return [{name: pieces[k] for name, pieces in cut.items()} for k in range(count)]


def split(experiment: Experiment, score: Score, most: int) -> tuple[Dataset, Dataset]:
    """Data to search on (at most `most` episodes) and data held out.

    Error often hides in a few sequences, so both parts take turns down the ranking by error.
    """
    ranking = np.argsort(-score.error_energy.reshape(experiment.episodes, -1).sum(axis=1))
    held = np.arange(len(ranking)) % _HELD_EVERY == 1

    def part(episodes: Sequence[int], limit: int) -> Dataset:
        kept = np.linspace(0, len(episodes), min(limit, len(episodes)), endpoint=False)
        return experiment.data.subset(sorted(episodes[int(k)] for k in kept), experiment.carry)

    return part(ranking[~held].tolist(), most), part(ranking[held].tolist(), 4 * most)


def confidence(before: Score, after: Score) -> float:
    """The share of resamplings of the sequences in which the error falls."""
    saved = np.nan_to_num(before.error_energy - after.error_energy, posinf=1e300, neginf=-1e300)
    rng = np.random.default_rng(0)
    return float(np.mean([rng.choice(saved, len(saved)).sum() > 0 for _ in range(_RESAMPLES)]))
