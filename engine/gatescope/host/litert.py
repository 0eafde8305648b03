"""Runs many calls of a .tflite model in one round trip to the child process."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gatescope.graph.program import Feedback
from gatescope.host.litert_interpreters import Interpreter, Tensors
from gatescope.layers import Array
from gatescope.util.child import still_working


@dataclass(frozen=True, eq=False)
class Trip:
    """The calls that go to the child together."""

    count: int
    inputs: Tensors  # each [count, ...]
    fetch: tuple[int, ...]  # the tensors to read after each call
    variables: tuple[int, ...] = ()
    #: The variables' values before the first call, after which they carry over; those left out
    #: are cleared. With None, all are cleared before every call.
    state: Tensors | None = None
    #: For each input that takes an output's last value: that output. `inputs` has the first.
    feedback: Mapping[int, tuple[int, Feedback]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Reply:
    fetched: list[Array]  # each [count, ...]
    state: Tensors


def run_calls(interpreter: Interpreter, calls: Trip) -> Reply:
    inputs = {tensor: np.ascontiguousarray(array) for tensor, array in calls.inputs.items()}
    interpreter.prepare({tensor: array.shape[1:] for tensor, array in inputs.items()})
    fetched: list[list[Array]] = [[] for _ in calls.fetch]
    carried = dict(calls.state or {})
    for call in range(calls.count):
        if calls.variables and (call == 0 or calls.state is None):
            interpreter.reset()
        for tensor, array in inputs.items():
            interpreter.write(tensor, carried.pop(tensor) if tensor in carried else array[call])
        while carried:
            interpreter.write(*carried.popitem())
        interpreter.invoke()
        still_working()
        for results, tensor in zip(fetched, calls.fetch, strict=True):
            results.append(interpreter.read(tensor))
        carried = {
            target: feedback.carried(interpreter.read(source))
            for target, (source, feedback) in calls.feedback.items()
        }
    kept = () if calls.state is None else calls.variables
    return Reply([np.stack(results) for results in fetched], {t: interpreter.read(t) for t in kept})
