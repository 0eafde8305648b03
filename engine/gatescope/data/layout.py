"""A model's input seen as sequences of steps of features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.graph.program import Port
from gatescope.layers import Array, Tensor


def describe(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"


def main_port(model: Model) -> Port:
    """The input that carries the signal: the first that steps through time or must be given."""
    ports = model.graph.inputs
    if not ports:
        raise DataError("the model has no input")
    return min(ports, key=lambda port: (port.default is not None, port.time_axis is None))


@dataclass(frozen=True)
class Layout:
    """Which of a port's axes are rows and time. All others together are a step's features."""

    port: Port
    batch_axis: int | None
    time_axis: int | None  # None where a call is one step
    streaming: bool

    @classmethod
    def of(cls, model: Model, port: Port | None = None) -> "Layout":
        port = port or main_port(model)
        shape, batch, time = port.shape, port.batch_axis, port.time_axis
        leads = len(shape) > 1 and time != 0
        if batch is None and leads and shape[0] in (1, model.layers[0].origin.batch or 1):
            batch = 0
        if time is None and not model.graph.streaming:
            first = int(len(shape) > 2 and shape[0] is None)
            time = next((axis for axis in range(first, len(shape)) if axis != batch), None)
        return cls(port, batch, time, model.graph.streaming)

    @property
    def rows(self) -> int:
        """Sequences in one call, unless the data brings calls of its own."""
        return 1 if self.batch_axis is None else self.port.shape[self.batch_axis] or 1

    @property
    def steps(self) -> int | None:
        """Steps in one call; None where any number goes."""
        return 1 if self.time_axis is None else self.port.shape[self.time_axis]

    @property
    def length(self) -> int | None:
        """Steps in one sequence; None where any number goes."""
        return None if self.streaming else self.steps

    @property
    def _feature_axes(self) -> list[int]:
        axes = range(len(self.port.shape))
        return [axis for axis in axes if axis not in (self.batch_axis, self.time_axis)]

    @property
    def features(self) -> int | None:
        """Values in one step; None where any number goes."""
        sizes = [self.port.shape[axis] for axis in self._feature_axes]
        if sizes and sizes[-1] is None:
            return None
        return math.prod(size or 1 for size in sizes)

    @property
    def step_shape(self) -> tuple[int, ...]:
        """The fixed feature axes that hold more than one value."""
        sizes = (self.port.shape[axis] or 1 for axis in self._feature_axes)
        return tuple(size for size in sizes if size > 1)

    @property
    def expected(self) -> str:
        """What the port takes, in words for a message."""
        steps = "any number of steps" if self.length is None else f"{self.length} steps"
        features = f"{self.features or 'any number of'} feature{'s' * (self.features != 1)}"
        return f"{describe(self.port.shape)} ({steps} of {features})"

    def pooled_axes(self, rank: int) -> tuple[int, ...]:
        """The axes of calls, rows and time, in an array that ends in the port's axes."""
        extra = rank - len(self.port.shape)
        features = [axis for axis in self._feature_axes if self.port.shape[axis] != 1]
        return tuple(axis for axis in range(rank) if axis - extra not in features)

    def steps_of(self, calls: Array, row: int = 0) -> Array:
        """One row of [calls, *the port's shape], as [steps, features]."""
        if self.batch_axis is not None:
            calls = calls.take([row], 1 + self.batch_axis)
        if self.time_axis is None:
            return calls.reshape(len(calls), -1)
        calls = np.moveaxis(calls, 1 + self.time_axis, 1)
        return calls.reshape(len(calls) * calls.shape[1], -1)

    def real_steps(self, calls: Array, row: int = 0) -> Array:
        """As `steps_of`, with codes as the real values that they stand for."""
        given = self.steps_of(np.asarray(calls), row)
        return Tensor(given, self.port.quantization if given.dtype.kind in "iu" else None).real

    def place(self, x: Array) -> Array:
        """[calls, rows, steps, features] as [calls, *the port's shape]."""
        sizes = [self.port.shape[axis] or 1 for axis in self._feature_axes]
        if self.features is None:
            sizes[-1] = -1
        own = {self.batch_axis: x.shape[1]} | {self.time_axis: x.shape[2]}
        leading = {axis: size for axis, size in own.items() if axis is not None}
        x = x.reshape(len(x), *leading.values(), *sizes)
        order = [*leading, *self._feature_axes]
        return x.transpose(0, *(1 + np.argsort(order)))
