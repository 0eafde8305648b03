"""Tensors of ids, which stand in for tensors of numbers while a graph is traced."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from gatescope.layers import Array

#: Past these, results become sources, so that no file can make tracing exhaust the memory.
MAX_TENSOR_IDS = 2**26
MAX_IDS = 2**28

Shape = tuple[int, ...]


class UntraceableError(Exception):
    """An operator's result cannot be expressed in the circuit, and so becomes a source."""


def check_size(shape: Iterable[int]) -> None:
    if math.prod(int(size) for size in shape) > MAX_TENSOR_IDS:
        raise UntraceableError


class Wires:
    """A tensor of ids. Consecutive ones are only written out when somebody looks."""

    def __init__(self, shape: Shape, first: int | None = None) -> None:
        check_size(shape)
        self.shape = shape
        self.first = first

    @classmethod
    def of(cls, ids: Array) -> "Wires":
        wires = cls(np.shape(ids))
        wires.ids = np.asarray(ids)
        return wires

    @cached_property
    def ids(self) -> Array:
        assert self.first is not None
        return np.arange(self.first, self.first + self.size, dtype=np.int32).reshape(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def is_constant(self) -> bool:
        return self.first < 0 if self.first is not None else bool((self.ids < 0).all())


#: Real values; integers and booleans that are known, such as shapes; or a list of tensors.
Value: TypeAlias = Wires | Array | tuple["Value | None", ...]
