"""What one direction of a layer read and recorded, for one row at one step."""

from dataclasses import dataclass, field

import numpy as np

from gatescope.inspection.stage import UNSATURATED, Stage
from gatescope.layers import Array, Cell, Quantization, Record, Saturation, State, Tensor
from gatescope.layers.signals import EVENT_BITS, event_slots


@dataclass(eq=False)
class Moment:
    """Collects the stages of one unit, and of one output."""

    cell: Cell
    x: Array  # [features], as the plan takes them
    aux: Array | None
    state: State | None  # the row's own, with a batch of one
    record: Record  # of the row's whole call
    row: int
    unit: int
    output: int | None  # None where a projection has no output with the unit's number
    stages: list[Stage] = field(default_factory=list)

    @property
    def call_rows(self) -> int:
        return len(self.record.events)

    def recorded(self, signal: str) -> Tensor:
        """[width]."""
        return self.record.signals[signal][self.row, 0]

    def index(self, signal: str) -> int:
        return self.output if signal == "output" and self.output is not None else self.unit

    def is_forced(self, signal: str) -> bool:
        values = self.cell.forced.get(signal)
        return values is not None and not np.isnan(values[self.index(signal)])

    def add_recorded(self, signal: str, step: str, operation: str) -> None:
        """A signal's stage, straight from the trace."""
        index = self.index(signal)
        tensor = self.record.signals[signal][self.row, 0, index : index + 1]
        saturation = UNSATURATED
        if (slot := event_slots(self.cell.kind).get(signal)) is not None:
            word = int(self.record.events[self.row, 0, index])
            saturation = Saturation((word >> EVENT_BITS * slot) & ((1 << EVENT_BITS) - 1))
        if self.is_forced(signal):
            step, operation = "force", "forced"
        stated = tensor.quantization or self.cell.simulated.get(signal)
        quantization = stated if isinstance(stated, Quantization) else None
        code = int(tensor.encoded(quantization)[0]) if quantization else None
        value = float(tensor.real[0])
        self.stages.append(
            Stage(signal, signal, step, operation, value, code, quantization, saturation)
        )
