"""Narrows a differing stage down to the operation within it, through the inspector."""

import numpy as np

from gatescope.checking.lines import SignalBlock
from gatescope.checking.results import FirstQuantity, SideValue
from gatescope.checking.tally import Index
from gatescope.checking.tolerance import allowed_error
from gatescope.inspection import Stage, by_key, inspect_step
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner


def first_operation(
    ours: SignalBlock, theirs: SignalBlock, signal: str, tolerance: float, index: Index
) -> FirstQuantity | None:
    """The operation at which two arithmetics part.

    None where the inspector sees no difference within this unit's own stages.
    """
    if signal == "input":
        return None
    sides = _stages(ours, signal, index), _stages(theirs, signal, index)
    others = by_key(sides[1])
    for key, stage in by_key(sides[0]).items():
        if key in others and _differ(stage, others[key], tolerance):
            steps = (tuple(s.operation for s in side if s.key == key) for side in sides)
            return FirstQuantity(key, _value(stage), _value(others[key]), *steps)
    return None


def _value(stage: Stage) -> SideValue:
    return SideValue(stage.value, stage.code)


def _differ(ours: Stage, theirs: Stage, tolerance: float) -> bool:
    code = max((stage.format.scale for stage in (ours, theirs) if stage.format), default=None)
    allowed = allowed_error(np.asarray(ours.value), code, tolerance)
    return bool(abs(ours.value - theirs.value) > allowed)


def _stages(block: SignalBlock, signal: str, index: Index) -> list[Stage]:
    runner, feed, (row, step, unit) = block.runner, block.feed, index
    if runner is None or feed is None:
        return []
    layer, output = runner.layer, None
    if signal == "output" and layer.cells[0].projection is not None:
        direction, output = divmod(unit, layer.cells[0].outputs)
        unit = direction * layer.units
    stages = inspect_step(runner, _one_step(runner, feed, step), row, unit, output)
    return [stage for stage in stages if stage.signal == signal]


def _one_step(runner: LayerRunner, feed: Feed, step: int) -> Feed:
    """The step, with the state in which each direction enters it."""
    states = list(feed.state or (None,) * len(runner.plans))
    for k, cell in enumerate(runner.layer.cells):
        start, stop = (step + 1, feed.steps) if cell.reverse else (0, step)
        if start < stop:
            states[k] = runner.trace(feed.between(start, stop, feed.state)).state[k]
    return feed.between(step, step + 1, tuple(states))
