"""Reading from disk or memory, atomic writes, and the folders that ship with the program."""

import io
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal

import platformdirs

from gatescope.errors import WriteError


def bundled(name: Literal["docs", "resources", "sample_models"]) -> Path:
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
        raise WriteError(
            f"{path}: cannot be written: the folder does not exist; name a folder that exists"
        )
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "a pipe or a device"
        raise WriteError(f"{path}: cannot be written: this is {what}, not a file")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds.

    As with a plain write, a symbolic link is followed, and a file keeps its mode.
    """
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{uuid.uuid4().hex[:12]}{path.suffix}"
    try:
        check_destination(path)
        mode = stat.S_IMODE(target.stat().st_mode) if os.path.lexists(target) else None
        temporary.touch(0o666 if mode is None else 0o600)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            with suppress(OSError):  # some file systems have no modes
                temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        raise WriteError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def kernel_folder() -> Path:
    """Where compiled kernels are kept."""
    root = os.environ.get("GATESCOPE_CACHE") or platformdirs.user_cache_dir("gatescope")
    return Path(root) / "kernels"
