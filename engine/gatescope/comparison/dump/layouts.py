"""The orders in which a dump's values may lie on the lines of one signal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gatescope.checking.lines import directions
from gatescope.comparison.dump.entry import DumpEntry
from gatescope.comparison.dump.geometry import ABSENT, Geometry, Slot
from gatescope.comparison.dump.options import Layout
from gatescope.layers import Array
from gatescope.util.text import counted


@dataclass(frozen=True, eq=False)
class Arrangement:
    """One order in which an entry's values may lie."""

    layout: Layout
    lines: Array  # the values, as [lines, width]
    #: The run's line for each of them, and perhaps for more. Final states have one a direction.
    orders: tuple[Array, ...]
    is_shaped: bool  # the file's own axes suggest it
    remark: str = ""

    @property
    def is_whole(self) -> bool:
        return len(self.lines) == self.orders[0].size


def arrangements(
    entry: DumpEntry, values: Array, slot: Slot, batch_axis: int | None
) -> Iterator[Arrangement]:
    """The arrangements that fit by size, the likeliest first.

    `values` are the entry's, in some type.
    """
    width = slot.width
    if entry.places is not None and (entry.present is not None or values.shape[1] == width):
        yield from _numbered(entry.places, values, slot)
    if values.size % width or entry.present is not None:
        return
    lines, geometry = values.reshape(-1, width), slot.geometry
    is_flat = sum(size > 1 for size in values.shape) < 2
    is_shaped = is_flat or values.shape[-1] == width
    if batch_axis and values.ndim > batch_axis:
        by_call = _calls_first(values, batch_axis, geometry)
        yield from _prefix(
            "batch-major", by_call.reshape(-1, width), np.arange(geometry.lines), True
        )
    if values.ndim == 3 and values.shape[2] == width:
        yield from _boxed(values, geometry)
    yield from _flat(lines, geometry, is_shaped)
    if slot.runner and slot.signal in ("output", "cell"):
        yield from _final_states(lines, slot, is_shaped)
    if values.ndim > 1 and values.shape[-2] == width > 1 and values.shape[-1] > 1:
        swapped = values.swapaxes(-1, -2).reshape(-1, width)
        yield from _prefix("unit-major", swapped, geometry.batch_major[0], True)


def _prefix(
    layout: Layout, lines: Array, order: Array, is_shaped: bool, remark: str = ""
) -> Iterator[Arrangement]:
    if len(lines) <= order.size:
        yield Arrangement(layout, lines, (order,), is_shaped, remark)


def _calls_first(values: Array, axis: int, geometry: Geometry) -> Array:
    """A trace file joins an output's calls along its batch axis."""
    calls = sum(group.count for group in geometry.groups)
    if values.shape[axis] % calls:
        return values
    return np.stack(np.split(values, calls, axis))


def _boxed(values: Array, geometry: Geometry) -> Iterator[Arrangement]:
    """[batch, time, unit] or [time, batch, unit], perhaps of the first steps or sequences only."""
    first, second, width = values.shape
    turns: tuple[tuple[Layout, bool], ...] = (("batch-major", False), ("time-major", True))
    for layout, is_turned in turns:
        for grid in geometry.grids:
            box = (grid.T if is_turned else grid)[:first, :second]
            if box.shape == (first, second):
                yield from _prefix(layout, values.reshape(-1, width), box, True)


def _flat(lines: Array, geometry: Geometry, is_shaped: bool) -> Iterator[Arrangement]:
    for order in geometry.batch_major:
        yield from _prefix("batch-major", lines, order, is_shaped)
    for order in geometry.time_major:
        yield from _prefix("time-major", lines, order, is_shaped)
    for order in geometry.time_major_calls:
        yield from _prefix("time-major", lines, order, is_shaped, "call after call")
    for grid in geometry.grids:
        steps, rest = divmod(len(lines), len(grid))
        if len(grid) > 1 and not rest and steps < grid.shape[1]:
            remark = f"the first {counted(steps, 'step')} of each sequence"
            yield from _prefix("batch-major", lines, grid[:, :steps], is_shaped, remark)


def _final_states(lines: Array, slot: Slot, is_shaped: bool) -> Iterator[Arrangement]:
    backward = [back for _, back in directions(slot.runner, slot.signal, slot.width)]
    for ends in slot.geometry.ends:
        if len(lines) <= len(ends[0]):
            yield Arrangement("last-step", lines, tuple(ends[back] for back in backward), is_shaped)


def _numbered(places: Array, values: Array, slot: Slot) -> Iterator[Arrangement]:
    """The file numbers its steps, from 0 or from 1, and its sequences likewise."""
    if values.shape[1] > slot.width:
        return
    lines = np.pad(values, ((0, 0), (0, slot.width - values.shape[1])))
    for origin in ((0, 0), (0, 1), (1, 1), (1, 0)):
        sequences, steps = (places - origin).T
        remark = "numbered from 1" if any(origin) else ""
        for grid in slot.geometry.grids:
            is_inside = sequences.max() < grid.shape[0] and steps.max() < grid.shape[1]
            if is_inside and min(sequences.min(), steps.min()) >= 0:
                order = grid[sequences, steps]
                if order.min() > ABSENT and len(np.unique(order)) == len(order):
                    yield Arrangement("batch-major", lines, (order,), True, remark)
