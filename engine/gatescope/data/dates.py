"""The time from one row of a table to the next, where a column holds dates or times."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise, product
from statistics import median

_DAYS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d/%b/%Y", "%d/%b/%y", "")
_TIMES = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_DATED = re.compile(r"\d{1,4}[-./]\w{1,3}[-./]\d{1,4}|\d{4}-\d\d$|\d\d?:\d\d")


def is_dated(cell: str) -> bool:
    return bool(_DATED.match(cell))


def seconds_between(cells: Sequence[str]) -> float | None:
    """The usual step; None unless every way to read the cells that steps evenly agrees on it."""
    if len(cells) < 2 or not all(map(is_dated, cells)):
        return None
    found = set()
    for read in _readers():
        with suppress(ValueError, TypeError):  # not this spelling, or only some have a zone
            steps = [(b - a).total_seconds() for a, b in pairwise(map(read, cells))]
            usual = median(steps)
            if usual and sum(abs(step / usual - 1) < 0.11 for step in steps) >= 0.8 * len(steps):
                found.add(usual)
    return found.pop() if len(found) == 1 else None


def _readers() -> Iterator[Callable[[str], datetime]]:
    def reader(spelling: str) -> Callable[[str], datetime]:
        return lambda cell: datetime.strptime(_with_slashes(cell), spelling)

    yield datetime.fromisoformat
    yield reader("%Y/%m")
    yield from (reader(" ".join(parts).strip()) for parts in product(_DAYS, _TIMES) if any(parts))


def _with_slashes(cell: str) -> str:
    day, space, time = cell.partition(" ")
    return cell if ":" in day else re.sub("[-.]", "/", day) + space + time
