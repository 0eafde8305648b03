"""The stand-ins for numbers and arrays, whose operators emit LLVM instructions.

A traced function runs as Python while its kernel compiles. Python's loops therefore unroll, and
Numba has no types to infer inside, so it compiles many times faster than ordinary Numba code.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from llvmlite import ir

#: Kernels are compiled to raise `IndexError` where they would reach outside an array.
CHECKS_BOUNDS = os.environ.get("GATESCOPE_CHECK_BOUNDS") == "1"

BOOL = np.dtype(np.bool_)
#: A NumPy array or number in Python, and a `Memory` or `Vector` inside a kernel.
Data = Any


class TracingError(Exception):
    """A mistake in a kernel's source, found while it compiles."""


def callers() -> Iterator[FrameType]:
    """The frames that led into this package, innermost first."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__package__") != __package__:
            yield frame


def place_of(frame: FrameType) -> str:
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


@dataclass(frozen=True, eq=False)
class Body:
    """The inside of a traced function, a `span` or a `when`. Its values end with it."""

    name: str  # as in "the span at cells.py:40"


@dataclass(frozen=True)
class Emitter:
    """Where the instructions of the function being traced go."""

    builder: Any
    fail: Callable[[str], None] | None  # emits a raise of `IndexError`, if bounds are checked
    bodies: list[Body]  # those that are open, outermost first

    def open(self, name: str) -> Body:
        self.bodies.append(Body(name))
        return self.bodies[-1]

    def close(self, body: Body) -> None:
        if (innermost := self.bodies.pop()) is not body:
            raise TracingError(
                f"{innermost.name} was left early, by break or return. Its body is emitted once "
                "and must run to its end; shorten its range, or put the rest under `when`"
            )

    def require_open(self, body: Body) -> None:
        if body not in self.bodies:
            raise TracingError(
                f"a value computed inside {body.name} is used outside it; "
                "pass it out through a `Variable` made beforehand, or through memory"
            )


_EMITTER: ContextVar[Emitter] = ContextVar("emitter")


def emitter() -> Emitter:
    if (current := _EMITTER.get(None)) is None:
        raise TracingError(
            "traced code runs only while a kernel compiles: "
            "call it from a `@traced` function, and that from a `@kernel`"
        )
    return current


@contextmanager
def emitting(builder: Any, fail: Callable[[str], None] | None = None) -> Iterator[None]:
    """Trace one function."""
    current = Emitter(builder, fail, [])
    token, body = _EMITTER.set(current), current.open("another function")
    try:
        yield
        current.close(body)
    finally:
        _EMITTER.reset(token)


def _innermost() -> Body:
    return emitter().bodies[-1]


def llvm_type(dtype: np.dtype[Any], lanes: int = 0) -> Any:
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return ir.VectorType(element, lanes) if lanes else element


Operator = Callable[["Vector", "Operand"], "Vector"]


def _arithmetic(signed: str, unsigned: str, real: str = "") -> tuple[Operator, Operator]:
    """An operator and its reflection, from LLVM's instruction for each kind of lane."""

    def emit(first: "Operand", second: "Operand") -> "Vector":
        left, right = matched(first, second)
        name = {"i": signed, "f": real}.get(left.dtype.kind, unsigned)
        return left.like(getattr(emitter().builder, name)(left.value, right.value))

    return _both_ways(emit)


def _true_divide(first: "Operand", second: "Operand") -> "Vector":
    left, right = matched(first, second)
    if left.dtype.kind != "f":
        raise TracingError("`/` is for floats; divide integers with `//` or `quotient`")
    return left.like(emitter().builder.fdiv(left.value, right.value))


def _floor_divide(first: "Operand", second: "Operand") -> tuple["Vector", "Vector"]:
    """Python's `divmod`. LLVM drops whichever half goes unused."""
    left, right = matched(first, second)
    if left.dtype.kind == "f":
        raise TracingError("`//` and `%` are for integers")
    if isinstance(second, int) and second > 0 and second.bit_count() == 1:
        return left >> second.bit_length() - 1, left & second - 1
    cut = quotient(left, right)
    rest = left - cut * right
    is_above = ((rest != 0) & ((rest ^ right) < 0)).astype(left.dtype)
    return cut - is_above, rest + (right & -is_above)


