"""Takes a part of the data within a budget, and says what was left out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gatescope.graph.program import Values, calls_in
from gatescope.layers import Array
from gatescope.util.text import counted

if TYPE_CHECKING:
    from gatescope.run.experiment import Experiment

_FEWEST_TO_SPLIT = 16  # episodes
_SHORTEST_STREAM = 400  # calls
#: One call of a model takes about as long as this many unit-steps, however small it is.
_CALL_COST = 500
#: Past this many inputs and outputs, a unit-step's time grows with their number.
_PLAIN_WIDTH = 64
#: A sample's figures differ from the whole's, which is not worth a smaller saving than this.
_LEAST_SAVING = 3


@dataclass(frozen=True)
class Budget:
    """The most that a sample may hold. It always holds some of one episode."""

    unit_steps: float = math.inf  # as `Experiment.unit_steps`
    episodes: float = math.inf
    calls: int | None = None  # of each episode; only one with carried state has several


@dataclass(frozen=True, eq=False)
class Sample:
    """Evenly spaced episodes of an experiment's data, or the start of them."""

    whole: Experiment
    experiment: Experiment  # on the sample, with the ranges calibrated on the whole
    episodes: Sequence[int]  # as the whole numbers them
    shortened: bool = False  # the end of some episode was left out

    @classmethod
    def of(cls, whole: Experiment, budget: Budget, among: Sequence[int] | None = None) -> Sample:
        """`among` lists the episodes to choose from, in the order along which to space them."""
        among = range(whole.episodes) if among is None else among
        share = min(budget.unit_steps / max(whole.unit_steps, 1), 1.0)
        count = max(int(min(share * whole.episodes, budget.episodes, len(among))), 1)
        spaced = np.linspace(0, len(among), count, endpoint=False).astype(int)
        chosen = sorted(among[k] for k in spaced.tolist())
        data = whole.data if count == whole.episodes else whole.data.subset(chosen, whole.carry)
        groups = list(data.groups)
        if whole.carry:
            groups = [_first_calls(group, budget.calls) for group in groups]
        if share * whole.episodes < 1:
            groups = [_start_of(whole, groups[0], share * whole.unit_steps)]
        shortened = _size(groups) < _size(data.groups)
        if count == whole.episodes and not shortened:
            return cls(whole, whole, chosen)
        if shortened and data.truth and not data.truth.each_step:
            data = replace(data, truth=None)  # a sequence's answer says nothing of its start
        return cls(whole, whole.on_part(replace(data, groups=groups)), chosen, shortened)

    @property
    def is_whole(self) -> bool:
        return self.experiment is self.whole

    @property
    def sequences(self) -> Array:
        """The number that each of its sequences has in the whole."""
        return self.whole.data.sequences_of(self.episodes)

    @property
    def title(self) -> str:
        """What it holds, as in "400 of 5,000 sequences"."""
        whole = self.whole
        everything = counted(whole.sequences, "sequence")
        if self.is_whole:
            return f"all {everything}" if whole.sequences > 1 else "the whole sequence"
        some = (
            f"{self.experiment.sequences:,} of {everything}" if whole.episodes > 1 else "the data"
        )
        return f"the start of {some}" if self.shortened else some


def affordable_share(whole: Experiment, unit_steps: float) -> float:
    """The share of the data that takes the time of so many plain unit-steps; 1 if that is near."""
    calls = whole.count_calls()
    widths = [layer.inputs + layer.outputs for layer in whole.model.layers]
    cost = sum(whole.unit_steps * max(w / _PLAIN_WIDTH, 1) + _CALL_COST * calls for w in widths)
    return 1.0 if cost <= _LEAST_SAVING * unit_steps else unit_steps / cost


def affordable_sample(
    whole: Experiment, unit_steps: float = math.inf, among: Sequence[int] | None = None
) -> Sample:
    return Sample.of(whole, Budget(whole.unit_steps * affordable_share(whole, unit_steps)), among)


def hold_out(whole: Experiment) -> tuple[Experiment, Experiment | None]:
    """The data to calibrate on, and a quarter to judge by unless there is too little.

    The quarter is of the episodes, at random, or of a long stream's calls, at its end.
    """
    data, carry = whole.data, whole.carry
    if whole.episodes >= _FEWEST_TO_SPLIT:
        order = np.random.default_rng(0).permutation(whole.episodes)
        held, kept = (sorted(part.tolist()) for part in np.split(order, [whole.episodes // 4]))
        return whole.on(data.subset(kept, carry)), whole.subset(held)
    if not carry or min(map(calls_in, data.groups)) < _SHORTEST_STREAM:
        return whole, None
    parts = [{n: np.split(x, [len(x) * 3 // 4]) for n, x in g.items()} for g in data.groups]
    cut = data.divided([[{n: pair[k] for n, pair in g.items()} for k in (0, 1)] for g in parts])
    if data.truth and not cut.truth:
        return whole, None
    starts, ends = (cut.subset(range(k, len(cut.groups), 2), carry) for k in (0, 1))
    return whole.on(starts), whole.on_part(ends)


def time_axes(experiment: Experiment, episode: Values) -> dict[str, int]:
    """By input, the axis along which an episode can be cut: its calls, or a lone call's steps.

    An input whose length the model fixes has none.
    """
    if calls_in(episode) > 1:
        return dict.fromkeys(episode, 0)
    return {
        port.name: port.time_axis + 1
        for port in experiment.model.graph.inputs
        if port.time_axis is not None and port.shape[port.time_axis] is None
    }


def _start_of(experiment: Experiment, episode: Values, unit_steps: float) -> Values:
    share = min(unit_steps / experiment.unit_steps_of(episode), 1.0)
    start = dict(episode)
    for name, axis in time_axes(experiment, episode).items():
        length = math.ceil(share * episode[name].shape[axis])
        start[name] = np.split(episode[name], [length], axis)[0]
    return start


def _first_calls(episode: Values, count: int | None) -> Values:
    return {name: values[:count] for name, values in episode.items()}


def _size(groups: Sequence[Values]) -> int:
    return sum(values.size for group in groups for values in group.values())
