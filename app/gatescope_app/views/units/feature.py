"""Adds the Units view."""

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.view import View


def install(shell: Shell) -> None:
    def make_view(controller: Controller) -> View:
        from gatescope_app.views.units.page import UnitsView

        return UnitsView(controller)

    shell.add_view("units", "Units", make_view)
