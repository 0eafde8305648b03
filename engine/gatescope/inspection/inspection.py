"""Runs one step, and hands it to the walk that fits the plan's arithmetic."""

from dataclasses import replace

from gatescope.errors import DataError
from gatescope.inspection.armnn_qlstm import walk_armnn
from gatescope.inspection.floating import FloatWalk
from gatescope.inspection.integer import IntegerWalk
from gatescope.inspection.portable import PortableWalk
from gatescope.inspection.stage import RecordedStep, Stage
from gatescope.layers import GATES, Saturation, signals_of
from gatescope.layers.trace import Feed
from gatescope.run.saturation import flat_bounds
from gatescope.runtimes.floating import FloatPlan
from gatescope.runtimes.integer.armnn_qlstm import ArmnnPlan
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.layer_runner import LayerRunner, check_feed
from gatescope.runtimes.portable.plan import PortablePlan


def inspect_step(
    runner: LayerRunner, feed: Feed, row: int, unit: int, output: int | None = None
) -> list[Stage]:
    """Every stage of one unit, in the order computed. A masked step has none.

    `feed` holds one step and the state in which it is entered. `unit` counts forward units, then
    backward ones. The last stages are those of the same direction's output number `output`, by
    default the unit's own.
    """
    layer = runner.layer
    check_feed(layer, feed)
    if feed.steps != 1:
        raise DataError(f"the inspector takes one step, not {feed.steps}")
    if not (0 <= row < feed.batch and 0 <= unit < layer.units * len(layer.cells)):
        raise DataError(f"{layer.id} has no unit {unit} in row {row}")
    if feed.mask is not None and not feed.mask[row, 0]:
        return []
    direction, unit = divmod(unit, layer.units)
    cell, plan = layer.cells[direction], runner.plans[direction]
    if output is None or cell.projection is None:
        output = unit
    # Some runtimes' results depend on the other rows of the call.
    call_rows = feed.call_rows or feed.batch
    row, first = row % call_rows, row - row % call_rows
    call = feed.rows(first, first + call_rows)
    record, state = runner.trace(call).records[direction], runner.entering_state(call)[direction]
    source = call.aux if cell.reads_aux and call.aux else call.input
    x = source[row, 0].encoded(plan.input_format)
    aux = call.aux[row, 0].real if call.aux else None
    own_state = state[row : row + 1] if state else None
    shown = output if 0 <= output < cell.outputs else None
    recorded = RecordedStep(cell, x, aux, own_state, record, row, unit, shown)
    if isinstance(plan, IntegerPlan):
        IntegerWalk(recorded, plan).walk()
    elif isinstance(plan, ArmnnPlan):
        walk_armnn(recorded, plan)
    elif isinstance(plan, PortablePlan):
        PortableWalk(recorded, plan).walk()
    elif isinstance(plan, FloatPlan):
        FloatWalk(recorded, plan, is_hybrid=layer.precision == "hybrid").walk()
    else:  # the file's own operators, which show only their results
        for signal in signals_of(cell.kind)[1 : None if shown is not None else -1]:
            recorded.add_signal(signal, "run", "the file's own operators")
    return _with_flatness(recorded)


def _with_flatness(recorded: RecordedStep) -> list[Stage]:
    """Mark the gates, and the cell, that sit on a flat part of their activation."""
    stages = recorded.stages
    last = {stage.key: position for position, stage in enumerate(stages)}
    for signal in last.keys() & {"cell", *GATES[recorded.cell.kind]}:
        stage, (low, high) = stages[last[signal]], flat_bounds(recorded.cell, signal)
        if stage.value <= low or stage.value >= high:
            stages[last[signal]] = replace(stage, saturation=stage.saturation | Saturation.FLAT)
    return stages
