"""The operations that only rearrange values."""

from dataclasses import dataclass

import numpy as np

from gatescope.formats.tflite.file import options
from gatescope.layers import Array
from gatescope.lowering.operations import Operation, Shape, Writing

_MOST_JOINED = 10  # TFLite Micro's limit on the inputs of CONCATENATION


class Rearrange(Operation):
    """An operation that only moves values, and so needs no calibration."""

    result, takes = "kept", "any"


@dataclass(frozen=True)
class Reshape(Rearrange):
    shape: Shape

    def compute(self, x: Array) -> Array:
        return x.reshape(len(x), *self.shape)

    def write(self, to: Writing, x: int) -> int:
        return to.draft.reshaped(x, to.shape)


@dataclass(frozen=True)
class Transpose(Rearrange):
    order: Shape

    def compute(self, x: Array) -> Array:
        return x.transpose(0, *(axis + 1 for axis in self.order))

    def write(self, to: Writing, x: int) -> int:
        return to.draft.write("TRANSPOSE", [x, to.draft.indices("", self.order)], to.shape)


@dataclass(frozen=True)
class Slice(Rearrange):
    picks: tuple[range, ...]  # on each axis

    def compute(self, x: Array) -> Array:
        index = (slice(p.start, None if p.stop < 0 else p.stop, p.step) for p in self.picks)
        return x[(slice(None), *index)]

    def write(self, to: Writing, x: int) -> int:
        bounds = zip(*((p.start, max(p.stop, 0), p.step) for p in self.picks), strict=True)
        to_end = sum(1 << axis for axis, pick in enumerate(self.picks) if pick.stop < 0)
        inputs = [x, *(to.draft.indices("", bound) for bound in bounds)]
        table = options("StridedSliceOptions", endMask=to_end)
        return to.draft.write("STRIDED_SLICE", inputs, to.shape, None, table)


@dataclass(frozen=True)
class Pad(Rearrange):
    margins: tuple[tuple[int, int], ...]  # of zeros, before and after on each axis

    def compute(self, x: Array) -> Array:
        return np.pad(x, ((0, 0), *self.margins))

    def write(self, to: Writing, x: int) -> int:
        return to.draft.write("PAD", [x, to.draft.integers(self.margins)], to.shape)


@dataclass(frozen=True)
class Repeat(Rearrange):
    """Along the third axis, which has one entry. TFLite Micro has no TILE, so zeros are added."""

    count: int

    def compute(self, x: Array) -> Array:
        return x.repeat(self.count, 3)

    def write(self, to: Writing, x: int) -> int:
        format = to.draft.format(x)
        return to.draft.plus(x, to.draft.constant(np.zeros((self.count, 1)), format), format)


class Join(Rearrange):
    """Along the last axis. The operator copies codes, so all inputs get the result's format."""

    def compute(self, *x: Array) -> Array:
        return np.concatenate(x, -1)

    def write(self, to: Writing, *x: int) -> int:
        parts, table = list(x), options("ConcatenationOptions", axis=3)
        while len(parts) > 1:
            some = parts[:_MOST_JOINED]
            shape = (*to.shape[:3], sum(to.draft.shape(part)[3] for part in some))
            parts[:_MOST_JOINED] = [to.draft.write("CONCATENATION", some, shape, None, table)]
        return parts[0]
