"""What serial monitors and plotters add to a table: time stamps, and a name before each value."""

import re
from collections import Counter

_TIME = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d(?:[.:,]\d{1,6})?"
#: As the Arduino IDE and PlatformIO write it, and as terminals do, in brackets.
_STAMP = re.compile(rf"^[ \t]*(?:{_TIME} +-?>|\[{_TIME}\](?![,;\t]))[ \t]*", re.MULTILINE)
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|inf|ovf)"
_PAIR = re.compile(rf"[\s,;|>]*([^\W\d][\w.()/%°\[\] -]{{0,40}}?) ?[:=]\s*({_NUMBER})(?![^\s,;|])")
_SAMPLE_CHARACTERS = 2**16


def without_stamps(text: str) -> str | None:
    """The text without the time stamps that start its lines, if most lines have one."""
    lines = _sample(text)
    is_stamped = 2 * sum(bool(_STAMP.match(line)) for line in lines) > len(lines)
    return _STAMP.sub("", text) if is_stamped else None


def plotted_names(text: str) -> tuple[str, ...]:
    """The names, if most lines read as "x:1.5, y:2" does."""
    lines = _sample(text)
    counts = Counter(names for line in lines if (names := tuple(named_values(line))))
    is_plotted = 2 * counts.total() > len(lines)
    return counts.most_common(1)[0][0] if is_plotted else ()


def named_values(line: str) -> dict[str, str]:
    """Each value by its name; nothing unless the whole line is such pairs."""
    values, end = dict[str, str](), 0
    while (pair := _PAIR.match(line, end)) and pair[1] not in values:
        values[pair[1]], end = pair[2], pair.end()
    return {} if line[end:].strip(" \t,;|") else values


def _sample(text: str) -> list[str]:
    return [line for line in text[:_SAMPLE_CHARACTERS].split("\n") if line.strip()]
