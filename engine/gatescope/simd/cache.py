"""Compiled kernels on disk, one file for each.

Numba's own cache misses a change to anything in another file, and crashes on a damaged file. Here a
file begins with a checksum of its code and of the sources that made it, so one test finds both.
The new code then takes the old file's place, which leaves nothing to lock or to prune.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize

from gatescope.errors import WriteError
from gatescope.simd import tracing
from gatescope.util.files import kernel_folder, write_atomically

PACKAGE = Path(__file__).parents[1]
#: The kernels, and all that they import from this package.
SOURCES = (
    "kernels/**/*.py",
    "simd/*.py",
    "layers/activation.py",
    "layers/signals.py",
    "layers/tensor.py",
    "errors.py",
    "util/files.py",
)


def source_files() -> list[Path]:
    return sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern))


@cache
def _sources_digest() -> bytes:
    versions = numba.__version__, llvmlite.__version__, np.__version__
    return _digest(repr(versions).encode(), *(path.read_bytes() for path in source_files()))


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One kernel's files. A full disk, a read-only folder or damage costs only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source = Path(function.__code__.co_filename)
        self._stamp: bytes | None = None  # without its source, a kernel is not cached
        with suppress(OSError):  # read now: the files may be edited while this process runs
            self._stamp = _digest(_sources_digest(), self._source.read_bytes())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Skips Numba's loading of all the compiler's tables, which takes 0.3 s."""
        if self._stamp is None:
            return None
        try:
            content = self._path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, code = content[: len(self._stamp)], content[len(self._stamp) :]
        if checksum != _digest(self._stamp, code):
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._stamp is None or compiled.library.has_dynamic_globals:  # this process's addresses
            return
        path = self._path(signature, compiled.target_context)
        code = serialize.dumps(compiled._reduce())
        with suppress(OSError, WriteError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _digest(self._stamp, code) + code)

    def _path(self, signature: Any, context: Any) -> Path:
        """Installations, Pythons and processors that share the folder each have their own files."""
        function = self._function
        variant = (
            (str(self._source), function.__code__.co_firstlineno, sys.implementation.cache_tag),
            [cell.cell_contents for cell in function.__closure__ or ()],
            (signature, context.codegen().magic_tuple(), int(config.OPT), tracing.CHECKS_BOUNDS),
        )
        name = f"{function.__name__}-{_digest(ascii(variant).encode()).hex()[:16]}.kernel"
        return kernel_folder() / name
