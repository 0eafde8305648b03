"""Proves whose state each fed-back element is: a layer's own, or a delayed copy of some tensor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gatescope.graph.cut import Cut, Link, as_sequences
from gatescope.layers import Array, Quantization
from gatescope.recognition.wires import UntraceableError
from gatescope.splitting.elements import Elements, Storage


@dataclass(frozen=True, eq=False)
class Echo:
    """Some elements of a tensor, which are those of a root as it was some calls earlier."""

    root: int
    where: Array  # their flat places in the tensor
    places: Array  # in the root
    delays: Array  # in calls; zero is the present one


class FedBack:
    """The elements of the fed-back inputs, which have the first ids of `elements`.

    `sources` gives each input's source, and `initial` its first value. Raises `UntraceableError`
    if the state is more than delayed values, as when it rotates.
    """

    def __init__(
        self, elements: Elements, sources: Mapping[int, int], initial: Mapping[int, Array]
    ) -> None:
        self._elements = elements
        if any(elements.ids(s).shape != elements.ids(t).shape for t, s in sources.items()):
            raise UntraceableError
        if any(elements.storage(s) != elements.storage(t) for t, s in sources.items()):
            raise UntraceableError
        self._next = np.concatenate([elements.ids(source).ravel() for source in sources.values()])
        self._origins, self._delays = self._traced_back()
        #: By root: what stands for its values before the first call, as [calls, size].
        self.pasts = dict(self._pasts(np.concatenate([initial[t].ravel() for t in sources])))

    def echoes(self, tensor: int) -> list[Echo]:
        """What a moved tensor consists of. A fed-back input as a root is its initial value."""
        ids = self._elements.ids(tensor).flatten()
        delays, is_state = np.zeros(len(ids), np.intp), ids < len(self._next)
        delays[is_state] = self._delays[ids[is_state]]
        ids[is_state] = self._origins[ids[is_state]]
        return [
            Echo(root, np.flatnonzero(where), places, delays[where])
            for root, where, places in self._elements.by_root(ids)
        ]

    def own_state(self, cut: Cut, steps: int) -> dict[str, set[Quantization]] | None:
        """By signal, the formats that a layer's state passes through from one call to the next.

        None unless every call enters the layer in just the state that the last one left.
        """
        cell, *others = cut.layer.cells
        signals = ["cell", "output"] if cell.kind == "lstm" else ["output"]
        skips_steps = any(link.signal in ("mask", "lengths") for link in cut.reads)
        if others or cell.reverse or skips_steps or sorted(s.signal for s in cut.states) != signals:
            return None
        formats: dict[str, set[Quantization]] = {}
        for link in cut.states:
            if (storages := self._round_trip(cut, link, steps)) is None:
                return None
            if any(
                format is None and dtype.str[1:] not in ("f4", "f8") for dtype, format in storages
            ):
                return None
            formats[link.signal] = {format for _, format in storages if format}
        return formats

    def _round_trip(self, cut: Cut, state: Link, steps: int) -> set[Storage] | None:
        def last_step(link: Link) -> Array:
            return as_sequences(self._elements.ids(link.tensor)[None], link)[:, -1].ravel()

        entering, inward = self._elements.unconverted(last_step(state))
        if (entering >= len(self._next)).any():
            return None
        left, outward = self._elements.unconverted(self._next[entering])
        signals = ("cell",) if state.signal == "cell" else ("output", "state")
        is_own = np.zeros(len(left), bool)
        for link in cut.writes:
            has_last = "t" in link.axes or link.step in (None, -1, steps - 1)
            if link.signal in signals and has_last and not link.handed_over:
                final = last_step(link)
                is_own |= final.shape == left.shape and final == left
        return inward | outward if is_own.all() else None

    def _traced_back(self) -> tuple[Array, Array]:
        """For each element: the id that it is a copy of, and from how many calls ago."""
        count = len(self._next)
        is_passed_on = np.append(self._next != np.arange(count), False)  # the last: any other id
        origins, delays = self._next.copy(), np.ones(count, np.intp)
        pending = np.flatnonzero(is_passed_on[np.minimum(origins, count)])
        while len(pending):
            origins[pending] = self._next[origins[pending]]
            delays[pending] += 1
            still = pending[is_passed_on[np.minimum(origins[pending], count)]]
            if len(still) == len(pending):
                raise UntraceableError
            pending = still
        return origins, delays

    def _pasts(self, initial: Array) -> Iterator[tuple[int, Array]]:
        for root, where, places in self._elements.by_root(self._origins):
            delays, (dtype, _) = self._delays[where], self._elements.storage(root)
            past = np.zeros((delays.max(), self._elements.ids(root).size), dtype)
            past[-delays, places] = initial[where]
            if (past[-delays, places] != initial[where]).any():  # two copies start differently
                raise UntraceableError
            yield root, past
