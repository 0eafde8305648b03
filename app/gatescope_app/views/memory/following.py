"""The Memory view's work: the gradient of one value in each of several runs. For a worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gatescope.errors import UnsupportedError
from gatescope.gradients.backward import Backpropagation, Seed
from gatescope.gradients.head import DenseHead, find_head
from gatescope.gradients.influence import HeadReading, Influence, influence_of, length_seeds
from gatescope.layers import Array
from gatescope.layers.half_life import HalfLives
from gatescope.recording import Track
from gatescope.run.experiment import Experiment
from gatescope.util.memo import Memo
from gatescope.util.progress import Progress, portion

#: The roles of the runs. A pinned run's is its letter.
LIVE, REFERENCE, UNEDITED = "live", "reference", "unedited"


@dataclass(frozen=True)
class Target:
    """The value whose gradient is followed."""

    kind: Literal["unit", "class", "output"]
    step: int
    index: int | None = None  # of the unit or class; None is the top class
    signal: Literal["output", "cell"] = "output"


@dataclass(frozen=True, eq=False)
class Heads:
    """The head after a layer, in the model's own weights and in its reference's."""

    own: DenseHead | None = None
    reference: DenseHead | None = None
    obstacle: str = ""

    @classmethod
    def find(cls, experiment: Experiment, layer: int, progress: Progress) -> "Heads":
        variants = experiment.in_float(), experiment.reference()
        try:
            found = {one: find_head(experiment, one, layer, progress) for one in set(variants)}
        except UnsupportedError as error:
            return cls(obstacle=str(error))
        return cls(found[variants[0]], found[variants[1]])


class Follower:
    """One run. It keeps what the next move of the cursor, or of another run, can use again."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self._first_pass, self._influences, self._half_lives = Memo(1), Memo(1), Memo(1)

    def completed(self, progress: Progress) -> Track:
        """Only the unedited run may not have been made yet."""
        if not self.track.complete:
            self._first_pass.get(None, lambda: sum(1 for _ in self.track.blocks(progress)))
        return self.track

    def influence(
        self, target: Target, head: DenseHead | None, with_maps: bool, progress: Progress
    ) -> Influence:
        def follow() -> Influence:
            self.completed(progress)
            return influence_of(self._back, self._seeds(target, head), with_maps, progress)

        return self._influences.get((target, head, with_maps), follow)

    def half_lives(self, progress: Progress) -> Array:
        def measure() -> Array:
            track, found = self.completed(progress), HalfLives(self.track.layer)
            for block in track.between(0, track.steps):
                progress(block.start / track.steps, "Measuring half-lives")
                found.add(track.trace(block.start, block.stop, block))
            return found.steps

        return self._half_lives.get(None, measure)

    @cached_property
    def _back(self) -> Backpropagation:
        return Backpropagation(self.track, one_row=True)

    def _seeds(self, target: Target, head: DenseHead | None) -> list[Seed]:
        if target.index is None:
            return length_seeds(self.track, target.step)
        if head is not None:
            return HeadReading(head, self.track, target.step).seeds(target.index)
        return [Seed.of_unit(self.track.layer, target.step, target.index, target.signal)]


@dataclass(frozen=True, eq=False)
class Gradients:
    target: Target  # with the top class's number
    ignores_cursor: bool
    influences: Mapping[str, Influence]  # by role; only the live run's has maps
    problems: Mapping[str, str]  # of the other runs, by role


def follow(
    target: Target, runs: Mapping[str, tuple[Follower, DenseHead | None]], progress: Progress
) -> Gradients:
    """All runs follow one class. The top one is the unedited model's, so a drag leaves it be."""
    (judge, head), ignores_cursor = runs.get(UNEDITED) or runs[LIVE], False
    if head is not None:
        reading = HeadReading(head, judge.completed(progress), target.step)
        index = reading.top_class if target.index is None else target.index
        ignores_cursor = reading.is_fixed
        target = Target("class", target.step, index)
    influences, problems = {}, {}
    for k, (role, (run, head)) in enumerate(runs.items()):
        part = portion(progress, k / len(runs), (k + 1) / len(runs))
        try:
            influences[role] = run.influence(target, head, role == LIVE, part)
        except UnsupportedError as error:
            if role == LIVE:
                raise
            problems[role] = str(error)
    return Gradients(target, ignores_cursor, influences, problems)
