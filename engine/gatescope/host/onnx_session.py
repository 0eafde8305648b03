"""ONNX Runtime sessions. They live in the child process and take many calls a round trip."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gatescope.errors import HostError
from gatescope.graph.program import Memory
from gatescope.host.loaded import call_loaded
from gatescope.layers import Array
from gatescope.util import child


class OnnxSession:
    """A serialised model, run on one thread with graph optimisation off."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._digest = hashlib.sha256(model).digest()

    def run(self, inputs: Mapping[str, Array], calls: int) -> list[Array]:
        """The outputs in order. They and the inputs have a leading axis of calls."""
        try:
            return call_loaded(self._digest, lambda: self._model, _load, _run, (inputs, calls))
        except HostError as error:
            raise HostError(f"ONNX Runtime: {_plain(str(error))}") from error


@dataclass(frozen=True, eq=False)
class PackedOnnx:
    """A `Runnable` that the child can take without the `onnx` package."""

    session: OnnxSession
    inputs: tuple[str, ...]
    dtypes: tuple[np.dtype[Any], ...]
    is_batched: bool  # its model takes all the calls at once

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        given = dict(zip(self.inputs, map(np.asarray, inputs, self.dtypes), strict=True))
        if not self.is_batched:
            return self.session.run(given, calls)
        return [y[0] for y in self.session.run({name: x[None] for name, x in given.items()}, 1)]


def _plain(message: str) -> str:
    """An error without the runtime's status prefix, source positions and C++ signatures."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"\S+\.(cc|h):\d+ (.*?\)( const)? (\[with .*?\] )?|\w+ )", "", message)
    return " ".join(message.split())[:400]


def _run(session: Any, request: tuple[Mapping[str, Array], int]) -> list[Array]:
    (inputs, calls), results = request, []
    for call in range(calls):
        results.append(session.run(None, {name: x[call, ...] for name, x in inputs.items()}))
        child.still_working()
    names = [output.name for output in session.get_outputs()]
    return [_stacked(*pair) for pair in zip(names, zip(*results, strict=True), strict=True)]


def _load(model: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False  # an arena would keep each session's peak for good
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    session.disable_fallback()
    return session


def _stacked(name: str, results: Sequence[object]) -> Array:
    arrays = [result for result in results if isinstance(result, np.ndarray)]
    if len(arrays) < len(results):
        raise HostError(f"'{name}' is not a tensor")
    if len({array.shape for array in arrays}) > 1:
        raise HostError(f"the shape of '{name}' changes from call to call")
    return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]
