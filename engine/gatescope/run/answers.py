"""What a variant and its reference answer, set against the labels or targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gatescope.data.truth import Truth, is_known
from gatescope.errors import DataError
from gatescope.host.execution import Run
from gatescope.layers import Array
from gatescope.run.experiment import Experiment
from gatescope.run.metric import Metric
from gatescope.util.text import counted

_MANY_SEQUENCES = 16  # from here on, each is one point in time
#: Another order of the classes is proposed if it gains this much, on this many answers a class.
_ORDER_GAIN, _ORDER_ANSWERS = 0.25, 4
_MOST_ORDERED = 40  # classes, since the proposal lists them
_FAR = float(np.finfo(np.float32).max)  # how wrong an output is that is not finite


@dataclass(frozen=True)
class Change:
    """Answers that went from one class to another."""

    reference: int
    prediction: int
    count: int
    broken: int  # the reference's answer was right
    fixed: int  # the new one is


@dataclass(frozen=True, eq=False)
class Answers:
    """Totals by sequence. Pairs are the reference's, then the variant's."""

    counts: Array  # [sequences] of scored classes or values
    errors: Array  # [sequences, 2]: wrong classes, or squared errors
    each_step: bool
    #: For classes: rows of a label (-1 without one), the two top classes, and how often they meet.
    confusion: Array | None = None
    #: For targets: absolute errors [sequences, 2]; their own sums and squares [sequences, 2, size].
    distances: Array | None = None
    moments: Array | None = None
    #: If kept: rows of a sequence, then the first target, the reference's value and the variant's.
    course: Array | None = None
    spellings: Mapping[int, str] = field(default_factory=dict)  # as in `Truth`

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        if (course := joined_field(parts, "course")) is not None:
            firsts = np.cumsum([0, *(len(part.counts) for part in parts[:-1])])
            course[:, 0] += firsts.repeat([len(getattr(part, "course", ())) for part in parts])
        confusion = joined_field(parts, "confusion")
        return cls(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.errors for part in parts]),
            parts[0].each_step,
            None if confusion is None else _merged(confusion),
            joined_field(parts, "distances"),
            joined_field(parts, "moments"),
            course,
            parts[0].spellings,
        )

    @property
    def metric(self) -> Metric | None:
        if not (count := int(self.counts.sum())):
            return None
        errors = self.errors.sum(axis=0)
        if self.confusion is not None:
            labels, meetings = self.confusion[self.confusion[:, 0] >= 0][:, [0, 3]].T
            commonest = np.bincount(np.unique(labels, return_inverse=True)[1], meetings).max()
            reference, value, baseline = (np.append(count - errors, commonest) / count).tolist()
            figures = value, reference, baseline, count, self.each_step
            return Metric("accuracy", *figures, better_order=self._better_order(self.confusion))
        assert self.distances is not None
        assert self.moments is not None
        mean, square = self.moments.sum(axis=0) / (count / self.moments.shape[2])
        baseline = float(np.sqrt(max(np.mean(square - mean**2), 0.0)))
        reference, value = np.sqrt(errors / count).tolist()
        reference_mae, mae = (self.distances.sum(axis=0) / count).tolist()
        return Metric("rmse", value, reference, baseline, count, self.each_step, mae, reference_mae)

    def _better_order(self, confusion: Array) -> tuple[tuple[str, ...], float] | None:
        """If each output of the reference stands mostly for one label, but not for its own."""
        labels, outputs, _, meetings = confusion[confusion[:, 0] >= 0].T
        size, total = len(self.spellings), meetings.sum()
        is_complete = max(outputs.max(), labels.max(), *self.spellings) < size  # each has a label
        if not is_complete or size > _MOST_ORDERED or total < _ORDER_ANSWERS * size:
            return None
        table = np.zeros((size, size), np.int64)
        np.add.at(table, (outputs, labels), meetings)
        order, is_silent = table.argmax(axis=1), ~table.any(axis=1)
        unclaimed = np.setdiff1d(np.arange(size), order[~is_silent])
        reached = float(table.max(axis=1).sum() / total)
        if not len(unclaimed) == is_silent.sum() <= 1:
            return None
        if reached < table.trace() / total + _ORDER_GAIN:
            return None
        order[is_silent] = unclaimed
        return tuple(self.spellings[k] for k in order.tolist()), reached

    @property
    def by_sequence(self) -> Array:
        """The metric of each sequence, [sequences, 2]."""
        means = self.errors / np.maximum(self.counts, 1)[:, None]
        return np.sqrt(means) if self.confusion is None else 1 - means

    @property
    def changes(self) -> list[Change]:
        """The commonest first."""
        totals: dict[tuple[int, int], list[int]] = {}
        for label, was, now, count in () if self.confusion is None else self.confusion.tolist():
            if was != now:
                total = totals.setdefault((was, now), [0, 0, 0])
                for k, applies in enumerate((True, label == was, label == now)):
                    total[k] += count * applies
        found = (Change(*pair, *total) for pair, total in totals.items())
        return sorted(found, key=lambda change: (-change.count, change.reference))

    def over_time(self) -> tuple[str, Array, Array] | None:
        """What time is counted in, each point's sequence, and [target, reference, variant]."""
        if self.course is None or not len(self.course):
            return None
        course, is_step = self.course, self.each_step and len(self.counts) < _MANY_SEQUENCES
        if not is_step:
            course = course[np.append(np.diff(course[:, 0]) != 0, True)]
        return "step" if is_step else "sequence", course[:, 0].astype(np.intp), course[:, 1:].T