def quotient(first: "Operand", second: "Operand") -> "Vector":
    """Integer division that cuts toward zero, as C's does."""
    left, right = matched(first, second)
    divide = emitter().builder.sdiv if left.dtype.kind == "i" else emitter().builder.udiv
    return left.like(divide(left.value, right.value))


def _both_ways(emit: Callable[["Operand", "Operand"], "Vector"]) -> tuple[Operator, Operator]:
    """An operator and its reflection."""
    return emit, lambda second, first: emit(first, second)


def _comparison(symbol: str) -> Operator:
    def emit(first: "Vector", second: "Operand") -> "Vector":
        left, right = matched(first, second)
        real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"i": "icmp_signed", "f": real}.get(left.dtype.kind, "icmp_unsigned")
        mask = getattr(emitter().builder, name)(symbol, left.value, right.value)
        return Vector(mask, BOOL, left.lanes)

    return emit


@dataclass(frozen=True, eq=False)
class Vector:
    """Lanes of one dtype, or a scalar if `lanes` is 0. Integers wrap; nothing widens by itself."""

    unchecked_value: Any
    dtype: np.dtype[Any]
    lanes: int
    body: Body = field(default_factory=_innermost)

    @property
    def value(self) -> Any:
        """The LLVM value."""
        emitter().require_open(self.body)
        return self.unchecked_value

    def like(self, value: Any) -> "Vector":
        return Vector(value, self.dtype, self.lanes)

    def astype(self, dtype: Any) -> "Vector":
        """As a C cast: integers wrap, and floats, which must fit, are cut toward zero."""
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        wider = source == BOOL or target.itemsize > source.itemsize
        if source.kind == "f":
            name = {"i": "fptosi", "u": "fptoui"}.get(target.kind, "fpext" if wider else "fptrunc")
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        value = getattr(emitter().builder, name)(self.value, llvm_type(target, self.lanes))
        return Vector(value, target, self.lanes)

    def __bool__(self) -> bool:
        raise TracingError(
            "Python's if, while, and, or, not, min and max act while the kernel compiles, before "
            "this value is known; use `when`, `ops.select`, &, |, ~ or `ops.minimum`"
        )

    def __index__(self) -> NoReturn:
        raise TracingError(
            "`range` and Python's lists need a number that is known while the kernel compiles; "
            "loop with `span`, and index a `Memory`"
        )

    def __neg__(self) -> "Vector":
        return self.like(emitter().builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Vector":
        return self ^ (1 if self.dtype == BOOL else -1)

    __add__, __radd__ = _arithmetic("add", "add", "fadd")
    __sub__, __rsub__ = _arithmetic("sub", "sub", "fsub")
    __mul__, __rmul__ = _arithmetic("mul", "mul", "fmul")
    __truediv__, __rtruediv__ = _both_ways(_true_divide)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: _floor_divide(a, b)[0])
    __mod__, __rmod__ = _both_ways(lambda a, b: _floor_divide(a, b)[1])
    __lshift__, __rlshift__ = _arithmetic("shl", "shl")
    __rshift__, __rrshift__ = _arithmetic("ashr", "lshr")
    __and__, __rand__ = _arithmetic("and_", "and_")
    __or__, __ror__ = _arithmetic("or_", "or_")
    __xor__, __rxor__ = _arithmetic("xor", "xor")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]


Operand = Vector | float
#: An integer that is known at run time, or already while compiling.
Number = Vector | int


