"""Makes a lesson of scenes captured from the window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu

from gatescope.errors import GatescopeError
from gatescope_app.dialogs.prompts import ask, choose_path
from gatescope_app.models.workspace import replace
from gatescope_app.shell.document import Then
from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons.band import LessonBand
from gatescope_app.views.lessons.callouts import CalloutLayer
from gatescope_app.views.lessons.editor_bar import BUTTONS, CalloutDialog, EditorBar
from gatescope_app.views.lessons.lesson import (
    LESSON_FILTER,
    LESSON_SUFFIX,
    MAX_CALLOUTS,
    MAX_CONTROLS,
    MAX_STEPS,
    Callout,
    Lesson,
    LessonPlace,
    LessonStep,
    Page,
)
from gatescope_app.views.lessons.lesson_file import write_lesson
from gatescope_app.views.lessons.picking import CalloutPicker
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.lessons.prose import from_typed, to_typed
from gatescope_app.views.lessons.staging import Staging
from gatescope_app.views.settings.fields import SECTIONS, fields_of
from gatescope_app.widgets.basic import menu_text, set_role

_EMPTY = Lesson(title="", steps=())


class Editor(QObject):
    """Holds the draft. There is one for each window; `Shell.part` finds it."""

    def __init__(
        self, shell: Shell, staging: Staging, callouts: CalloutLayer, player: Player
    ) -> None:
        super().__init__(shell)
        self._shell, self._staging, self._callouts, self._player = shell, staging, callouts, player
        self.draft: Lesson | None = None
        self.path: Path | None = None
        self._saved = _EMPTY
        self._page = 0  # among the draft's places
        self._is_picking = False
        self.bar = EditorBar(
            {
                "capture": self._capture,
                "recapture": self._recapture,
                "callout": self._pick,
                "up": partial(self._move, -1),
                "down": partial(self._move, 1),
                "delete": self._delete,
                "play": self.play,
                "save": self.save,
                "close": partial(self._after_asking, self._close),
            }
        )
        self.bar.typed.connect(self._type)
        self.bar.chosen.connect(self._choose)
        self.bar.pages.itemClicked.connect(self._show_scene_again)
        self.bar.callouts.aboutToShow.connect(self._list_callouts)
        self.bar.controls.aboutToShow.connect(self._list_controls)
        self._band = shell.part(LessonBand)
        self._band.add(self.bar)
        for signal in (staging.changed, player.turned, shell.controller.preview_changed):
            signal.connect(self._update)
        shell.objections.append(self._objects_to_closing)

    @property
    def place(self) -> LessonPlace | None:
        return self.draft.places[self._page] if self.draft and self.draft.steps else None

    @property
    def is_modified(self) -> bool:
        return self.draft not in (None, self._saved)

    def start_new(self) -> None:
        self._after_asking(partial(self._begin, _EMPTY, None, 0))

    def start_on_lesson(self) -> None:
        """With the lesson on show. One of the course is saved as a copy."""
        if place := self._player.place:
            file, page = self._player.file, place.lesson.places.index(place)
            if place.lesson is self.draft:
                self._player.put_away()
                self._choose(page)
            else:
                path = file.path if file else None
                self._after_asking(partial(self._begin, place.lesson, path, page))

    def play(self) -> None:
        if self.place:
            self._player.go_to(self.place.lesson)

    def save(self, then: Then = None) -> None:
        if self.path is None:
            self.save_as(then)
        else:
            self._write(then, self.path)

    def save_as(self, then: Then = None) -> None:
        model = self._shell.controller.workspace.sources.model
        start = self.path or Path(f"{model.stem if model else 'my'}-lesson{LESSON_SUFFIX}")
        write = partial(self._write, then)
        choose_path(self._shell, "Save Lesson", write, LESSON_FILTER, mode="save", start=start)

    def _write(self, then: Then, path: Path) -> None:
        assert self.draft is not None
        try:
            write_lesson(replace(self.draft, title=self.draft.title or path.stem), path)
        except GatescopeError as error:
            self._shell.controller.report(error)
            return
        self.path, self._saved = path, self.draft
        self._update()
        if then:
            then()

    def _after_asking(self, proceed: Callable[[], object]) -> None:
        if not (self.is_modified and self.place):
            proceed()
            return
        answers = {"Save": lambda: self.save(proceed), "Discard": proceed}
        ask(self._shell, "Save your lesson?", "It has changes that are in no file.", answers)

    def _objects_to_closing(self) -> bool:
        def close() -> None:
            self._close()
            self._shell.close()

        if is_unsaved := bool(self.is_modified and self.place):
            self._after_asking(close)
        return is_unsaved

    def _begin(self, lesson: Lesson, path: Path | None, page: int) -> None:
        self._player.put_away()
        self.draft, self._saved, self.path = lesson, lesson, path
        self.bar.lesson_title.setText(lesson.title)
        self._choose(page)

    def _close(self) -> None:
        self.draft = self.path = None
        self._callouts.present(None)
        self._update()
        self._staging.leave()

    def _choose(self, page: int) -> None:
        """Show a page: its texts in the form, and its scene in the window."""
        self._page, texts = page, {}
        if place := self.place:
            step = place.step
            answer = step.answer.text if step.answer else ""
            typed = {"text": step.text, "question": step.question, "exercise": step.exercise}
            texts = {name: to_typed(text) for name, text in (typed | {"answer": answer}).items()}
            texts["title"] = step.title
            self._staging.show(place.page.scene)
        self.bar.show_texts(texts)
        self._show_draft()

    def _show_scene_again(self) -> None:
        if self.place and (self._staging.scene is None or self._staging.is_changed):
            self._choose(self._page)

    def _show_draft(self) -> None:
        self.bar.list_pages(self.draft.places if self.draft else [], self._page)
        self._callouts.present(self.place)
        self._update()

    def _update(self) -> None:
        bar, place, staging = self.bar, self.place, self._staging
        is_wanted = self.draft is not None and self._player.place is None
        if is_wanted == bar.isHidden():
            self._band.set_shown(bar, is_wanted)
        if self.draft is None or bar.isHidden():
            return
        has_run, count = self._shell.controller.preview is not None, len(self.draft.steps)
        is_shown = bool(place and staging.scene is place.page.scene and not staging.is_changed)
        enabled = dict.fromkeys((*BUTTONS, "controls"), place is not None) | {
            "capture": has_run and count < MAX_STEPS,
            "recapture": has_run and place is not None,
            "callout": is_shown and bool(place and len(place.page.callouts) < MAX_CALLOUTS),
            "callouts": bool(place and place.page.callouts),
            "up": bool(place and place.number),
            "down": bool(place and place.number < count - 1),
            "close": True,
        }
        for name, is_enabled in enabled.items():
            bar.buttons[name].setEnabled(is_enabled)
        note = (
            "Not saved." if self.is_modified or self.path is None else f"Saved as {self.path.name}"
        )
        if self._is_picking:
            note = "Click what to point at, or drag along a lane."
        elif place is None:
            note = "Set the window up, then capture it."
        elif not is_shown:
            note = "The window differs: recapture it, or click the step."
        bar.note.setText(note)
        set_role(bar.note, "warning" if self._is_picking or (place and not is_shown) else "muted")

    def _set_steps(self, start: int, stop: int, *steps: LessonStep, shown: int) -> None:
        """Replace some steps, and turn to the step of that number."""
        assert self.draft is not None
        self.draft = self.draft.with_steps(start, stop, *steps)
        numbers = [place.number for place in self.draft.places]
        self._choose(numbers.index(min(shown, numbers[-1])) if numbers else 0)

    def _change_step(self, **changes: object) -> None:
        if place := self.place:
            step = replace(place.step, **changes)
            self.draft = place.lesson.with_steps(place.number, place.number + 1, step)
            self._page -= place.is_answer and step.answer is None
            self._show_draft()

    def _change_page(self, **changes: object) -> None:
        if (place := self.place) and place.is_answer:
            self._change_step(answer=replace(place.page, **changes))
        else:
            self._change_step(**changes)

    def _type(self, name: str, typed: str) -> None:
        assert self.draft is not None
        place, text = self.place, from_typed(typed, self.draft, self._shell.commands)
        if name == "lesson":
            self.draft = replace(self.draft, title=typed)
            self._update()
        elif name == "answer" and place:
            step = place.step
            answer = replace(step.answer or Page(scene=step.scene), text=text)
            self._change_step(answer=None if answer == Page(scene=step.scene) else answer)
        else:
            self._change_step(**{name: typed if name == "title" else text})

    def _capture(self) -> None:
        number = self.place.number + 1 if self.place else 0
        step = LessonStep(title=f"Step {number + 1}", scene=self._staging.capture())
        self._set_steps(number, number, step, shown=number)
        self.bar.title.setFocus()
        self.bar.title.selectAll()

    def _recapture(self) -> None:
        scene, place = self._staging.capture(), self.place
        answer = place.step.answer if place and not place.is_answer else None
        if place and answer and answer.scene == place.step.scene:  # it has none of its own
            self._change_step(answer=replace(answer, scene=scene))
        self._change_page(scene=scene)
        self._choose(self._page)

    def _move(self, by: int) -> None:
        if place := self.place:
            first = min(place.number, place.number + by)
            pair = place.lesson.steps[first : first + 2]
            self._set_steps(first, first + 2, *pair[::-1], shown=place.number + by)

    def _delete(self) -> None:
        if (place := self.place) is None:
            return
        number, step = place.number, place.step
        left = [replace(step, question="", answer=None)] if place.is_answer else []
        delete = partial(self._set_steps, number, number + 1, *left, shown=number)
        what = "this question" if place.is_answer else f"step {number + 1}"
        ask(self._shell, f"Delete {what}?", "Its text goes with it.", {"Delete": delete})

    def _pick(self) -> None:
        def picked(callout: Callout | None) -> None:
            self._is_picking = False
            self._update()
            if callout and self.place:
                self._word(len(self.place.page.callouts), callout)

        self._is_picking = True
        self._update()
        CalloutPicker(self._shell, picked)

    def _word(self, index: int, callout: Callout) -> None:
        def keep(words: str) -> None:
            if place := self.place:
                text, old = from_typed(words, place.lesson, ()), place.page.callouts
                new = [replace(callout, text=text)] if words else []
                self._change_page(callouts=(*old[:index], *new, *old[index + 1 :]))

        CalloutDialog(self.bar, to_typed(callout.text), keep)

    def _list_callouts(self) -> None:
        self.bar.callouts.clear()
        for index, callout in enumerate(self.place.page.callouts if self.place else ()):
            reword = partial(self._word, index, callout)
            self.bar.callouts.addAction(f"{menu_text(to_typed(callout.text))}…", reword)

    def _list_controls(self) -> None:
        menu, place, preview = self.bar.controls, self.place, self._shell.controller.preview
        menu.clear()
        for part in menu.findChildren(QMenu):
            part.deleteLater()
        if place is None or preview is None:
            return
        chosen, groups = place.step.controls, fields_of(preview)
        for group, (title, *_) in SECTIONS.items():
            usable = [f for f in groups.get(group, ()) if f.name in chosen or not f.disabled]
            part = menu.addMenu(title) if usable else menu
            for field in usable:
                is_on = field.name in chosen
                names = (
                    *(name for name in chosen if name != field.name),
                    *[field.name] * (not is_on),
                )
                action = part.addAction(field.key.label, partial(self._change_step, controls=names))
                action.setCheckable(True)
                action.setChecked(is_on)
                action.setEnabled(len(names) <= MAX_CONTROLS)
