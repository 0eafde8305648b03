"""Saves the diagnosis as an HTML report."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gatescope.api.session import Session
from gatescope.edits.settings import Settings
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.shell.export import file_stem
from gatescope_app.shell.frame import Shell
from gatescope_app.views.diagnosis.service import DiagnosisService

if TYPE_CHECKING:
    from gatescope.diagnosis import Diagnosis


def ask_and_save_report(shell: Shell) -> None:
    filters, start = {"HTML page": (".html",)}, Path(f"{file_stem(shell.controller)}-report.html")
    choose_path(
        shell, "Save Report", partial(save_report, shell), filters, mode="save", start=start
    )


def save_report(shell: Shell, path: Path) -> None:
    """A report covers all of the data, as that of `gatescope diagnose` does."""
    controller, service = shell.controller, DiagnosisService.of(shell.controller)
    if controller.session is None:
        return
    results = service.diagnosed if service.is_current(service.diagnosed) else None
    known = results.diagnosis if results and results.diagnosed.is_whole else None
    controller.jobs.submit(
        f"report {path}",
        partial(_write, controller.session, controller.settings, known, path),
        lambda _: shell.stage.banner.tell(f"Saved the report as {path}"),
        title="Writing the report",
    )


def _write(
    session: Session, settings: Settings, known: "Diagnosis | None", path: Path, task: Task
) -> None:
    from gatescope.api.jobs.diagnose import write_report

    if known is None:
        session.with_settings(settings).diagnose(html=path, progress=task)
    else:
        write_report(session, known, session.destination(path), task)
