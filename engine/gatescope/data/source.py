"""What a reader makes of a file: sequences that still have their own lengths."""

from dataclasses import dataclass, field
from typing import Any

from gatescope.data.dataset import Axes
from gatescope.layers import Array


@dataclass(frozen=True, eq=False)
class EqualSequences:
    """Sequences of one length."""

    values: Array  # [sequences, time, features]
    #: Labels [sequences, 1] or targets [sequences, 1, values]; with `each_step`, for every step.
    answers: Array | None = None
    each_step: bool = False

    def labelled(self, labels: Array) -> "EqualSequences":
        """With a class for each sequence."""
        return EqualSequences(self.values, labels[:, None])


@dataclass(eq=False)
class RawInput:
    blocks: list[EqualSequences]
    notes: list[str] = field(default_factory=list)
    #: The file divides its own sequences, so they are cut or repeated only on request.
    divided: bool = False
    files: list[str] = field(default_factory=list)  # for a folder: each sequence's file
    axes: Axes = field(default_factory=Axes)
    front_end: dict[str, Any] = field(default_factory=dict)  # as in `Dataset`
    is_text: bool = False
    is_table: bool = False
    padding: int | None = None  # for token ids: the one that fills a window

    @property
    def sequences(self) -> int:
        return sum(len(block.values) for block in self.blocks)
