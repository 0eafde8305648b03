"""Everything that the window holds. It is slow to import, so that waits for the first paint."""

from PySide6.QtWidgets import QMenu

from gatescope_app.controllers.output_scores import OutputScores
from gatescope_app.models.preferences import Preferences
from gatescope_app.shell.frame import Shell
from gatescope_app.views.cell import feature as cell
from gatescope_app.views.compare import feature as compare
from gatescope_app.views.diagnosis import feature as diagnosis
from gatescope_app.views.lessons import feature as lessons
from gatescope_app.views.memory import feature as memory
from gatescope_app.views.model import feature as model
from gatescope_app.views.repair import feature as repair
from gatescope_app.views.settings import panel as settings
from gatescope_app.views.signals import feature as signals
from gatescope_app.views.units import feature as units


def install(
    shell: Shell, preferences: Preferences, scores: OutputScores, source_menus: dict[str, QMenu]
) -> None:
    """In the order of the tabs, docks and menu entries."""
    settings.install(shell, scores, source_menus)
    signals.install(shell)
    diagnosis.install(shell)
    cell.install(shell)
    model.install(shell)
    memory.install(shell)
    units.install(shell)
    diagnosis.install_panels(shell)
    compare.install(shell)
    repair.install(shell)
    lessons.install(shell, preferences)
