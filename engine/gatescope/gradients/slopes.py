"""The derivatives of a recorded run's steps, as the gradient kernel reads them.

They are taken at the values that the run recorded, so rounding passes straight through. A clip, a
clamp or a forced value has a slope of zero; a clamp anywhere in a gate's sum stops that whole sum.
"""

from dataclasses import dataclass

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.kernels import gradient as layout
from gatescope.kernels.floating.layout import PackedMatrix
from gatescope.layers import GATES, Array, Cell, Tensor, sum_of
from gatescope.layers.activation import TANH
from gatescope.layers.half_life import passes
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.layers.trace import Feed, Trace
from gatescope.recording.states import single_steps
from gatescope.runtimes.float_packing import float_matrix, padded
from gatescope.runtimes.floating import FloatPlan
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.layer_runner import LayerRunner


@dataclass(frozen=True, eq=False)
class Slopes:
    """One direction over one block, in the order in which it takes the steps."""

    planes: Array  # [batch, time, plane, width]
    flags: Array  # uint8 [batch, time]
    state_passes: Array  # bool [batch, time, units]


def computed_cell(runner: LayerRunner, direction: int) -> Cell:
    """The cell whose formula the runtime follows. Raises `UnsupportedError` if it follows none."""
    plan, cell = runner.plans[direction], runner.layer.cells[direction]
    departs = False
    if isinstance(plan, FloatPlan):
        cell, departs = plan.cell, plan.quirks.hidden_from_candidate
    elif isinstance(plan, IntegerPlan):
        departs = plan.recipe.input_gate_for_cell or cell.cell_activation != TANH
    if departs:
        raise UnsupportedError(
            f"{runner.layer.id}: this runtime does not apply the cell's activation as the model "
            "states it, and the gradient does not follow that defect"
        )
    return cell


def width_of(cell: Cell) -> int:
    return padded(max(cell.units, cell.outputs))


def _weighted_gates(cell: Cell) -> list[str]:
    return [name for name in GATES[cell.kind] if name in cell.gates]


def transposed(cell: Cell) -> layout.Transposed:
    """A direction that reads the auxiliary input takes nothing from the main one."""
    names, width, units = _weighted_gates(cell), width_of(cell), cell.units
    inputs = 0 if cell.reads_aux else cell.inputs
    joined = np.zeros((width + inputs, len(names), width), np.float32)
    second, peepholes = np.zeros((width, width), np.float32), np.zeros((len(names), width), "f4")
    for k, name in enumerate(names):
        gate = cell.gates[name]
        is_second = cell.kind == "gru" and name == "candidate"
        recurrent = second if is_second else joined[:, k]
        recurrent[: cell.outputs, :units] = gate.recurrent_weights.real.T
        joined[width:, k, :units] = gate.input_weights.real.T[:inputs]
        if gate.peephole is not None:
            peepholes[k, :units] = gate.peephole.real
    if cell.projection is not None:
        second[:units, : cell.outputs] = cell.projection.real.T

    def packed(matrix: Array) -> PackedMatrix:
        return float_matrix([Tensor(matrix.reshape(len(matrix), -1))], padded(len(matrix)))

    flags = cell.layer_norm, cell.projection is not None, bool(cell.reset_after)
    return layout.Transposed(packed(joined), packed(second), peepholes, units, *flags)


def slopes_of(runner: LayerRunner, direction: int, feed: Feed, trace: Trace) -> Slopes:
    """For a feed and the trace that the runner made of it."""
    steps = _RecordedSteps(runner, direction, feed, trace)
    cell = steps.cell
    with np.errstate(all="ignore"):
        found = {"lstm": _lstm, "gru": _gru, "rnn": _rnn}[cell.kind](steps)
    order = np.s_[:, ::-1] if cell.reverse else np.s_[:, :]
    planes = np.zeros((feed.batch, feed.steps, max(found) + 1, width_of(cell)), np.float32)
    for plane, values in found.items():
        planes[order][:, :, plane, : values.shape[2]] = values
    flags = np.full((feed.batch, feed.steps), layout.IS_REAL, np.uint8)
    if feed.mask is not None:
        flags *= feed.mask[order]
    if runner.forgets_state:
        taken = feed.steps_into_call(cell.reverse) + np.arange(feed.steps)
        flags[:, taken % (feed.call_steps or feed.steps) == 0] |= layout.IS_FRESH
    return Slopes(planes, flags, steps.passes("cell" if cell.kind == "lstm" else "output")[order])


