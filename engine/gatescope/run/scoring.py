"""The effect on the model's own outputs, sequence by sequence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.errors import DataError, ModelError
from gatescope.graph.chain import Chain
from gatescope.host.execution import Run
from gatescope.layers import Array
from gatescope.layers.metrics import energies, sqnr_db
from gatescope.run.answers import Answers, AnswerTally, joined_field
from gatescope.run.experiment import Experiment
from gatescope.run.metric import Metric
from gatescope.run.sampling import Budget, Sample
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

#: The reference's outputs are kept up to this size; past it each score computes them afresh.
_KEPT_BYTES = 1 << 26

_THRESHOLD_SAMPLE = Budget(1 << 21, episodes=256, calls=512)

_Outputs = tuple[Array, ...]  # real values, each [calls, ...]


@dataclass(frozen=True, eq=False)
class Score:
    """A variant's outputs against the reference's.

    Every array has one entry for each sequence. Classes come from the first scored output.
    """

    reference_energy: Array
    error_energy: Array
    agreeing: Array  # the share of its score vectors whose top class is the reference's
    predictions: Array | None  # the top class of its last score vector; None without classes
    reference_predictions: Array | None
    labels: Array | None
    answers: Answers | None = None  # None where the output holds neither classes nor targets

    @classmethod
    def joined(cls, parts: Sequence["Score"]) -> "Score":
        """Of consecutive parts of the data."""
        answers = [part.answers for part in parts if part.answers]
        return cls(
            np.concatenate([part.reference_energy for part in parts]),
            np.concatenate([part.error_energy for part in parts]),
            np.concatenate([part.agreeing for part in parts]),
            joined_field(parts, "predictions"),
            joined_field(parts, "reference_predictions"),
            joined_field(parts, "labels"),
            Answers.joined(answers) if len(answers) == len(parts) else None,
        )

    @property
    def sqnr_db(self) -> float:
        """Pooled over the scored outputs and all sequences."""
        return float(sqnr_db(self.reference_energy.sum(), self.error_energy.sum()))

    @property
    def sequence_sqnr_db(self) -> Array:
        return sqnr_db(self.reference_energy, self.error_energy)

    @property
    def agreement(self) -> float | None:
        return None if self.predictions is None else float(self.agreeing.mean())

    @cached_property
    def metric(self) -> Metric | None:
        """Accuracy or RMSE; None without labels or targets."""
        return self.answers.metric if self.answers else None

    @property
    def task_loss(self) -> float | None:
        return self.metric.loss if self.metric else None


class Scorer:
    """Scores variants against one reference, by default the experiment's. Threads may share it."""

    def __init__(self, experiment: Experiment, reference: Variant | None = None) -> None:
        self.experiment = experiment
        self.reference = reference or experiment.reference()
        self._kept: list[_Outputs] | None = None

    def score(self, variant: Variant, progress: Progress = silent) -> Score:
        runs = self.experiment.chunks(variant, progress=progress, results_only=True)
        tally = ScoreTally(self.experiment, variant.program.results)
        for references, run in zip(self._reference_outputs(), runs, strict=True):
            tally.add(references, run)
        return tally.result()

    def scores(
        self, variants: Sequence[Variant], progress: Progress = silent, like: Variant | None = None
    ) -> list[Score]:
        """Each variant runs only from where it differs from `like`, or else from the reference."""
        tallies = [ScoreTally(self.experiment, variant.program.results) for variant in variants]
        kept, before = iter(self._reference_outputs()) if like else None, 0.0
        for trunk, runs in self.experiment.branches(like or self.reference, variants):
            references = next(kept) if kept else tuple(output.real for output in trunk.outputs)
            for number, tally in enumerate(tallies):
                progress(before + (trunk.done - before) * number / len(tallies), "Running")
                tally.add(references, next(runs))
            before = trunk.done
        return [tally.result() for tally in tallies]

    def _reference_outputs(self) -> Iterable[_Outputs]:
        return self._kept if self._kept is not None else self._run_reference()

    def _run_reference(self) -> Iterator[_Outputs]:
        kept, size = [], 0
        for run in self.experiment.chunks(self.reference, results_only=True):
            outputs = tuple(output.real for output in run.outputs)
            size += sum(output.nbytes for output in outputs)
            if size <= _KEPT_BYTES:
                kept.append(outputs)
            yield outputs
        self._kept = kept if size <= _KEPT_BYTES else None


