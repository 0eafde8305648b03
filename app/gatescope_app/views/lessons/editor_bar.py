"""The form in which a lesson is made. It stands where the lesson's text will."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QFrame,
    QLineEdit,
    QListWidget,
    QMenu,
    QPlainTextEdit,
    QSizePolicy,
)

from gatescope_app.dialogs.base import Dialog
from gatescope_app.views.lessons.lesson import MAX_PARAGRAPH, MAX_PHRASE, LessonPlace
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    button,
    column,
    named,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP, SPACE

#: Each button's text and tooltip.
BUTTONS = {
    "capture": ("Capture Step", "Add a step after this one, with the window as it is now"),
    "recapture": ("Recapture", "Give this step or answer the window as it is now"),
    "callout": ("Add Callout", "Point at a lane, a part of the diagram or a control"),
    "up": ("Up", "Move this step earlier"),
    "down": ("Down", "Move this step later"),
    "delete": ("Delete", "Remove this step, or this question and its answer"),
    "play": ("Play", "Go through the lesson. Closing it brings you back here"),
    "save": ("Save", "Write the lesson's file. It names models and input relative to itself"),
    "close": ("Close", "Stop making this lesson"),
}
#: The texts of a step, each with what its empty field says.
_PARAGRAPHS = {
    "text": "What the learner should see here",
    "question": "A question: what should they predict?",
    "exercise": "What should they try?",
    "answer": "The answer, shown after one more click",
}


class EditorBar(QFrame):
    """Shows what it is given, and says what was typed or chosen."""

    typed = Signal(str, str)  # a field's name, and its text
    chosen = Signal(int)  # a page

    def __init__(self, commands: Mapping[str, Callable[[], object]]) -> None:
        super().__init__()
        self.setAccessibleName("Lesson editor")
        set_role(self, "banner")
        self.lesson_title = self._line("lesson", "The lesson's title")
        self.title = self._line("title", "The step's title")
        self.paragraphs = {name: self._paragraph(name) for name in _PARAGRAPHS}
        self.pages = named(QListWidget(), "Steps of the lesson")
        self.pages.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.pages.currentRowChanged.connect(self.chosen)
        self.note = ElidedLabel(role="muted")
        self.buttons = {name: button(text, commands[name]) for name, (text, _) in BUTTONS.items()}
        for name, (_, tip) in BUTTONS.items():
            self.buttons[name].setToolTip(tooltip(tip))
        set_role(self.buttons["capture"], "primary")
        self.callouts = self._menu_button("callouts", "Callouts", "Reword or remove a callout")
        self.controls = self._menu_button("controls", "Controls", "Put settings beside the text")
        text, question, exercise, answer = self.paragraphs.values()
        of = self.buttons.__getitem__
        ordering = row(of("up"), of("down"), of("delete"), spacing=GAP)
        fields = row(
            column(self.lesson_title, self.pages, ordering, spacing=GAP),
            column(self.title, text, spacing=GAP),
            column(question, exercise, answer, spacing=GAP),
        )
        for place, share in enumerate((2, 4, 3)):
            fields.setStretch(place, share)
        making = map(of, ("capture", "recapture", "callout", "callouts", "controls"))
        actions = row(*making, self.note, of("play"), of("save"), of("close"), spacing=GAP)
        actions.setStretchFactor(self.note, 1)
        layout = column(actions, fields, spacing=GAP)
        layout.setContentsMargins(SPACE + GAP, GAP + 2, SPACE, GAP + 2)
        self.setLayout(layout)
        self._restyle()
        theme.manager().changed.connect(self._restyle)

    def list_pages(self, places: list[LessonPlace], current: int) -> None:
        with QSignalBlocker(self.pages):
            self.pages.clear()
            for place in places:
                title = f"{place.number + 1}  {place.step.title}"
                self.pages.addItem("      Answer" if place.is_answer else title)
            self.pages.setCurrentRow(current)

    def show_texts(self, texts: Mapping[str, str]) -> None:
        """Without any, there is no step yet."""
        self.title.setText(texts.get("title", ""))
        self.title.setEnabled(bool(texts))
        for name, field in self.paragraphs.items():
            with QSignalBlocker(field):
                field.setPlainText(texts.get(name, ""))
            field.setEnabled(bool(texts))

    def _restyle(self) -> None:
        self.setFixedHeight(theme.current().scaled(190))

    def _line(self, name: str, hint: str) -> QLineEdit:
        field = named(QLineEdit(placeholderText=hint, maxLength=MAX_PHRASE), hint)
        field.textEdited.connect(lambda text: self.typed.emit(name, text))
        return field

    def _paragraph(self, name: str) -> QPlainTextEdit:
        hint = _PARAGRAPHS[name]
        field = named(QPlainTextEdit(placeholderText=hint, tabChangesFocus=True), hint)
        field.setToolTip(tooltip(f"{hint}\nAt most {MAX_PARAGRAPH:,} characters."))
        field.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        field.textChanged.connect(lambda: self.typed.emit(name, field.toPlainText()))
        return field

    def _menu_button(self, name: str, text: str, tip: str) -> QMenu:
        menu, self.buttons[name] = QMenu(self), button(text, lambda: None)
        self.buttons[name].setMenu(menu)
        self.buttons[name].setToolTip(tooltip(tip))
        return menu


class CalloutDialog(Dialog):
    def __init__(self, parent: QFrame, text: str, then: Callable[[str], None]) -> None:
        super().__init__(parent, "Callout", "A few words. With none, it is removed.", "OK")
        self.words = named(QLineEdit(text, maxLength=MAX_PHRASE), "The callout's words")
        self.content.addWidget(self.words)
        self.accepted.connect(lambda: then(self.words.text().strip()))
        self.open()
        self.words.setFocus()
