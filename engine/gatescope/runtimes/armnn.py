"""Arm NN's reference backend, CpuRef. A sequence runs as one quantized call a step."""

from gatescope.layers import Cell, Layer, Plan
from gatescope.layers.activation import IDENTITY, RELU, RELU6, SIGMOID, TANH
from gatescope.runtimes import floating, fused
from gatescope.runtimes.integer import qlstm
from gatescope.runtimes.integer.armnn_qlstm import ArmnnPlan
from gatescope.runtimes.integer.recipe import formats_of

ACTIVATIONS = (IDENTITY, RELU, RELU6, TANH, SIGMOID)


def plan(layer: Layer, cell: Cell) -> Plan:
    if layer.precision in ("hybrid", "int16x8", "uint8"):
        raise fused.refusal(layer, "armnn", f"CpuRef has no {layer.precision} recurrent layer")
    if layer.precision == "int8":
        return _qlstm(layer, cell)
    if fused.runs_spelled_out(layer, cell, ACTIVATIONS if cell.kind == "lstm" else ()):
        return floating.plan(layer, cell)
    if problem := _float_problem(layer, cell):
        raise fused.refusal(layer, "armnn", problem)
    half = layer.precision == "float16"  # converted to float32 and back around the layer
    quirks = floating.Quirks(
        squares_variance=True,
        hidden_from_candidate=fused.activation_of(cell) == IDENTITY,
        half_signals=half,
        half_state=half and layer.origin.single_step,
    )
    return floating.plan(layer, cell, quirks)


def _float_problem(layer: Layer, cell: Cell) -> str | None:
    if cell.kind == "rnn":
        return "has no RNN layer"
    if fused.is_bidirectional_operator(layer):
        return "has no bidirectional layer"
    if (activation := fused.activation_of(cell)) not in ACTIVATIONS:
        return f"has no LSTM with the activation {activation}"
    if cell.projection is not None and cell.projection_bias is None:
        return "CpuRef adds a projection without a bias to uninitialised memory"
    return None


def _qlstm(layer: Layer, cell: Cell) -> Plan:
    fused.check_integer_lstm(layer, cell, "armnn")
    hidden, sum_scales = qlstm.scales(layer, cell, "armnn")
    state = formats_of(cell).state
    differs = hidden.scale != state.scale and hidden.zero_point != state.zero_point
    if differs and cell.projection is None:
        reason = "needs a QLSTM without projection to share its hidden scale or zero point"
        raise fused.refusal(layer, "armnn", f"{reason} with its output")
    return ArmnnPlan(cell, hidden, sum_scales)
