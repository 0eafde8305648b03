"""`gatescope [MODEL]`: the window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from gatescope.api.samples import default_sample
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError
from gatescope.graph.model import Model
from gatescope.run.experiment import opening_settings
from gatescope_app.cli.options import Request, with_request
from gatescope_app.models.workspace import Sources, Workspace
from gatescope_app.models.workspace_file import is_workspace
from gatescope_app.window.launch import run_window

if TYPE_CHECKING:
    from gatescope_app.window.main import MainWindow


@with_request(model_required=False)
def command(request: Request) -> None:
    """Open the window; with no model, on a sample."""
    for path in (request.model, request.data, request.labels, request.reference):
        if path is not None and not path.exists():
            raise GatescopeError(f"{path}: there is no such file")
    request.applied_to(Workspace())  # malformed options end here, not in the window

    def open_first(window: MainWindow) -> None:
        then = window.document.offer_recovery
        if request.model is not None and is_workspace(request.model):
            window.document.open(request.model, request.applied_to, then)
        else:
            workspace, settings = opening(request)
            window.files.open_sources(workspace.sources, settings, then)

    run_window(open_first)


def opening(request: Request) -> tuple[Workspace, Callable[[Model], Settings]]:
    """What the window opens, and its settings: a float file gets its int8 what-if by default."""
    if request.model is not None:
        workspace = request.workspace()
    else:
        sample = default_sample()
        sources = Sources(sample.model) if request.data else Sources.of_sample(sample)
        workspace = request.applied_to(Workspace(sources))

    def settings(model: Model) -> Settings:
        if request.precision or (request.model and is_workspace(request.model)):
            return workspace.settings
        return replace(workspace.settings, precision=opening_settings(model).precision)

    return workspace, settings
