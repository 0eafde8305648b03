"""Finds the batch and time axes of a model's inputs and outputs by watching what changes what.

The layers are replaced by a cheap stand-in, so opening a model compiles no kernel.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.errors import DataError, HostError
from gatescope.formats.onnx.file import OnnxFile
from gatescope.graph.program import Port, Segment, Values
from gatescope.graph.site import Site, stand_in
from gatescope.host.onnx_examples import first_working
from gatescope.layers import Array
from gatescope.loading.onnx.branches import unguarded

#: Changes below this share of the largest are rounding. Dynamic quantization leaks more between
#: rows, through their shared scale, though the rows are still separate sequences.
TOLERANCE, QUANTIZED_TOLERANCE = 1e-4, 0.25


@dataclass(frozen=True, eq=False)
class Observation:
    """One call."""

    outputs: dict[str, Array]
    feeds: list[Array]  # each layer's input, [rows, time, features]


class AxisFinder:
    """Runs a model on made-up input. Raises `HostError` or `DataError` if it runs on none."""

    def __init__(self, file: OnnxFile, steps: Sequence[Segment | Site]) -> None:
        self._file, self._steps = file, steps
        sites = [step for step in steps if isinstance(step, Site)]
        widths = [site.cut.layer.inputs for site in sites[:1]]
        self.inputs, self.base = first_working(file, self._observe, widths)
        self._shares_scales = any(o.name.startswith("DynamicQuantize") for o in file.main.operators)
        self._tolerance = QUANTIZED_TOLERANCE if self._shares_scales else TOLERANCE

    def ports(
        self, fed_back: Collection[str], layers: Sequence[int]
    ) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
        """The inputs but those `fed_back`, and the outputs. Time is what `layers` step along."""
        inputs = []
        output_axes: dict[str, int] = {}
        for port in self._file.inputs:
            if port.name not in fed_back:
                found, axes = self._examine(port, layers)
                inputs.append(found)
                output_axes = axes | output_axes
        main = min(inputs, key=lambda port: port.time_axis is None, default=None)
        outputs = [self._output(p, output_axes.get(p.name), main) for p in self._file.outputs]
        return tuple(inputs), tuple(outputs)

    def _observe(self, inputs: Values) -> Observation:
        values = {name: array[None] for name, array in inputs.items()}
        feeds = {}
        for step in self._steps:
            if isinstance(step, Segment):
                values |= replace(step, runnable=unguarded(step.runnable)).run(values, 1, None)
            else:
                feed = step.feed(values, 1)
                feeds[step.layer] = feed.input.real
                values |= step.publish(stand_in(step.cut.layer, feed), values, 1)
        outputs = {port.name: values[port.name][0, ...] for port in self._file.outputs}
        return Observation(outputs, [feeds[layer] for layer in sorted(feeds)])

    def _disturbed(self, port: Port, axis: int) -> tuple[Observation, Observation] | None:
        """The call with either half of an input changed, unless the model then fails."""
        is_real = port.dtype.kind == "f" and port.indices is None
        rng = np.random.default_rng(1)
        observations = []
        for half in range(2):
            array = self.inputs[port.name].copy()
            piece = np.array_split(array, 2, axis)[half]
            piece[...] = rng.uniform(0.1, 1.0, piece.shape) if is_real else 0
            try:
                observations.append(self._observe(self.inputs | {port.name: array}))
            except (HostError, DataError):
                return None
        return observations[0], observations[1]

    def _examine(self, port: Port, layers: Sequence[int]) -> tuple[Port, dict[str, int]]:
        """An input with its axes, and the axis of each output that its rows map to."""
        shape = self.inputs[port.name].shape
        halves = {
            axis: pair
            for axis, size in enumerate(shape)
            if size > 1 and (pair := self._disturbed(port, axis))
        }
        distances = {axis: self._steps_apart(*pair, layers) for axis, pair in halves.items()}
        time = max(distances, key=distances.__getitem__) if any(distances.values()) else None
        batch, output_axes = None, {}
        for axis, pair in halves.items():
            if axis != time and (output_axes := self._rows_apart(*pair, shape[axis])):
                batch = axis
                break
        feed = self.base.feeds[layers[0]].shape
        if time is None and feed[1] > 1 and len(shape) > 2:  # something mixes all the steps
            time = _first_axis(shape, feed[1], batch)
        # An axis of one entry cannot be halved, so the usual order decides.
        if batch is None:
            batch = _first_axis(shape[:-1], 1, time)
        if time is None and feed[1] == 1:
            time = _first_axis(shape[:-1], 1, batch)
        fixed = _fixed_width(port, shape, feed, (batch, time))
        if self._shares_scales and batch is not None and port.shape[batch] is None:
            batch = None  # a free batch axis would be cut into calls, which changes the scales
        return replace(port, shape=fixed, batch_axis=batch, time_axis=time), output_axes

    def _steps_apart(self, first: Observation, last: Observation, layers: Sequence[int]) -> float:
        """How far apart in time two disturbances show, in the first layer that they reach."""
        for k in layers:
            one, other = (self._changed(self.base.feeds[k], o.feeds[k], 1) for o in (first, last))
            if one.any() and other.any():
                return abs(float(np.flatnonzero(one).mean() - np.flatnonzero(other).mean()))
        return 0.0

    def _rows_apart(self, first: Observation, last: Observation, rows: int) -> dict[str, int]:
        """Each output's axis of independent rows; empty unless all have one."""
        for base, *feeds in zip(self.base.feeds, first.feeds, last.feeds, strict=True):
            one, other = (self._changed(base, feed, 0) for feed in feeds)
            if len(base) % rows or (one & other).any():
                return {}
        middle = (rows + 1) // 2
        axes = {}
        for name, base in self.base.outputs.items():
            separate = (
                axis
                for axis, size in enumerate(base.shape)
                if size == rows
                and not self._changed(base, first.outputs[name], axis)[middle:].any()
                and not self._changed(base, last.outputs[name], axis)[:middle].any()
            )
            if (axis := next(separate, None)) is None:
                return {}
            axes[name] = axis
        return axes

    def _changed(self, before: Array, after: Array, axis: int) -> Array:
        """Which positions along an axis differ."""
        if before.shape != after.shape:
            return np.ones(before.shape[axis], bool)
        with np.errstate(all="ignore"):
            difference = np.nan_to_num(np.abs(after.astype(np.float64) - before))
        others = tuple(other for other in range(before.ndim) if other != axis)
        largest = difference.max(others, initial=0.0)
        changed: Array = largest > self._tolerance * largest.max(initial=0.0)
        return changed

    def _output(self, port: Port, batch: int | None, main: Port | None) -> Port:
        array = self.base.outputs[port.name]
        shape = port.shape if len(port.shape) == array.ndim else (None,) * array.ndim
        time = None
        if main is not None:
            given = self.inputs[main.name].shape
            if batch is None and main.batch_axis is not None and given[main.batch_axis] == 1:
                batch = _first_axis(array.shape, 1, None)
            if main.time_axis is not None and array.ndim > 2:
                time = _first_axis(array.shape[:-1], given[main.time_axis], batch)
        port = replace(port, shape=shape, dtype=array.dtype, batch_axis=batch, time_axis=time)
        return replace(port, seen_shape=self._steady_sizes(port, main))

    def _steady_sizes(self, port: Port, main: Port | None) -> tuple[int | None, ...]:
        """An output's sizes, but for those that change when the input is twice as long."""
        sizes = self.base.outputs[port.name].shape
        if None not in port.shape[1:] or main is None or main.time_axis is None:
            return ()
        if main.shape[main.time_axis] is not None:
            return sizes
        longer = self.inputs[main.name].repeat(2, main.time_axis)
        try:
            others = self._observe(self.inputs | {main.name: longer}).outputs[port.name].shape
        except (HostError, DataError):
            return ()
        return tuple(a if a == b else None for a, b in zip(sizes, others, strict=False))


def _first_axis(shape: Sequence[int], size: int, taken: int | None) -> int | None:
    return next((axis for axis, own in enumerate(shape) if own == size and axis != taken), None)


def _fixed_width(
    port: Port, shape: tuple[int, ...], feed: tuple[int, ...], axes: tuple[int | None, int | None]
) -> tuple[int | None, ...]:
    """A free feature axis is not free if it goes straight into the first layer."""
    if len(shape) == 3 and set(axes) == {0, 1} and shape[2] == feed[2]:
        return (*port.shape[:2], shape[2])
    return port.shape
