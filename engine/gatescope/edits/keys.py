"""Every edit that exists, and the values it takes."""

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from gatescope.edits.settings import PRECISION_CHOICES, Edits, EditValue
from gatescope.errors import EditError
from gatescope.layers import GATES, Kind, Layer, signals_of, sum_of
from gatescope.util.text import words

Group = Literal[
    "arithmetic",
    "options",
    "parameters",
    "clips",
    "calibration",
    "signals",
    "sums",
    "weights",
    "bits",
    "probes",
]
#: The edits that apply at any precision.
STRUCTURE_GROUPS = ("options", "parameters", "clips", "probes")
#: A gate's matrices, and their letters in the equations.
MATRICES = {"input_weights": "W", "recurrent_weights": "R"}
#: By the last word of a parameter's edit, the value that changes nothing.
NEUTRAL = {"shift": 0.0, "factor": 1.0}

_TRUTH = {"true": True, "on": True, "yes": True, "1": True}
_TRUTH |= {"false": False, "off": False, "no": False, "0": False}
_SCALES, _BIASES, _FACTORS = (1e-12, 1e6), (-100, 100), (0, 100)
#: A number in place of true switches these on and sets their size: "projection=8".
_SIZES = {"projection": "projection_rank", "peephole": "peephole_strength"}


@dataclass(frozen=True)
class Key:
    name: str
    label: str
    group: Group
    type: type[bool] | type[int] | type[float] | type[str]
    help: str = ""
    low: float = 0.0  # numbers lie within low and high, inclusive
    high: float = math.inf
    choices: tuple[str, ...] = ()

    def convert(self, owner: str, value: EditValue) -> EditValue:
        """The value in this key's type, from that type or from text."""
        text, full_name = str(value).strip().lower(), f"{owner}.{self.name}"
        if self.type is bool:
            if text not in _TRUTH:
                raise EditError(full_name, f"must be true or false, not '{value}'")
            return _TRUTH[text]
        if self.type is str:
            if text not in self.choices:
                raise EditError(full_name, f"must be {' or '.join(self.choices)}, not '{value}'")
            return text
        if self.group == "clips" and text in ("none", "off", "false"):
            return 0.0
        if (number := _number(text)) is None:
            raise EditError(full_name, f"must be a number, not '{value}'")
        if not self.low <= number <= self.high:
            raise EditError(full_name, f"must be from {self.low:g} to {self.high:g}, not {value}")
        if self.type is int and not number.is_integer():
            raise EditError(full_name, f"must be a whole number, not {value}")
        return int(number) if self.type is int else number


def _number(text: str) -> float | None:
    """Powers of two may be written as runtimes' documents write them: 2^-11."""
    if power := re.fullmatch(r"2(?:\^|\*\*)([-+]?\d{1,2})", text):
        return math.ldexp(1.0, int(power[1]))
    try:
        return float(text)
    except ValueError:
        return None