class AnswerTally:
    """Adds up the runs of one pass over an experiment's data."""

    def __init__(self, experiment: Experiment, keeps_course: bool) -> None:
        self._experiment, self._truth = experiment, experiment.data.truth
        self._each_step = bool(self._truth and self._truth.each_step)
        count, width = experiment.sequences, 1
        if self._truth and not self._truth.is_classes:
            width = self._truth.values.shape[1]
        self._counts = np.zeros(count, np.int64)
        self._errors, self._distances = np.zeros((2, count, 2))
        self._moments = np.zeros((count, 2, width))
        self._confusion: list[Array] = []
        self._course: list[Array] | None = [] if keeps_course else None
        self._last: Array | None = None  # each sequence's latest answers, [2, sequences, ...]

    def add(self, run: Run, pair: Array) -> None:
        """`pair` has top classes [2, calls, rows, vectors], or values with a last axis of width."""
        experiment, truth, rows = self._experiment, self._truth, self._experiment.data.rows
        calls = pair.shape[1]
        owners = np.broadcast_to(run.episodes, calls)[:, None] * rows + np.arange(rows)
        if truth and not truth.is_classes:
            pair = _in_units(pair, truth)
        if truth is None or not self._each_step:
            if self._last is None:
                self._last = np.zeros((2, experiment.sequences, *pair.shape[4:]), pair.dtype)
            self._last[:, owners] = pair[:, :, :, -1]  # a later call overwrites an earlier one
            return
        group = next(experiment.data.calls_of(run.episodes[:1], experiment.carry))
        steps, vectors = truth.steps_in(group), pair.shape[3]
        firsts = (run.first_call + np.arange(calls)) * steps * experiment.carry
        if run.steps is not None:
            firsts, steps = np.array([run.steps.start]), len(run.steps)
        ends = firsts[:, None, None] - 1 - (-np.arange(1, vectors + 1) * steps // vectors)
        sequences = np.broadcast_to(owners[:, :, None], pair.shape[1:4])
        wanted = truth.at(sequences, ends)
        flat = pair.reshape(2, sequences.size, *pair.shape[4:])
        self._count(sequences.ravel(), wanted.reshape(flat.shape[1:]), flat)

    def result(self) -> Answers | None:
        truth = self._truth
        if self._last is not None:
            sequences = np.arange(self._last.shape[1])
            self._count(sequences, truth.last if truth else np.full(len(sequences), -1), self._last)
        totals = self._counts, self._errors, self._each_step
        if self._confusion:
            confusion = _merged(np.concatenate(self._confusion))
            return Answers(*totals, confusion, spellings=truth.spellings if truth else {})
        if not self._counts.any():
            return None
        course = np.concatenate(self._course) if self._course else None
        course = None if course is None else course[np.argsort(course[:, 0], kind="stable")]
        return Answers(*totals, None, self._distances, self._moments, course)

    def _count(self, sequences: Array, wanted: Array, pair: Array) -> None:
        known = is_known(wanted)
        if wanted.ndim == 1:
            rows = np.column_stack([wanted, *pair, np.ones_like(wanted)])
            self._confusion.append(_merged(rows[known] if self._truth else rows))
        sequences, wanted, pair = sequences[known], wanted[known], pair[:, known]
        np.add.at(self._counts, sequences, wanted[0].size if len(wanted) else 0)
        if wanted.ndim == 1:
            np.add.at(self._errors, sequences, (pair != wanted).T.astype(np.float64))
            return
        distances = np.nan_to_num(np.abs(pair - wanted), nan=_FAR, posinf=_FAR)
        np.add.at(self._errors, sequences, np.square(distances).sum(axis=2).T)
        np.add.at(self._distances, sequences, distances.sum(axis=2).T)
        np.add.at(self._moments, sequences, np.stack([wanted, np.square(wanted)], 1))
        if self._course is not None:
            self._course.append(np.column_stack([sequences, wanted[:, 0], *pair[:, :, 0]]))


def joined_field(parts: Sequence[object], name: str) -> Array | None:
    """The parts' arrays of this name, end to end; None if any part has none."""
    arrays = [getattr(part, name) for part in parts]
    return None if any(array is None for array in arrays) else np.concatenate(arrays)


def _in_units(pair: Array, truth: Truth) -> Array:
    """With as many values in an answer as the targets have, and in their units."""
    size, (vectors, width) = truth.values.shape[1], pair.shape[3:]
    if size not in (width, vectors * width):
        raise DataError(
            f"the targets have {counted(size, 'value')} an answer, but the model gives {width}"
        )
    return truth.in_units(pair.reshape(*pair.shape[:3], -1, size).astype(np.float64))


def _merged(rows: Array) -> Array:
    """Rows of a confusion table, each combination once."""
    rows = rows[np.lexsort(rows[:, 2::-1].T)]
    firsts = np.flatnonzero(np.diff(rows[:, :3], axis=0, prepend=-2).any(axis=1))
    return np.column_stack([rows[firsts, :3], np.add.reduceat(rows[:, 3], firsts)])