class ScoreTally:
    """Adds up the score of some outputs, chunk by chunk.

    With `course`, the answers to targets are kept one by one, to be plotted.
    """

    def __init__(self, experiment: Experiment, scored: Sequence[int], course: bool = False) -> None:
        self.experiment, self._scored = experiment, scored
        shape = experiment.episodes, experiment.data.rows
        self._totals = np.zeros((4, *shape))  # reference, error, agreeing, vectors
        self._classes = np.zeros((2, *shape), np.int64)
        self._has_classes, self._answers = False, AnswerTally(experiment, course)

    def add(self, references: _Outputs, run: Run) -> None:
        totals, rows, truth = self._totals, self.experiment.data.rows, self.experiment.data.truth
        owners = np.broadcast_to(run.episodes, len(references[0]))  # each call's episode
        for j in self._scored:
            if run.steps is not None and not references[j].size:
                continue  # the last piece of the call has it
            pair = self._by_row(j, references[j], run.outputs[j].real)
            both = energies(pair[0], pair[1], keep=(0, 1))
            for total, part in zip(totals[:2], both, strict=True):
                np.add.at(total, owners, part * part.shape[1] / rows)
            if j != self._scored[0]:
                continue
            if truth and pair.shape[2] != rows:
                raise DataError(f"output {j} cannot be divided among a call's {rows} sequences")
            if truth and not truth.is_classes:
                self._answers.add(run, pair)
            elif (top := self._top_classes(pair)) is not None:
                self._answers.add(run, top)
                self._has_classes = True
                np.add.at(totals[2], owners, (top[0] == top[1]).sum(axis=2))
                np.add.at(totals[3], owners, top.shape[3])
                self._classes[:, owners] = top[..., -1]  # a later call overwrites an earlier one

    def result(self) -> Score:
        reference_energy, error_energy, agreeing, vectors = self._totals.reshape(4, -1)
        wanted, found = self._classes.reshape(2, -1) if self._has_classes else (None, None)
        share, labels = agreeing / np.maximum(vectors, 1), self.experiment.data.labels
        answers = self._answers.result()
        return Score(reference_energy, error_energy, share, found, wanted, labels, answers)

    def _by_row(self, j: int, reference: Array, found: Array) -> Array:
        """Both, as [2, calls, rows, vectors, width]; one row if the output's rows are unknown."""
        if reference.size != found.size:
            raise ModelError(
                f"output {j} has the shape {list(found.shape[1:])}, "
                f"but the reference's has {list(reference.shape[1:])}"
            )
        rows, axis = self.experiment.data.rows, self.experiment.model.graph.outputs[j].batch_axis
        pair = np.stack([reference.reshape(found.shape), found])
        width = found.shape[-1] if found.ndim > 1 else 1
        if rows == 1 or axis is None or found.shape[axis + 1] != rows:
            pair = pair.reshape(2, len(found), 1, -1, width)
        else:
            width = 1 if axis + 2 == found.ndim else width
            pair = np.moveaxis(pair, axis + 2, 2).reshape(2, len(found), rows, -1, width)
        return pair

    def _top_classes(self, pair: Array) -> Array | None:
        """[2, calls, rows, vectors]. A single score has classes only if the data says so."""
        data, graph = self.experiment.data, self.experiment.model.graph
        # A top class means nothing for a bare layer or for a stream, unless the data says it does.
        is_bare = isinstance(graph, Chain) and not any(port.is_inner for port in graph.outputs)
        width = pair.shape[4]
        is_evident = width > 1 and not (self.experiment.carry or is_bare)
        if pair.shape[2] != data.rows or not (is_evident or data.truth or data.classes):
            return None
        if width == 1:
            return (pair[..., 0] > threshold(self.experiment)).astype(np.intp)
        if data.truth and (highest := self._highest_label) >= width:
            raise DataError(f"there is a label {highest}, but the model has {width} classes")
        top: Array = pair.argmax(axis=4)
        return top

    @cached_property
    def _highest_label(self) -> int:
        truth = self.experiment.data.truth
        return int(truth.values.max()) if truth else 0


def threshold(experiment: Experiment) -> float:
    """Past which a single score is class 1: 0.5 for a probability, and 0 for a logit.

    It is a probability if the reference's stays within 0 and 1 on a sample of the whole data.
    """

    def decide() -> float:
        sample, reference = Sample.of(whole, _THRESHOLD_SAMPLE).experiment, whole.reference()
        scores = (
            run.outputs[reference.program.results[0]].real for run in sample.chunks(reference)
        )
        return 0.5 if all(score.min() >= 0 and score.max() <= 1 for score in scores) else 0.0

    whole, known = experiment.origin
    return known.get("threshold", decide)
