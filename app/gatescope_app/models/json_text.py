"""JSON that can hold any file's name.

A name that is not valid in the system's encoding reaches Python with lone surrogates. JSON has
escapes for them, but msgspec neither writes nor reads those.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def encode(value: object, enc_hook: Callable[[Any], object] | None = None) -> bytes:
    """Indented UTF-8. Numbers that JSON lacks, such as infinity, become null."""
    loose = json.dumps(msgspec.to_builtins(value, enc_hook=enc_hook, str_keys=True))
    strict = json.loads(loose, parse_constant=lambda _: None)
    text = json.dumps(strict, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def decode(
    content: bytes, kind: type[T], dec_hook: Callable[[type, Any], object] | None = None
) -> T:
    """Raises `ValueError` or `msgspec.ValidationError` unless the content is of this kind."""
    return msgspec.convert(json.loads(content), kind, dec_hook=dec_hook)
