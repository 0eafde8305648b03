"""Numbers and names as the engine, the commands and the window write them."""

import re
from collections.abc import Iterable
from itertools import islice


def percent(share: float, tenths: bool = False) -> str:
    """A share as "42%", with a decimal near either end. It never rounds to nothing or to all.

    With `tenths` there is always a decimal, for columns and for close figures.
    """
    if 0 < share < 0.001:
        return "under 0.1%"
    if (0.999 if tenths else 0.9994) < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if tenths or 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    """As in "1 step" or "1,200 steps"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quoted(text: str) -> str:
    """A user's text in a message, cut short if it is long."""
    return f"'{text[:40]}…'" if len(text) > 40 else f"'{text}'"


def listed(entries: Iterable[str], most: int = 12) -> str:
    """As in "a, b, …": the first entries, and a sign if there are more."""
    shown = list(islice(entries, most + 1))
    return ", ".join(shown[:most]) + ", …" * (len(shown) > most)


def natural_order(name: str) -> list[str | int]:
    """A key that sorts "rnn2" before "rnn10"."""
    return [int(run) if k % 2 else run for k, run in enumerate(re.split("([0-9]{1,99})", name))]


def visible(token: str) -> str:
    """A token on one line, with a sign for each character that would not show."""
    signs = {" ": "␣", "\n": "↵", "\t": "⇥"}
    return "".join(signs.get(c, c if c.isprintable() else f"<{ord(c):02X}>") for c in token)


def span(low: float, high: float, digits: int = 3) -> str:
    """As in "-0.5 to 12.3"."""
    return f"{low:.{digits}g} to {high:.{digits}g}"


def words(name: str) -> str:
    """An identifier as a label: "Forget gate sum"."""
    return name.replace("_", " ").capitalize()
