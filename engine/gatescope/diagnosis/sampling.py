"""Bounds the work of a diagnosis by taking a part of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.diagnosis.results import Diagnosis
from gatescope.findings import Finding
from gatescope.graph.program import calls_in
from gatescope.layers import Array
from gatescope.run.experiment import Experiment
from gatescope.util.text import counted

#: One call of a model takes about as long as this many unit-steps, however small it is.
_CALL_COST = 500
#: Past this many inputs and outputs, a unit-step's time grows with their number.
_PLAIN_WIDTH = 64
#: A sample's figures differ from the whole's, which is not worth a smaller saving than this.
_LEAST_SAVING = 3


@dataclass(frozen=True, eq=False)
class Sample:
    whole: Experiment
    experiment: Experiment  # on the sample, with the ranges calibrated on the whole
    episodes: Sequence[int]  # as the whole numbers them

    @classmethod
    def of(cls, whole: Experiment, budget: float = np.inf) -> "Sample":
        """As much data as takes the time of `budget` unit-steps, or all if that is near."""
        calls = sum(map(calls_in, whole.data.groups))
        widths = [layer.inputs + layer.outputs for layer in whole.model.layers]
        cost = sum(whole.unit_steps * max(w / _PLAIN_WIDTH, 1) + _CALL_COST * calls for w in widths)
        if cost <= _LEAST_SAVING * budget:
            return cls(whole, whole, range(whole.episodes))
        return cls(whole, *whole.part(budget / cost))

    @property
    def is_whole(self) -> bool:
        return self.experiment.unit_steps == self.whole.unit_steps

    @property
    def sequences(self) -> Array:
        """The number that each of its sequences has in the whole."""
        rows = self.whole.data.rows
        numbers: Array = (np.asarray(self.episodes)[:, None] * rows + np.arange(rows)).ravel()
        return numbers

    @property
    def title(self) -> str:
        """As in "400 of 5,000 sequences"."""
        whole, part = self.whole, self.experiment
        sequences = counted(whole.sequences, "sequence")
        if self.is_whole:
            return f"all {sequences}" if whole.sequences > 1 else "the whole sequence"
        if len(self.episodes) == 1 and part.unit_steps < self._first_episode_size():
            which = f"{part.sequences:,} of {sequences}" if whole.episodes > 1 else "the data"
            return f"the start of {which}"
        return f"{part.sequences:,} of {sequences}"

    def renumbered(self, diagnosis: Diagnosis) -> Diagnosis:
        """With the sequences that it names numbered as in the whole; its ranking stays its own."""
        numbers = self.sequences.tolist()

        def moved(finding: Finding) -> Finding:
            place = finding.place
            if place is None or place.sequence is None:
                return finding
            return replace(finding, place=replace(place, sequence=numbers[place.sequence]))

        start = diagnosis.divergence
        causes = (replace(c, worst_sequence=numbers[c.worst_sequence]) for c in diagnosis.causes)
        return replace(
            diagnosis,
            divergence=start and replace(start, sequence=numbers[start.sequence]),
            attribution=replace(diagnosis.attribution, causes=tuple(causes)),
            findings=tuple(map(moved, diagnosis.findings)),
        )

    def _first_episode_size(self) -> int:
        whole = self.whole
        return whole.on(whole.data.subset(self.episodes[:1], whole.carry)).unit_steps
