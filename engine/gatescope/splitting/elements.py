"""Follows every element of a graph's tensors through the operators that only move it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gatescope.graph.structure import ABSENT, Graph, Operator
from gatescope.layers import Array, Quantization
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.listing import Meaning, Values
from gatescope.recognition.tracer import UNTRACEABLE
from gatescope.recognition.wires import UntraceableError, Value, Wires

#: How a tensor stores its values.
Storage = tuple[np.dtype[Any], Quantization | None]

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_CASTS = ("Cast", "CAST", *_CONVERSIONS)


class Elements:
    """An id for each element of one call. Tensors that no move makes are the *roots*.

    `samples` holds one call's values, and `first` are the roots whose ids start at zero.
    """

    def __init__(self, graph: Graph, samples: Mapping[int, Array], first: Iterable[int]) -> None:
        self._graph, self._samples = graph, samples
        self._circuit = Circuit()
        self._values: dict[int, Value] = {}
        self._roots: list[int] = []
        self._starts: list[int] = []
        self._converted_from: dict[int, int] = {}
        self.moved: set[int] = set()
        for tensor in first:
            self._value(tensor)

    def follow(self, operator: Operator, meaning: Callable[[Operator], Meaning | None]) -> bool:
        """Whether the operator only moves values. Its results then have its operands' ids."""
        if operator.name in _CONVERSIONS:
            self._converted_from[operator.outputs[0]] = operator.reads[0]
        with suppress(*UNTRACEABLE):
            results = self._results(operator, meaning(operator))
            self._values.update(results)
            self.moved.update(results)
            return True
        return False

    def ids(self, tensor: int) -> Array:
        value = self._value(tensor)
        assert isinstance(value, Wires)
        return value.ids

    def by_root(self, ids: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each root among flat ids, where its ids are, and their places in it."""
        numbers = np.searchsorted(self._starts, ids, side="right") - 1
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            where = numbers == number
            yield self._roots[number], where, ids[where] - self._starts[number]

    def unconverted(self, ids: Array) -> tuple[Array, set[Storage]]:
        """Flat ids as they were before any change of format, and every format on the way."""
        earlier, storages = ids.copy(), set[Storage]()
        for root, where, places in self.by_root(ids):
            storages.add(self.storage(root))
            if root in self._converted_from:
                before = self.ids(self._converted_from[root]).ravel()[places]
                earlier[where], others = self.unconverted(before)
                storages |= others
        return earlier, storages

    def storage(self, tensor: int) -> Storage:
        return self._samples[tensor].dtype, self._graph.operands[tensor].format

    def _value(self, tensor: int) -> Value:
        if tensor not in self._values:
            if tensor not in self._samples:
                raise UntraceableError
            self._values[tensor] = self._circuit.source(self._samples[tensor].shape)
            self._roots.append(tensor)
            self._starts.append(self._circuit.nodes[-1].first)
        return self._values[tensor]

    def _is_real(self, tensor: int) -> bool:
        dtype, format = self.storage(tensor)
        return dtype.kind == "f" or format is not None

    def _operand(self, tensor: int) -> Value | None:
        """Constant indices and sizes stay numbers. Any others are ids, which no move can use."""
        if tensor == ABSENT:
            return None
        is_index = self._graph.operands[tensor].data is not None and not self._is_real(tensor)
        return self._samples[tensor] if is_index else self._value(tensor)

    def _results(self, operator: Operator, meaning: Meaning | None) -> dict[int, Value]:
        arrays = [t for t in operator.outputs if t in self._samples]
        operands = [t for t in operator.reads if t in self._samples and self._is_real(t)]
        if meaning is None or not all(map(self._is_real, arrays)):
            raise UntraceableError
        if len({*map(self.storage, (*operands, *arrays))}) > 1:
            raise UntraceableError
        given = list(map(self._operand, operator.inputs))
        nodes = len(self._circuit.nodes)
        if operator.name in _CASTS:
            results: Values = given if operands else ()
        else:
            results = meaning(self._circuit, given)
        if len(self._circuit.nodes) > nodes:  # it computes too, as with a fused activation
            raise UntraceableError
        return self._checked(operator.outputs, results)

    def _checked(self, tensors: Sequence[int], results: Values) -> dict[int, Value]:
        found: dict[int, Value] = {}
        for tensor, result in zip(tensors, results, strict=True):
            if isinstance(result, Wires) and tensor in self._samples:
                if result.shape != self._samples[tensor].shape:
                    raise UntraceableError
            elif not isinstance(result, Wires | tuple):
                raise UntraceableError
            found[tensor] = result
        return found
