"""The few calls on which a written file is checked."""

from dataclasses import replace

import numpy as np

from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant

MAX_EPISODES = 32
MAX_CARRIED_EPISODES = 2
MAX_CARRIED_CALLS = 256


def sample_of(experiment: Experiment) -> Experiment:
    """The experiment on evenly spaced episodes. It runs the original's variants."""
    carry = experiment.carry
    count = min(experiment.episodes, MAX_CARRIED_EPISODES if carry else MAX_EPISODES)
    chosen = np.linspace(0, experiment.episodes, count, endpoint=False).astype(int).tolist()
    data = experiment.data.subset(chosen, carry)
    groups = [{name: x[:MAX_CARRIED_CALLS] for name, x in group.items()} for group in data.groups]
    return experiment.on(replace(data, groups=groups))


def first_call_feed(experiment: Experiment, variant: Variant, layer: int) -> Feed:
    """A layer's input in the first call, from a zero state and without a mask."""
    first = {name: x[:1] for name, x in experiment.data.groups[0].items()}
    single = Experiment(experiment.model, replace(experiment.data, groups=[first]), state="reset")
    feed = next(single.feeds(variant, layer, 0))
    return Feed(feed.input, aux=feed.aux)
