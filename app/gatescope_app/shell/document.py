"""The workspace as a document: saving, reopening, and never losing edits."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gatescope.api.session import Session
from gatescope.api.sources import Sources
from gatescope.api.workspace_file import (
    SUFFIX,
    StaleFileError,
    WorkspaceError,
    is_sample,
    read_workspace,
    verify_files,
    with_sources,
    write_workspace,
)
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError, WriteError
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.prompts import ask, choose_path
from gatescope_app.models.history import History
from gatescope_app.models.pin import Pin
from gatescope_app.models.preferences import config_folder, make_config_folder
from gatescope_app.models.workspace import Marker, Viewpoint, Workspace, replace
from gatescope_app.shell import recovery
from gatescope_app.shell.frame import Shell

WORKSPACE_FILTER = {"Gatescope workspaces": (SUFFIX,)}
AUTOSAVE_MILLISECONDS = 700
#: In the configuration folder: what was open at closing, if it had no workspace file.
_LAST_WORK = f"last{SUFFIX}"

Adjustment = Callable[[Workspace], Workspace]
Then = Callable[[], object] | None


def _as_saved(workspace: Workspace) -> Workspace:
    return workspace


def _work_in(workspace: Workspace) -> tuple[Sources, Settings, tuple[Marker, ...]]:
    """What the user would not want to lose. Looking around is no work, but naming a step is."""
    return workspace.sources, workspace.settings, (workspace.viewpoint or Viewpoint()).markers


@dataclasses.dataclass(frozen=True)
class _Aside:
    """The user's own work, while a lesson has the window."""

    session: Session | None
    workspace: Workspace
    history: History[tuple[Session, Settings]]
    pins: tuple[Pin, ...]
    is_modified: bool


