"""The variant's and the reference's values over the same steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatescope.errors import DataError
from gatescope.kernels.pooling import NewSteps
from gatescope.layers import Array, Quantization
from gatescope.recording.track import Track
from gatescope.run import saturation
from gatescope.runtimes.blocks import Block

_NO_CODES = np.empty((0, 0), np.int16)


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

    def variant_values(self, name: str) -> Array:
        return self._by_step(self._variant.real(name))

    def flags(self, name: str) -> Array:
        """The variant's `Saturation`."""
        return self._by_step(saturation.flags(self.layer, self._variant, name, self._wanted(name)))

    def to_pool(self, name: str) -> NewSteps:
        """The same, with the decoding and the search for flat values left to the kernel."""
        tensor, reference = self._variant.signals[name], self.reference_values(name)
        rounding, values, codes = tensor.quantization, reference[:0], _NO_CODES
        if isinstance(rounding, Quantization) and np.can_cast(tensor.data.dtype, np.int16):
            codes = self._by_step(tensor.data).astype(np.int16, copy=False)
        else:
            rounding, values = Quantization(1), self.variant_values(name)
        events = saturation.events(self.layer, self._variant, name, self._wanted(name))
        arrays = values, codes, reference, self._by_step(events), self.mask.view(np.uint8)
        return NewSteps._make(
            [
                *(array if array.flags.carray else array.copy() for array in arrays),
                np.array([rounding.scale, rounding.zero_point], np.float32),
                saturation.flat_limits(self.layer, name, reference.shape[1]),
            ]
        )

    def _wanted(self, name: str) -> Array | None:
        """The input before it was clamped."""
        if name != "input":
            return None
        return self.reference_values(name).reshape(self._variant.signals[name].shape)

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
