"""One array of a dump, and the signals that its name may stand for."""

import re
from dataclasses import dataclass

from gatescope.layers import GATES, Array, Quantization, signals_of

MAX_VALUES = 1 << 27
_ALIASES = {"h": "output", "c": "cell", "cell_state": "cell", "hidden_state": "output"}
_SIGNALS = {signal for kind in GATES for signal in signals_of(kind)}
_KEY = re.compile(r"(?:layer_?(\d{1,9})_)?(last_)?(\w+)")
_MODEL_OUTPUT = re.compile(r"model_output_?(\d{0,9})")


@dataclass(frozen=True, eq=False)
class DumpEntry:
    """One array or group of columns in a dump."""

    name: str  # empty where the file gives none
    values: Array
    is_raw: bool = False  # `values` are bytes, whose type is not known
    is_text: bool = False  # so `values` are float64, whatever they stand for
    format: Quantization | None = None  # where the file states one for its codes
    places: Array | None = None  # [lines, 2]: each line's sequence and step, where numbered
    present: Array | None = None  # bool, like `values`, where only some units are given


@dataclass(frozen=True)
class Name:
    """What an entry's name says about it."""

    signal: str  # or "model_output"
    index: int | None = None  # of the layer, or of the model's output
    is_last: bool = False  # only the final state


def parse_name(text: str) -> Name | None:
    """Trace keys, bare signal names, and either as a person would title a column."""
    text = re.sub(r"[\s./-]+", "_", text.strip().lower())
    if output := _MODEL_OUTPUT.fullmatch(text):
        return Name("model_output", int(output[1]) if output[1] else None)
    key = _KEY.fullmatch(text)
    if key is None or (signal := _ALIASES.get(key[3], key[3])) not in _SIGNALS:
        return None
    return Name(signal, int(key[1]) if key[1] else None, bool(key[2]))
