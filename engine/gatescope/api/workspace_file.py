"""Workspaces as .gatescope files. The engine reads their `Setup`, and the window all of one."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from gatescope.api.sources import Setup, file_hash
from gatescope.errors import GatescopeError
from gatescope.util import json_text
from gatescope.util.files import bundled, write_atomically

SUFFIX = ".gatescope"
FORMAT = "gatescope-workspace"
#: Version 2 added the front end, typed text, further inputs and targets. Their defaults are what
#: version 1 did, so such a file needs no change; but the first release would drop them unnoticed.
VERSION = 2
MAX_BYTES = 8 << 20

#: Samples move with the installation, so they are named relative to it.
_SAMPLE = "sample:"

S = TypeVar("S", bound=Setup)
T = TypeVar("T")


class WorkspaceError(GatescopeError):
    """A workspace file is unreadable, or from a newer version."""


class StaleFileError(WorkspaceError):
    """A file that a workspace names is gone or has changed. `field` is its role in `Sources`."""

    def __init__(self, message: str, workspace: Any, field: str, exists: bool) -> None:
        super().__init__(message)
        self.workspace, self.field, self.exists = workspace, field, exists


class _Header(msgspec.Struct):
    format: str
    version: int


class _File(_Header, Generic[T]):
    workspace: T


def is_workspace(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def is_sample(path: Path) -> bool:
    return path.resolve().is_relative_to(bundled("sample_models").resolve())


def write_workspace(workspace: Setup | dict[str, Any], path: Path) -> None:
    folder = path.resolve().parent
    content = _File(FORMAT, VERSION, workspace)
    write_atomically(path, json_text.encode(content, lambda named: stored_path(named, folder)))


def read_workspace(path: Path, kind: type[T]) -> T:
    """The workspace with absolute paths. The files it names are not looked at."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise WorkspaceError(f"a workspace has at most {MAX_BYTES:,} bytes")
        return _decode(content, kind, path.resolve().parent)
    except OSError as error:
        raise WorkspaceError(f"{path}: {error.strerror or error}") from error
    except GatescopeError as error:
        raise WorkspaceError(f"{path}: {error}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise WorkspaceError(f"{path}: this is not a readable workspace ({error})") from error


def read_view(path: Path) -> dict[str, Any]:
    """The part of a workspace that only the window understands, as it is stored."""
    stored = read_workspace(path, dict[str, Any])
    return {key: value for key, value in stored.items() if key not in Setup.__struct_fields__}


def verify_files(workspace: S, path: Path) -> S:
    """Raise `StaleFileError` unless every file is there and the model is the one saved."""
    sources = workspace.sources
    for field, named in sources.files().items():
        if not os.access(named, os.F_OK):
            message = f"{path}: its {field} is no longer at {named}"
            raise StaleFileError(message, workspace, field, exists=False)
    if sources.model and sources.model_hash and sources.model_hash != file_hash(sources.model):
        message = f"{path}: its model {sources.model} has changed since it was saved"
        raise StaleFileError(message, workspace, "model", exists=True)
    return workspace


def with_sources(workspace: S, **changes: object) -> S:
    return replace(workspace, sources=replace(workspace.sources, **changes))


def _decode(content: bytes, kind: type[T], folder: Path) -> T:
    header = json_text.decode(content, _Header)
    if header.format != FORMAT:
        raise WorkspaceError("this is not a Gatescope workspace")
    if header.version > VERSION:
        raise WorkspaceError(
            f"it was saved by a newer Gatescope (format {header.version}; this one reads "
            f"{VERSION}). Update Gatescope to open it."
        )
    return json_text.decode(content, _File[kind], path_locator(folder)).workspace  # type: ignore[valid-type]


def stored_path(path: Path, folder: Path) -> str:
    path = path.resolve()
    if is_sample(path):
        return _SAMPLE + path.relative_to(bundled("sample_models").resolve()).as_posix()
    if path.anchor != folder.anchor:  # another Windows drive
        return path.as_posix()
    return "./" + Path(os.path.relpath(path, folder)).as_posix()


def path_locator(folder: Path) -> Callable[[type, object], Path]:
    def locate(_: type, stored: object) -> Path:
        if not isinstance(stored, str):
            raise ValueError("a path must be text")
        base = bundled("sample_models") if stored.startswith(_SAMPLE) else folder
        return Path(os.path.normpath(base / stored.removeprefix(_SAMPLE)))

    return locate
