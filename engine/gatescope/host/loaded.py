"""Models that the child keeps loaded, so that each is sent and prepared only once."""

import secrets
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from gatescope.util import child

M = TypeVar("M")
R = TypeVar("R")
T = TypeVar("T")

MAX_BYTES = 1 << 29
MAX_MODELS = 128

#: In the child: by key, each loaded model and the room that it takes.
_models: LRUCache[bytes, tuple[Any, int]] = LRUCache(MAX_BYTES, lambda entry: entry[1])


_keys: WeakKeyDictionary[object, bytes] = WeakKeyDictionary()


def key_of(*parts: object) -> bytes:
    """A key for a model that is made of these very objects."""
    return b"".join(_keys.setdefault(part, secrets.token_bytes(12)) for part in parts)


def call_loaded(
    key: bytes,
    content: Callable[[], bytes],
    load: Callable[[bytes], M],
    work: Callable[[M, R], T],
    request: R,
) -> T:
    """`work(load(content()), request)` in the child, which knows a model by its `key`."""
    reply: list[T] = child.call(_work_on, key, None, load, work, request)
    reply = reply or child.call(_work_on, key, content(), load, work, request)
    return reply[0]


def count() -> int:
    """In the child: how many models it holds."""
    return len(_models)


def _work_on(
    key: bytes,
    content: bytes | None,
    load: Callable[[bytes], Any],
    work: Callable[[Any, Any], Any],
    request: Any,
) -> list[Any]:
    """In the child: the result alone in a list, or an empty list to ask for the content."""
    if key not in _models:
        if content is None:
            return []
        _models[key] = load(content), min(max(len(content), MAX_BYTES // MAX_MODELS), MAX_BYTES)
    return [work(_models[key][0], request)]
