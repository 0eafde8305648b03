"""Float32 arithmetic for any cell. The runtimes' modules choose its `Quirks`."""

from collections import deque
from typing import NamedTuple

import numpy as np

from gatescope.kernels.floating.entries import KERNELS, Kernel
from gatescope.kernels.floating.layout import PANEL, TILE_ROWS, FloatBuffers, Scratch
from gatescope.layers import Array, Cell, Layer, Plan, Record, State, Tensor
from gatescope.layers.signals import SIGNAL_NUMBERS
from gatescope.runtimes.float_packing import (
    MatrixPacker,
    Quirks,
    float_matrix,
    pack,
    padded,
)
from gatescope.simd import Data, aligned, with_fixed_types

__all__ = ["NO_QUIRKS", "FloatPlan", "Quirks", "plan", "to_half"]

#: The input's product is computed ahead for about this many steps of all rows in a group.
_ROWS_AHEAD = 48
_BAND, _UNITS_WITHOUT_BANDS = 32, 48
NO_QUIRKS = Quirks()
_NO_OUTPUT, _NOTHING_WRITTEN = np.empty((0, 0, 0), np.float32), np.empty((0, 0, 0), np.uint32)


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
    """The results of one run, whose memory the next may reuse."""

    sizes: tuple[object, ...]  # all that decides the rest
    planes: Array
    output: Array
    signals: dict[str, Tensor]  # views of those two


class _Bench(NamedTuple):
    """What a run needs only while it lasts. Setting it up takes as long as a small layer's run."""

    sizes: tuple[int, int, int]  # the batch, the steps and the rows in a group
    scratch: Scratch
    no_events: Array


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
        self.cell, self._kernel, self.quirks = cell, with_fixed_types(kernel), quirks
        self._units, self._outputs = cell.units, cell.outputs
        self._packed = pack(cell, quirks, matrix, band)
        treats_output = self._packed.treatments.active >> SIGNAL_NUMBERS[cell.kind]["output"] & 1
        self._output_is_hidden = (
            cell.kind == "lstm"
            and cell.projection is None
            and not (quirks.half_state or treats_output)
        )
        self._sizes = cell.kind, cell.units, cell.outputs, self._output_is_hidden
        self._planes = [name for name in SIGNAL_NUMBERS[cell.kind] if name != "output"]
        self._event_width = max(padded(self._units), padded(self._outputs))
        self._idle: deque[_Bench] = deque(maxlen=1)  # a run takes it out, so threads never share it

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        batch, steps, _ = x.shape
        bench = self._bench((batch, steps, self._group(batch, call_rows)))
        scratch, storage, events = (
            bench.scratch,
            self._storage(batch, steps, reuse),
            bench.no_events,
        )
        _fill(scratch.outputs[0], state.output if state else None)
        _fill(scratch.cells, state.cell if state else None)
        written = _NOTHING_WRITTEN
        if self._packed.treatments.active:
            written = np.zeros((batch, steps, self._event_width), np.uint32)
            events = written[..., : events.shape[2]]
        buffers = FloatBuffers(storage.planes, storage.output, written)
        extra = self._arithmetic_arguments(scratch, call_rows)
        x = np.ascontiguousarray(self._rounded(x), np.float32)
        self._kernel(self._packed, x, scratch, buffers, extra)
        record = self._record(storage, scratch, events)
        self._idle.append(bench)
        return record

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

    def _storage(self, batch: int, steps: int, reuse: Record | None) -> _Storage:
        sizes = (batch, steps, self._sizes)
        if reuse and isinstance(reuse.storage, _Storage) and reuse.storage.sizes == sizes:
            return reuse.storage
        planes = aligned(len(self._planes), batch, steps, padded(self._units))
        signals = dict(zip(self._planes, map(Tensor, planes[..., : self._units]), strict=True))
        if self._output_is_hidden:
            output, signals["output"] = _NO_OUTPUT, signals["hidden"]
        else:
            output = aligned(batch, steps, padded(self._outputs))
            signals["output"] = Tensor(output[..., : self._outputs])
        return _Storage(sizes, planes, output, signals)

    def _bench(self, sizes: tuple[int, int, int]) -> _Bench:
        try:
            if (bench := self._idle.pop()).sizes == sizes:
                return bench
        except IndexError:
            pass
        no_events = np.broadcast_to(np.uint32(0), (*sizes[:2], max(self._units, self._outputs)))
        return _Bench(sizes, self._scratch(*sizes), no_events)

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

    def _record(self, storage: _Storage, scratch: Scratch, events: Array) -> Record:
        units, outputs = self._units, self._outputs
        signals = storage.signals.copy()
        if self.quirks.half_signals:
            signals["output"] = Tensor(to_half(signals["output"].data))
        cell = Tensor(scratch.cells[:, :units].copy()) if "cell" in signals else None
        state = State(Tensor(scratch.outputs[0, :, :outputs].copy()), cell)
        return Record(signals, events, state, storage)


def _fill(rows: Array, values: Tensor | None) -> None:
    rows.fill(0)
    if values is not None:
        rows[:, : values.shape[1]] = values.real


def to_half(values: Array) -> Array:
    """The nearest float16 values, as float32."""
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(np.float32)
