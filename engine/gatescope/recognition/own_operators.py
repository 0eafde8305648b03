"""A quantized cell's exact arithmetic: the file's own operators, run by the real runtime."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.program import Runnable
from gatescope.layers import (
    Array,
    Cell,
    Quantization,
    Record,
    Saturation,
    State,
    Tensor,
    signals_of,
)
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.layers.signals import EVENT_BITS, event_slots
from gatescope.layers.tensor import concatenate

#: The tap for the output as the next step reads it, which may have another scale than the layer's.
FED_BACK = "fed_back"


@dataclass(frozen=True, eq=False)
class Inlet:
    """One input of the part: constants, and elements of the input and state laid end to end."""

    constants: Array
    picks: Array  # shaped alike; negative where the constant stays
    format: Quantization | None

    def fill(self, given: Array) -> Array:
        if self.constants.dtype.kind != "f":
            return np.broadcast_to(self.constants, (len(given), *self.constants.shape))
        real = np.where(self.picks < 0, self.constants, given[:, self.picks])
        return Tensor(real).encoded(self.format)


@dataclass(frozen=True, eq=False)
class Tap:
    """Where one step of a signal lies among the part's outputs."""

    output: int
    places: Array  # [batch, width], in the flattened tensor
    format: Quantization | None

    def read(self, outputs: Sequence[Array]) -> Tensor:
        by_call = outputs[self.output].reshape(len(outputs[self.output]), -1)[:, self.places]
        return Tensor(by_call.reshape(-1, 1, self.places.shape[1]), self.format)


@dataclass(frozen=True, eq=False)
class OwnOperatorsPlan:
    """The part covers `batch` rows and a step for each entry of `taps`."""

    cell: Cell
    part: Runnable
    batch: int
    inlets: Sequence[Inlet]
    taps: Sequence[Mapping[str, Tap]]
    takes_state: bool
    input_format: Quantization | None

    @property
    def resumable(self) -> bool:
        """A loop's body is, but unrolled steps each have operators and formats of their own."""
        return self.takes_state and len(self.taps) == 1

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        rows, length, _ = x.shape
        real = _padded(Tensor(x, self.input_format).real, 0, self.batch)
        h, c = np.zeros((rows, self.cell.outputs), "f4"), np.zeros((rows, self.cell.units), "f4")
        if state is not None:
            h, c = state.output.real, c if state.cell is None else state.cell.real
        if not self.takes_state and (length > len(self.taps) or h.any() or c.any()):
            raise UnsupportedError(
                f"the file unrolls this quantized layer for {len(self.taps)} steps from a zero "
                "state, so as shipped it cannot run for longer or from another state"
            )
        padded = (_padded(part, 0, self.batch) for part in (h, c))
        steps, events = zip(*self._steps(real, *padded), strict=True)
        names = signals_of(self.cell.kind)[1:]
        signals = {name: _joined([step[name] for step in steps])[:rows] for name in names}
        last = {name: tensor[:rows, 0] for name, tensor in steps[-1].items()}
        return Record(
            signals, np.concatenate(events, 1)[:rows], State(last[FED_BACK], last.get("cell"))
        )

    def _steps(self, x: Array, h: Array, c: Array) -> Iterator[tuple[dict[str, Tensor], Array]]:
        """Each step's signals and events, [rows, 1, width]."""
        maths = NumpyCell(self.cell, np.float32)
        span, calls = len(self.taps), len(x) // self.batch
        for start in range(0, x.shape[1], span):
            parts = (_padded(x[:, start : start + span], 1, span), h, c)
            given = np.concatenate([part.reshape(calls, -1) for part in parts], axis=1)
            outputs = self.part.run([inlet.fill(given) for inlet in self.inlets], calls)
            for t, taps in zip(range(start, x.shape[1]), self.taps, strict=False):
                # Float arithmetic stands in for the signals that have no tensor in the file.
                values = maths.step({"input": x[:, t], "previous_output": h, "previous_cell": c})
                floats = {n: Tensor(values[n][:, None]) for n in signals_of(self.cell.kind)[1:]}
                step = floats | {name: tap.read(outputs) for name, tap in taps.items()}
                h = step[FED_BACK].real[:, 0]
                c = step["cell"].real[:, 0] if "cell" in step else c
                yield step, self._events(step, floats)

    def _events(self, step: Mapping[str, Tensor], floats: Mapping[str, Tensor]) -> Array:
        """A code at its limit counts as clamped, unless it stands for a true zero, as of a ReLU."""
        width = max(self.cell.units, self.cell.outputs)
        events = np.zeros((len(step["output"].data), 1, width), np.uint32)
        for name, slot in event_slots(self.cell.kind).items():
            codes, found = step[name].data, step[name].quantization
            if found is not None:
                is_zero = (codes == found.zero_point) & (abs(floats[name].data) <= found.scale)
                clamped = ((codes == found.limits[0]) | (codes == found.limits[1])) & ~is_zero
                flag = np.uint32(Saturation.CLAMP << (EVENT_BITS * slot))
                events[:, :, : codes.shape[2]] |= clamped * flag
        return events


def _padded(values: Array, axis: int, multiple: int) -> Array:
    widths = [(0, -size % multiple if k == axis else 0) for k, size in enumerate(values.shape)]
    return np.pad(values, widths)


def _joined(steps: Sequence[Tensor]) -> Tensor:
    """Steps without a format of their own take that of the first one that has one."""
    first = next((step.quantization for step in steps if step.quantization), None)
    coded = [s if s.quantization or not first else Tensor(s.encoded(first), first) for s in steps]
    return concatenate(coded, 1)
