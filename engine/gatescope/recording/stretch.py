"""The variant's and the reference's values over the same steps."""

from collections.abc import Iterator

import numpy as np

from gatescope.errors import DataError
from gatescope.layers import Array, Layer
from gatescope.recording.track import Passage
from gatescope.run import saturation


class Stretch:
    """Where two passages overlap. Arrays are [steps, units]."""

    def __init__(
        self, layer: Layer, variant: Passage, reference: Passage, start: int, stop: int
    ) -> None:
        self.layer, self.start, self.stop = layer, start, stop
        self._subject, self._reference = (
            side.excerpt(start, stop) for side in (variant, reference)
        )
        mask = self._subject.mask
        self.mask = np.ones(stop - start, bool) if mask is None else mask.ravel()

    def reference_values(self, name: str) -> Array:
        return self._by_step(self._reference.real(name))

    def variant_values(self, name: str) -> tuple[Array, Array]:
        """Real values and `Saturation` flags."""
        values = self._subject.real(name)
        wanted = self.reference_values(name).reshape(values.shape) if name == "input" else None
        flags = saturation.flags(self.layer, self._subject, name, wanted, values)
        return self._by_step(values), self._by_step(flags)

    def _by_step(self, array: Array) -> Array:
        return array.reshape(self.stop - self.start, -1)


def stretches(
    layer: Layer,
    variant: Iterator[Passage],
    reference: Iterator[Passage],
    start: int = 0,
    stop: int | None = None,
) -> Iterator[Stretch]:
    """Pair up two runs of passages, which need not be cut at the same steps."""
    ours, theirs = next(variant, None), next(reference, None)
    while ours and theirs:
        end = min(ours.stop, theirs.stop, stop or ours.stop)
        yield Stretch(layer, ours, theirs, start, end)
        if end == stop:
            return
        start = end
        ours = next(variant, None) if ours.stop == end else ours
        theirs = next(reference, None) if theirs.stop == end else theirs
    if ours or theirs:
        raise DataError(f"{layer.id} and its reference take different numbers of steps")
