"""Dividing one array into the calls of one port."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.data.layout import Layout, describe
from gatescope.errors import DataError
from gatescope.layers import Array

SWAP_AXES = "if time is its first axis, swap the input's first two"


@dataclass(frozen=True, eq=False)
class PortCalls:
    groups: Sequence[Array]  # each [calls, *the port's shape]
    rows: int
    call_axis: bool = False


def _matches(found: Sequence[int], wanted: Sequence[int | None], but: int | None = None) -> bool:
    return len(found) == len(wanted) and all(
        size in (None, found[axis]) for axis, size in enumerate(wanted) if axis != but
    )


def _split(array: Array, axis: int, size: int) -> Array:
    """Cut an axis into calls of `size`."""
    shape = (*array.shape[:axis], -1, size, *array.shape[axis + 1 :])
    return np.moveaxis(array.reshape(shape), axis, 0)


def as_calls(array: Array, layout: Layout, split_rows: bool = True) -> PortCalls | None:
    """An array in the port's own shape, with an extra or longer leading axis; else None."""
    shape, batch = layout.port.shape, layout.batch_axis
    if array.size == 0:
        return None
    if array.ndim and _matches(array.shape[1:], shape):
        return PortCalls([array], 1 if batch is None else array.shape[1 + batch], call_axis=True)
    if _matches(array.shape, shape):
        if batch is None or shape[batch] is not None or not split_rows:
            return PortCalls([array[None]], 1 if batch is None else array.shape[batch])
        calls = _split(array, batch, 1)
        if layout.streaming and layout.steps is None and calls[0].size != layout.features:
            return PortCalls(list(calls[:, None]), 1)  # whole sequences: none continues another
        return PortCalls([calls], 1)
    for axis in (0, batch or 0):
        size = shape[axis] if _matches(array.shape, shape, but=axis) else None
        if size and array.shape[axis] % size == 0:
            rows = layout.rows if batch in (None, axis) else array.shape[batch or 0]
            return PortCalls([_split(array, axis, size)], rows)
    return None


def as_sequences(array: Array, layout: Layout) -> Array:
    """The array as [sequences, time, features], where its last axes are the port's features."""
    features = layout.features or (array.shape[-1] if array.ndim else 1)
    if layout.time_axis is not None and _matches(array.shape, layout.port.shape, layout.batch_axis):
        axes = [axis for axis in (layout.batch_axis, layout.time_axis) if axis is not None]
        moved = np.moveaxis(array, axes, range(len(axes)))
        return moved.reshape(-1, array.shape[layout.time_axis], features)
    for step in ((features,), layout.step_shape, layout.port.shape):
        split = array.ndim - len(step)
        if 0 <= split <= 2 and array.shape[split:] == step and _step_size(step) == features:
            return array.reshape(-1, array.shape[split - 1] if split else 1, features)
    hint = ""
    if array.ndim in (2, 3) and array.shape[-2] == features:
        hint = "; if its last axis is time, use --transpose"
    raise DataError(
        f"the shape is {describe(array.shape)}, but input '{layout.port.name}' takes "
        f"{layout.expected}{hint}"
    )


def _step_size(step: Sequence[int | None]) -> int:
    return int(np.prod([size or 0 for size in step]))


def sequence_calls(blocks: Sequence[Array], layout: Layout) -> PortCalls:
    """Calls for blocks of [sequences, time, features]; blocks may differ in length."""
    rows = layout.rows
    groups: list[Array] = []
    for block in blocks:
        count, time, features = block.shape
        if count % rows:
            raise DataError(
                f"input '{layout.port.name}' takes {rows} sequences a call "
                f"({describe(layout.port.shape)}), but there are {count} of {time} steps; "
                f"give a multiple of {rows}"
            )
        steps = layout.steps or time
        if time % steps or (time != steps and not layout.streaming):
            advice = f"{SWAP_AXES}, or else " * (count == steps > 1) + "use --window or --pad"
            raise DataError(
                f"a sequence has {time} steps, but input '{layout.port.name}' takes {steps} a "
                f"call ({describe(layout.port.shape)}); {advice}"
            )
        batches = block.reshape(-1, rows, time // steps, steps, features).swapaxes(1, 2)
        if layout.streaming:
            groups.extend(map(layout.place, batches))
        else:
            groups.append(layout.place(batches[:, 0]))
    return PortCalls(groups, rows, call_axis=layout.streaming and layout.steps is not None)
