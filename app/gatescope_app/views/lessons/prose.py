"""Fills in the fields of a lesson's text.

`{name}` is a claim, `{unit}`, `{step}`, `{second_step}` and `{sequence}` are the scene's, and
`{do[Play]}` is a link that runs the window's command of that name.
"""

import html
from collections.abc import Mapping

from PySide6.QtGui import QAction, QKeySequence

from gatescope_app.views.lessons.library import Lesson, Step
from gatescope_app.widgets import theme

SCENE_FIELDS = ("unit", "step", "second_step", "sequence")


def rich_text(text: str, lesson: Lesson, step: Step, commands: Mapping[str, QAction]) -> str:
    places = {name: getattr(step.scene, name) for name in SCENE_FIELDS}
    claims = {name: _figure(claim.says) for name, claim in lesson.claims.items()}
    links = {name: _link(name, action) for name, action in commands.items()}
    return html.escape(text, quote=False).format(**places, **claims, do=links)


def _figure(says: str) -> str:
    return f"<b>{html.escape(says).replace(' ', '&nbsp;')}</b>"


def _link(name: str, action: QAction) -> str:
    name = html.escape(name)
    keys = html.escape(action.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
    colors = theme.current()
    link = f'<a href="{name}" style="color:{colors.accent}">{name}</a>'
    return link + (keys and f'&nbsp;<nobr style="color:{colors.muted}">({keys})</nobr>')
