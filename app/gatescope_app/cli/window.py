"""`gatescope [MODEL]`: the window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatescope.api.arguments import Arguments, with_opening_precision
from gatescope.api.samples import default_sample
from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError
from gatescope.graph.model import Model
from gatescope_app.cli.options import with_arguments
from gatescope_app.models.workspace import Workspace
from gatescope_app.views.lessons.lesson import is_lesson
from gatescope_app.views.lessons.lesson_file import read_lesson
from gatescope_app.window.launch import run_window

if TYPE_CHECKING:
    from gatescope_app.window.main import MainWindow


@with_arguments(model_required=False)
def command(
    arguments: Arguments,
    view: Annotated[str | None, typer.Option(help="The view to open on, such as memory.")] = None,
    announce: Annotated[
        bool, typer.Option("--announce", hidden=True, help="Print a line once the window is up.")
    ] = False,
) -> None:
    """Open the window on a model, a workspace or a lesson; with none, on a sample."""
    if lesson := lesson_named(arguments):
        read_lesson(lesson)  # a broken one ends here, as malformed options do: not in the window
    if view is not None and lesson:
        raise GatescopeError("a lesson chooses its own views; leave --view out")
    check_view(view)
    given = arguments.applied_to(Workspace())
    for path in (arguments.model, *given.sources.files().values()):
        if isinstance(path, Path) and not path.exists():
            raise GatescopeError(f"{path}: there is no such file")

    def open_first(window: "MainWindow") -> None:
        if announce:
            print("The window is open.", flush=True)

        def then() -> None:
            if view is not None:
                window.tabs.chosen.emit(view)
            window.offer_earlier_work(with_last=arguments.model is None)

        if lesson:
            window.files.open_paths([lesson])
        elif path := arguments.workspace_path:
            window.document.open(path, arguments.applied_to, then)
        else:
            workspace, settings = opening(arguments)
            window.files.open_sources(workspace.sources, settings, then)

    run_window(open_first)


def check_view(view: str | None) -> None:
    if view is None:
        return
    from gatescope_app.shell.view_tabs import VIEW_PLACES  # imports Qt

    if view not in VIEW_PLACES:
        raise GatescopeError(f"--view is one of {', '.join(VIEW_PLACES)}; not '{view}'")


def lesson_named(arguments: Arguments) -> Path | None:
    """The lesson's file, if that is what stands in place of the model."""
    if not (isinstance(arguments.model, Path) and is_lesson(arguments.model)):
        return None
    if any(value for name, value in vars(arguments).items() if name != "model"):
        raise GatescopeError("a lesson brings its own model, input and edits; leave yours out")
    return arguments.model


def opening(arguments: Arguments) -> tuple[Workspace, Callable[[Model], Settings]]:
    """What the window opens, which with no model is a sample, and its settings."""
    if arguments.model is not None:
        workspace = arguments.setup(Workspace)
    else:
        sample = default_sample()
        sources = (
            Sources(sample.model)
            if arguments.input or arguments.text
            else Sources.of_sample(sample)
        )
        workspace = arguments.applied_to(Workspace(sources))
    if arguments.states_precision or workspace.sources.reference:
        return workspace, lambda _: workspace.settings
    return workspace, partial(with_opening_precision, workspace.settings)
