"""Keeps resident memory near what is in use. Only glibc needs this; elsewhere it does little."""

import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def share_one_heap() -> None:
    """Each task has a thread, and glibc would give each its own heap, which keeps its peak."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)
    # A drag frees and takes about this much in every frame, and fresh pages are slow.
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 16 << 20)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 64 << 20)


def release_memory() -> None:
    """A closed session holds cycles, and with them its data, until a full collection."""
    gc.collect()
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
