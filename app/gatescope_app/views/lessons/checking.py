"""Holds a lesson against what only the window and the models know."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_type_hints

from gatescope.api.session import Session, open_session
from gatescope.api.sources import Sources
from gatescope.edits.fields import format_fields
from gatescope.edits.keys import keys_of
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError, EditError, GatescopeError
from gatescope.util.progress import Progress
from gatescope_app.models.preview import Preview
from gatescope_app.models.workspace import replace
from gatescope_app.views.lessons.lesson import KeyPath, LessonError, LessonPlace, Scene
from gatescope_app.views.lessons.lesson_file import LessonFile, read_lesson
from gatescope_app.views.lessons.prose import commands_in, texts_of
from gatescope_app.views.lessons.tables import TableError, require_known, typed
from gatescope_app.views.signals.state import PlotOptions

#: The fields of the Model panel that are no layer's.
_MODEL_CONTROLS = ("precision", "target", "runtime", "state")


@dataclass(frozen=True)
class WindowNames:
    commands: Collection[str]
    views: Collection[str]
    panels: Collection[str]


def open_lesson(path: Path, names: WindowNames, progress: Progress) -> LessonFile:
    """Read a lesson and all its models, so that it does not fail halfway through. For a worker."""
    file = read_lesson(path)
    places, session = file.lesson.places, None
    try:
        for place in places:
            check_names(place, names)
        for done, place in enumerate(places):
            progress(done / len(places), f"Checking step {place.number + 1}")
            session = _check_run(place, session, progress)
    except TableError as fault:
        raise LessonError(file.message(fault)) from fault
    return file


def check_names(place: LessonPlace, names: WindowNames) -> None:
    from gatescope.recording import Measure, Ordering  # imports Numba
    from gatescope.recording.stimulus import InputStyle

    scene, at = place.page.scene, (*place.key_path, "scene")
    require_known(scene.workspace.view, names.views, "view", (*at, "view"))
    for panel in scene.panels:
        require_known(panel, names.panels, "panel", (*at, "panels"))
    later = {"Measure": Measure, "Ordering": Ordering, "InputStyle": InputStyle}
    kinds = get_type_hints(PlotOptions, localns=later)
    for option, value in scene.plots.items():
        require_known(option, kinds, "plot option", (*at, "plots", option))
        typed(value, kinds[option], (*at, "plots", option))
    for where, text in texts_of(place):
        for command in commands_in(text):
            require_known(command, names.commands, "command", where)


def missing_in(scene: Scene, preview: Preview) -> Iterator[TableError]:
    """What a scene asks for and its run lacks, each under its key in the scene."""
    selection, viewpoint, widths = (
        scene.workspace.selection,
        scene.viewpoint,
        preview.recording.widths,
    )
    if selection.signal not in widths:
        yield TableError(("signal",), f"this layer has no signal '{selection.signal[:100]}'")
        return
    steps = preview.recording.steps
    indices = {
        "row": (selection.row, preview.rows),
        "unit": (selection.unit, widths[selection.signal]),
        "cursor": (viewpoint.cursor, steps),
        "second_cursor": (viewpoint.second_cursor or 0, steps),
    }
    yield from _out_of_range(indices, ())


def _check_run(place: LessonPlace, earlier: Session | None, progress: Progress) -> Session:
    scene, at = place.page.scene, (*place.key_path, "scene")
    workspace = scene.workspace
    session = _session(workspace.sources, earlier, at, progress)
    _check_edits(session, workspace.settings, at)
    indices = {
        "layer": (workspace.selection.layer, len(session.model.layers)),
        "sequence": (workspace.selection.sequence, session.experiment.sequences),
    }
    for fault in _out_of_range(indices, at):
        raise fault
    if not place.is_answer:
        _check_controls(place, session)
    for number, pin in enumerate(scene.viewpoint.pins):
        if pin.sources is None:
            _check_edits(session, pin.settings, (*at, "pins", number))
    return session


def _check_controls(place: LessonPlace, session: Session) -> None:
    workspace = place.step.scene.workspace
    layer = session.model.layers[workspace.selection.layer]
    formats = format_fields(session.experiment.prepared.shipped_formats, workspace.settings)
    known = [*_MODEL_CONTROLS, *workspace.settings.edits, *(field.name for field in formats)]
    known += [f"{layer.id}.{name}" for name in keys_of(layer.kind)]
    for control in place.step.controls:
        require_known(control, known, "control", (*place.key_path, "controls"))


def _session(sources: Sources, earlier: Session | None, at: KeyPath, progress: Progress) -> Session:
    if earlier is not None and is_same_source(earlier.sources, sources):
        return earlier
    try:
        return open_session(sources, None, progress)
    except CancelledError:
        raise
    except GatescopeError as error:
        raise TableError((*at, "sources"), str(error)) from error


def is_same_source(first: Sources, second: Sources) -> bool:
    return replace(first, model_hash="") == replace(second, model_hash="")


def _check_edits(session: Session, settings: Settings, at: KeyPath) -> None:
    try:
        session.experiment.checked(settings)
    except EditError as error:
        where = ("edits", error.key) if error.key in settings.edits else (error.key,)
        raise TableError((*at, *where), str(error)) from error


def _out_of_range(indices: dict[str, tuple[int, int]], at: KeyPath) -> Iterator[TableError]:
    for key, (index, count) in indices.items():
        if not 0 <= index < count:
            yield TableError(
                (*at, key), f"{key} is {index}, but here it goes from 0 to {count - 1}"
            )
