"""The plan for Arm NN CpuRef's QLstm."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.kernels.integer import armnn_qlstm as lstm
from gatescope.kernels.integer.layout import OUTPUT, CodeBuffers
from gatescope.layers import Array, Cell, Quantization, State, Tensor
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.layers.signals import SIGNAL_NUMBERS
from gatescope.runtimes.integer.buffers import GATE_NUMBERS, CodePlan
from gatescope.runtimes.integer.recipe import formats_of, tflite_format

_NORM_FACTOR = np.float32(1024)


class ArmnnPlan(CodePlan):
    """An LSTM cell in Arm NN's arithmetic, which rounds after every term.

    Gates have the cell's scale. Without layer norm, sums keep their intermediate scales.
    """

    def __init__(self, cell: Cell, hidden: Quantization, sum_scales: Mapping[str, float]) -> None:
        tied = sum_scales["forget_gate"]
        raw = {name: Quantization(sum_scales.get(name, tied), bits=16) for name in GATE_NUMBERS}
        sums = dict.fromkeys(raw, GATE_SUM_FORMAT) if cell.layer_norm else raw
        super().__init__(cell, sums, Quantization(formats_of(cell).cell.scale, bits=16), hidden)
        #: The format of each row of the kernel's `WorkRows`.
        self.row_formats = self._row_formats(raw)
        grids = [(each.scale, each.zero_point, *each.limits) for each in self.row_formats]
        self._grids = np.array(grids, np.float32)
        self._weights = _weights(cell, self.forced_codes())

    def fill(self, x: Array, buffers: CodeBuffers, call_rows: int) -> None:
        self._fill(x, buffers)

    def last_step(self, x: Array, state: State | None) -> lstm.WorkRows:
        """Every rounded value of the last row's last step."""
        return self._fill(x, self.entered(x, state).buffers)

    def _fill(self, x: Array, buffers: CodeBuffers) -> lstm.WorkRows:
        shape = (lstm.ROWS, self.width)
        work = lstm.WorkRows(np.zeros(shape, np.float32), np.zeros(shape, np.uint32), self._grids)
        if not lstm.run(self.input_format.dequantize(x), buffers, work, self._weights):
            raise UnsupportedError(
                "Arm NN's layer norm takes the root of a negative variance on this input, "
                "and its result is undefined"
            )
        return work

    def _row_formats(self, raw: Mapping[str, Quantization]) -> list[Quantization]:
        stated = formats_of(self.cell)
        rows = [self.formats["cell"]] * lstm.ROWS
        for name, plane in SIGNAL_NUMBERS["lstm"].items():
            rows[plane] = self.formats[name]
        rows[OUTPUT] = rows[lstm.UNCLIPPED_OUTPUT] = stated.state
        rows[lstm.PROJECTED] = replace(stated.state, bits=16)
        for name, gate in self.cell.gates.items():
            k = GATE_NUMBERS[name]
            for row in (lstm.AFTER_INPUT, lstm.AFTER_STATE, lstm.AFTER_PEEPHOLE):
                rows[row + k] = raw[name]
            if gate.norm_gain is not None:
                scale = np.float32(stated.input.scale) * _scale(gate.norm_gain) * _NORM_FACTOR
                normalized = Quantization(float(scale), bits=16)
                rows[lstm.NORMALIZED + k] = rows[lstm.GAINED + k] = normalized
        return rows


def _scale(tensor: Tensor) -> np.float32:
    return np.float32(tflite_format(tensor).scale)


def _weights(cell: Cell, forced: Array) -> lstm.ArmnnWeights:
    gates, units, width = len(GATE_NUMBERS), cell.units, forced.shape[1]
    inputs = np.zeros((gates, cell.inputs, width), np.float32)
    recurrent = np.zeros((gates, cell.outputs, width), np.float32)
    peephole = np.zeros((gates, width), np.float32)
    norm = np.zeros((gates if cell.layer_norm else 0, 2, width), np.float32)
    for name, gate in cell.gates.items():
        k = GATE_NUMBERS[name]
        inputs[k, :, :units] = gate.input_weights.real.T
        recurrent[k, :, :units] = gate.recurrent_weights.real.T
        if gate.peephole is not None:
            peephole[k, :units] = gate.peephole.real
        if gate.norm_gain is not None:  # the bias's own scale is ignored
            bias = gate.bias.data.astype(np.float32) * (_scale(gate.norm_gain) / _NORM_FACTOR)
            norm[k, :, :units] = gate.norm_gain.real, bias
    cell_clip = np.float32(cell.cell_clip or np.inf)
    projection_clip = np.float32((cell.projection and cell.projection_clip) or np.inf)
    arrays = inputs, recurrent, peephole, norm, _projection(cell, width), forced
    return lstm.ArmnnWeights(*arrays, units, int(cell.cifg), cell_clip, projection_clip)


def _projection(cell: Cell, width: int) -> Array:
    if cell.projection is None or cell.projection_bias is None:
        return np.zeros((0, width), np.float32)
    rows = np.zeros((1 + cell.units, width), np.float32)
    bias_scale = _scale(cell.projection_bias) or 1  # a scale of 0 makes the codes real values
    rows[0, : cell.outputs] = cell.projection_bias.data.astype(np.float32) * bias_scale
    rows[1:, : cell.outputs] = cell.projection.real.T
    return rows
