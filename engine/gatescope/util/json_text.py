"""JSON that can hold any file's name.

A name that is not valid in the system's encoding reaches Python with lone surrogates. JSON has
escapes for them, but msgspec neither writes nor reads those.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def _builtin(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError(type(value))


def plain(value: object, enc_hook: Callable[[Any], object] = _builtin) -> Any:
    """The value in JSON's own types. Numbers that JSON lacks, such as infinity, become None."""
    loose = json.dumps(msgspec.to_builtins(value, enc_hook=enc_hook, str_keys=True))
    return json.loads(loose, parse_constant=lambda _: None)


def encode(value: object, enc_hook: Callable[[Any], object] = _builtin) -> bytes:
    """The plain value as indented UTF-8."""
    text = json.dumps(plain(value, enc_hook), indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def decode(
    content: bytes, kind: type[T], dec_hook: Callable[[type, Any], object] | None = None
) -> T:
    """Raises `ValueError` or `msgspec.ValidationError` unless the content is of this kind."""
    return msgspec.convert(json.loads(content), kind, dec_hook=dec_hook)
