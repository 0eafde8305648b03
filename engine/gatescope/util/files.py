"""Atomic writes, and the folders that ship with the program."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal

from gatescope.errors import WriteError


def bundled(name: Literal["resources", "sample_models"]) -> Path:
    """A shipped folder: inside the package when installed, else at the checkout's root."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def opened(file: Path | bytes) -> IO[bytes]:
    """A file for reading, whether it lies on disk or in memory."""
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def content_of(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()


def size_of(file: Path | bytes) -> int:
    return len(file) if isinstance(file, bytes) else file.stat().st_size


def check_destination(path: Path) -> None:
    """Raise `WriteError` unless the path is an ordinary file, or a free name in a folder."""
    if not path.parent.is_dir():
        raise WriteError(f"{path}: the folder does not exist; name a file in a folder that exists")
    if path.is_dir():
        raise WriteError(f"{path}: cannot be written: this is a folder")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    temporary = path.parent / f".{uuid.uuid4().hex[:12]}{path.suffix}"
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        raise WriteError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
