"""What `tomllib` lacks: the line on which a value stands."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from gatescope_app.views.lessons.lesson import KeyPath

#: Strings and comments, which may hold anything; and the brackets and line ends outside them.
_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|\'[^\']*\'|#[^\n]*|[\[\]{}\n]',
    re.DOTALL,
)
_CLOSERS = {"[": "]", "{": "}"}


def line_of(text: str, path: KeyPath) -> int:
    """Of a value in valid TOML, or else of the nearest table that would hold it; from 1."""
    path = path[: _depth(tomllib.loads(text), path)]
    cuts = list(_cuts(text + "\n"))

    def is_reached(cut: tuple[int, str]) -> bool:
        return _depth(tomllib.loads(f"{text[: cut[0]]}\n{cut[1]}"), path) == len(path)

    first = bisect_left(cuts, True, key=is_reached)
    return text.count("\n", 0, cuts[first - 1][0] + 1) + 1 if first else 1


def _cuts(text: str) -> Iterator[tuple[int, str]]:
    """The line ends at which the text may be cut short, each with the brackets left to close."""
    closers = ""
    for found in _TOKEN.finditer(text):
        if found[0] in _CLOSERS:
            closers = _CLOSERS[found[0]] + closers
        elif found[0] in "]}":
            closers = closers[1:]
        elif found[0] == "\n":
            yield found.start(), closers


def _depth(value: Any, path: KeyPath) -> int:
    """How much of the path exists."""
    for depth, key in enumerate(path):
        keys = range(len(value)) if isinstance(value, list) else value
        if not (isinstance(value, list | dict) and key in keys):
            return depth
        value = value[key]  # type: ignore[index]
    return len(path)
