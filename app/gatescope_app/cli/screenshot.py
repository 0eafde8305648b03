"""`gatescope screenshot`: a picture of the window, taken without a display."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gatescope.api.arguments import Arguments
from gatescope.errors import GatescopeError, UnsupportedError
from gatescope.util.files import write_atomically
from gatescope_app.cli.options import with_arguments
from gatescope_app.cli.output import say
from gatescope_app.cli.window import check_view, lesson_named, opening
from gatescope_app.views.lessons import library
from gatescope_app.views.lessons.lesson import LessonPlace, is_lesson
from gatescope_app.views.lessons.lesson_file import read_lesson
from gatescope_app.window.launch import QUIT_SECONDS, collect_garbage_on_ui_thread, start_qt

if TYPE_CHECKING:
    from gatescope_app.controllers.controller import Controller
    from gatescope_app.window.main import MainWindow

SMALLEST, LARGEST = (960, 600), (7680, 4320)
_Index = Annotated[int | None, typer.Option(min=0, help="Select this one, counted from 0.")]


@with_arguments(model_required=False)
def command(
    arguments: Arguments,
    out: Annotated[
        Path, typer.Option(help="The .png file; or .gif, played; or .html, a whole lesson.")
    ],
    view: Annotated[str | None, typer.Option(help="A view's name, such as gates or cell.")] = None,
    step: _Index = None,
    layer: _Index = None,
    sequence: _Index = None,
    unit: _Index = None,
    signal: Annotated[str | None, typer.Option(help="Select this one, such as cell.")] = None,
    second_step: Annotated[int | None, typer.Option(min=0, help="The second cursor's.")] = None,
    theme: Annotated[Literal["light", "dark"], typer.Option(help="The colours.")] = "light",
    size: Annotated[str, typer.Option(help="The window's WIDTHxHEIGHT.")] = "1600x900",
    lesson: Annotated[
        str | None, typer.Option(help="A lesson's name or file, not a model.")
    ] = None,
    lesson_step: Annotated[int | None, typer.Option(min=1, help="Its step, from 1.")] = None,
    answer: Annotated[bool, typer.Option("--answer", help="With that step's answer.")] = False,
    present: Annotated[bool, typer.Option("--present", help="In presentation mode.")] = False,
) -> None:
    """Save a picture of the window. It needs no display."""
    width, height = _parse_size(size)
    if named := lesson_named(arguments):
        arguments, lesson = Arguments(None if lesson is None else named), lesson or str(named)
    place = _lesson_place(arguments, lesson, lesson_step, answer)
    if place is None and out.suffix.lower() == ".html":
        raise GatescopeError("a web page is made of a lesson; name one with --lesson")
    check_view(view)
    app = start_qt(offscreen=True)
    from PySide6.QtCore import QEvent

    from gatescope_app.views.lessons.presentation import Presentation
    from gatescope_app.widgets.theme import manager
    from gatescope_app.window.main import MainWindow

    manager().set_mode(theme)
    window = MainWindow()
    try:
        with collect_garbage_on_ui_thread():
            window.resize(width, height)
            window.install_features()
            if present:
                window.part(Presentation).enter(window.size())
            if place is None:
                _open(window.controller, arguments, view, out)
            else:
                _open_lesson(window, place, Path(lesson or ""), view)
            _select(window.controller, layer=layer, sequence=sequence)
            _point(window.controller, signal, second_step)
            _select(window.controller, unit=unit, step=step)
            _save(window, out)
    finally:
        window.close_without_asking()
        window.controller.scheduler.join(QUIT_SECONDS)
        window.deleteLater()  # the process may go on, as when a program calls the command
        app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    say(f"Wrote {out}")


def _parse_size(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{3,4})[x×](\d{3,4})", size.lower())
    width, height = map(int, match.groups()) if match else (0, 0)
    if not (SMALLEST[0] <= width <= LARGEST[0] and SMALLEST[1] <= height <= LARGEST[1]):
        limits = " to ".join("{}x{}".format(*limit) for limit in (SMALLEST, LARGEST))
        raise GatescopeError(f"--size is WIDTHxHEIGHT, from {limits}; not '{size}'")
    return width, height


def _lesson_place(
    arguments: Arguments, name: str | None, step: int | None, is_answer: bool
) -> LessonPlace | None:
    if name is None:
        if step is not None or is_answer:
            raise GatescopeError(f"{'--answer' if is_answer else '--lesson-step'} needs --lesson")
        return None
    if any(vars(arguments).values()):
        raise GatescopeError("--lesson brings its own model, input and edits; leave yours out")
    chosen = read_lesson(Path(name)).lesson if is_lesson(Path(name)) else library.lesson(name)
    if step is not None and step > len(chosen.steps):
        raise GatescopeError(f"--lesson-step {step} is past the last, which is {len(chosen.steps)}")
    place = LessonPlace(chosen, (step or 1) - 1, is_answer)
    if is_answer and place.step.answer is None:
        raise GatescopeError(f"step {place.number + 1} has no answer")
    return place


def _open_lesson(window: MainWindow, place: LessonPlace, file: Path, view: str | None) -> None:
    from gatescope_app.views.lessons.player import Player

    controller, player = window.controller, window.part(Player)
    with _raising_failures(controller):
        if is_lesson(file):
            player.open(file)
            controller.wait_until_idle()
            place = place._replace(lesson=player.file.lesson) if player.file else place
        if player.file or not is_lesson(file):
            player.go_to(*place)
            controller.wait_until_idle()
    controller.show_view(view or controller.workspace.view)


@contextmanager
def _raising_failures(controller: Controller) -> Iterator[None]:
    """What the window would say in its banner ends the command."""
    failures: list[str] = []
    controller.failed.connect(lambda message: failures.append(message))
    yield
    if failures:
        raise GatescopeError(failures[0])


def _open(controller: Controller, arguments: Arguments, view: str | None, out: Path) -> None:
    workspace, settings = opening(arguments)
    errors: list[GatescopeError] = []
    controller.show_view(view or workspace.view)
    place = workspace.selection, workspace.viewpoint
    controller.open(workspace.sources, settings, *place, failed=errors.append)
    controller.wait_until_idle()
    if controller.session is None:
        raise errors[0]
    controller.session.destination(out)


def _select(controller: Controller, **indices: int | None) -> None:
    """One after the other, since each index has the range that those before it give."""
    for name, index in indices.items():
        if index is not None:
            controller.select(**{name: index})
            controller.wait_until_idle()
        if controller.preview is None:
            raise UnsupportedError(controller.failure)
        chosen = controller.cursor if name == "step" else getattr(controller.selection, name)
        if index not in (None, chosen):
            raise GatescopeError(f"--{name} {index} is past the last {name}, which is {chosen}")


def _point(controller: Controller, signal: str | None, second_step: int | None) -> None:
    assert controller.preview is not None
    if signal is not None:
        if signal not in (known := controller.preview.recording.widths):
            raise GatescopeError(f"--signal is one of {', '.join(known)}; not '{signal}'")
        controller.select(signal=signal)
    if second_step is not None:
        controller.set_second_cursor(second_step)
        if (last := controller.second_cursor) != second_step:
            raise GatescopeError(f"--second-step {second_step} is past the last, which is {last}")


def _save(window: MainWindow, out: Path) -> None:
    from gatescope_app.views.lessons.animation import GifFilming
    from gatescope_app.views.lessons.player import Player
    from gatescope_app.views.lessons.web_page import PageFilming
    from gatescope_app.widgets.basic import png_bytes

    window.show()
    for _ in range(2):  # a view learns its size when painted, and may then ask for finer detail
        window.controller.wait_until_idle()
        window.grab()
    window.controller.wait_until_idle()
    with _raising_failures(window.controller):
        window.part(Player).check_callouts()
    films = {".gif": GifFilming, ".html": PageFilming}
    if out.suffix.lower() not in films:
        write_atomically(out, png_bytes(window.grab().toImage()))
        return
    filming, ended = films[out.suffix.lower()](window, out), []
    filming.finished.connect(lambda: ended.append(True))
    with _raising_failures(window.controller):
        filming.start()
        while not ended:
            window.controller.scheduler.wait()
