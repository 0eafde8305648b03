"""The names and numbers of a cell's signals, and the kinds of saturation recorded for them."""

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


#: An LSTM's f c, which integer arithmetic rounds before it adds i g. No trace holds it.
KEPT_CELL = "cell.kept"


def signals_of(kind: Kind) -> tuple[str, ...]:
    """Every signal of a trace, in the order one step computes them."""
    gates = [name for gate in GATES[kind] for name in (sum_of(gate), gate)]
    if kind == "lstm":
        return ("input", *gates[:6], "cell", *gates[6:], "hidden", "output")
    return ("input", *gates, "output") if kind == "gru" else ("input", *gates)


class Saturation(IntFlag):
    """The four ways in which a value saturates. A kernel records the first three as events."""

    CLIP = 1  # a clip that the model configures
    CLAMP = 2  # an integer or simulated format ran out of range
    WRAP = 4  # an integer overflowed and wrapped around
    FLAT = 8  # an activation sits on its flat part; derived from the values


def _numbered(kind: Kind) -> dict[str, int]:
    lstm_only = ("cell", "hidden") if kind == "lstm" else ()
    names = dict.fromkeys([*map(sum_of, GATES[kind]), *lstm_only, "output", *GATES[kind]])
    return {name: number for number, name in enumerate(names)}


#: What every kernel calls a signal. Gate k's sum is k; then come an LSTM's cell and hidden signal,
#: the output, and the gates' values.
SIGNAL_NUMBERS = {kind: _numbered(kind) for kind in GATES}
#: The gates' own numbers. The candidate is third in both kinds that have one.
INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE = range(4)
UPDATE_GATE, RESET_GATE = range(2)
CELL, HIDDEN = SIGNAL_NUMBERS["lstm"]["cell"], SIGNAL_NUMBERS["lstm"]["hidden"]

#: A kernel writes one uint32 for each unit and step, with this many `Saturation` bits a slot.
EVENT_BITS = 3


def event_slots(kind: Kind) -> dict[str, int]:
    """The slot of each signal that has events: its number, for all up to the output."""
    numbers = SIGNAL_NUMBERS[kind]
    return {name: number for name, number in numbers.items() if number <= numbers["output"]}
