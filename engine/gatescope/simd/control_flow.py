"""Run-time loops, branches and variables for traced code.

Python's own `for` and `if` act while the kernel compiles. These emit their body once instead, so a
value computed inside reaches the code after it only through memory or a `Variable`.
"""

import ast
import linecache
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from gatescope.simd.tracing import (
    BOOL,
    Operand,
    TracingError,
    Vector,
    callers,
    emitter,
    emitting,
    place_of,
    spread,
)


class Variable:
    """A value that loops and branches may change. It lives in a register."""

    def __init__(self, initial: Vector) -> None:
        self._initial = initial
        self._slot = cgutils.alloca_once_value(emitter().builder, initial.value)

    @property
    def value(self) -> Vector:
        emitter().require_open(self._initial.body)
        return self._initial.like(emitter().builder.load(self._slot))

    @value.setter
    def value(self, new: Operand) -> None:
        emitter().require_open(self._initial.body)
        typed = spread(new, self._initial.dtype, self._initial.lanes)
        emitter().builder.store(typed.value, self._slot)


def when(condition: Vector) -> AbstractContextManager[None]:
    """`with when(condition):` is a run-time `if`."""
    caller = next(callers())
    name = f"the `when` at {place_of(caller)}"
    if not isinstance(condition, Vector) or condition.lanes or condition.dtype != BOOL:
        raise TracingError(
            f"{name} needs one run-time flag; use `if` for a constant, "
            "and `ops.select` or `ops.any_lane` for a vector"
        )
    if caller.f_lineno in _withs_left_early(caller.f_code.co_filename):
        raise TracingError(
            f"{name} is left by return, break or continue, which Python would do whatever the "
            "condition; put the rest under the opposite `when`"
        )
    return _branch(condition, name)


@contextmanager
def _branch(condition: Vector, name: str) -> Iterator[None]:
    current = emitter()
    with current.builder.if_then(condition.value):
        body = current.open(name)
        yield
        current.close(body)


@cache
def _withs_left_early(filename: str) -> set[int]:
    """The lines of such `with` statements. To a context manager they look like any other."""

    def jumps(node: ast.AST, kinds: tuple[type, ...]) -> bool:
        if isinstance(node, ast.FunctionDef):
            return False
        inner = (ast.Return,) if isinstance(node, ast.For | ast.While) else kinds
        return isinstance(node, kinds) or any(jumps(n, inner) for n in ast.iter_child_nodes(node))

    tree = ast.parse("".join(linecache.getlines(filename)))
    return {
        item.context_expr.lineno
        for node in ast.walk(tree)
        if isinstance(node, ast.With) and jumps(node, (ast.Return, ast.Break, ast.Continue))
        for item in node.items
    }


def span(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Vector]:
    """`for k in span(...):` is a run-time loop over a rising range. It cannot be left early."""
    current = emitter()
    builder, counter = current.builder, Variable(spread(start, np.int64, 0))
    loop, after = builder.append_basic_block("loop"), builder.append_basic_block("after")
    builder.cbranch((counter.value < stop).value, loop, after)
    builder.position_at_end(loop)
    body = current.open(f"the `span` at {place_of(next(callers()))}")
    yield counter.value
    current.close(body)
    counter.value += step
    repeat = builder.cbranch((counter.value < stop).value, loop, after)
    repeat.set_metadata("llvm.loop", _as_written(builder.module))
    builder.position_at_end(after)


def rarely(function: Callable[..., Vector], *operands: Vector) -> Vector:
    """Call out of line, so that bulky, seldom-run code is compiled only once.

    The result has the type of the first operand.
    """
    builder = emitter().builder
    target = builder.module.globals.get(function.__name__)
    if target is None:
        kinds = [operand.value.type for operand in operands]
        target = ir.Function(builder.module, ir.FunctionType(kinds[0], kinds), function.__name__)
        target.linkage = "internal"
        target.attributes.add("noinline")
        target.attributes.add("cold")
        with emitting(ir.IRBuilder(target.append_basic_block())):
            emitter().builder.ret(function(*map(Vector.like, operands, target.args)).value)
    return operands[0].like(builder.call(target, [operand.value for operand in operands]))


def _as_written(module: Any) -> Any:
    """Loop metadata that stops LLVM unrolling and vectorising, which only lengthens compilation."""
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.isvectorized", ir.IntType(32)(1)]),
    ]
    node = ir.MDValue(module, hints, name=str(len(module.metadata)))
    node.operands = (node, *hints)  # LLVM tells loops apart by a reference to themselves
    return node