class _RecordedSteps:
    """One direction's real values, each [batch, time, width] in input order."""

    def __init__(self, runner: LayerRunner, direction: int, feed: Feed, trace: Trace) -> None:
        self._runner, self._direction, self._feed, self._trace = runner, direction, feed, trace
        self.cell = computed_cell(runner, direction)

    def __getitem__(self, name: str) -> Array:
        signal = self._trace.signals[name]
        return signal[:, :, self._own(signal.shape[2])].real

    def passes(self, name: str) -> Array:
        free = passes(self._runner.layer, self._trace, name)
        return free[:, :, self._own(free.shape[2])]

    def slope(self, gate: str) -> Array:
        """Of a gate's value by its sum."""
        slope = self.cell.gates[gate].activation.derivative(self[sum_of(gate)])
        return np.where(self.passes(gate) & self.passes(sum_of(gate)), slope, 0)

    def given(self) -> dict[str, Array]:
        """What each step started from, as `NumpyCell` names it."""
        feed, cell = self._feed, self.cell
        states = single_steps(self._runner, feed, self._trace, 0, feed.steps).state
        state = states[self._direction] if states else None
        assert state is not None
        earlier = {"previous_output": state.output, "previous_cell": state.cell}
        found = {
            name: tensor.real.reshape(feed.steps, feed.batch, -1).swapaxes(0, 1)
            for name, tensor in earlier.items()
            if tensor is not None
        }
        x = feed.aux if cell.reads_aux and feed.aux else self._trace.signals["input"]
        return found | {"input": x.real} | ({"aux": feed.aux.real} if feed.aux else {})

    def _own(self, whole: int) -> slice:
        width = whole // len(self._runner.layer.cells)
        return slice(self._direction * width, (self._direction + 1) * width)


def _rnn(steps: _RecordedSteps) -> dict[int, Array]:
    return {layout.GATE_SLOPES: steps.slope("output")}


def _gru(steps: _RecordedSteps) -> dict[int, Array]:
    candidate, before = steps.cell.gates["candidate"], steps.given()["previous_output"]
    update, free = steps["update_gate"], steps.passes("output")
    reset_multiplies = before
    if steps.cell.reset_after:
        bias = 0 if candidate.recurrent_bias is None else candidate.recurrent_bias.real
        reset_multiplies = before @ candidate.recurrent_weights.real.T + bias
    by_gate = {
        "update_gate": (before - steps["candidate"]) * free,
        "reset_gate": reset_multiplies,
        "candidate": (1 - update) * free,
    }
    gates = (factor * steps.slope(name) for name, factor in by_gate.items())
    planes = {layout.KEPT: update * free, layout.RESET: steps["reset_gate"]}
    return planes | dict(enumerate(gates, layout.GATE_SLOPES))


def _lstm(steps: _RecordedSteps) -> dict[int, Array]:
    cell, given = steps.cell, steps.given() | {"cell": steps["cell"]}
    cell_free, hidden_free = steps.passes("cell"), steps.passes("hidden")
    by_gate = {
        "input_gate": steps["candidate"] * cell_free,
        "forget_gate": given["previous_cell"] * cell_free,
        "candidate": steps["input_gate"] * cell_free,
        "output_gate": cell.cell_activation(given["cell"]) * hidden_free,
    }
    for tied, source in (("input_gate", "forget_gate"), ("forget_gate", "input_gate")):
        if tied not in cell.gates:
            by_gate[source] -= by_gate.pop(tied) * steps.passes(tied)
    gates = {name: factor * steps.slope(name) for name, factor in by_gate.items()}
    normalized = []
    if cell.layer_norm:
        maths = NumpyCell(cell, np.float32)
        for name in gates:
            raw, gain = maths.raw_sum(name, given), cell.gates[name].norm_gain
            assert gain is not None
            deviation = np.sqrt(raw.var(2, keepdims=True) + cell.norm_epsilon)
            gates[name] *= gain.real / deviation
            normalized.append((raw - raw.mean(2, keepdims=True)) / deviation)
    squashing = cell.cell_activation.derivative(given["cell"])
    planes = {
        layout.KEPT: steps["forget_gate"] * cell_free,
        layout.OUTPUT_PASSES: steps.passes("output"),
        layout.HIDDEN_BY_CELL: steps["output_gate"] * squashing * hidden_free,
    }
    return planes | dict(enumerate([*gates.values(), *normalized], layout.GATE_SLOPES))
