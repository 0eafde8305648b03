"""LiteRT's built-in kernels, as its Linux x86-64 build computes them."""

from dataclasses import replace

from gatescope.layers import Cell, Layer, Plan, Quantization, Tensor
from gatescope.layers.activation import IDENTITY
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.runtimes import floating, fused, hybrid
from gatescope.runtimes.fused import CELL_EXPONENTS, cell_exponent
from gatescope.runtimes.integer import scheme_8x8_16, scheme_uint8
from gatescope.runtimes.integer.multipliers import ZERO, power_of_two
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.integer.recipe import (
    Differences,
    GateRecipe,
    Recipe,
    formats_of,
    tflite_format,
    unchanged,
)

_SCRATCH_PADDING = 16
_SIMD_WIDTH = 16  # of the peephole product


def plan(layer: Layer, cell: Cell, differences: Differences = unchanged) -> Plan:
    if layer.precision == "int16x8":
        raise fused.refusal(layer, "litert", "has no int16x8 LSTM; TFLite Micro has")
    if layer.precision in ("int8", "uint8"):
        fused.check_integer_lstm(layer, cell, "litert")
        recipe = (_int8 if layer.precision == "int8" else _basic)(layer, cell)
        return IntegerPlan(cell, differences(layer, cell, recipe))
    is_fused = fused.is_fused(layer) and not fused.foreign_feature(cell)
    if is_fused and (problem := _float_problem(layer, cell)):
        raise fused.refusal(layer, "litert", problem)
    if layer.precision == "hybrid":
        return hybrid.plan(layer, _as_hybrid_reads(cell) if is_fused else cell)
    return floating.plan(layer, cell)


def _float_problem(layer: Layer, cell: Cell) -> str | None:
    origin, is_hybrid = layer.origin, layer.precision == "hybrid"
    if cell.kind == "lstm" and fused.activation_of(cell) == IDENTITY:
        return "reads stale buffers when a float LSTM's activation is NONE"
    if not is_hybrid and cell.outputs > _projection_room(layer, cell):
        return "overruns a scratch buffer in a float LSTM with this many more outputs than units"
    if fused.is_bidirectional_operator(layer):
        several_rows = (origin.batch or 1) > 1
        if cell.kind == "lstm" and origin.merged_outputs and several_rows and not origin.time_major:
            return "overruns the state of a batch-major bidirectional LSTM with merged outputs"
        if cell.kind == "rnn" and cell.reads_aux and not origin.time_major:
            return "feeds the main input to a batch-major RNN that should read the auxiliary one"
        if cell.kind == "rnn" and is_hybrid and origin.time_major:
            return "repeats the sequence in a time-major hybrid bidirectional RNN, and may crash"
    matrices = (tensor for _, role, tensor in cell.tensors() if role.endswith("weights"))
    if is_hybrid and any(tensor.data.min() == -128 for tensor in matrices if tensor.quantization):
        return "multiplies a hybrid weight of -128 wrongly on x86, depending on the processor"
    return None


def _projection_room(layer: Layer, cell: Cell) -> int:
    """How many outputs a row of the float LSTM's accumulation buffer holds."""
    origin = layer.origin
    is_unpadded = origin.single_step or (cell.reverse and fused.is_bidirectional_operator(layer))
    row = cell.units + (0 if is_unpadded else _SCRATCH_PADDING)
    # A batch-major sequence goes one row at a time, through a buffer made for all of them.
    return row if origin.single_step or origin.time_major else row * (origin.batch or 1)


def _as_hybrid_reads(cell: Cell) -> Cell:
    """The cell as the hybrid kernels see it: no zero points, and per-channel scales as zero."""

    def read(tensor: Tensor) -> Tensor:
        if tensor.quantization is None:
            return tensor
        return replace(tensor, quantization=Quantization(tflite_format(tensor).scale))

    gates = {
        name: replace(
            gate,
            input_weights=read(gate.input_weights),
            recurrent_weights=read(gate.recurrent_weights),
            aux_weights=gate.aux_weights and read(gate.aux_weights),
            peephole=gate.peephole and read(gate.peephole),
        )
        for name, gate in cell.gates.items()
    }
    return replace(cell, gates=gates, projection=cell.projection and read(cell.projection))


def _basic(layer: Layer, cell: Cell) -> Recipe:
    return replace(scheme_uint8.recipe(layer, cell, "litert"), recurrent_ties_up=True)


def _int8(layer: Layer, cell: Cell) -> Recipe:
    """The int8 LSTM, in which any activation counts as tanh."""
    formats, origin = formats_of(cell), layer.origin
    lacks_sums = cell.layer_norm and not formats.sums.keys() >= cell.gates.keys()
    if formats.hidden is None or formats.hidden.scale == 0 or lacks_sums:
        raise fused.refusal(layer, "litert", "needs an int8 LSTM's five intermediate tensors")
    if cell.peephole and cell.outputs > cell.units:
        reason = "overruns its buffers in an int8 LSTM with peepholes and more outputs than units"
        raise fused.refusal(layer, "litert", reason)
    exponent = cell_exponent(formats)
    unscaled = cell.layer_norm and any(each.scale == 0 for each in formats.sums.values())
    if unscaled and origin.single_step:
        raise fused.refusal(layer, "litert", "crashes on an intermediate tensor without a scale")
    if unscaled or exponent is None or (origin.single_step and exponent > -9):
        return _abandoned(cell)
    lacks_tanh = exponent not in CELL_EXPONENTS
    if (lacks_tanh and cell.cifg) or not -30 <= exponent <= 1:
        reason = f"has no tanh for a cell scale of 2^{exponent}, and reads stale memory instead"
        raise fused.refusal(layer, "litert", reason)
    sum_scales = {
        name: (formats.sums[name] if cell.layer_norm else GATE_SUM_FORMAT).scale
        for name in cell.gates
    }
    return replace(
        scheme_8x8_16.recipe(cell, formats, formats.hidden, sum_scales, exponent),
        input_gate_for_cell=lacks_tanh,
        loops_span_call=origin.time_major or origin.single_step,
        peephole_simd_width=_SIMD_WIDTH,
    )


def _abandoned(cell: Cell) -> Recipe:
    """A constant output: LiteRT's preparation fails unnoticed and leaves every multiplier zero."""
    formats = formats_of(cell)
    hidden = replace(formats.state, zero_point=0)
    sum_scales = dict.fromkeys(cell.gates, GATE_SUM_FORMAT.scale)
    intended = scheme_8x8_16.recipe(cell, formats, hidden, sum_scales, -15)
    gates = {
        name: GateRecipe(replace(gate.input, rescale=ZERO), replace(gate.recurrent, rescale=ZERO))
        for name, gate in intended.gates.items()
    }
    projection = intended.projection and replace(intended.projection, rescale=ZERO)
    return replace(
        intended, gates=gates, admit=power_of_two(30), hidden=ZERO, projection=projection
    )
