"""What a model should answer: classes or regression targets, for each sequence or each step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gatescope.data.layout import Layout
from gatescope.graph.model import Model
from gatescope.graph.program import Values, calls_in
from gatescope.layers import Array

#: The class of a step that has none, such as padding. A missing target is NaN.
UNLABELLED = -1


@dataclass(frozen=True)
class AnswerForm:
    """The form of the output that is scored, as far as the model's file tells."""

    width: int | None = None  # of its last axis: the number of classes, or 1 for a binary model
    size: int | None = None  # the values in one answer, which may look several steps ahead
    each_step: bool = False  # it answers along a sequence, and not only at its end

    @classmethod
    def of(cls, model: Model) -> "AnswerForm":
        graph = model.graph
        states = {graph.main.key(pair.source) for pair in graph.pairs}
        results = (p for p in graph.outputs if not (p.name in states or p.is_inner))
        if (port := next(results, None) or next(iter(graph.outputs), None)) is None:
            return cls()
        batch = 0 if port.batch_axis is None and len(port.shape) > 1 else port.batch_axis
        shape = enumerate(port.seen_shape or port.shape)
        sizes = [size for axis, size in shape if axis not in (batch, port.time_axis)]
        size = None if None in sizes else math.prod(size or 1 for size in sizes)
        each_step = graph.streaming or port.time_axis is not None or None in sizes[:-1]
        width = sizes[-1] if sizes else 1
        return cls(width, size or width, each_step)


@dataclass(frozen=True, eq=False)
class Truth:
    """The right answers of a data set, one sequence after the other."""

    values: Array  # classes [answers], or targets [answers, values]
    starts: Array  # where each sequence's answers start, and where the last one's end
    #: For answers along a sequence: the input whose steps they follow, and the steps for each.
    layout: Layout | None = None
    stride: int = 1
    #: For targets: their names, and output * scale + offset is in their units.
    names: tuple[str, ...] = ()
    scale: Array | float = 1.0
    offset: Array | float = 0.0
    #: For classes: how the given labels spell each one, by its number.
    spellings: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def of_sequences(cls, values: Array) -> "Truth":
        return cls(values, np.arange(len(values) + 1))

    @property
    def is_classes(self) -> bool:
        return self.values.ndim == 1

    @property
    def each_step(self) -> bool:
        return self.layout is not None

    @property
    def title(self) -> str:
        """Of the first target, which is the one that is plotted."""
        name = self.names[0] if self.names else "Target"
        size = self.values.shape[-1]
        return name if size == 1 else f"{name} (the first of {size:,} values)"

    @property
    def sequences(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def last(self) -> Array:
        """Each sequence's last answer, before any padding."""
        latest = np.maximum.accumulate(np.arange(len(self.values)) * is_known(self.values))
        last: Array = self.values[np.maximum(latest[self.starts[1:] - 1], self.starts[:-1])]
        return last

    def of_sequence(self, sequence: int) -> Array:
        return self.values[self.starts[sequence] : self.starts[sequence + 1]]

    def at(self, sequences: Array, steps: Array | int) -> Array:
        """The answers at these steps of the input. The arguments broadcast."""
        places = np.minimum(
            self.starts[sequences] + steps // self.stride, self.starts[sequences + 1] - 1
        )
        answers: Array = self.values[places]
        return answers

    def in_units(self, outputs: Array) -> Array:
        """Outputs that end in whole answers, in the targets' units. Scores stay as they are."""
        size = np.size(self.scale)
        if self.is_classes or outputs.size % size:
            return outputs
        values: Array = outputs.reshape(-1, size) * self.scale + self.offset
        return values.reshape(outputs.shape)

    def steps_in(self, calls: Values) -> int:
        """The steps of the input in each of these calls."""
        layout = self.layout
        if layout is None or layout.time_axis is None:
            return 1
        return int(calls[layout.port.name].shape[1 + layout.time_axis])

    def subset(self, sequences: Array) -> "Truth":
        return self._spans(self.starts[sequences], self.starts[sequences + 1])

    def divided(self, pieces: Sequence[Sequence[Values]], rows: int) -> "Truth | None":
        """For episodes that were each cut into these pieces. An answer for a whole one is lost."""
        if not self.each_step:
            return None
        firsts, stops = [], []
        for episode, own in enumerate(pieces):
            steps = np.cumsum([0, *(calls_in(piece) * self.steps_in(piece) for piece in own)])
            if (steps % self.stride).any():
                return None
            edges = steps[:, None] // self.stride + self.starts[episode * rows :][:rows]
            firsts.append(edges[:-1].ravel())
            stops.append(edges[1:].ravel())
        return self._spans(np.concatenate(firsts), np.concatenate(stops))

    def regrouped(self, sequences: int) -> "Truth | None":
        """For the same calls as so many sequences, since the state is carried otherwise."""
        if sequences == self.sequences:
            return self
        if sequences != len(self.values):
            return None
        return replace(self, starts=np.arange(sequences + 1), layout=None, stride=1)

    def _spans(self, firsts: Array, stops: Array) -> "Truth":
        starts = np.append(0, np.cumsum(stops - firsts))
        places = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], stops - firsts)
        return replace(self, values=self.values[places], starts=starts)


def is_known(answers: Array) -> Array:
    """Which classes, or rows of targets, are given."""
    known: Array = (
        answers != UNLABELLED if answers.dtype.kind == "i" else ~np.isnan(answers[..., 0])
    )
    return known
