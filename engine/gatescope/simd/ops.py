"""Portable SIMD primitives. LLVM maps any number of lanes onto the processor's registers.

Wherever a vector is expected, a scalar stands for itself in every lane.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, codegen, config

from gatescope.simd.tracing import (
    BOOL,
    Index,
    Memory,
    Operand,
    Vector,
    emitter,
    llvm_type,
    matched,
    spread,
)

_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
_X86 = binding.get_process_triple().startswith("x86")

#: 32-bit lanes in one register, and how many such registers there are.
LANES = 16 if "+avx512bw" in _FEATURES else 8 if "+avx2" in _FEATURES else 4
REGISTERS = 16 if _X86 and LANES < 16 else 32
_FUSES = "+fma" in _FEATURES or not _X86


def _call(name: str, result: Any, *operands: Vector) -> Any:
    """Call the LLVM intrinsic that is overloaded on the last operand's type."""
    builder, last = emitter().builder, operands[-1]
    element = f"{'f' if last.dtype.kind == 'f' else 'i'}{8 * last.dtype.itemsize}"
    suffix = f"v{last.lanes}{element}" if last.lanes else element
    signature = ir.FunctionType(result, [operand.value.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, [operand.value for operand in operands])


def _lanewise(name: str, *operands: Operand) -> Vector:
    vectors = matched(*operands)
    return vectors[0].like(_call(name, vectors[0].value.type, *vectors))


def load(array: Memory, index: Index, lanes: int) -> Vector:
    """Consecutive elements, from a flat index or one index for each axis."""
    loaded = emitter().builder.load(array.pointer(index, lanes), align=array.dtype.itemsize)
    return Vector(loaded, array.dtype, lanes)


def store(array: Memory, index: Index, vector: Vector) -> None:
    """Write the lanes, converted to the array's dtype."""
    value = vector.astype(array.dtype).value
    emitter().builder.store(value, array.pointer(index, vector.lanes), align=array.dtype.itemsize)


def stream(array: Memory, index: Index, vector: Vector) -> None:
    """Write past the caches, to an address aligned to the vector's size."""
    builder, address = emitter().builder, array.pointer(index, vector.lanes, aligned=True)
    written = builder.store(vector.value, address, align=vector.lanes * vector.dtype.itemsize)
    written.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


def gather(table: Memory, indices: Vector) -> Vector:
    """Each lane's entry of a table."""
    builder, result = emitter().builder, spread(0, table.dtype, indices.lanes)
    for k in range(indices.lanes):
        entry = table[lane(indices, k)].value
        result = result.like(builder.insert_element(result.value, entry, ir.IntType(32)(k)))
    return result


def broadcast(value: Operand, dtype: Any, lanes: int) -> Vector:
    return spread(value, dtype, lanes)


def constants(values: Sequence[int], dtype: Any) -> Memory:
    """A table that is part of the code, so that LLVM folds what it reads at a constant index."""
    builder, kind = emitter().builder, ir.ArrayType(llvm_type(np.dtype(dtype)), len(values))
    name = builder.module.get_unique_name("table")
    table = cgutils.global_constant(builder.module, name, kind([int(each) for each in values]))
    data, size = cgutils.gep_inbounds(builder, table, 0, 0), spread(len(values), np.int64, 0)
    return Memory(data, np.dtype(dtype), (size,), (1,), (data, size.value))


def lane_numbers(dtype: Any, lanes: int) -> Vector:
    return Vector(llvm_type(np.dtype(dtype), lanes)(list(range(lanes))), np.dtype(dtype), lanes)


def lane(vector: Vector, number: Operand) -> Vector:
    position = spread(number, np.int32, 0).value
    return Vector(emitter().builder.extract_element(vector.value, position), vector.dtype, 0)


def shuffle(first: Vector, second: Vector, order: Sequence[int]) -> Vector:
    """Pick from the lanes of two vectors, numbered end to end."""
    mask = ir.VectorType(ir.IntType(32), len(order))(list(order))
    picked = emitter().builder.shuffle_vector(first.value, second.value, mask)
    return Vector(picked, first.dtype, len(order))


def reinterpret(vector: Vector, dtype: Any) -> Vector:
    """The same bits as lanes of another dtype."""
    target = np.dtype(dtype)
    lanes = vector.lanes * vector.dtype.itemsize // target.itemsize
    return Vector(emitter().builder.bitcast(vector.value, llvm_type(target, lanes)), target, lanes)


def select(mask: Vector, if_true: Operand, if_false: Operand) -> Vector:
    first, second = matched(if_true, if_false)
    if mask.lanes:
        first, second = (spread(each, first.dtype, mask.lanes) for each in (first, second))
    return first.like(emitter().builder.select(mask.value, first.value, second.value))


def either(condition: Vector, if_true: Memory, if_false: Memory) -> Memory:
    """One of two views that are laid out alike."""
    choose = partial(emitter().builder.select, condition.value)
    start, size = map(choose, if_true.whole, if_false.whole)
    data = choose(if_true.data, if_false.data)
    return Memory(data, if_true.dtype, if_true.shape, if_true.strides, (start, size))


def minimum(vector: Vector, bound: Operand) -> Vector:
    """The lesser. NaN in `vector` stays NaN, here and in `maximum` and `clamp`."""
    return select(vector > bound, bound, vector)


def maximum(vector: Vector, bound: Operand) -> Vector:
    return select(vector < bound, bound, vector)


def clamp(vector: Vector, low: Operand, high: Operand) -> Vector:
    return minimum(maximum(vector, low), high)


def absolute(vector: Vector) -> Vector:
    if vector.dtype.kind == "f":
        return _lanewise("fabs", vector)
    return select(vector < 0, -vector, vector)


def copy_sign(magnitude: Operand, sign: Vector) -> Vector:
    return _lanewise("copysign", magnitude, sign)


def fma(a: Operand, b: Operand, c: Operand) -> Vector:
    """a * b + c, rounded once where the processor can. Plain operators are never fused."""
    x, y, z = matched(a, b, c)
    return _lanewise("fma", x, y, z) if _FUSES else x * y + z


def sqrt(vector: Vector) -> Vector:
    return _lanewise("sqrt", vector)


def library_exp(vector: Vector) -> Vector:
    """The C library's exp or expf, lane by lane."""
    return _lanewise("exp", vector)


def library_tanh(vector: Vector) -> Vector:
    """The C library's tanh or tanhf, lane by lane."""
    return _lanewise("tanh", vector)


def floor(vector: Vector) -> Vector:
    return _lanewise("floor", vector)


def round_away(vector: Vector) -> Vector:
    """To the nearest whole number, ties away from zero."""
    return _lanewise("round", vector)


def round_even(vector: Vector) -> Vector:
    """To the nearest whole number, ties to the even one."""
    return _lanewise("rint", vector)


def pair_products(a: Vector, b: Vector) -> Vector:
    """int32 lane k is a[2k] * b[2k] + a[2k+1] * b[2k+1], for 8- or 16-bit lanes (x86's pmaddwd)."""
    products = a.astype(np.int32) * b.astype(np.int32)
    even, odd = (shuffle(products, products, range(k, a.lanes, 2)) for k in (0, 1))
    return even + odd


def total(vector: Vector) -> Vector:
    return _reduced(vector, Vector.__add__)


def largest(vector: Vector) -> Vector:
    return _reduced(vector, maximum)


def _reduced(vector: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
    """Combine halves until one lane is left. The number of lanes is a power of two."""
    while vector.lanes > 1:
        half = vector.lanes // 2
        lower, upper = (shuffle(vector, vector, range(k, k + half)) for k in (0, half))
        vector = combine(lower, upper)
    return lane(vector, 0)


def any_lane(mask: Vector) -> Vector:
    builder, bits = emitter().builder, ir.IntType(mask.lanes)
    return Vector(builder.icmp_unsigned("!=", builder.bitcast(mask.value, bits), bits(0)), BOOL, 0)
