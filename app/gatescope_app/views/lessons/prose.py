"""A lesson's text, with its fields filled in. No Qt here.

`{name}` is a claim, `{unit}`, `{step}`, `{second_step}` and `{sequence}` are the scene's, and
`{do[Play]}` is a link that runs the window's command of that name. `{{` and `}}` are braces.
"""

import html
import re
from collections.abc import Callable, Collection, Iterator

from gatescope_app.views.lessons.lesson import KeyPath, Lesson, LessonPlace

SCENE_FIELDS = ("unit", "step", "second_step", "sequence")
_FIELD = re.compile(r"\{\{|\}\}|\{(?P<name>[A-Za-z_]\w*)\}|\{do\[(?P<command>[^\[\]{}\n]+)\]\}")


def rich_text(text: str, place: LessonPlace, link: Callable[[str], str]) -> str:
    """As HTML. `link` gives the markup for a command's name."""

    def figure(says: str) -> str:
        return f"<b>{html.escape(says).replace(' ', '&nbsp;')}</b>"

    return _filled(text.strip(), place, html.escape, figure, link).replace("\n", "<br>")


def plain_text(text: str, place: LessonPlace) -> str:
    return _filled(text, place, str, str, str)


def texts_of(place: LessonPlace) -> Iterator[tuple[KeyPath, str]]:
    """Those of a page that may hold fields."""
    at = place.key_path
    yield (*at, "text"), place.page.text
    if not place.is_answer:
        yield (*at, "question"), place.step.question
        yield (*at, "try"), place.step.exercise
    for number, callout in enumerate(place.page.callouts):
        yield (*at, "callouts", number, "text"), callout.text


def names_in(text: str) -> list[str]:
    return [found["name"] for found in _FIELD.finditer(text) if found["name"]]


def commands_in(text: str) -> list[str]:
    return [found["command"] for found in _FIELD.finditer(text) if found["command"]]


def from_typed(typed: str, lesson: Lesson, commands: Collection[str]) -> str:
    """What a lecturer typed, in which braces are only braces unless they hold a known field."""
    names = (*SCENE_FIELDS, *lesson.claims)
    known = {*(f"{{{name}}}" for name in names), *(f"{{do[{name}]}}" for name in commands)}
    return re.sub(
        r"\{[^{}]*\}|[{}]",
        lambda found: found[0] if found[0] in known else re.sub(r"[{}]", r"\g<0>\g<0>", found[0]),
        typed,
    )


def to_typed(text: str) -> str:
    return _FIELD.sub(lambda found: found[0] if found.lastgroup else found[0][0], text)


def _filled(
    text: str,
    place: LessonPlace,
    literal: Callable[[str], str],
    figure: Callable[[str], str],
    link: Callable[[str], str],
) -> str:
    scene, parts, end = place.page.scene, [], 0
    selection, viewpoint = scene.workspace.selection, scene.viewpoint
    values = selection.unit, viewpoint.cursor, viewpoint.second_cursor, selection.sequence
    own = dict(zip(SCENE_FIELDS, values, strict=True))
    for found in _FIELD.finditer(text):
        parts.append(literal(text[end : found.start()]))
        name, end = found["name"], found.end()
        if name in own:
            parts.append(str(own[name]))
        elif name:
            claim = place.lesson.claims.get(name)  # its step may have been deleted from a draft
            parts.append(figure(claim.says) if claim else found[0])
        else:
            parts.append(link(found["command"]) if found["command"] else found[0][0])
    return "".join(parts) + literal(text[end:])
