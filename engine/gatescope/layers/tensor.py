"""Arrays that know which real numbers they stand for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def detached(value: Any) -> Any:
    """A PyTorch tensor becomes an array only on the CPU and apart from its gradient."""
    return value.detach().cpu() if hasattr(value, "detach") else value


def round_half_away(values: Array) -> Array:
    """Round as C's `round` does; NumPy's sends ties to the even neighbour."""
    whole = np.trunc(values)
    rounded: Array = whole + np.trunc(2 * (values - whole))
    return rounded


@dataclass(frozen=True, eq=False)
class _Codes:
    """The integer type that holds quantized values."""

    bits: int = field(default=8, kw_only=True)
    signed: bool = field(default=True, kw_only=True)

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest code."""
        lowest = -(1 << (self.bits - 1)) if self.signed else 0
        return lowest, lowest + (1 << self.bits) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        size = next(size for size in (1, 2, 4, 8) if self.bits <= 8 * size)
        return np.dtype(f"{'i' if self.signed else 'u'}{size}")

    def _encode(self, real: Array, scale: float | Array, zero_point: int | Array) -> Array:
        # The runtimes divide in float32, which decides ties; wide codes need more digits.
        work = np.float32 if self.bits <= 16 else np.float64
        lowest, highest = self.limits
        if self.bits > 53:
            highest = int(np.nextafter(float(highest), 0))
        with np.errstate(all="ignore"):
            steps = np.asarray(real.astype(work, copy=False) / np.asarray(scale, work))
            if not math.isfinite(np.vdot(steps, steps)):  # seldom, and much quicker to rule out
                steps = np.nan_to_num(steps)
            codes: Array = (round_half_away(steps) + zero_point).clip(lowest, highest)
        return codes.astype(self.dtype)


def _decode(codes: Array, scale: float | Array, zero_point: int | Array) -> Array:
    real: Array = codes.astype(np.float32)
    if not isinstance(zero_point, int) or zero_point:
        real -= np.asarray(zero_point, np.float32)
    real *= np.asarray(scale, np.float32)
    return real


@dataclass(frozen=True)
class Quantization(_Codes):
    """real = scale * (code - zero_point), with one scale for the whole tensor."""

    scale: float
    zero_point: int = 0

    def __post_init__(self) -> None:
        # Files store scales as float32, and the multipliers depend on that rounding.
        object.__setattr__(self, "scale", float(np.float32(self.scale)))
        object.__setattr__(self, "zero_point", int(self.zero_point))

    @classmethod
    def covering(cls, low: float, high: float, bits: int = 8) -> Self:
        """The converter's asymmetric format for a range, widened to include zero."""
        low, high = min(low, 0.0), max(high, 0.0)
        scale = (high - low) / ((1 << bits) - 1) if high - low > 1e-30 else 1.0 / (1 << (bits - 1))
        lowest = -(1 << (bits - 1))
        return cls(scale, int(round_half_away(np.asarray(lowest - low / scale))), bits=bits)

    @classmethod
    def symmetric(cls, peak: float, bits: int = 8) -> Self:
        """The converter's format for weights: `peak` gets the highest code."""
        return cls((peak if peak > 1e-30 else 1.0) / ((1 << (bits - 1)) - 1), bits=bits)

    @property
    def real_range(self) -> tuple[float, float]:
        lowest, highest = self.limits
        return self.scale * (lowest - self.zero_point), self.scale * (highest - self.zero_point)

    def with_sign(self, signed: bool) -> Self:
        """The same real values in signed or in unsigned codes."""
        shift = (self.signed - signed) << (self.bits - 1)
        return replace(self, zero_point=self.zero_point + shift, signed=signed)

    def quantize(self, real: Array) -> Array:
        return self._encode(real, self.scale, self.zero_point)

    def dequantize(self, codes: Array) -> Array:
        return _decode(codes, self.scale, self.zero_point)

    def rounded(self, real: Array) -> Array:
        """The nearest real values that have a code. Unlike with `quantize`, NaN stays NaN."""
        lowest, highest = (end - self.zero_point for end in self.limits)
        with np.errstate(all="ignore"):
            return round_half_away(np.clip(real / self.scale, lowest, highest)) * self.scale


@dataclass(frozen=True, eq=False)
class VaryingQuantization(_Codes):
    """Scales that differ by channel, direction or step; both arrays broadcast against the codes."""

    scale: Array
    zero_point: Array

    def quantize(self, real: Array) -> Array:
        return self._encode(real, self.scale, self.zero_point)

    def dequantize(self, codes: Array) -> Array:
        return _decode(codes, self.scale, self.zero_point)


AnyQuantization = Quantization | VaryingQuantization


@dataclass(frozen=True, eq=False)
class Tensor:
    """Weights, a signal or a state, in the dtype it is stored or computed in. Never mutated."""

    data: Array
    quantization: AnyQuantization | None = None
    name: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def real(self) -> Array:
        """The values as float32."""
        if self.quantization is None:
            return self.data.astype(np.float32, copy=False)
        return self.quantization.dequantize(self.data)

    def encoded(self, quantization: AnyQuantization | None) -> Array:
        """The values as codes of another format, or as float32 for None."""
        if quantization is None:
            return self.real
        if quantization == self.quantization:
            return self.data
        return quantization.quantize(self.real)

    def __getitem__(self, index: Any) -> "Tensor":
        return self._rearranged(lambda array: array[index])

    def reshaped(self, *shape: int) -> "Tensor":
        return self._rearranged(lambda array: array.reshape(shape))

    def swapped(self, first: int, second: int) -> "Tensor":
        return self._rearranged(lambda array: array.swapaxes(first, second))

    def _rearranged(self, move: Callable[[Array], Array]) -> "Tensor":
        """Move the values, and any varying scales with them."""
        quantization = self.quantization
        if isinstance(quantization, VaryingQuantization):
            quantization = replace(
                quantization,
                scale=move(np.broadcast_to(quantization.scale, self.shape)),
                zero_point=move(np.broadcast_to(quantization.zero_point, self.shape)),
            )
        return Tensor(move(self.data), quantization, self.name)


def concatenate(tensors: "list[Tensor]", axis: int) -> Tensor:
    """Join tensors of one dtype, keeping each part's scale."""
    first = tensors[0]
    if len(tensors) == 1:
        return first
    formats = [tensor.quantization for tensor in tensors if tensor.quantization is not None]
    if len(formats) < len(tensors) and formats:
        return Tensor(np.concatenate([tensor.real for tensor in tensors], axis))
    data = np.concatenate([tensor.data for tensor in tensors], axis)
    if all(other == first.quantization for other in formats):
        return Tensor(data, first.quantization)

    def joined(parts: list[Any]) -> Array:
        spread = [np.broadcast_to(p, t.shape) for p, t in zip(parts, tensors, strict=True)]
        whole = np.concatenate(spread, axis)
        for other in range(whole.ndim):
            one = whole.take([0], other)
            whole = one if (whole == one).all() else whole
        return whole

    scale = joined([np.asarray(part.scale, np.float32) for part in formats])
    zero_point = joined([np.asarray(part.zero_point, np.int32) for part in formats])
    bits, signed = formats[0].bits, formats[0].signed
    return Tensor(data, VaryingQuantization(scale, zero_point, bits=bits, signed=signed))