@dataclass(frozen=True, eq=False)
class Memory:
    """A view of an array. Its indices may run past an axis, but not out of the whole array."""

    data: Any
    dtype: np.dtype[Any]
    shape: tuple[Vector, ...]
    strides: tuple[Number, ...]  # in elements
    whole: tuple[Any, Any]  # of the array that the kernel was given: its address and its size
    body: Body = field(default_factory=_innermost)

    def pointer(self, index: "Index", lanes: int = 0, aligned: bool = False) -> Any:
        """To an element, or a vector of them, that is about to be read or written."""
        address = self._address(index)
        if emitter().fail:
            self._check(address, max(lanes, 1), aligned)
        return emitter().builder.bitcast(address, llvm_type(self.dtype, lanes).as_pointer())

    def at(self, *index: Number) -> "Memory":
        """`array[i, j]`, for fewer indices than axes."""
        return self._view(index, self.shape[len(index) :], self.strides[len(index) :])

    def after(self, start: Number) -> "Memory":
        """`array[start:]`."""
        return self._view((start,), (self.shape[0] - start, *self.shape[1:]), self.strides)

    def between(self, start: Number, stop: Number, axis: int = 0) -> "Memory":
        """`array[start:stop]`, along any axis."""
        shape = (*self.shape[:axis], spread(stop - start, np.int64, 0), *self.shape[axis + 1 :])
        return self._view((*[0] * axis, start), shape, self.strides)

    def transposed(self) -> "Memory":
        """With the first two axes swapped."""
        (a, b, *sizes), (c, d, *strides) = self.shape, self.strides
        return replace(self, shape=(b, a, *sizes), strides=(d, c, *strides))

    def repeated(self) -> "Memory":
        """With a new first axis, along which nothing changes."""
        shape = (spread(1, np.int64, 0), *self.shape)
        return replace(self, shape=shape, strides=(0, *self.strides))

    def __getitem__(self, index: "Index") -> Vector:
        return Vector(emitter().builder.load(self.pointer(index)), self.dtype, 0)

    def __setitem__(self, index: "Index", value: Operand) -> None:
        emitter().builder.store(spread(value, self.dtype, 0).value, self.pointer(index))

    def __iter__(self) -> NoReturn:
        raise TracingError("an array's length is not known while compiling; loop with `span`")

    def _view(
        self, first: "Index", shape: tuple[Vector, ...], strides: tuple[Number, ...]
    ) -> "Memory":
        return Memory(self._address(first), self.dtype, shape, strides, self.whole)

    def _address(self, index: "Index") -> Any:
        """Of a flat index, or of one index for each leading axis."""
        current = emitter()
        current.require_open(self.body)
        if isinstance(index, tuple):
            offsets = zip(index, self.strides, strict=False)
            index = sum(spread(position, np.int64, 0) * stride for position, stride in offsets)
        # Promised an address in bounds, LLVM might remove the check of it.
        offset = spread(index, np.int64, 0).value
        return current.builder.gep(self.data, [offset], inbounds=not current.fail)

    def _check(self, address: Any, count: int, aligned: bool) -> None:
        builder, fail, int64 = emitter().builder, emitter().fail, np.dtype(np.int64)
        assert fail is not None
        at, start = (
            Vector(builder.ptrtoint(each, llvm_type(int64)), int64, 0)
            for each in (address, self.whole[0])
        )
        last = start + (Vector(self.whole[1], int64, 0) - count) * self.dtype.itemsize
        faults = {"outside its array": (at < start) | (at > last)}
        if aligned:
            faults["that is not aligned"] = at % (count * self.dtype.itemsize) != 0
        places = ", from ".join(map(place_of, islice(callers(), 3)))
        for fault, happened in faults.items():
            with builder.if_then(happened.value, likely=False):
                fail(f"a kernel made an access {fault}, at {places}")


Index = Number | tuple[Number, ...]


def spread(value: Operand, dtype: Any, lanes: int) -> Vector:
    """A number or scalar in every lane. A vector must already be of this type."""
    dtype, builder = np.dtype(dtype), emitter().builder
    if not isinstance(value, Vector):
        if dtype.kind != "f" and value != int(value):
            raise TracingError(f"{value} is not a {dtype}")
        number = float(dtype.type(value)) if dtype.kind == "f" else int(value)
        value = Vector(llvm_type(dtype)(number), dtype, 0)
    if value.lanes:
        if (value.dtype, value.lanes) != (dtype, lanes):
            raise TracingError(f"{value.lanes} x {value.dtype} does not match {lanes} x {dtype}")
        return value
    scalar = value.astype(dtype)
    if not lanes:
        return scalar
    empty, position = llvm_type(dtype, lanes)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(empty, scalar.value, position(0))
    everywhere = builder.shuffle_vector(first, empty, ir.VectorType(position, lanes)(None))
    return Vector(everywhere, dtype, lanes)


def matched(*operands: Operand) -> tuple[Vector, ...]:
    """The operands in one type: a vector's if there is one, else the widest scalar's."""
    typed = [operand for operand in operands if isinstance(operand, Vector)]
    if not typed:
        return tuple(spread(each, np.result_type(*operands), 0) for each in operands)
    model = max(typed, key=lambda each: (each.lanes, each.dtype.kind == "f", each.dtype.itemsize))
    return tuple(spread(operand, model.dtype, model.lanes) for operand in operands)
