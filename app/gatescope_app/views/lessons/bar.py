"""The lesson's text and buttons, above the plots."""

import html
from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFrame, QLabel

from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons.library import Lesson, LessonStep
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    action_button,
    column,
    label,
    named,
    row,
    set_role,
)
from gatescope_app.widgets.theme import GAP, SPACE


class LessonBar(QFrame):
    """A step's text, below the buttons, which so stay under the pointer from step to step."""

    def __init__(
        self, shell: Shell, reset: QAction, back: QAction, forward: QAction, close: QAction
    ) -> None:
        super().__init__()
        self.hide()
        self._commands = shell.commands
        self._place: tuple[Lesson, int] | None = None
        self.setAccessibleName("Lesson")
        set_role(self, "banner")
        self.title, self.progress = label(role="title"), label(role="muted")
        self.lesson_title = ElidedLabel(role="muted")
        self.lesson_title.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.text, self.exercise = self._paragraph("Explanation"), self._paragraph("Try this")
        self.reset = action_button("Reset", reset)
        self.back = action_button("Back", back)
        self.next = action_button("Next", forward, "primary")
        self.leave = action_button("Close", close)
        buttons = self.reset, self.back, self.next, self.leave
        heading = row(self.title, self.lesson_title, self.progress, *buttons)
        heading.setStretchFactor(self.lesson_title, 1)
        body = row(self.text, self.exercise, spacing=3 * SPACE)
        body.setStretchFactor(self.text, 7)
        body.setStretchFactor(self.exercise, 3)
        layout = column(heading, body, spacing=GAP)
        layout.setContentsMargins(SPACE + GAP, GAP + 2, SPACE, SPACE)
        self.setLayout(layout)
        theme.manager().changed.connect(self._fill)

    def present(self, lesson: Lesson, index: int) -> None:
        self._place = lesson, index
        self._fill()
        self.show()

    def _paragraph(self, name: str) -> QLabel:
        paragraph = named(label(role="prose", wrap=True), name)
        paragraph.setTextFormat(Qt.TextFormat.RichText)
        paragraph.setAlignment(Qt.AlignmentFlag.AlignTop)
        paragraph.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # each link names its command's key
        paragraph.linkActivated.connect(lambda name: self._commands[name].trigger())
        return paragraph

    def _fill(self) -> None:
        if self._place is None:
            return
        lesson, index = self._place
        step = lesson.steps[index]
        self.title.setText(step.title)
        self.lesson_title.setText(lesson.title)
        self.progress.setText(f"{index + 1} of {len(lesson.steps)}")
        lead = f'<b style="color:{theme.current().good}">Try</b>&nbsp; '
        self.text.setText(rich_text(step.text, lesson, step, self._commands))
        self.exercise.setText(lead + rich_text(step.exercise, lesson, step, self._commands))


SCENE_FIELDS = ("unit", "step", "second_step", "sequence")


def rich_text(text: str, lesson: Lesson, step: LessonStep, commands: Mapping[str, QAction]) -> str:
    """A lesson's text with its fields filled in.

    `{name}` is a claim, `{unit}`, `{step}`, `{second_step}` and `{sequence}` are the scene's, and
    `{do[Play]}` is a link that runs the window's command of that name.
    """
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
