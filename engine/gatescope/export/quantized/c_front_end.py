"""The front end's parameters in C, since firmware must repeat what made its input."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gatescope.export.c_text import (
    array_lines,
    declaration_of,
    literals,
    string_lines,
    string_literal,
)

_INTRODUCTION = """
/* The front end that made the calibration input. The firmware must repeat it.
 * Each name is that of a Gatescope option, and times are in samples unless noted."""
_REMARKS = {
    "audio": "Samples have a full scale of 1. SAMPLE_RATE and the mel edges are in Hz.",
    "duration": "DURATION is in seconds.",
    "mean": "Each feature is (x - mean) / scale.",
    "gain": "Last, each value becomes x * GAIN + OFFSET.",
    "window": "WINDOW and HOP are in steps.",
    "vocabulary": "The vocabulary is UTF-8, and a token's place in it is its id.",
}


def front_end_lines(name: str, front_end: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The lines for the header, and those for the source."""
    if not front_end:
        return [], []
    header = [_INTRODUCTION, *(f" * {v}" for k, v in _REMARKS.items() if k in front_end), " */"]
    source: list[str] = []
    for key, value in front_end.items():
        symbol = f"{name}_front_end_{key}"
        if not isinstance(value, list):
            header.append(f"#define {symbol.upper()} {_literal(symbol, value)}")
            continue
        if isinstance(value[0], str):
            lines = string_lines(symbol, value)
        else:
            lines = list(array_lines("const", symbol, np.array(value, np.float32)))
        header.append(f"#define {symbol.upper()}_SIZE {len(value)}")
        header.append(declaration_of(lines))
        source += ["", *lines]
    return header, source


def _literal(symbol: str, value: str | float) -> str:
    if isinstance(value, str):
        return string_literal(value)
    text = (
        literals(symbol, np.array(value, np.float32))[0] if isinstance(value, float) else str(value)
    )
    return f"({text})" if value < 0 else text
