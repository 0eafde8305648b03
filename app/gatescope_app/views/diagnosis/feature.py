"""Adds the four views of the diagnosis, its two panels and its commands."""

from functools import partial
from importlib import import_module

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.frame import Shell, always
from gatescope_app.shell.view import View
from gatescope_app.views.diagnosis.findings import FindingsView
from gatescope_app.views.diagnosis.jumps import show_worst_sequence
from gatescope_app.views.diagnosis.report import ask_and_save_report
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.diagnosis.support import SupportView


def install(shell: Shell) -> None:
    for name in ("ranges", "weights", "sequences", "causes"):
        shell.add_view(name, name.capitalize(), partial(_make_view, name))
    _add_worst(shell)
    _add_tools(shell)


def install_panels(shell: Shell) -> None:
    """Add Findings and "Will it run there?", as tabs beside the arithmetic."""
    findings = shell.add_dock("findings", "Findings", FindingsView, behind="arithmetic")
    shell.add_dock("support", "Will it run there?", SupportView, behind="findings")
    findings.raise_()


def _make_view(name: str, controller: Controller) -> View:
    """Imported only now, when the worker has already loaded the kernels."""
    module = import_module(f"gatescope_app.views.diagnosis.{name}")
    view: View = getattr(module, f"{name.capitalize()}View")(controller)
    return view


def _add_worst(shell: Shell) -> None:
    tip = "Open the sequence with the most error, where it starts to diverge."
    run = partial(show_worst_sequence, shell.controller)
    worst = shell.add_action("Run/sequences", "&Worst Sequence", run, "W", tip=tip)
    shell.add_tool(worst, "Worst", "target")


def _add_tools(shell: Shell) -> None:
    service, add = DiagnosisService.of(shell.controller), partial(shell.add_action, "Tools/analyse")

    def diagnose_all() -> None:
        service.run(whole=True)
        shell.controller.show_view("causes")

    add("&Diagnose on All the Data", diagnose_all, "Ctrl+D", tip="Find the causes of the error.")
    automatic = add(
        "Diagnose &Automatically",
        lambda: service.set_automatic(not service.is_automatic),
        "Ctrl+Shift+D",
        tip="After each change, on a sample if the data is large.",
        obstacle=always,
        checkable=True,
    )
    automatic.setChecked(service.is_automatic)
    service.changed.connect(lambda: automatic.setChecked(service.is_automatic))
    tip = "One HTML page with the verdict, the findings and the plots."
    add("Save &Report…", partial(ask_and_save_report, shell), "Ctrl+Shift+H", tip=tip)
