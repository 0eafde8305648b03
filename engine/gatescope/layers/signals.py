"""The names of a cell's signals, and the kinds of saturation recorded for them."""

from enum import IntFlag
from typing import Literal

Kind = Literal["lstm", "gru", "rnn"]

#: Each kind's gates in the order used everywhere. A plain RNN's one "gate" is its output.
GATES: dict[Kind, tuple[str, ...]] = {
    "lstm": ("input_gate", "forget_gate", "candidate", "output_gate"),
    "gru": ("update_gate", "reset_gate", "candidate"),
    "rnn": ("output",),
}


def sum_of(gate: str) -> str:
    """The signal that holds a gate's value before its activation."""
    return "sum" if gate == "output" else f"{gate}_sum"


def raw_sum_of(gate: str) -> str:
    """The name of a gate's sum before layer norm and bias. No trace holds it."""
    return f"{gate}_raw_sum"


def signals_of(kind: Kind) -> tuple[str, ...]:
    """Every signal of a trace, in the order one step computes them."""
    gates = [name for gate in GATES[kind] for name in (sum_of(gate), gate)]
    if kind == "lstm":
        return ("input", *gates[:6], "cell", *gates[6:], "hidden", "output")
    return ("input", *gates, "output") if kind == "gru" else ("input", *gates)


class Saturation(IntFlag):
    """Four different things; only the first three are events that a kernel records."""

    CLIP = 1  # a clip that the model configures
    CLAMP = 2  # an integer or simulated format ran out of range
    WRAP = 4  # an integer overflowed and wrapped around
    FLAT = 8  # an activation sits on its flat part; derived from the values


#: A kernel writes one uint32 per unit and step, with three `Saturation` bits per slot.
#: Slots 0 to 3 are the gate sums, in the order of `GATES`.
EVENT_BITS = 3
CELL_SLOT, HIDDEN_SLOT, OUTPUT_SLOT = 4, 5, 6


def event_slots(kind: Kind) -> dict[str, int]:
    """The slot of each signal that has events."""
    slots = {sum_of(gate): slot for slot, gate in enumerate(GATES[kind])}
    if kind == "lstm":
        slots |= {"cell": CELL_SLOT, "hidden": HIDDEN_SLOT}
    return slots | {"output": OUTPUT_SLOT}
