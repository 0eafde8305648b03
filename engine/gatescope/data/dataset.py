"""Input that has been fitted to a model, and how it divides into sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.graph.program import Values, calls_in
from gatescope.layers import Array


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
    labels: Array | None = None  # a class for each sequence
    #: The calls came with an axis of their own, so the outputs keep one. If not, the outputs
    #: are joined along their batch axis.
    call_axis: bool = False
    generated: bool = False
    notes: tuple[str, ...] = ()  # sentences on what was done to the file's values

    @cached_property
    def _first_calls(self) -> Array:
        return np.cumsum([0, *map(calls_in, self.groups)])

    def episodes(self, carry: bool) -> int:
        return len(self.groups) if carry else int(self._first_calls[-1])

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

    def subset(self, episodes: Sequence[int], carry: bool) -> "Dataset":
        labels = None if self.labels is None else self.labels[self.sequences_of(episodes)]
        return replace(self, groups=tuple(self.calls_of(episodes, carry)), labels=labels)
