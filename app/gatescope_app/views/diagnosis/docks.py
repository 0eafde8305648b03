"""Adds the Findings and "Will it run there?" panels, as tabs beside the arithmetic."""

from PySide6.QtCore import Qt

from gatescope_app.views.diagnosis.findings import FindingsView
from gatescope_app.views.diagnosis.support import SupportView
from gatescope_app.window.shell import DOCK_WIDTHS, Shell


def install(shell: Shell) -> None:
    findings = shell.add_dock("findings", "Findings", FindingsView, behind="arithmetic")
    shell.add_dock("support", "Will it run there?", SupportView, behind="findings")
    findings.raise_()
    shell.resizeDocks([findings], [DOCK_WIDTHS["right"]], Qt.Orientation.Horizontal)
