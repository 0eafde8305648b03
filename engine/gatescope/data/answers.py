"""Pairs labels or targets with the sequences and steps of the input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gatescope.data.calls import SWAP_AXES
from gatescope.data.dataset import Dataset
from gatescope.data.labels import as_classes, as_labels, check_class_names, read_labels, spellings
from gatescope.data.layout import Layout
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.targets import as_targets, in_target_units, read_targets
from gatescope.data.truth import UNLABELLED, AnswerForm, Truth
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.graph.program import calls_in
from gatescope.layers import Array
from gatescope.util.text import counted


@dataclass(frozen=True, eq=False)
class GivenAnswers:
    """Labels or targets as they came, before they are paired with the input."""

    values: Array  # labels [answers], or targets [answers, values]
    rows: int | None = None  # the sequences, where they came as [sequences, steps]
    names: tuple[str, ...] = ()  # of the targets

    @classmethod
    def of_labels(
        cls, given: Path | Array, options: ImportOptions, form: AnswerForm, files: Sequence[str]
    ) -> "GivenAnswers":
        labels = read_labels(given, options, form, files) if isinstance(given, Path) else given
        labels = as_labels(labels, form)
        return cls(labels.ravel(), len(labels) if labels.ndim > 1 else None)

    @classmethod
    def of_targets(
        cls, given: Path | Array, options: ImportOptions, form: AnswerForm, files: Sequence[str]
    ) -> "GivenAnswers":
        values, names = (
            read_targets(given, options, form, files) if isinstance(given, Path) else (given, ())
        )
        values = as_targets(values, form, is_ahead=options.horizon is not None)
        rows = len(values) if values.ndim > 2 and values.shape[1] > 1 < len(values) else None
        return cls(values.reshape(-1, values.shape[-1]), rows, names)

    @property
    def noun(self) -> str:
        return "label" if self.values.ndim == 1 else "target"

    def attached(self, source: RawInput) -> list[EqualSequences] | None:
        """The blocks with their answers, if there is one for each sequence or for each step."""
        shapes = [block.values.shape[:2] for block in source.blocks]
        each_step = len(self.values) != source.sequences
        sizes = [count * (time if each_step else 1) for count, time in shapes]
        if sum(sizes) != len(self.values) or self.rows not in (None, source.sequences):
            return None
        parts = np.split(self.values, np.cumsum(sizes)[:-1])
        return [
            EqualSequences(b.values, p.reshape(len(b.values), -1, *p.shape[1:]), each_step)
            for b, p in zip(source.blocks, parts, strict=True)
        ]

    def paired(self, data: Dataset, model: Model) -> Truth:
        """With the sequences as they are by default. A model that streams may have one a call."""
        layout, carry = Layout.of(model), model.graph.carries(data.groups)
        whole = replace(Truth.of_sequences(self.values), names=self.names)
        sequences, count = data.episodes(carry) * data.rows, len(self.values)
        if count == sequences and self.rows is None:
            return whole
        along = replace(whole, layout=layout)
        calls, steps = np.array([(calls_in(g), along.steps_in(g)) for g in data.groups]).T
        lengths = np.repeat(calls * steps if carry else np.repeat(steps, calls), data.rows)
        stride, spare = divmod(int(lengths.sum()), max(count, 1))
        # A model may answer every few steps, but only the labels' own shape can tell that.
        is_regular = stride == 1 or self.rows or (carry and (steps == stride).all())
        is_whole = count and not spare and not (lengths % stride).any()
        if not (is_regular and is_whole and self.rows in (None, sequences)):
            rows = f" in {counted(self.rows, 'row')}" if self.rows else ""
            hint = f"; {SWAP_AXES}" * bool(sequences > 1 and (lengths == count).all())
            raise DataError(
                f"it has {counted(count, self.noun)}{rows}, but the input has "
                f"{counted(sequences, 'sequence')} and {counted(int(lengths.sum()), 'step')}{hint}"
            )
        return replace(along, starts=np.append(0, np.cumsum(lengths // stride)), stride=stride)


def truth_of(blocks: Sequence[EqualSequences], layout: Layout) -> Truth | None:
    """The answers that came with the input, if all of it has them."""
    each_step, parts = any(block.each_step for block in blocks), []
    for block in blocks:
        if block.answers is None:
            return None
        steps = block.values.shape[1] if each_step else 1
        parts.append(np.repeat(block.answers, steps // block.answers.shape[1], 1))
    if len({part.shape[2:] for part in parts}) > 1:
        return None
    lengths = np.repeat([part.shape[1] for part in parts], [len(part) for part in parts])
    values = np.concatenate([part.reshape(-1, *part.shape[2:]) for part in parts])
    return Truth(values, np.append(0, np.cumsum(lengths)), layout if each_step else None)


def with_truth(data: Dataset, truth: Truth, model: Model, options: ImportOptions) -> Dataset:
    """With answers that the model can give. Raises `DataError` for any that it cannot."""
    form, classes = AnswerForm.of(model), data.classes
    if truth.is_classes:
        is_step = truth.each_step
        numbers, names, notes = as_classes(truth.values, classes, form.width, is_step)
        truth = replace(truth, values=numbers, spellings=spellings(truth.values, numbers))
        data = replace(data, classes=names)
        if is_step and (unlabelled := int((numbers == UNLABELLED).sum())):
            notes.append(f"Not scored: {counted(unlabelled, 'step')} without a label.")
    elif classes:
        raise DataError("--classes are for labels, and cannot go with targets")
    else:
        truth = replace(truth, names=truth.names or data.axes.target_names)
        truth, notes = in_target_units(truth, data, options)
        if form.size not in (None, size := truth.values.shape[1]):
            raise DataError(
                f"it has {size} values for each answer, but the model gives {form.size}"
            )
    if truth.each_step and not form.each_step:
        truth = replace(
            truth, values=truth.last, starts=np.arange(truth.sequences + 1), layout=None
        )
        notes.append("The model answers once for each sequence, so only its last step is scored.")
    return replace(data, truth=truth, notes=(*data.notes, *notes))


def with_class_names(data: Dataset, model: Model, classes: Sequence[str]) -> Dataset:
    """Names that do not fit, as a saved workspace may have, are left out with a note."""
    try:
        check_class_names(classes, AnswerForm.of(model).width)
    except DataError as error:
        return replace(data, notes=(*data.notes, f"The list of classes is not used: {error}."))
    return replace(data, classes=tuple(classes))
