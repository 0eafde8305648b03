"""Input that has been fitted to a model, and how it divides into sequences."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from gatescope.data.layout import Layout
from gatescope.data.truth import Truth
from gatescope.errors import DataError
from gatescope.graph.program import Values, calls_in
from gatescope.layers import Array
from gatescope.util.text import listed


class TextCodec(Protocol):
    """Between one text and a model's steps; see `Tokenizer`."""

    def steps_of(self, text: str) -> tuple[Array, list[str]]: ...

    def text_of(self, tokens: Sequence[str]) -> str: ...


@dataclass(frozen=True, eq=False)
class Axes:
    """What the steps and features of the main input stand for, where the data says so."""

    feature_names: tuple[str, ...] = ()
    step_seconds: float | None = None  # for audio and dated tables
    token_name: Callable[[int], str] | None = None  # for text: the token that an id stands for
    layout: Layout | None = None  # for text: the input that holds the ids
    codec: TextCodec | None = None  # for text: reads more of it in the same way
    #: For columns that are targets: their names, and which feature each is too, if any.
    target_names: tuple[str, ...] = ()
    target_features: tuple[int | None, ...] = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Calls of a model, in groups.

    A group maps each input's name to [calls, *shape of one call]. Values are float32, or the
    input's own integer dtype (codes of its shipped format, or token ids). Groups may differ in
    shape. With state reset, every call is an *episode*; with state carried, every group is one.
    An episode holds `rows` independent *sequences*, numbered episode by episode.
    """

    groups: Sequence[Values]
    name: str = ""
    rows: int = 1  # the model's fixed batch size
    truth: Truth | None = None
    #: The calls came with an axis of their own, so the outputs keep one. If not, the outputs
    #: are joined along their batch axis.
    call_axis: bool = False
    generated: bool = False
    notes: tuple[str, ...] = ()  # sentences on what was done to the file's values
    axes: Axes = field(default_factory=Axes)
    #: What made the file into input, by the options' names: numbers, words and lists of either.
    front_end: Mapping[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] = ()  # their names in the order of the model's outputs, where known

    @property
    def labels(self) -> Array | None:
        """A class for each sequence: that of its last step."""
        return self.truth.last if self.truth and self.truth.is_classes else None

    def class_name(self, number: int) -> str:
        """Its name if the classes have any, and else its number. A missing label is a dash."""
        number = int(number)
        if number < 0:
            return "–"
        return self.classes[number] if number < len(self.classes) else str(number)

    @cached_property
    def _first_calls(self) -> Array:
        return np.cumsum([0, *map(calls_in, self.groups)])

    def episodes(self, carry: bool) -> int:
        return len(self.groups) if carry else int(self._first_calls[-1])

    def episode_of(self, sequence: int, carry: bool) -> int:
        """The episode that holds a sequence. Raises `DataError` if there is no such sequence."""
        if sequence not in range(count := self.episodes(carry) * self.rows):
            raise DataError(
                f"there is no sequence {sequence}; the input has sequences 0 to {count - 1}"
            )
        return sequence // self.rows

    def calls_of(self, episodes: Sequence[int], carry: bool) -> Iterator[Values]:
        """The calls of these episodes in order, as many at a time as lie in one group."""
        if carry:
            yield from (self.groups[episode] for episode in episodes)
            return
        wanted = np.asarray(episodes, np.intp)
        owners = np.searchsorted(self._first_calls, wanted, side="right") - 1
        for run in np.split(np.arange(len(wanted)), np.flatnonzero(np.diff(owners)) + 1):
            if len(run):
                owner = int(owners[run[0]])
                calls = wanted[run] - self._first_calls[owner]
                consecutive = (np.diff(calls) == 1).all()
                index = slice(calls[0], calls[-1] + 1) if consecutive else calls
                yield {name: array[index] for name, array in self.groups[owner].items()}

    def sequences_of(self, episodes: Sequence[int]) -> Array:
        """The numbers of these episodes' sequences."""
        first = np.asarray(episodes, np.intp)[:, None] * self.rows
        numbers: Array = (first + np.arange(self.rows)).ravel()
        return numbers

    def tokens(self, sequence: int, carry: bool) -> tuple[str, ...]:
        """Each step's token; none unless the input is text."""
        if (layout := self.axes.layout) is None:
            return ()
        episode, row = divmod(sequence, self.rows)
        calls = next(self.calls_of([episode], carry))
        return self.tokens_of(layout.real_steps(calls[layout.port.name], row))

    def tokens_of(self, steps: Array) -> tuple[str, ...]:
        """The same for real values [steps, features]."""
        if (name := self.axes.token_name) is None:
            return ()
        is_one_hot = steps.shape[1] > 1
        ids = np.where(steps.any(1), steps.argmax(1), -1) if is_one_hot else np.rint(steps[:, 0])
        return tuple(name(int(number)) for number in ids.tolist())

    @property
    def front_end_summary(self) -> str:
        """A few words, as in "MFCC at 16 kHz, scaled"; none if the values went in as they were."""
        given, parts = self.front_end, []
        if "audio" in given:
            kind = {"raw": "frames", "logmel": "log-mel", "mfcc": "MFCC"}.get(given["audio"])
            parts.append(f"{kind or 'spectra'} at {given['sample_rate'] / 1000:g} kHz")
        parts += [given["tokens"]] if "tokens" in given else []
        parts += ["scaled"] if given.keys() & {"mean", "gain"} else []
        parts += [f"windows of {given['window']}"] if "window" in given else []
        return ", ".join(parts)

    def front_end_lines(self) -> list[str]:
        """Each parameter, as in "frame hop: 160"."""

        def brief(value: object) -> str:
            if isinstance(value, list):
                return listed(map(brief, value), 6)
            return f"{value:g}" if isinstance(value, float) else str(value)

        return [f"{name.replace('_', ' ')}: {brief(v)}" for name, v in self.front_end.items()]

    def subset(self, episodes: Sequence[int], carry: bool) -> "Dataset":
        truth = self.truth and self.truth.subset(self.sequences_of(episodes))
        return replace(self, groups=tuple(self.calls_of(episodes, carry)), truth=truth)

    def divided(self, pieces: Sequence[Sequence[Values]]) -> "Dataset":
        """With each episode cut into these pieces, which become episodes of their own."""
        truth = self.truth and self.truth.divided(pieces, self.rows)
        return replace(self, groups=[piece for own in pieces for piece in own], truth=truth)
