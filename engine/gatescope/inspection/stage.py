"""A value on the way through a cell.

A stage's key names the quantity that it stands for, the same in every arithmetic. An integer
kernel reaches one quantity in several steps, which share its key. A signal's name is a key, and
the last stage with that key holds the trace's value. The other keys are the names in
`layers.numpy_cell`, and these:

    {gate}.input        W x, with the bias unless layer norm follows
    {gate}.linear       that and the recurrent term, added
    {gate}.raw_sum      the sum that enters layer norm
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gatescope.layers import Array, Cell, Quantization, Record, Saturation, State, Tensor
from gatescope.layers.signals import EVENT_BITS, event_slots

UNSATURATED = Saturation(0)


@dataclass(frozen=True)
class Stage:
    """One operation on the way through a cell, and its result for one unit."""

    key: str
    signal: str  # the signal of the trace that this stage is on the way to
    step: str  # one word: "accumulate", "multiply", "shift", "add", "clamp", "activate", ...
    operation: str  # what was done, with its constants
    value: float  # the real number
    code: int | None = None  # None in float arithmetic, as is `format`
    format: Quantization | None = None
    saturation: Saturation = UNSATURATED


@dataclass(eq=False)
class RecordedStep:
    """What one direction read and recorded for one row at one step, and one unit's stages."""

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

    def signal(self, name: str) -> Tensor:
        """A signal's values in all units."""
        return self.record.signals[name][self.row, 0]

    def index(self, signal: str) -> int:
        """The inspected unit's place in a signal."""
        return self.output if signal == "output" and self.output is not None else self.unit

    def is_forced(self, signal: str) -> bool:
        values = self.cell.forced.get(signal)
        return values is not None and not np.isnan(values[self.index(signal)])

    def saturation(self, signal: str) -> Saturation:
        """What the kernel recorded of the inspected unit, on the way to a signal."""
        if (slot := event_slots(self.cell.kind).get(signal)) is None:
            return UNSATURATED
        word = int(self.record.events[self.row, 0, self.index(signal)])
        return Saturation((word >> EVENT_BITS * slot) & ((1 << EVENT_BITS) - 1))

    def add_signal(self, signal: str, step: str, operation: str) -> None:
        """A signal's stage, straight from the trace."""
        index = self.index(signal)
        tensor = self.record.signals[signal][self.row, 0, index : index + 1]
        saturation = self.saturation(signal)
        if self.is_forced(signal):
            step, operation = "force", "forced"
        stated = tensor.quantization or self.cell.simulated.get(signal)
        quantization = stated if isinstance(stated, Quantization) else None
        code = int(tensor.encoded(quantization)[0]) if quantization else None
        value = float(tensor.real[0])
        self.stages.append(
            Stage(signal, signal, step, operation, value, code, quantization, saturation)
        )


def by_key(stages: Iterable[Stage]) -> dict[str, Stage]:
    """Each quantity's final stage."""
    return {stage.key: stage for stage in stages}


def paired(stages: Iterable[Stage], reference: Iterable[Stage]) -> list[tuple[Stage, Stage | None]]:
    """Each stage beside the reference's value of the same quantity, if it has one."""
    finals = by_key(reference)
    return [(stage, finals.get(stage.key)) for stage in stages]


def format_label(quantization: Quantization | None) -> str:
    """A format's name, as in "Q3.12", "int8, scale 0.0078125, zero point -3" or "float32"."""
    if quantization is None:
        return "float32"
    bits, scale, zero_point = quantization.bits, quantization.scale, quantization.zero_point
    fraction, exponent = math.frexp(scale)
    if fraction == 0.5 and not zero_point and bits > 8 and 0 <= 1 - exponent < bits:
        return f"Q{bits + exponent - 2}.{1 - exponent}"
    label = f"{'int' if quantization.signed else 'uint'}{bits}, scale {scale:.6g}"
    return f"{label}, zero point {zero_point}" if zero_point else label
