"""An ONNX graph that runs in ONNX Runtime, in the child process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gatescope.formats.onnx.file import OnnxFile
from gatescope.graph.program import Memory
from gatescope.host.onnx_session import OnnxSession
from gatescope.layers import Array


@dataclass(frozen=True, eq=False)
class OnnxRuntimeGraph:
    """A `Runnable`. Files need not declare inner types, so those are taken from the arrays."""

    file: OnnxFile
    _sessions: dict[tuple[np.dtype[Any], ...], OnnxSession] = field(default_factory=dict)

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        operands = (self.file.main.operands[tensor] for tensor in self.file.main.inputs)
        given = {o.name: np.asarray(x, o.dtype) for o, x in zip(operands, inputs, strict=True)}
        dtypes = tuple(array.dtype for array in given.values())
        if dtypes not in self._sessions:
            self._sessions[dtypes] = OnnxSession(self.file.serialised(dtypes))
        return self._sessions[dtypes].run(given, calls)


def evaluate(
    file: OnnxFile, tensors: Sequence[int], given: Mapping[int, Array] | None = None
) -> dict[int, Array]:
    """Any tensors of one call, from any others. Nothing here has an axis of calls."""
    given = given or {}
    stored = ((t, given.get(t, file.main.operands[t].data)) for t in tensors)
    known = {tensor: array for tensor, array in stored if array is not None}
    if missing := [tensor for tensor in dict.fromkeys(tensors) if tensor not in known]:
        inputs = [t for t in file.main.upstream(missing, given.__contains__) if t in given]
        arrays = [np.asarray(given[tensor])[None] for tensor in inputs]
        results = OnnxRuntimeGraph(file.part(inputs, missing)).run(arrays, 1)
        known |= {tensor: array[0, ...] for tensor, array in zip(missing, results, strict=True)}
    return known
