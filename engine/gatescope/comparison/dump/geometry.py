"""The numbers of a run's lines, arranged as a trace file or a device would hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.checking.lines import SignalBlock, signal_blocks
from gatescope.errors import DataError
from gatescope.graph.program import calls_in
from gatescope.layers import Array, Tensor
from gatescope.run.experiment import Experiment
from gatescope.run.stream import CallSpan
from gatescope.run.variant import Variant
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress

MAX_LINES = 1 << 25
ABSENT = -1


@dataclass(frozen=True, eq=False)
class Geometry:
    """The line numbers of one layer or output.

    A grid is [batch, time] of line numbers, padded with `ABSENT`.
    """

    groups: Sequence[CallSpan]  # one for each group of the data

    @cached_property
    def lines(self) -> int:
        return sum(calls.lines for calls in self.groups)

    @cached_property
    def numbers(self) -> list[Array]:
        """For each group, [calls, rows, steps]."""
        ends = np.cumsum([calls.lines for calls in self.groups])
        parts = np.split(np.arange(self.lines, dtype=np.int32), ends[:-1])
        pairs = zip(parts, self.groups, strict=True)
        return [part.reshape(calls.count, calls.rows, calls.steps) for part, calls in pairs]

    @cached_property
    def grids(self) -> tuple[Array, ...]:
        """The trace file's grid, and that of the other state mode if it is another."""
        along_batch = _stacked([part.reshape(-1, part.shape[2]) for part in self.numbers])
        if all(calls.count == 1 for calls in self.groups):
            return (along_batch,)
        along_time = _stacked([b.swapaxes(0, 1).reshape(b.shape[1], -1) for b in self.numbers])
        return (along_time, along_batch) if self.groups[0].carried else (along_batch, along_time)

    @cached_property
    def batch_major(self) -> tuple[Array, ...]:
        """For each grid, its lines row after row."""
        return tuple(grid[grid != ABSENT] for grid in self.grids)

    @cached_property
    def time_major(self) -> tuple[Array, ...]:
        """For each grid where that is another order, its lines step after step."""
        return tuple(grid.T[grid.T != ABSENT] for grid in self.grids if min(grid.shape) > 1)

    @cached_property
    def time_major_calls(self) -> tuple[Array, ...]:
        """Step after step within each call, if that is yet another order."""
        if all(min(part.shape) == 1 for part in self.numbers):
            return ()
        return (np.concatenate([part.swapaxes(1, 2).ravel() for part in self.numbers]),)

    @cached_property
    def ends(self) -> tuple[tuple[Array, Array], ...]:
        """For each grid, where each row ends forward, and backward: at its last call's start."""
        starts = np.concatenate([part[:, :, 0].ravel() for part in self.numbers])
        lasts = (grid.max(axis=1) for grid in self.grids)
        return tuple((last, starts[np.searchsorted(starts, last, "right") - 1]) for last in lasts)


def positions_in(order: Array, lines: int) -> Array:
    """For each of a run's first `lines`, where it comes in `order`, or `ABSENT`."""
    order, positions = order.ravel(), np.full(lines, ABSENT, np.int32)
    places = np.flatnonzero((order != ABSENT) & (order < lines))
    positions[order[places]] = places
    return positions


@dataclass(frozen=True, eq=False)
class Slot:
    """One signal of a run."""

    key: str
    signal: str
    example: Tensor  # one line, for its width and format
    geometry: Geometry
    runner: LayerRunner | None  # None for an output of the model

    @property
    def width(self) -> int:
        return self.example.shape[-1]


def survey(experiment: Experiment, variant: Variant, progress: Progress) -> dict[str, Slot]:
    """Every signal by key, from one call of each shape. Those of varying width are left out."""
    seen: dict[object, dict[str, SignalBlock]] = {}
    groups: dict[str, list[CallSpan]] = {}
    for group in experiment.data.groups:
        shape = tuple(values.shape[1:] for values in group.values())
        if shape not in seen:
            call = {name: values[:1] for name, values in group.items()}
            single = experiment.on(replace(experiment.data, groups=[call], truth=None))
            seen[shape] = {
                p.owner: _first_line(p) for p in signal_blocks(single, variant, 0, progress)
            }
        for owner, block in seen[shape].items():
            groups.setdefault(owner, []).append(replace(block.calls, count=calls_in(group)))
    slots = {}
    for owner, block in next(iter(seen.values())).items():
        geometry = Geometry(groups[owner])
        if geometry.lines > MAX_LINES:
            raise DataError(
                f"{experiment.data.name}: {owner} has {geometry.lines:,} steps in all, and at "
                f"most {MAX_LINES:,} can be compared with outside values; give a shorter input"
            )
        for signal, line in block.signals.items():
            if all(other[owner].signals[signal].shape == line.shape for other in seen.values()):
                key = block.key(signal)
                slots[key] = Slot(key, signal, line, geometry, block.runner)
    return slots


def _first_line(block: SignalBlock) -> SignalBlock:
    """Without the rest of its values, which may be many."""
    lines = {name: tensor[0, 0] for name, tensor in block.signals.items()}
    copies = {name: replace(line, data=line.data.copy()) for name, line in lines.items()}
    return replace(block, signals=copies, feed=None)


def _stacked(parts: Sequence[Array]) -> Array:
    steps = max(part.shape[1] for part in parts)
    widths = [((0, 0), (0, steps - part.shape[1])) for part in parts]
    pairs = zip(parts, widths, strict=True)
    return np.concatenate([np.pad(part, width, constant_values=ABSENT) for part, width in pairs])
