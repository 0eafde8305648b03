"""The variant's and the reference's values over the same steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.recording.track import Track
from gatescope.run import saturation
from gatescope.runtimes.blocks import Block


class Overlap:
    """Steps that a block of each of two tracks holds. Arrays are [steps, units]."""

    def __init__(
        self, tracks: Sequence[Track], blocks: Sequence[Block], start: int, stop: int
    ) -> None:
        """The variant comes first in both, then the reference."""
        self.layer, self.start, self.stop = tracks[0].layer, start, stop
        pairs = zip(tracks, blocks, strict=True)
        self._variant, self._reference = (track.trace(start, stop, block) for track, block in pairs)
        mask = self._variant.mask
        self.mask = np.ones(stop - start, bool) if mask is None else mask.ravel()

    def reference_values(self, name: str) -> Array:
        return self._by_step(self._reference.real(name))

    def variant_values(self, name: str) -> tuple[Array, Array]:
        """Real values and `Saturation` flags."""
        values = self._variant.real(name)
        wanted = self.reference_values(name).reshape(values.shape) if name == "input" else None
        flags = saturation.flags(self.layer, self._variant, name, wanted, values)
        return self._by_step(values), self._by_step(flags)

    def _by_step(self, array: Array) -> Array:
        return array.reshape(self.stop - self.start, -1)


def overlaps(
    tracks: Sequence[Track],
    variant: Iterator[Block],
    reference: Iterator[Block],
    start: int = 0,
    stop: int | None = None,
) -> Iterator[Overlap]:
    """Pair up two tracks' blocks, which need not be cut at the same steps."""
    ours, theirs = next(variant, None), next(reference, None)
    while ours and theirs:
        end = min(ours.stop, theirs.stop, stop or ours.stop)
        yield Overlap(tracks, (ours, theirs), start, end)
        if end == stop:
            return
        start = end
        ours = next(variant, None) if ours.stop == end else ours
        theirs = next(reference, None) if theirs.stop == end else theirs
    if ours or theirs:
        name = tracks[0].layer.id
        raise DataError(f"{name} and its reference take different numbers of steps")
