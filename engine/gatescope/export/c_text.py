"""Arrays and users' text in C source."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from gatescope.errors import WriteError
from gatescope.layers import Array


def digits(array: Array) -> list[str]:
    """The shortest text that reads back as each value."""
    numbers = array.astype(np.uint8) if array.dtype == bool else array
    return list(numbers.ravel().astype(str))


def literals(name: str, array: Array) -> list[str]:
    if array.dtype.kind != "f":
        return digits(array)
    if not np.isfinite(array).all():
        raise WriteError(f"{name} holds NaN or infinity, which makes no golden vector")
    return [f"{text}f" for text in digits(array)]


def array_lines(qualifiers: str, name: str, array: Array) -> Iterator[str]:
    """The definition of a flat array."""
    is_float, values = array.dtype.kind == "f", literals(name, array)
    c_type = "float" if is_float else "uint8_t" if array.dtype == bool else f"{array.dtype}_t"
    yield f"{qualifiers} {c_type} {name}[{array.size}] = {{"
    per_line = 6 if is_float else 12
    rows = [", ".join(values[k : k + per_line]) for k in range(0, len(values), per_line)]
    yield from (f"    {row}," for row in rows[:-1])
    yield from (f"    {row}" for row in rows[-1:])
    yield "};"


def string_lines(name: str, texts: Sequence[str]) -> list[str]:
    """The definition of an array of strings."""
    entries = (f"    {string_literal(text)}," for text in texts)
    return [f"const char *const {name}[{len(texts)}] = {{", *entries, "};"]


def declaration_of(definition: Sequence[str]) -> str:
    """The header's line for an array."""
    return f"extern {definition[0].removesuffix(' = {')};"


def string_literal(text: str) -> str:
    """UTF-8 in quotes. All but plain characters are escaped, so that no trigraph can form."""
    content = text.encode(errors="replace").decode("latin-1")
    return '"' + re.sub(r'[^ -~]|["\\?]', lambda found: f"\\{ord(found[0]):03o}", content) + '"'


def comment_text(text: str) -> str:
    """Text that can neither end a comment nor continue a line."""
    return re.sub(r"[^ -~]|[*\\?]", "_", text)
