"""The .tflite files that C or C++ source holds as arrays of bytes.

The source is only scanned: no preprocessor or compiler sees it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gatescope.errors import ModelError

#: At six characters a byte, this holds a model of 44 MB.
MAX_SOURCE_BYTES = 2**28
_MAX_ARRAYS = 10_000
_DECLARATION_BYTES = 400
_PIECE_BYTES = 1 << 20

# Text and comments that are left open run to the end, which keeps the scan linear.
_NOT_CODE = re.compile(
    rb"""/\*.*?(?:\*/|\Z) | //[^\r\n]* | "(?:[^"\\\r\n]++|\\.)*+"? | '(?:[^'\\\r\n]|\\.)'
    | \#(?:[^\\\r\n]++|\\\r?\n?)*+""",
    re.DOTALL | re.VERBOSE,
)
_INITIALISER = re.compile(rb"\{([^{};=]*+)(\}?)")
_NAME = re.compile(rb"(\w+)\s*\[\s*(?:(\d{1,12})[uUlL]*|[^\]]*)\s*\][^\[\]]*$|(\w+)[\s={]*$")
_NUMBER = re.compile(
    rb"(?:\([\w\s:]+\))?\s*(-?)\s*(0x[0-9a-f]{1,8}|0b[01]{1,8}|0[0-7]{0,8}|[1-9]\d{0,8})[ul]*",
    re.IGNORECASE,
)


class _Bytes(dict[bytes, int]):
    """The byte that each entry of an array spells. There are few spellings, so they are kept."""

    def __missing__(self, entry: bytes) -> int:
        if found := _NUMBER.fullmatch(entry.strip()):
            digits = found[2].decode()
            value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
            value = -value if found[1] else value
            if -128 <= value < 256:
                self[entry] = value % 256
                return value % 256
        raise ValueError(entry.strip()[:40].decode(errors="replace"))


@dataclass(frozen=True)
class ModelArray:
    """An array that starts as a .tflite file does."""

    name: str
    entries: bytes  # the text between its braces
    size: int | None  # as declared
    is_closed: bool

    def content(self) -> bytes:
        if not self.is_closed:
            raise ModelError(f"the array '{self.name}' has no closing brace: the file is cut short")
        known = _Bytes()
        try:
            content = b"".join(bytes(map(known.__getitem__, p)) for p in _pieces(self.entries))
        except ValueError as error:
            raise ModelError(f"the array '{self.name}' holds '{error}', not a byte") from error
        if self.size is not None and self.size > len(content) + 16:  # some pad to an alignment
            raise ModelError(
                f"the array '{self.name}' is declared with {self.size:,} bytes, but lists "
                f"{len(content):,}"
            )
        return content


def model_arrays(source: bytes) -> dict[str, ModelArray]:
    """By name. Arrays of one name, as in the branches of an #if, are numbered."""
    code = _NOT_CODE.sub(b" ", source)
    arrays: dict[str, ModelArray] = {}
    for found in islice(_INITIALISER.finditer(code), _MAX_ARRAYS):
        if not _starts_as_model(found[1]):
            continue
        before = code[max(found.start() - _DECLARATION_BYTES, 0) : found.start()]
        declared = _NAME.search(before.rpartition(b";")[2])
        name = (declared[1] or declared[3]).decode() if declared else "array"
        name += f"#{len(arrays) + 1}" * (name in arrays)
        size = int(declared[2]) if declared and declared[2] else None
        arrays[name] = ModelArray(name, found[1], size, bool(found[2]))
    return arrays


def _starts_as_model(entries: bytes) -> bool:
    try:
        return bytes(map(_Bytes().__getitem__, entries.split(b",", 8)[4:8])) == b"TFL3"
    except ValueError:
        return False


def _pieces(entries: bytes) -> Iterator[list[bytes]]:
    """The entries, some at a time: a list of all would be many times the size of the file."""
    entries, start = entries.rstrip().removesuffix(b","), 0
    while (end := entries.find(b",", start + _PIECE_BYTES)) >= 0:
        yield entries[start:end].split(b",")
        start = end + 1
    yield entries[start:].split(b",")
