"""Runs many calls of a .tflite model in one round trip to the child process."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

import numpy as np

from gatescope.host.litert_interpreters import Interpreter, LiteRT, Tensors
from gatescope.layers import Array, Quantization, Tensor
from gatescope.util.child import still_working

MAX_INTERPRETERS = 32
MAX_CACHED_BYTES = 1 << 28

_interpreters: OrderedDict[bytes, tuple[LiteRT, int]] = OrderedDict()  # in the child


@dataclass(frozen=True)
class Source:
    """An output that is fed back, with its format and that of the input that takes it."""

    tensor: int
    format: Quantization | None
    target_format: Quantization | None

    def read(self, interpreter: Interpreter) -> Array:
        value = Tensor(interpreter.read(self.tensor), self.format)
        return (
            value.data if self.format == self.target_format else value.encoded(self.target_format)
        )


@dataclass(frozen=True, eq=False)
class Calls:
    count: int
    inputs: Tensors  # each [count, ...]
    fetch: tuple[int, ...]  # the tensors to read after each call
    variables: tuple[int, ...] = ()
    #: The variables' values before the first call, after which they carry over; those left out
    #: are cleared. With None, all are cleared before every call.
    state: Tensors | None = None
    #: Inputs that take an output's last value: the output, by input. `inputs` has the first.
    feedback: Mapping[int, Source] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Reply:
    fetched: list[Array]  # each [count, ...]
    state: Tensors


@lru_cache(maxsize=4 * MAX_INTERPRETERS)
def _uses(key: bytes) -> "count[int]":
    return count()


def sent(key: bytes) -> bool:
    """Whether this key was asked about lately, so that the child may still hold its model."""
    return next(_uses(key)) > 0


def run_cached(key: bytes, content: bytes | None, calls: Calls) -> Reply | None:
    """In the child: run the model known by `key`. None asks for its content."""
    if key not in _interpreters:
        if content is None:
            return None
        _interpreters[key] = LiteRT(content), len(content)
    _interpreters.move_to_end(key)
    while len(_interpreters) > MAX_INTERPRETERS or (
        len(_interpreters) > 1
        and sum(size for _, size in _interpreters.values()) > MAX_CACHED_BYTES
    ):
        _interpreters.popitem(last=False)
    return run_calls(_interpreters[key][0], calls)


def run_calls(interpreter: Interpreter, calls: Calls) -> Reply:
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
        carried = {target: source.read(interpreter) for target, source in calls.feedback.items()}
    kept = () if calls.state is None else calls.variables
    return Reply([np.stack(results) for results in fetched], {t: interpreter.read(t) for t in kept})