_LSTM_KEYS = (
    Key("cifg", "CIFG", "options", bool, "Couple the input gate to the forget gate: i = 1 − f"),
    Key("peephole", "Peephole", "options", bool, "Let the gates see the cell"),
    Key(
        "peephole_strength",
        "Peephole strength",
        "options",
        float,
        "The largest added weight",
        high=4,
    ),
    Key("projection", "Projection", "options", bool, "Narrow the output with one more matrix"),
    Key(
        "projection_rank",
        "Projection rank",
        "options",
        int,
        "The projected width",
        low=1,
        high=16_384,
    ),
    Key("layer_norm", "Layer norm", "options", bool, "Normalize each gate's sum across units"),
    Key(
        "cell_clip",
        "Cell clip",
        "clips",
        float,
        "The cell is cut at ± this; 0 means no clip",
        high=1e6,
    ),
    Key(
        "projection_clip",
        "Projection clip",
        "clips",
        float,
        "The projected output is cut at ± this; 0 means no clip",
        high=1e6,
    ),
    Key("cell_exponent", "Cell exponent", "signals", int, "The scale is 2 to this power", -24, 0),
    Key("cell_scale", "Cell scale", "signals", float, "A power of two", 2.0**-24, 1),
    Key(
        "projection_weights_range",
        "Projection",
        "weights",
        float,
        "The magnitude that gets the highest code in the projection",
        *_SCALES,
    ),
)
_ARITHMETIC_KEYS = (
    Key(
        "precision",
        "This layer",
        "arithmetic",
        str,
        "The precision of this layer alone",
        choices=PRECISION_CHOICES,
    ),
    Key(
        "second_products",
        "Second products",
        "arithmetic",
        bool,
        "Add a product that holds each matrix's rounding error, at twice the weights' size",
    ),
)
_CALIBRATION_KEYS = (
    Key(
        "calibration",
        "Ranges",
        "calibration",
        str,
        "Keep the file's ranges, or measure them on the input",
        choices=("shipped", "minmax", "percentile"),
    ),
    Key("percentile", "Percentile", "calibration", float, "Kept at each end", 50.1, 100),
    Key(
        "weights",
        "Weights",
        "calibration",
        str,
        "Keep the file's codes, round its weights afresh, or round the reference's",
        choices=("shipped", "requantized", "reference"),
    ),
    Key(
        "weight_rounding",
        "Rounding",
        "calibration",
        str,
        "Error feedback moves each rounding error into weights that can absorb it",
        choices=("nearest", "error_feedback"),
    ),
    Key("bias_correction", "Bias correction", "calibration", bool, "Cancel the mean weight error"),
    Key("weight_bits", "Weights", "bits", int, "Bits for each weight", 2, 16),
    Key("per_channel", "Per channel", "bits", bool, "A weight scale for each unit"),
)
OUTPUT_KEYS = {
    "scale": Key("scale", "Scale", "signals", float, "The real value of one code", *_SCALES),
    "zero_point": Key(
        "zero_point", "Zero point", "signals", int, "The code of zero", -32768, 32767
    ),
}


def _parameter_keys(gate: str) -> Iterator[Key]:
    short, whose = words(gate.removesuffix("_gate")), words(gate).lower()
    bias = "Bias" if gate == "output" else f"{short} bias"
    hint = f"Added to the {whose}'s bias in every unit"
    if gate in ("forget_gate", "update_gate"):
        hint += ". More keeps the state for longer, and less forgets it sooner"
    yield Key(f"{gate}_bias_shift", f"{bias} +", "parameters", float, hint, *_BIASES)
    hint = f"Takes the place of the {whose}'s trained bias in every unit"
    yield Key(f"{gate}_bias", f"{bias} =", "parameters", float, hint, *_BIASES)
    for role, letter in MATRICES.items() if gate != "output" else ():  # an RNN has but one of each
        hint, label = f"Multiplies the {whose}'s {words(role).lower()}", f"{short} {letter} ×"
        yield Key(f"{gate}_{role}_factor", label, "parameters", float, hint, *_FACTORS)


def _keys(kind: Kind) -> Iterator[Key]:
    yield from _ARITHMETIC_KEYS
    yield from _CALIBRATION_KEYS
    for signal in ("input", "hidden", "output") if kind == "lstm" else ("input", "output"):
        for key in OUTPUT_KEYS.values():
            name = f"{signal}_{key.name}"
            yield Key(name, words(name), "signals", key.type, key.help, key.low, key.high)
    if kind == "lstm":
        yield from _LSTM_KEYS
    for gate in GATES[kind]:
        if kind == "lstm":
            hint = "The scale of the sum before layer norm"
            yield Key(f"{sum_of(gate)}_scale", words(gate), "sums", float, hint, *_SCALES)
        for role, letter in MATRICES.items():
            hint = f"The magnitude that gets the highest code in the {words(role).lower()}"
            label = f"{words(gate)} {letter}"
            yield Key(f"{gate}_{role}_range", label, "weights", float, hint, *_SCALES)
        yield from _parameter_keys(gate)
        if gate.endswith("_gate"):
            hint = "Hold this gate at a value in every unit: 0 is shut, and 1 is open"
            yield Key(f"force_{gate}", f"Force {words(gate).lower()}", "probes", float, hint, 0, 1)
    for role, letter in MATRICES.items():
        hint = f"Multiplies all {words(role).lower()}"
        label = f"{letter} ×" if kind == "rnn" else f"Every {letter} ×"
        yield Key(f"{role}_factor", label, "parameters", float, hint, *_FACTORS)
    for signal in signals_of(kind):
        yield Key(f"{signal}_bits", words(signal), "bits", int, "Bits for this signal", 2, 16)


