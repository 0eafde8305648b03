"""What serial monitors and plotters add to a table: time stamps, and a name before each value."""

import re
from collections import Counter
from collections.abc import Iterator

_TIME = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d(?:[.:,]\d{1,6})?"
#: As the Arduino IDE and PlatformIO write it, and as terminals do, in brackets.
_STAMP = re.compile(rf"^[ \t]*(?:{_TIME} +-?>|\[{_TIME}\](?![,;\t]))[ \t]*", re.MULTILINE)
_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|nan|inf|ovf)"
_PAIR = re.compile(rf"[\s,;|>]*([^\W\d][\w.()/%°\[\] -]{{0,40}}?) ?[:=]\s*({_NUMBER})(?![^\s,;|])")
_TAGGED = re.compile(rf"(.{{0,60}}[^\W\d]\w{{0,20}}:) +({_NUMBER})")
_SAMPLE_CHARACTERS = 2**16


def without_stamps(text: str) -> str | None:
    """The text without the time stamps that start its lines, if most lines have one."""
    lines = _sample(text)
    is_stamped = 2 * sum(bool(_STAMP.match(line)) for line in lines) > len(lines)
    return _STAMP.sub("", text) if is_stamped else None


def plotted_names(text: str) -> tuple[str, ...]:
    """The names, if most lines read as "x:1.5, y:2" does, or as ">x:1.5" with a line for each."""
    lines = _sample(text)
    counts = Counter(names for line in lines if (names := tuple(named_values(line))))
    if 2 * counts.total() <= len(lines):
        return ()
    ((usual, most),) = counts.most_common(1)
    if len(usual) > 1:
        return usual
    return tuple(
        names[0] for names, count in counts.items() if len(names) == 1 and 2 * count > most
    )


def plotted_rows(text: str, names: tuple[str, ...]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and its values in the order of `names`. Any other line becomes a comment."""
    keys = [name.casefold() for name in names] if _differ_in_more_than_case(names) else names
    row: dict[str, str] = {}
    start, is_spread = 0, False
    for number, line in enumerate(text.split("\n"), 1):
        values = {k if keys is names else k.casefold(): v for k, v in named_values(line).items()}
        if not values.keys() & set(keys):
            yield from [(number, [f"# {line}"])] if line.strip() else []
            continue
        continues = is_spread and len(values) == 1 and not values.keys() & row.keys()
        if row and not continues:
            yield start, [row.get(key, "") for key in keys]
        start, row = (start, row | values) if continues else (number, values)
        is_spread = len(values) == 1
    if row:
        yield start, [row.get(key, "") for key in keys]


def _differ_in_more_than_case(names: tuple[str, ...]) -> bool:
    return len({name.casefold() for name in names}) == len(names)


def named_values(line: str) -> dict[str, str]:
    """Each value by its name; nothing if the line has a number without one."""
    values, end = dict[str, str](), 0
    while (pair := _PAIR.match(line, end)) and pair[1] not in values:
        values[pair[1]], end = pair[2], pair.end()
    return {} if re.search(r"\d", line[end:]) else values


def tag_apart(cells: list[str]) -> list[str]:
    """The cells, with a first one such as "imu: 0.5" divided into its tag and its value."""
    tagged = _TAGGED.fullmatch(cells[0])
    return [*tagged.groups(), *cells[1:]] if tagged else cells


def _sample(text: str) -> list[str]:
    return [line for line in text[:_SAMPLE_CHARACTERS].split("\n") if line.strip()]
