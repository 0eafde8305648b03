"""One sequence that the user draws or types, starting from one of the input's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.data.calls import sequence_calls
from gatescope.data.dataset import Dataset
from gatescope.data.fitting import assemble
from gatescope.data.layout import Layout
from gatescope.data.values import convert
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.util.text import counted

#: A drawing is rebuilt at every move of the mouse, so it stays small.
MAX_DRAWN_STEPS, MAX_DRAWN_VALUES = 10_000, 1 << 22
_LARGEST = 1e9


@dataclass(frozen=True)
class Stroke:
    """Values of one feature, for consecutive steps."""

    feature: int
    start: int
    values: tuple[float, ...]

    @property
    def stop(self) -> int:
        return self.start + len(self.values)


@dataclass(frozen=True)
class DrawnInput:
    """The recipe of a drawn or typed input. It is plain data, as workspaces and lessons hold it."""

    sequence: int = 0  # the input's sequence that it starts from
    silent: bool = False  # start from zeros instead
    steps: int | None = None  # None is that sequence's own length; more are zeros
    strokes: tuple[Stroke, ...] = ()  # the later lie over the earlier
    text: str | None = None  # in place of all these, where the input is text

    def with_stroke(self, feature: int, start: int, values: Sequence[float]) -> "DrawnInput":
        """Strokes that touch the new one are merged with it, so that their number stays small."""
        new = Stroke(feature, start, tuple(map(float, values)))
        if not new.values:
            return self
        touching = [
            old
            for old in self.strokes
            if old.feature == feature and old.start <= new.stop and new.start <= old.stop
        ]
        by_step = {s.start + k: v for s in (*touching, new) for k, v in enumerate(s.values)}
        merged = Stroke(feature, min(by_step), tuple(by_step[step] for step in sorted(by_step)))
        return replace(self, strokes=(*(s for s in self.strokes if s not in touching), merged))


class Slate:
    """A sequence of the input, ready to be drawn over. The input itself is never changed."""

    def __init__(self, model: Model, data: Dataset, carry: bool, sequence: int) -> None:
        if not 0 <= sequence < (count := data.episodes(carry) * data.rows):
            raise DataError(
                f"the drawn input starts from sequence {sequence}, but {data.name} has only "
                f"{counted(count, 'sequence')}"
            )
        self.sequence, self.layout = sequence, Layout.of(model)
        self._model, self._data = model, data
        self._calls = next(data.calls_of([sequence // data.rows], carry))
        whole = self.layout.real_steps(self._calls[self.layout.port.name], sequence % data.rows)
        self._own_steps, features = whole.shape
        #: A sequence's length is a multiple of this, and at most `most_steps`.
        self.step_unit = self.layout.steps or 1
        most = min(MAX_DRAWN_STEPS, MAX_DRAWN_VALUES // features)
        self.most_steps = most // self.step_unit * self.step_unit
        if not self.most_steps:
            raise DataError(
                f"a drawn input has at most {MAX_DRAWN_STEPS:,} steps and {MAX_DRAWN_VALUES:,} "
                f"values, but this model takes {self.layout.expected}"
            )
        self.has_free_length = self.layout.steps is None or (self.layout.streaming and carry)
        self.values: Array = whole[: self.most_steps].copy()  # [steps, features]

    @cached_property
    def text(self) -> str | None:
        """The sequence as it could be typed; None unless the input is text."""
        codec = self._data.axes.codec
        return codec.text_of(self._data.tokens_of(self.values)) if codec else None

    @property
    def takes_whole_numbers(self) -> bool:
        return self.layout.port.dtype.kind != "f" and self.layout.port.quantization is None

    def dataset(self, drawn: DrawnInput) -> Dataset:
        """One sequence, with no truth. Raises `DataError` if the model cannot take it."""
        data, layout = self._data, self.layout
        if drawn.text is None:
            values, notes = self._drawn(drawn), []
            start = "silence" if drawn.silent else f"sequence {self.sequence} of {data.name}"
            origin = f"The input is your own, starting from {start}."
            if drawn.steps is None and len(values) < self._own_steps:
                notes.append(f"Only its first {len(values):,} steps were taken.")
        else:
            values, notes = self._typed(drawn.text)
            origin = "The text was typed."
        is_text = drawn.text is not None or (data.axes.codec and not drawn.strokes)
        name = "typed text" if is_text else "drawn input"
        rows = np.broadcast_to(convert(values, layout.port), (layout.rows, *values.shape))
        calls = sequence_calls([np.ascontiguousarray(rows)], layout)
        if len(values) == self._own_steps and data.rows == layout.rows:  # further inputs still fit
            groups = [{**self._calls, layout.port.name: calls.groups[0]}]
            made = Dataset(groups, name, data.rows, call_axis=data.call_axis)
        else:
            made = assemble({layout.port.name: calls}, self._model, name)
        if layout.rows > 1:
            notes.append(f"The model takes {layout.rows} sequences a call, so each is this one.")
        if data.truth:
            what = "Labels" if data.truth.is_classes else "Targets"
            notes.append(f"{what} left out: they belong to {data.name}, not to the {name}.")
        return replace(
            made,
            generated=True,
            notes=(origin, *notes, *made.notes, f"Any calibration is still that on {data.name}."),
            axes=data.axes,
            front_end=data.front_end,
            classes=data.classes,
        )

    def _drawn(self, drawn: DrawnInput) -> Array:
        steps = len(self.values) if drawn.steps is None else drawn.steps
        if not self.has_free_length and steps != len(self.values):
            raise DataError(f"this model takes {len(self.values)} steps, not {steps}")
        if not 0 < steps <= self.most_steps or steps % self.step_unit:
            whole = f", in calls of {self.step_unit}" * (self.step_unit > 1)
            raise DataError(f"a drawn input has 1 to {self.most_steps:,} steps{whole}; not {steps}")
        values = np.zeros((steps, self.values.shape[1]))
        if not drawn.silent:
            values[: len(self.values)] = self.values[:steps]
        for stroke in drawn.strokes:
            if not (0 <= stroke.feature < values.shape[1] and stroke.start >= 0):
                raise DataError(
                    f"a stroke starts at step {stroke.start} of feature {stroke.feature}, but the "
                    f"features are 0 to {values.shape[1] - 1}, and the steps start at 0"
                )
            if not (np.abs(stroke.values) <= _LARGEST).all():
                raise DataError(f"drawn values must be numbers within ±{_LARGEST:,.0f}")
            covered = values[stroke.start : stroke.stop, stroke.feature]
            covered[:] = stroke.values[: len(covered)]
        return values

    def _typed(self, text: str) -> tuple[Array, list[str]]:
        if (codec := self._data.axes.codec) is None:
            raise DataError(
                f"{self._data.name} is not text, so nothing says how to read the typed one"
            )
        if len(text) > self.most_steps and self.layout.length is None:
            raise DataError(f"typed text has at most {self.most_steps:,} characters")
        return codec.steps_of(text)
