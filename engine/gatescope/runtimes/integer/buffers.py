"""The int16 buffers that integer kernels fill, and how they become a `Record`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gatescope.kernels.integer.layout import ACTIVATED, FREE, OUTPUT, PLANES, STRIDE, CodeBuffers
from gatescope.layers import GATES, Array, Cell, Quantization, Record, State, Tensor, sum_of
from gatescope.layers.signals import CELL, HIDDEN, SIGNAL_NUMBERS
from gatescope.runtimes.integer.recipe import formats_of

GATE_NUMBERS = {gate: number for number, gate in enumerate(GATES["lstm"])}


def padded(count: int) -> int:
    return count + -count % STRIDE


class RunStorage(NamedTuple):
    """The memory of one run, which the next may reuse."""

    buffers: CodeBuffers
    narrowed: Array  # 8-bit copies of the hidden and output planes
    formats: Mapping[str, Quantization]  # the plan's, which `signals` carry
    signals: dict[str, Tensor]  # views of the above


class CodePlan(ABC):
    """A plan whose signals are all integer codes, in `formats`."""

    resumable = True

    def __init__(
        self, cell: Cell, sums: Mapping[str, Quantization], gate: Quantization, hidden: Quantization
    ) -> None:
        self.cell = cell
        self._stated = formats_of(cell)
        self._units, self._outputs = cell.units, cell.outputs
        self.width = padded(max(cell.units, cell.outputs))
        self.formats = {
            **{sum_of(name): sums[name] for name in GATE_NUMBERS},
            **dict.fromkeys(GATE_NUMBERS, gate),
            "cell": Quantization(self._stated.cell.scale, bits=16),  # any zero point is ignored
            "hidden": hidden,
            "output": self._stated.output,
        }

    @abstractmethod
    def fill(self, x: Array, buffers: CodeBuffers, call_rows: int) -> None:
        """Run the kernel over buffers that hold each row's entering state."""

    @property
    def input_format(self) -> Quantization:
        return self._stated.input

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        storage = self.entered(x, state, reuse)
        self.fill(x, storage.buffers, call_rows)
        return self._record(storage)

    def entered(self, x: Array, state: State | None, reuse: Record | None = None) -> RunStorage:
        """Room for a run over x, with the state in place."""
        shape = (len(x), 1 + x.shape[1], self.width)
        storage = reuse and reuse.storage
        if not isinstance(storage, RunStorage) or storage.buffers.events.shape != shape:
            buffers = CodeBuffers(np.empty((PLANES, *shape), np.int16), np.empty(shape, np.uint32))
            storage = self._labelled(buffers, np.empty((2, *shape), np.int8))
        elif storage.formats is not self.formats:
            storage = self._labelled(storage.buffers, storage.narrowed)
        entering = storage.buffers.signals[:, :, 0]
        entering[CELL:ACTIVATED] = 0  # the padding too
        output, cell = self.state_codes(state)
        entering[OUTPUT, :, : self._outputs], entering[CELL, :, : self._units] = output, cell
        return storage

    def forced_codes(self) -> Array:
        """int32 [plane, unit]: the codes that replace a signal, or `FREE`."""
        forced = np.full((PLANES, self.width), FREE, np.int32)
        for name, values in self.cell.forced.items():
            codes = self.formats[name].quantize(values).astype(np.int32)
            plane = SIGNAL_NUMBERS["lstm"][name]
            forced[plane, : len(values)] = np.where(np.isnan(values), FREE, codes)
        return forced

    def state_codes(self, state: State | None) -> tuple[Array | int, Array | int]:
        """The output and the cell with which a run starts."""
        if state is None:
            return self._stated.state.zero_point, 0
        # A recorded output already holds the state's codes, whatever format it is labelled with.
        is_recorded = state.output.quantization == self._stated.output
        output = state.output.data if is_recorded else state.output.encoded(self._stated.state)
        return output, 0 if state.cell is None else state.cell.encoded(self.formats["cell"])

    def _labelled(self, buffers: CodeBuffers, narrowed: Array) -> RunStorage:
        signals = {}
        for name, plane in SIGNAL_NUMBERS["lstm"].items():
            quantization, codes = self.formats[name], buffers.signals[plane]
            if quantization.bits == 8:
                codes = narrowed[plane - HIDDEN].view(quantization.dtype)
            width = self._outputs if plane == OUTPUT else self._units
            signals[name] = Tensor(codes[:, 1:, :width], quantization)
        return RunStorage(buffers, narrowed, self.formats, signals)

    def _record(self, storage: RunStorage) -> Record:
        signals = storage.signals
        if self._stated.state.bits == 8:
            storage.narrowed[...] = storage.buffers.signals[HIDDEN : OUTPUT + 1]
        state = State(
            Tensor(signals["output"].data[:, -1].copy(), self._stated.state),
            Tensor(signals["cell"].data[:, -1].copy(), self.formats["cell"]),
        )
        events = storage.buffers.events[:, 1:, : max(self._units, self._outputs)]
        return Record(signals, events, state, storage)
