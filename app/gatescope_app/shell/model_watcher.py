"""Notices when the open model's file is written anew, as by a converter that has run again."""

from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject

from gatescope.api.sources import file_hash
from gatescope_app.shell.frame import Shell

#: The file must rest this long, so that it is not read while it is being written.
REST_MILLISECONDS = 600


class ModelWatcher(QObject):
    """Offers to reload a changed model, with the run on show pinned beside the new one."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._banner, self._controller = shell.stage.banner, shell.controller
        self._seen: object = None
        self._files = QFileSystemWatcher(self)
        self._rest = shell.controller.scheduler.timer(self, REST_MILLISECONDS, self._compare)
        self._files.fileChanged.connect(self.look)
        self._files.directoryChanged.connect(self.look)  # the file may be deleted and made again
        self._controller.session_changed.connect(self._follow)

    def look(self) -> None:
        """Something in the model's folder has changed, which mostly is another file."""
        path = self._controller.workspace.sources.model
        if path is not None and (stamp := _stamp(path)) and stamp != self._seen:
            self._seen = stamp
            self._files.removePath(str(path))
            self._files.addPath(str(path))
            self._rest.start()

    def _follow(self) -> None:
        self._rest.stop()
        if watched := self._files.files() + self._files.directories():
            self._files.removePaths(watched)
        if path := self._controller.workspace.sources.model:
            self._seen = _stamp(path)
            self._files.addPaths([str(path), str(path.parent)])

    def _compare(self) -> None:
        controller, sources = self._controller, self._controller.workspace.sources
        if (path := sources.model) is None:
            return

        def offer(found: str) -> None:
            if controller.workspace.sources is sources and found != sources.model_hash:
                pins, run = controller.pins, controller.preview
                is_kept = run and (pins.holding(run) or not pins.obstacle(run))
                message = f"{path.name} has changed on disk."
                message += " Reloading keeps this run pinned." if is_kept else ""
                self._banner.tell(message, ("Reload", self._reload))

        # A file that cannot be read now is being replaced, and will be seen when it is back.
        controller.previews.submit(
            "model file", lambda _: file_hash(path), offer, failed=lambda _: None
        )

    def _reload(self) -> None:
        controller, old = self._controller, self._controller.preview
        controller.change_sources("Reload", then=lambda: controller.pins.add(old), model_hash="")


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