class Document(QObject):
    path_changed = Signal()
    wanted_back = Signal()  # whoever had the work set aside must call `bring_back` now

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._shell, self._controller = shell, shell.controller
        self.path: Path | None = None
        self._saved: object = None  # the work in what was last opened or saved
        self._recovery = recovery.Recovery()
        self._has_warned = False
        self._aside: _Aside | None = None
        self._autosave = shell.controller.scheduler.timer(
            self, AUTOSAVE_MILLISECONDS, self.keep_recovery_copy
        )
        self._controller.opened.connect(self.start_afresh)
        for signal in (self._controller.settings_changed, self._controller.markup_changed):
            signal.connect(self._autosave.start)
            signal.connect(self._show_title)
        self._show_title()

    @property
    def workspace(self) -> Workspace:
        """As it would be saved."""
        return replace(self._controller.workspace, viewpoint=self._controller.viewpoint)

    @property
    def is_modified(self) -> bool:
        """Whether closing would lose work. Without a file, edits, markers and drawing count."""
        controller = self._controller
        if self._aside:
            return self._aside.is_modified
        drawn = controller.workspace.sources.drawn
        has_drawn = drawn and (drawn.strokes or drawn.text)
        has_work = bool(self.path or controller.settings.edits or controller.markers or has_drawn)
        return has_work and _work_in(self.workspace) != self._saved

    def after_asking(self, proceed: Callable[[], object]) -> None:
        """Proceed at once, or when the user has saved or discarded their edits."""
        if not self.is_modified:
            proceed()
            return
        if self._aside:
            self.wanted_back.emit()  # so that the user sees what they are asked about
        answers = {"Save": lambda: self.save(proceed), "Discard": proceed}
        detail = f"{self._name()} has unsaved edits. Saving never changes the model file itself."
        ask(self._shell, "Save your edits in a workspace?", detail, answers)

    def start_afresh(self) -> None:
        """The workspace has no file, and what it holds now is not the user's work."""
        self._adopt(None, self.workspace)

    def set_aside(self) -> None:
        """Keep the work whole, and its recovery copy, while other things are shown."""
        self.keep_recovery_copy()
        controller = self._controller
        parts = controller.session, self.workspace, controller.history, tuple(controller.pins)
        self._aside = _Aside(*parts, self.is_modified)
        self._show_title()

    def bring_back(self) -> None:
        """If nothing was open, what is on show stays."""
        aside, controller = self._aside, self._controller
        if aside is None or aside.session is None:
            self.give_up_aside()
            controller.run()  # so that the views show it in full
            return
        own = aside.workspace
        controller.take_up(aside.session, own.settings, own.selection, own.viewpoint, aside.history)
        controller.show_view(own.view)
        controller.pins.put_back(aside.pins)
        self._aside = None
        self._show_title()

    def give_up_aside(self) -> None:
        self._aside = None
        self.start_afresh()

    def save(self, then: Then = None) -> None:
        if self.path is None or self._aside:
            self.save_as(then)
        else:
            self.write(self.path, then)

    def save_as(self, then: Then = None) -> None:
        model = self._controller.workspace.sources.model
        own = None if self._aside else self.path
        start = own or Path(model.stem + SUFFIX if model else f"layer{SUFFIX}")
        choose_path(
            self._shell,
            "Save Workspace",
            lambda path: self.write(path, then),
            WORKSPACE_FILTER,
            mode="save",
            start=start,
        )

    def write(self, path: Path, then: Then = None) -> None:
        try:
            write_workspace(self.workspace, path)
        except WriteError as error:
            self._controller.report(error)
            return
        self._adopt(path, self.workspace)
        saved = {run.letter for run in self._controller.viewpoint.pins}
        if lost := " and ".join(p.letter for p in self._controller.pins if p.letter not in saved):
            message = f"Run {lost} was not saved: its model file has been replaced."
            self._shell.stage.banner.tell(message)
        if then:
            then()

    def open(self, path: Path, adjust: Adjustment = _as_saved, then: Then = None) -> None:
        """`adjust` lays the command line's options over the saved workspace."""

        def adopt(saved: Workspace) -> None:
            self._adopt(path, saved)
            if then:
                then()

        self._open(path, adopt, adjust)

    def offer_recovery(self) -> None:
        """Ask about edits left behind by a window that crashed, if there are any."""
        if (path := recovery.abandoned()) is None:
            return

        def adopt(_: Workspace) -> None:
            self._saved = None
            self._show_title()
            self.keep_recovery_copy()
            recovery.discard(path)

        answers = {
            "Restore": lambda: self._open(path, adopt),
            "Discard": lambda: recovery.discard(path),
        }
        try:
            model = read_workspace(path, Workspace).sources.model
        except WorkspaceError:
            return  # a newer version's, which can restore it
        name = model.name if model else "a built layer"
        detail = f"Gatescope closed unexpectedly before your edits to {name} were saved."
        ask(self._shell, "Restore your last edits?", detail, answers)

    def keep_last_work(self) -> Path | None:
        """At closing: a workspace to come back to, without the edits that the user discarded."""
        workspace, viewpoint = self.workspace, self._controller.viewpoint
        files = workspace.sources.files().values()
        if self.path is not None or all(map(is_sample, files)):
            return self.path
        if self.is_modified:
            settings = dataclasses.replace(workspace.settings, edits={})
            workspace = replace(
                with_sources(workspace, drawn=None),
                settings=settings,
                viewpoint=replace(viewpoint, markers=()),
            )
        try:
            write_workspace(workspace, make_config_folder() / _LAST_WORK)
        except WriteError:
            return None  # saving the preferences reports the folder
        return config_folder() / _LAST_WORK

    def offer_last_work(self, path: Path) -> None:
        """In a banner, and only if it can still be read."""
        try:
            sources = read_workspace(path, Workspace).sources
        except WorkspaceError:
            return
        is_ours = path == config_folder() / _LAST_WORK
        named = next(iter(sources.files().values()), path) if is_ours else path

        def resume() -> None:
            self._open(path, lambda saved: self._adopt(None if is_ours else path, saved))

        offer = "Continue", lambda: self.after_asking(resume)
        self._shell.stage.banner.tell(f"Last time, you were working on {named.name}.", offer)

    def keep_recovery_copy(self) -> None:
        if self._aside:
            return
        if not self.is_modified:
            self._recovery.clear()
            return
        try:
            self._recovery.keep(self.workspace)
        except WriteError as error:
            if not self._has_warned:
                self._has_warned = True
                self._shell.stage.banner.tell(
                    f"Edits could not be recovered after a crash, so save them yourself. {error}"
                )

    def close(self) -> None:
        self._autosave.stop()
        self._recovery.clear()

    def _open(
        self, path: Path, adopt: Callable[[Workspace], None], adjust: Adjustment = _as_saved
    ) -> None:
        """`adopt` is given the workspace as the file has it, once it is open."""
        controller = self._controller

        def verify(saved: Workspace, workspace: Workspace) -> None:
            controller.previews.submit(
                "workspace",
                lambda _: verify_files(workspace, path),
                lambda _: show(saved, workspace),
                failed=lambda error: self._relocate(error, lambda fixed: verify(saved, fixed)),
            )

        def show(saved: Workspace, workspace: Workspace) -> None:
            def finish() -> None:
                controller.show_view(workspace.view)
                adopt(saved)

            place = workspace.selection, workspace.viewpoint
            controller.open(workspace.sources, workspace.settings, *place, then=finish)

        def read(_: Task) -> tuple[Workspace, Workspace]:
            saved = read_workspace(path, Workspace)
            return saved, adjust(saved)

        controller.previews.submit("workspace", read, lambda both: verify(*both))

    def _relocate(self, error: GatescopeError, retry: Callable[[Workspace], None]) -> None:
        if not isinstance(error, StaleFileError):
            self._controller.report(error)
            return
        workspace, field = error.workspace, error.field

        def found(path: Path | None) -> None:
            retry(replace(workspace, sources=workspace.sources.with_file(field, path)))

        title = f"Locate {workspace.sources.files()[field].name}"
        answers = {"Locate…": lambda: choose_path(self._shell, title, found)}
        if error.exists:
            answers["Use It Anyway"] = lambda: retry(with_sources(workspace, model_hash=""))
        elif field != "model":
            answers["Open Without It"] = lambda: found(None)
        problem = "has changed" if error.exists else "cannot be found"
        ask(self._shell, f"The workspace's {field} {problem}.", str(error), answers)

    def _adopt(self, path: Path | None, saved: Workspace) -> None:
        if self._aside:  # the path and what was saved are still those of the work set aside
            return
        self.path, self._saved = path, _work_in(saved)
        self._recovery.clear()
        self._show_title()
        self.path_changed.emit()

    def _name(self) -> str:
        session = self._controller.session
        path = None if self._aside else self.path
        return path.name if path else session.name if session else ""

    def _show_title(self) -> None:
        name = self._name()
        self._shell.setWindowTitle(f"{name}[*] – Gatescope" if name else "Gatescope[*]")
        is_modified = self.is_modified and not self._aside
        if is_modified != self._shell.isWindowModified():  # or Qt tells the system at every edit
            self._shell.setWindowModified(is_modified)
