"""Runs a portable cell's instructions, and labels what they record."""

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.step import step_of
from gatescope.kernels.integer import portable
from gatescope.kernels.integer.layout import CodeBuffers
from gatescope.kernels.integer.product import TILE
from gatescope.layers import Array, Cell, Layer, Record, Runtime, State, Tensor
from gatescope.runtimes.fused import refusal
from gatescope.runtimes.integer.buffers import padded
from gatescope.runtimes.portable.assembler import Assembly
from gatescope.runtimes.portable.rules import RULES, OperatorRules


def plan(layer: Layer, cell: Cell, runtime: Runtime) -> "PortablePlan":
    if runtime not in RULES:
        reason = "has none of the int16 operators of the portable precision; choose litert or tflm"
        raise refusal(layer, runtime, reason)
    try:
        return PortablePlan(cell, RULES[runtime])
    except UnsupportedError as error:
        raise UnsupportedError(f"{layer.id}: {error}") from None


class PortablePlan:
    """A cell whose every signal is int16 codes, in `formats`."""

    resumable = True

    def __init__(self, cell: Cell, rules: OperatorRules) -> None:
        self.cell, self.formats = cell, step_of(cell).formats
        self.input_format = self.formats["input"]
        self.assembly = Assembly(cell, rules)
        self._widths = {name: place.width for name, place in step_of(cell).signals.items()}

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        buffers = self._entered(x, state, reuse)
        self._fill(x, buffers)
        signals = {
            name: Tensor(codes[:, 1:, : self._widths[name]], self.formats[name])
            for name, codes in zip(self.assembly.planes, buffers.signals, strict=True)
        }
        states = (signals[name] for name in ("output", "cell") if name in signals)
        last = State(*(Tensor(each.data[:, -1].copy(), each.quantization) for each in states))
        events = buffers.events[:, 1:, : max(self.cell.units, self.cell.outputs)]
        return Record(signals, events, last, buffers)

    def workings(self, x: Array, state: State | None) -> tuple[Array, Array]:
        """The registers and the accumulators after one row's one step. x is [1, 1, features]."""
        registers, accumulators = self._fill(x, self._entered(x, state, None))
        return registers[0], accumulators[0]

    def _entered(self, x: Array, state: State | None, reuse: Record | None) -> CodeBuffers:
        """Room for a run over x, with the state in place."""
        planes = self.assembly.planes
        shape = (len(planes), len(x), 1 + x.shape[1], self.assembly.width)
        buffers = reuse and reuse.storage
        if not isinstance(buffers, CodeBuffers) or buffers.signals.shape != shape:
            buffers = CodeBuffers(np.empty(shape, np.int16), np.empty(shape[1:], np.uint32))
        for name, entering in zip(planes, buffers.signals[: portable.STATES, :, 0], strict=False):
            entering[:] = 0
            if (given := getattr(state, name, None)) is not None:
                entering[:, : self._widths[name]] = given.encoded(self.formats[name])
        return buffers

    def _fill(self, x: Array, buffers: CodeBuffers) -> tuple[Array, Array]:
        code, features = self.assembly.code, x.shape[2]
        whole = np.zeros((*x.shape[:2], padded(features)), np.int16)
        whole[:, :, :features] = x
        registers = np.tile(self.assembly.registers, (TILE, 1))
        accumulators = np.empty((TILE, code.rows.shape[1]), np.int64)
        portable.run(whole, buffers, registers, accumulators, code)
        return registers, accumulators
