"""The decorators that make kernels, and the bridge between Numba's values and traced ones."""

import operator
from collections.abc import Callable
from functools import cache, reduce, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype, from_dtype

from gatescope.errors import UnsupportedError
from gatescope.simd import tracing
from gatescope.simd.cache import KernelCache
from gatescope.simd.tracing import Memory, Vector, emitter, emitting, matched

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """An entry point that Numba compiles: called from Python, cached on disk, free of the GIL."""
    options = {"nogil": True, "boundscheck": tracing.CHECKS_BOUNDS}
    compiled = numba.njit(_nrt=False, **options)(function)  # it allocates nothing
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def with_fixed_types(compiled: F) -> F:
    """A kernel for a caller whose arguments always have the types of the first call.

    Finding the types of some fifty arrays anew would take a third of a small layer's run.
    """
    dispatcher: Any = compiled
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return compiled if config.DISABLE_JIT or tracing.CHECKS_BOUNDS else cast(F, call)


def traced(function: F) -> F:
    """A part of a kernel that runs as Python, once, while the kernel compiles.

    The kernel passes, by position, C-contiguous arrays, numbers and (named) tuples of them. They
    arrive as `Memory` and `Vector`, while constants stay Python values. It returns a scalar or
    nothing. The functions that it calls need no decorator.
    """

    @wraps(function)
    def from_python(*arguments: Any) -> Any:
        if config.DISABLE_JIT:
            raise UnsupportedError(
                "NUMBA_DISABLE_JIT is set, and Gatescope's kernels run only when compiled; unset it"
            )
        emitter()
        return function(*arguments)

    def emit(
        builder: Any, kinds: Any, values: Any, fail: Callable[[str], None] | None = None
    ) -> Vector | None:
        with emitting(builder, fail):
            result = function(*map(_stand_in, kinds, values))
            return None if result is None else _returned(result)

    @cache
    def result_type(kinds: tuple[Any, ...]) -> Any:
        """Unless it is declared as None, found by emitting into a module that is thrown away."""
        if function.__annotations__.get("return", ...) is None:
            return types.none
        parameters = [cpu_target.target_context.get_value_type(kind) for kind in kinds]
        trial = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "trial")
        result = emit(ir.IRBuilder(trial.append_basic_block()), kinds, trial.args)
        return types.none if result is None else from_dtype(result.dtype)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(from_python)
        prefer_literal = True

        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            return None if keywords else result_type(kinds)(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fail(message: str) -> None:
            context.call_conv.return_user_exc(builder, IndexError, (message,))

        _skip_early_passes(context.active_code_library)
        result = emit(builder, signature.args, values, fail if tracing.CHECKS_BOUNDS else None)
        return context.get_dummy_value() if result is None else result.unchecked_value

    infer_global(from_python, types.Function(Template))
    lower_builtin(from_python, types.VarArg(types.Any))(lower)
    return cast(F, from_python)


def _skip_early_passes(library: Any) -> None:
    """Numba optimises each function, then the whole again. The first pass only costs time."""
    layout = library.codegen._data_layout
    library._optimize_functions = lambda module: setattr(module, "data_layout", layout)


def _returned(result: Any) -> Vector:
    (scalar,) = matched(result)
    if scalar.lanes:
        raise tracing.TracingError("a traced function returns a scalar or nothing; store vectors")
    return scalar.like(scalar.value)


def _stand_in(kind: Any, value: Any) -> Any:
    """What a traced function receives for a Numba value."""
    builder, context = emitter().builder, cpu_target.target_context
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, types.Array) and kind.layout == "C":
        array = context.make_array(kind)(context, builder, value)
        sizes = cgutils.unpack_tuple(builder, array.shape, kind.ndim)
        shape = tuple(Vector(size, np.dtype(np.int64), 0) for size in sizes)
        strides = tuple(reduce(operator.mul, shape[k + 1 :], 1) for k in range(kind.ndim))
        return Memory(array.data, as_dtype(kind.dtype), shape, strides, (array.data, array.nitems))
    if isinstance(kind, types.BaseTuple):
        parts = [_stand_in(part, builder.extract_value(value, k)) for k, part in enumerate(kind)]
        named = isinstance(kind, types.BaseNamedTuple)
        return kind.instance_class(*parts) if named else tuple(parts)
    if isinstance(kind, types.Number | types.Boolean):
        return Vector(value, as_dtype(kind), 0)
    if kind == types.none:
        return None
    raise tracing.TracingError(f"a traced function cannot take {kind}")
