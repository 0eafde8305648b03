"""Divides the data into a part to search on and a part to judge by."""

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.program import Values, calls_in
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample, time_axes
from gatescope.run.scoring import Score

MIN_EPISODES = 6
_HELD_EVERY = 3
_CUT_EPISODES = 12  # a few long recordings are cut into at least this many
_SHORTEST_CUT = 4  # steps or calls
_RESAMPLES = 2000


def with_enough_episodes(experiment: Experiment) -> Experiment:
    """The experiment, with its episodes cut into shorter ones if there are too few of them."""
    if experiment.episodes >= MIN_EPISODES:
        return experiment
    parts = -(-_CUT_EPISODES // experiment.episodes)
    episodes = (experiment.data.calls_of([e], experiment.carry) for e in range(experiment.episodes))
    data = experiment.data.divided(
        [_divided(experiment, episode, parts) for (episode,) in episodes]
    )
    if len(groups := data.groups) < MIN_EPISODES:
        raise DataError(
            f"{experiment.data.name}: tuning holds out a third of the data, so it needs at least "
            f"{MIN_EPISODES} independent calls or a longer recording; there are {len(groups)}"
        )
    return experiment.on(data)


def _divided(experiment: Experiment, episode: Values, parts: int) -> list[Values]:
    """An episode as up to so many shorter ones. Several inputs are cut between calls only."""
    axes = time_axes(experiment, episode)
    if not axes or (len(episode) > 1 and calls_in(episode) == 1):
        return [episode]
    length = min(episode[name].shape[axis] for name, axis in axes.items())
    count = max(min(parts, length // _SHORTEST_CUT), 1)
    cut = {name: np.array_split(episode[name], count, axis) for name, axis in axes.items()}
    return [{name: values[k] for name, values in cut.items()} for k in range(count)]


def split(experiment: Experiment, score: Score, most: int) -> tuple[Sample, Sample]:
    """A sample to search on, of at most `most` episodes, and one to hold out.

    Error often hides in a few sequences, so the two take turns down the ranking by error.
    """
    ranking = np.argsort(-score.error_energy.reshape(experiment.episodes, -1).sum(axis=1))
    held = np.arange(len(ranking)) % _HELD_EVERY == 1
    return (
        Sample.of(experiment, Budget(episodes=most), ranking[~held].tolist()),
        Sample.of(experiment, Budget(episodes=4 * most), ranking[held].tolist()),
    )


def confidence(before: Score, after: Score) -> float:
    """The share of resamplings of the sequences in which the error falls."""
    saved = np.nan_to_num(before.error_energy - after.error_energy, posinf=1e300, neginf=-1e300)
    rng = np.random.default_rng(0)
    return float(np.mean([rng.choice(saved, len(saved)).sum() > 0 for _ in range(_RESAMPLES)]))