@cache
def keys_of(kind: Kind) -> dict[str, Key]:
    """A kind's edits by name, apart from those for a single unit."""
    return {key.name: key for key in _keys(kind)}


def group_of(name: str) -> Group:
    """The group of a checked edit, named without its layer."""
    for kind in GATES:
        if name in keys_of(kind):
            return keys_of(kind)[name].group
    return "signals" if name in OUTPUT_KEYS else "probes"


def split_unit(name: str) -> tuple[str, int | None]:
    """A probe's name and unit: ("silence", 7) for "silence_7"."""
    match = re.fullmatch(r"(silence|force_\w+_gate)_(\d{1,6})", name)
    return (match[1], int(match[2])) if match else (name, None)


def find_key(layer: Layer, name: str) -> Key:
    keys, full_name = keys_of(layer.kind), f"{layer.id}.{name}"
    stem, unit = split_unit(name)
    if unit is not None and (stem == "silence" or stem in keys):
        if unit >= (count := layer.units * len(layer.cells)):
            raise EditError(full_name, f"the layer's units are 0 to {count - 1}")
        if stem == "silence":
            return Key(name, f"Silence unit {unit}", "probes", bool, "Set its output to zero")
        hint = f"Hold this gate at a value in unit {unit}: 0 is shut, and 1 is open"
        label = f"{keys[stem].label.removesuffix(' gate')} {unit}"
        return Key(name, label, "probes", float, hint, high=1)
    if name in keys:
        return keys[name]
    gates = {gate for names in GATES.values() for gate in names} - {*GATES[layer.kind], "output"}
    lacked = next((gate for gate in gates if gate in name), None)
    if lacked and (stem.startswith("force_") or group_of(name) == "parameters"):
        raise EditError(
            full_name, f"{layer.id} is {layer.title}, and has no {words(lacked).lower()}"
        )
    if name in keys_of("lstm"):
        raise EditError(full_name, f"only an LSTM has this; {layer.id} is {layer.title}")
    close = difflib.get_close_matches(name.lower(), keys, n=1)
    guess = f"; did you mean {close[0]}?" if close else "."
    raise EditError(full_name, f"no such edit{guess} {_listing(layer.kind)}")


def _listing(kind: Kind) -> str:
    """The names of a kind's edits, with those for every gate or signal given once."""
    gates = "|".join(GATES[kind])
    signals = "|".join(signals_of(kind))
    patterns = (re.sub(f"^({signals})_bits$", "SIGNAL_bits", name) for name in keys_of(kind))
    names = ", ".join(dict.fromkeys(re.sub(gates, "GATE", name) for name in patterns))
    sums = " GATE_sum_scale is a gate's intermediate scale." if kind == "lstm" else ""
    return f"This layer has {names}. GATE is {' or '.join(GATES[kind])}.{sums}"


def _without_shorthands(edits: Edits) -> Iterator[tuple[str, EditValue]]:
    for full_name, value in edits.items():
        owner, _, name = full_name.partition(".")
        text = str(value).strip().lower()
        if name in _SIZES and text not in _TRUTH and _number(text) is not None:
            yield full_name, True
            yield f"{owner}.{_SIZES[name]}", value
        else:
            yield full_name, value


def checked_edits(
    edits: Edits, layers: Sequence[Layer], tensors: Sequence[str] = ()
) -> dict[str, EditValue]:
    """The edits with their values converted. Raises `EditError` at the first invalid one.

    `tensors` name the formats outside the layers, as "output0".
    """
    by_id = {layer.id: layer for layer in layers}
    checked = {}
    for full_name, value in _without_shorthands(edits):
        owner, _, name = full_name.partition(".")
        if owner in by_id:
            key = find_key(by_id[owner], name)
        elif owner in tensors and name in OUTPUT_KEYS:
            key = OUTPUT_KEYS[name]
        elif owner in tensors:
            raise EditError(full_name, "this tensor has only a scale and a zero_point")
        else:
            owners = ", ".join([*by_id, *tensors])
            raise EditError(full_name, f"an edit starts with {owners}, as in layer0.input_scale")
        checked[full_name] = key.convert(owner, value)
    return checked


def changes_model(key: str) -> bool:
    """Whether an edit is a toggle, a probe or one of weights, which the reference takes too."""
    return group_of(key.partition(".")[2]) in ("options", "parameters", "probes")
