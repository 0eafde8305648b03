"""How the window writes and rounds numbers."""

import math
import re
from functools import lru_cache

from gatescope.layers.metrics import format_db


@lru_cache(maxsize=256)  # the axes' come again in every frame
def number(value: float, digits: int = 3) -> str:
    """Short, with a true minus sign, and an exponent only where it saves room."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif value == 0 or 1e-3 <= abs(value) < 1e5:
        text = f"{float(f'{value:.{digits}g}') + 0.0:.6g}"
    else:
        mantissa, exponent = f"{value:.{max(digits - 2, 1)}e}".split("e")
        text = f"{float(mantissa):g}e{int(exponent)}"
    return text.replace("-", "−")


def with_true_signs(text: str) -> str:
    """The engine's plain text, with its numbers' signs and exponents as `number` writes them."""
    text = re.sub(r"(?<![\w.-])-(?=\d)", "−", text)
    return re.sub(r"(?<=\d)e([-+])0?(?=\d)", lambda found: "e−" if found[1] == "-" else "e", text)


def db_text(decibels: float) -> str:
    return format_db(decibels).replace("-", "−")


def half_life_text(steps: float) -> str:
    return f"{steps:,.1f}" if steps < 100 else f"{steps:,.0f}" if steps < 1e5 else number(steps)


def round_up(value: float) -> float:
    """The next round number at or above a magnitude; 1 for zero or for no number."""
    if not 0 < value < math.inf:
        return 1.0
    power = 10.0 ** math.floor(math.log10(value))
    return power * next(m for m in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if m * power >= value * 0.999)
