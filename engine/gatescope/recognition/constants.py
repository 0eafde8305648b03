"""The constants of a circuit, which have the negative ids."""

from bisect import bisect_right

import numpy as np

from gatescope.layers import Array, Tensor, VaryingQuantization
from gatescope.recognition.wires import MAX_IDS, UntraceableError, Wires


class Constants:
    def __init__(self) -> None:
        self._tensors: list[Tensor] = []
        self._ends = [0]  # tensor k has the ids from -ends[k + 1] up to -ends[k]
        self._reals: dict[int, Array] = {}

    def add(self, tensor: Tensor) -> Wires:
        end = self._ends[-1] + tensor.data.size
        if end > MAX_IDS:
            raise UntraceableError
        wires = Wires(tensor.shape, -end)
        self._tensors.append(tensor)
        self._ends.append(end)
        return wires

    def real(self, ids: Array) -> Array:
        """The values of constant ids, and zero for the others."""
        values = np.zeros(ids.shape, np.float32)
        left = np.asarray(ids < 0)
        while left.any():
            index, first = self._find(int(ids.flat[left.argmax()]))
            if index not in self._reals:
                self._reals[index] = self._tensors[index].real.ravel()
            where = (ids >= first) & (ids < first + len(self._reals[index]))
            values[where] = self._reals[index][ids[where] - first]
            left &= ~where
        return values

    def stored(self, ids: Array) -> Tensor:
        """A matrix of constants as the file holds it, if it comes from one tensor."""
        index, first = self._find(int(ids.min()))
        whole = self._tensors[index]
        if ids.max() >= first + whole.data.size:
            return Tensor(self.real(ids))
        part = whole.reshaped(-1)[ids - first]
        scales = part.quantization
        if not isinstance(scales, VaryingQuantization):
            return part
        scale, zero_point = scales.scale[:, :1], scales.zero_point[:, :1]
        if (scale != scales.scale).any() or (zero_point != scales.zero_point).any():
            return part
        by_row = VaryingQuantization(scale, zero_point, bits=scales.bits, signed=scales.signed)
        return Tensor(part.data, by_row, part.name)

    def _find(self, one: int) -> tuple[int, int]:
        index = bisect_right(self._ends, -one - 1) - 1
        return index, -self._ends[index + 1]
