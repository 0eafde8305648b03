"""Float32 arithmetic for any cell. The runtimes' modules choose its `Quirks`."""

from typing import NamedTuple

import numpy as np

from gatescope.kernels.floating.entries import KERNELS, Kernel
from gatescope.kernels.floating.layout import PANEL, TILE_ROWS, FloatBuffers, Scratch
from gatescope.layers import Array, Cell, Layer, Plan, Record, State, Tensor
from gatescope.layers.signals import SIGNAL_NUMBERS
from gatescope.runtimes.float_packing import (
    MatrixPacker,
    Quirks,
    aligned,
    float_matrix,
    pack,
    padded,
)
from gatescope.simd import Data

__all__ = ["NO_QUIRKS", "FloatPlan", "Quirks", "plan", "to_half"]

#: The input's product is computed ahead for about this many steps of all rows in a group.
_ROWS_AHEAD = 48
_BAND, _UNITS_WITHOUT_BANDS = 32, 48
NO_QUIRKS = Quirks()


def plan(layer: Layer, cell: Cell, quirks: Quirks = NO_QUIRKS) -> Plan:
    """A float plan: the textbook's, but for `quirks`. Quantized weights count as real values."""
    special = {"rnn": quirks.half_sums and "half_rnn", "gru": quirks.onnx_gru and "onnx_gru"}
    kernel = KERNELS[special.get(cell.kind) or f"float_{cell.kind}"]
    return FloatPlan(cell, kernel, float_matrix, quirks, _band(cell))


def _band(cell: Cell) -> int | None:
    """The units in a band, if any. Bands pay once the weights outgrow the first cache."""
    units_are_independent = cell.kind == "lstm" and cell.projection is None and not cell.layer_norm
    if not units_are_independent or cell.units <= _UNITS_WITHOUT_BANDS:
        return None
    return padded(_BAND, PANEL) if cell.cifg else _BAND  # a band must fill whole panels


class _Storage(NamedTuple):
    """The memory of one run, which the next may reuse."""

    sizes: tuple[object, ...]  # all that decides the rest
    scratch: Scratch
    buffers: FloatBuffers  # its events stay zero: a plan that has any brings its own
    signals: dict[str, Tensor]  # views of the buffers


class FloatPlan:
    """A cell whose signals are all float32."""

    input_format = None
    resumable = True

    def __init__(
        self,
        cell: Cell,
        kernel: Kernel,
        matrix: MatrixPacker,
        quirks: Quirks = NO_QUIRKS,
        band: int | None = None,
    ) -> None:
        self.cell, self._kernel, self.quirks = cell, kernel, quirks
        self._units, self._outputs = cell.units, cell.outputs
        self._packed = pack(cell, quirks, matrix, band)
        treats_output = self._packed.treatments.active >> SIGNAL_NUMBERS[cell.kind]["output"] & 1
        self._output_is_hidden = (
            cell.kind == "lstm"
            and cell.projection is None
            and not (quirks.half_state or treats_output)
        )
        self._sizes = cell.kind, cell.cifg, cell.units, cell.outputs, self._output_is_hidden

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        batch, steps, _ = x.shape
        storage = self._storage(batch, steps, self._group(batch, call_rows), reuse)
        scratch = storage.scratch
        _fill(scratch.outputs[0], state.output if state else None)
        _fill(scratch.cells, state.cell if state else None)
        buffers = storage.buffers
        if self._packed.treatments.active:
            buffers = buffers._replace(events=np.zeros(buffers.events.shape, np.uint32))
        extra = self._arithmetic_arguments(scratch, call_rows)
        self._kernel(self._packed, self._rounded(x), scratch, buffers, extra)
        return self._record(storage, buffers.events)

    def _group(self, batch: int, call_rows: int) -> int:
        """How many rows advance together."""
        return min(batch, TILE_ROWS)

    def _arithmetic_arguments(self, scratch: Scratch, call_rows: int) -> tuple[Data, ...]:
        return ()

    def _rounded(self, x: Array) -> Array:
        if self.quirks.half_signals:
            x = to_half(x)
        rounding = self.cell.simulated.get("input")
        return rounding.rounded(x) if rounding else x

    def _storage(self, batch: int, steps: int, group: int, reuse: Record | None) -> _Storage:
        sizes = (batch, steps, group, *self._sizes)
        if reuse and isinstance(reuse.storage, _Storage) and reuse.storage.sizes == sizes:
            return reuse.storage
        units, outputs = padded(self._units), padded(self._outputs)
        names = [name for name in SIGNAL_NUMBERS[self.cell.kind] if name != "output"]
        buffers = FloatBuffers(
            signals=aligned(len(names), batch, steps, units),
            output=aligned(0 if self._output_is_hidden else batch, steps, outputs),
            events=np.zeros((batch, steps, max(units, outputs)), np.uint32),
        )
        planes, output = buffers.signals[..., : self._units], buffers.output
        signals = {name: Tensor(plane) for name, plane in zip(names, planes, strict=True)}
        signals["output"] = (
            signals["hidden"] if self._output_is_hidden else Tensor(output[..., : self._outputs])
        )
        return _Storage(sizes, self._scratch(batch, steps, group), buffers, signals)

    def _scratch(self, batch: int, steps: int, group: int) -> Scratch:
        block = min(steps, padded(max(_ROWS_AHEAD // group, 1), TILE_ROWS))
        units = padded(self._units)
        columns = padded(len(self.cell.gates) * units, PANEL)
        scratch = Scratch(
            outputs=aligned(2, batch, padded(self._outputs)),
            cells=aligned(batch, units),
            sums=aligned(block + 1, group, columns),
            later_sums=aligned(max(group, 2), columns),
            operands=aligned(group, units),
            products=aligned(group, len(self._packed.second_bias)),
        )
        scratch.sums.fill(0)  # stale denormals in its padding would be slow
        return scratch

    def _record(self, storage: _Storage, events: Array) -> Record:
        units, outputs, scratch = self._units, self._outputs, storage.scratch
        signals = storage.signals.copy()
        if self.quirks.half_signals:
            signals["output"] = Tensor(to_half(signals["output"].data))
        cell = Tensor(scratch.cells[:, :units].copy()) if "cell" in signals else None
        state = State(Tensor(scratch.outputs[0, :, :outputs].copy()), cell)
        return Record(signals, events[..., : max(units, outputs)], state, storage)


def _fill(rows: Array, values: Tensor | None) -> None:
    rows.fill(0)
    if values is not None:
        rows[:, : values.shape[1]] = values.real


def to_half(values: Array) -> Array:
    """The nearest float16 values, as float32."""
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(np.float32)
