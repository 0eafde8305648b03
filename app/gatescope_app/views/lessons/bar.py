"""The lesson's text and buttons, above the plots."""

import html
from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QColor,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QFrame, QLabel, QSizePolicy, QWidget

from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons import controls
from gatescope_app.views.lessons.lesson import LessonPlace
from gatescope_app.views.lessons.prose import rich_text
from gatescope_app.views.settings.fields import OPTIONS
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    action_button,
    column,
    framed,
    label,
    named,
    row,
    scrolling,
    set_role,
)
from gatescope_app.widgets.theme import GAP, SPACE

_GUTTER = 3 * SPACE
#: Longer text scrolls, so that the plots keep the rest of the window's height.
_HIGHEST = 0.3
#: Of a switch's row, two of which stand abreast; and of any other control.
_SWITCH_HEIGHT, _CONTROL_HEIGHT = 22, 42
_CHANGED = "You have changed the scene."
_NEXT_TEXTS = ("Next", "Show Answer", "Next Lesson")


class ProgressMarks(QWidget):
    """A mark for each step, filled as far as the present one. A click goes to a step."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(accessibleName="Progress through the lesson")
        self.number, self.count = 0, 1
        self.setToolTip("The steps of this lesson. Click one to go there.")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)

    def present(self, number: int, count: int) -> None:
        self.number, self.count = number, count
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(theme.current().scaled(min(16 * self.count, 130)), SPACE)

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, pitch = theme.current(), self.width() / self.count
        height, width = colors.scaled(6), pitch - min(3, pitch / 4)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for k in range(self.count):
                painter.setBrush(QColor(colors.accent if k <= self.number else colors.disabled))
                mark = QRectF(k * pitch, (self.height() - height) / 2, width, height)
                painter.drawRoundedRect(mark, 2, 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.chosen.emit(min(int(event.position().x() * self.count / self.width()), self.count - 1))


class LessonBar(QFrame):
    """A page's text, below the buttons. It keeps one height through a lesson, so nothing jumps."""

    def __init__(
        self, shell: Shell, reset: QAction, back: QAction, forward: QAction, close: QAction
    ) -> None:
        super().__init__()
        self._commands = shell.commands
        self._place: LessonPlace | None = None
        self._fitted_for: object = None
        self.setAccessibleName("Lesson")
        set_role(self, "banner")
        self.title, self.note = ElidedLabel(role="title"), ElidedLabel(role="muted")
        self.note.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.marks, self.progress = ProgressMarks(), label(role="muted")
        self.text, self.exercise = self._paragraph("Explanation"), self._paragraph("Try this")
        self.controls = controls.LessonControls(shell)
        self.reset = action_button("Restore", reset)
        self.back = action_button("Back", back)
        self.next = action_button("Next", forward, "primary")
        self.leave = action_button("Close", close)
        heading = row(self.title, self.note, self.reset, self.marks, self.progress)
        for button in (self.back, self.next, self.leave):
            heading.addWidget(button)
        heading.setStretchFactor(self.note, 1)
        self.title.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self._body = scrolling(
            framed(row(self.text, self.exercise, self.controls, spacing=_GUTTER))
        )
        self._body.setStyleSheet(
            "QScrollArea, QScrollArea > * > QWidget { background: transparent }"
        )
        layout = column(heading, self._body, spacing=GAP // 2)
        layout.setContentsMargins(SPACE + GAP, GAP, SPACE, GAP + 2)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        theme.manager().changed.connect(self._fill)

    def present(self, place: LessonPlace, following: LessonPlace | None) -> None:
        self._place = place
        is_new_lesson = following is not None and following.lesson is not place.lesson
        self.next.setText(
            _NEXT_TEXTS[2 if is_new_lesson else bool(following and following.is_answer)]
        )
        self._fill()

    def show_changed(self, is_changed: bool) -> None:
        if self._place:
            self.note.setText(_CHANGED if is_changed else self._place.lesson.title)
            set_role(self.note, "warning" if is_changed else "muted")
            self.reset.setVisible(is_changed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fill()

    def _paragraph(self, name: str) -> QLabel:
        paragraph = named(label(role="prose", wrap=True), name)
        paragraph.setTextFormat(Qt.TextFormat.RichText)
        paragraph.setAlignment(Qt.AlignmentFlag.AlignTop)
        paragraph.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # each link names its command's key
        paragraph.setSizePolicy(QSizePolicy.Policy.Ignored, paragraph.sizePolicy().verticalPolicy())
        paragraph.linkActivated.connect(lambda name: self._commands[name].trigger())
        return paragraph

    def _fill(self) -> None:
        if (place := self._place) is None:
            return
        key = place.lesson, self.width(), self.window().height(), theme.current()
        if key != self._fitted_for:
            self._fitted_for = key
            highest = max(map(self._height_of, place.lesson.places))
            self._body.setFixedHeight(min(highest, int(_HIGHEST * self.window().height())))
            metrics = self.next.fontMetrics()
            self.next.setMinimumWidth(max(map(metrics.horizontalAdvance, _NEXT_TEXTS)) + 4 * SPACE)
        self._write(place)
        count = len(place.lesson.steps)
        self.title.setText(place.step.title)
        self.progress.setText(f"{place.number + 1} of {count}")
        self.marks.present(place.number, count)
        self.controls.present(place.step.controls)

    def _write(self, place: LessonPlace) -> list[tuple[QLabel, int]]:
        """Returns the paragraphs that have text, each with its share of the width."""
        step, colors = place.step, theme.current()
        link = partial(_link, self._commands)

        def led(word: str, color: str, text: str) -> str:
            return (
                text and f'<b style="color:{color}">{word}</b>&nbsp; {rich_text(text, place, link)}'
            )

        if place.is_answer:
            texts = (
                led("Predict", colors.muted, step.question),
                led("Answer", colors.good, place.page.text),
            )
        else:
            asked = (
                led("Predict", colors.accent, step.question),
                led("Try", colors.good, step.exercise),
            )
            own = rich_text(step.text, place, link)
            texts = own, "<br>".join(filter(None, asked))
        shares = (3, 7) if place.is_answer else (1, 1) if step.question else (2, 1)
        parts = list(zip((self.text, self.exercise), texts, shares, strict=True))
        for paragraph, text, share in parts:
            paragraph.setText(text)
            paragraph.setVisible(bool(text))
            paragraph.parentWidget().layout().setStretchFactor(paragraph, share)  # type: ignore[union-attr]
        return [(paragraph, share) for paragraph, text, share in parts if text]

    def _height_of(self, place: LessonPlace) -> int:
        colors, names, parts = theme.current(), place.step.controls, self._write(place)
        room = self.width() - 3 * SPACE - _GUTTER * (len(parts) - 1)
        room -= colors.scaled(controls.WIDTH) + _GUTTER if names else 0
        total = sum(share for _, share in parts)
        heights = [part.heightForWidth(max(room * share // total - 2, 50)) for part, share in parts]
        is_switches = all(name.partition(".")[2] in OPTIONS for name in names)
        rows = -(-len(names) // 2) * _SWITCH_HEIGHT if is_switches else len(names) * _CONTROL_HEIGHT
        return max([colors.scaled(rows), *heights])


def _link(commands: Mapping[str, QAction], name: str) -> str:
    if name not in commands:
        return html.escape(name)
    keys = html.escape(commands[name].shortcut().toString(QKeySequence.SequenceFormat.NativeText))
    colors, name = theme.current(), html.escape(name)
    link = f'<a href="{name}" style="color:{colors.accent}">{name}</a>'
    return link + (keys and f'&nbsp;<nobr style="color:{colors.muted}">({keys})</nobr>')
