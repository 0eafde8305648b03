"""Adds the Model view."""

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.view import View


def install(shell: Shell) -> None:
    def open_layer(layer: int) -> None:
        shell.controller.select(layer=layer)
        shell.controller.show_view(shell.tabs.last_seen("Signals"))
        shell.stage.setFocus()

    def make_view(controller: Controller) -> View:
        from gatescope_app.views.model.page import ModelView

        return ModelView(controller, open_layer)

    shell.add_view("model", "Model", make_view)
