"""LiteRT's and TFLite Micro's interpreters behind one interface. They can crash the process."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Literal, Protocol

import numpy as np

from gatescope.graph.structure import Graph
from gatescope.layers import Array

_ARENA_MARGIN = 1 << 20

Target = Literal["litert", "tflm"]
#: Arrays by tensor number.
Tensors = Mapping[int, Array]


def installed(target: Target) -> bool:
    return find_spec("ai_edge_litert" if target == "litert" else "tflite_micro") is not None


class Interpreter(Protocol):
    def prepare(self, shapes: Mapping[int, tuple[int, ...]]) -> None:
        """Get ready for inputs of these shapes."""

    def reset(self) -> None: ...

    def write(self, tensor: int, value: Array) -> None: ...

    def invoke(self) -> None: ...

    def read(self, tensor: int) -> Array: ...


class LiteRT:
    """With `keep_all`, tensors other than the outputs can be read after a call."""

    def __init__(self, content: bytes, keep_all: bool = False) -> None:
        from ai_edge_litert import interpreter

        # Without this resolver XNNPACK takes over operators, and rounds differently.
        resolver = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._native = interpreter.Interpreter(
            model_content=content,
            num_threads=1,
            experimental_op_resolver_type=resolver,
            experimental_preserve_all_tensors=keep_all,
        )
        self._shapes: Mapping[int, tuple[int, ...]] | None = None
        self.reset = self._native.reset_all_variables
        self.write = self._native.set_tensor
        self.invoke = self._native.invoke
        self.read = self._native.get_tensor
        self.details = self._native.get_tensor_details

    def prepare(self, shapes: Mapping[int, tuple[int, ...]]) -> None:
        if shapes != self._shapes:
            self._shapes = None
            for tensor, shape in shapes.items():
                self._native.resize_tensor_input(tensor, np.asarray(shape, np.int32))
            self._native.allocate_tensors()
            self._shapes = shapes


class Micro:
    """`inputs` are the tensor numbers of the model's inputs. Shapes are fixed."""

    def __init__(self, content: bytes, inputs: Sequence[int], arena_bytes: int) -> None:
        from tflite_micro.python.tflite_micro import runtime

        with _naming_the_operator():
            self._native = runtime.Interpreter.from_bytes(
                content,
                arena_size=arena_bytes,
                intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
            )
        self._inputs = list(inputs)
        self.reset = self._native.reset
        self.invoke = self._native.invoke

    def prepare(self, shapes: Mapping[int, tuple[int, ...]]) -> None:
        for tensor, shape in shapes.items():
            fixed = self._native.get_input_details(self._inputs.index(tensor))["shape"].tolist()
            if list(shape) != fixed:
                raise ValueError(f"TFLite Micro takes the shape {fixed} only, not {list(shape)}")

    def write(self, tensor: int, value: Array) -> None:
        self._native.set_input(np.array(value, order="C"), self._inputs.index(tensor))

    def read(self, tensor: int) -> Array:
        return np.array(self._native.GetTensor(tensor, 0)["tensor_data"])


@contextmanager
def _naming_the_operator() -> Iterator[None]:
    """Add to TFLite Micro's error which operator it failed at. It says that only on stderr."""
    with tempfile.TemporaryFile() as said:
        stderr = os.dup(2)
        os.dup2(said.fileno(), 2)
        try:
            yield
        except RuntimeError as error:
            said.seek(0)
            if node := re.search(
                r"Node (\w+) \(number \w+\) failed", said.read().decode("latin-1")
            ):
                raise RuntimeError(f"it cannot prepare this {node[1]} operator") from error
            raise
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def open_interpreter(content: bytes, graphs: Sequence[Graph], target: Target) -> Interpreter:
    """An interpreter whose every tensor can be read. `graphs` are those of `content`."""
    if target == "litert":
        return LiteRT(content, keep_all=True)
    tensors = sum(
        operand.size * (operand.dtype or np.dtype("i8")).itemsize + 512
        for graph in graphs
        for operand in graph.operands
    )
    return Micro(content, graphs[0].inputs, 4 * tensors + _ARENA_MARGIN)


def fits_arena(content: bytes, arena_bytes: int) -> bool:
    """Whether TFLite Micro can plan a model's tensors within so many bytes."""
    from tflite_micro.python.tflite_micro import runtime

    plain = runtime.InterpreterConfig.kAllocationRecording
    try:
        runtime.Interpreter.from_bytes(content, arena_size=arena_bytes, intrepreter_config=plain)
    except RuntimeError:
        return False
    return True


def inferred_shapes(content: bytes) -> dict[int, tuple[int, ...]]:
    """The shape that LiteRT works out for each tensor of a model, given its inputs' shapes."""
    interpreter = LiteRT(content)
    interpreter.prepare({})
    return {entry["index"]: tuple(entry["shape"].tolist()) for entry in interpreter.details()}
