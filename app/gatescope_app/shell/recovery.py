"""A copy of unsaved edits that outlives a crash."""

import uuid
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QLockFile

from gatescope.api.workspace_file import SUFFIX, write_workspace
from gatescope_app.models.preferences import config_folder, make_config_folder
from gatescope_app.models.workspace import Workspace

_FOLDER = "recovery"


class Recovery:
    """One window's copy. Its lock tells other windows that the owner is still running."""

    def __init__(self) -> None:
        self.path = config_folder() / _FOLDER / f"{uuid.uuid4().hex}{SUFFIX}"
        self._lock = _lock_of(self.path)

    def keep(self, workspace: Workspace) -> None:
        make_config_folder(_FOLDER)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        write_workspace(workspace, self.path)

    def clear(self) -> None:
        discard(self.path)
        self._lock.unlock()


def abandoned() -> Path | None:
    """The newest copy whose window has died."""
    with suppress(OSError):
        copies = (config_folder() / _FOLDER).glob(f"[!.]*{SUFFIX}")
        for path in sorted(copies, key=lambda copy: copy.stat().st_mtime, reverse=True):
            lock = _lock_of(path)
            if lock.tryLock(0):
                lock.unlock()
                return path
    return None


def discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _lock_of(path: Path) -> QLockFile:
    lock = QLockFile(str(path.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # stale only once its process has gone, however old
    return lock
