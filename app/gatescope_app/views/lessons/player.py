"""Goes through a lesson's pages."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons.band import LessonBand
from gatescope_app.views.lessons.bar import LessonBar
from gatescope_app.views.lessons.callouts import CalloutLayer
from gatescope_app.views.lessons.checking import WindowNames, open_lesson
from gatescope_app.views.lessons.clicker import Clicker
from gatescope_app.views.lessons.lesson import Lesson, LessonPlace
from gatescope_app.views.lessons.lesson_file import LessonFile
from gatescope_app.views.lessons.library import course, name_in_course
from gatescope_app.views.lessons.staging import Staging
from gatescope_app.views.lessons.tables import TableError

_READING = "lesson"
_REST_MILLISECONDS = 200


class Player(QObject):
    """Shows a lesson page by page. There is one for each window; `Shell.part` finds it."""

    turned = Signal()  # to another page, or to none

    def __init__(self, shell: Shell, staging: Staging, callouts: CalloutLayer) -> None:
        super().__init__(shell)
        self._shell, self._staging, self._callouts = shell, staging, callouts
        self.place: LessonPlace | None = None
        self.file: LessonFile | None = None  # that the lesson was opened from
        add = partial(shell.add_action, "Learn/steps")
        back = add(
            "Lesson &Back",
            partial(self._turn, -1),
            "Alt+Left",
            tip="Page Up does this too",
            obstacle=partial(self._no_neighbour, -1, "This is the beginning."),
        )
        forward = add(
            "Lesson &Next",
            partial(self._turn, 1),
            "Alt+Right",
            tip="Page Down does this too",
            obstacle=partial(self._no_neighbour, 1, "This is the end."),
        )
        reset = add(
            "&Restore the Scene",
            partial(self._turn, 0),
            "Alt+Home",
            tip="Set the window up again as the text describes it",
            obstacle=self.without_lesson,
            name="Reset Lesson Step",
        )
        tip = "Go back to your own work, as you left it"
        close = add("&Close Lesson", staging.leave, "Ctrl+W", tip=tip, obstacle=self.without_lesson)
        self._clicker = Clicker(shell, self._turn)
        self.bar = LessonBar(shell, reset, back, forward, close)
        self.bar.marks.chosen.connect(self._go_to_step)
        self._band = shell.part(LessonBand)
        self._band.add(self.bar)
        staging.ended.connect(self.put_away)
        staging.changed.connect(self._show_changed)
        staging.faulted.connect(self._report)
        self._has_rested = False
        self._resting = shell.controller.scheduler.timer(self, _REST_MILLISECONDS, self._look)
        staging.completed.connect(self._await_rest)
        shell.lesson_wanted.connect(self.open)

    def open(self, path: Path) -> None:
        shell = self._shell
        names = WindowNames(tuple(shell.commands), shell.view_names, tuple(shell.docks))

        def start(file: LessonFile) -> None:
            self.file = file
            self.go_to(file.lesson)

        read = partial(open_lesson, path, names)
        shell.controller.previews.submit(_READING, read, start, title=f"Opening {path.name}")

    def go_to(self, lesson: Lesson, number: int = 0, is_answer: bool = False) -> None:
        self._shell.controller.previews.cancel(_READING)
        if self.file and self.file.lesson is not lesson:
            self.file = None
        self.place = place = LessonPlace(lesson, number, is_answer)
        keeps_focus = self._shell.focusWidget() in (self.bar.back, self.bar.next)
        self._clicker.set_on(True)
        self._staging.show(place.page.scene)  # first, so that the user's layout is kept unsqueezed
        self._band.set_shown(self.bar, True)
        self.bar.present(place, self._neighbour(1))
        self._show_changed()
        self._callouts.present(place)
        if not keeps_focus:
            self._shell.stage.setFocus()  # so that Space plays, and the arrows step
        self._shell.update_actions()
        self.turned.emit()

    def put_away(self) -> None:
        """Only the text and the keys. The scene stays until `Staging.leave`."""
        if self.place is not None:
            self.place = self.file = None
            self._resting.stop()
            self._clicker.set_on(False)
            self._band.set_shown(self.bar, False)
            self._callouts.present(None)
            self._shell.update_actions()
            self.turned.emit()

    def without_lesson(self) -> str | None:
        return None if self.place else "Start a lesson first."

    def _neighbour(self, by: int) -> LessonPlace | None:
        """The course's lessons follow one another like chapters. Any other stands alone."""
        if (here := self.place) is None:
            return None
        chapters = course().values() if name_in_course(here.lesson) else [here.lesson]
        places = [place for lesson in chapters for place in lesson.places]
        found = (k for k, p in enumerate(places) if p.lesson is here.lesson and p[1:] == here[1:])
        index = next(found) + by
        return places[index] if 0 <= index < len(places) else None

    def _no_neighbour(self, by: int, reason: str) -> str | None:
        return self.without_lesson() or (None if self._neighbour(by) else reason)

    def _turn(self, by: int) -> None:
        if place := self._neighbour(by):
            self.go_to(*place)

    def _go_to_step(self, number: int) -> None:
        if self.place:
            self.go_to(self.place.lesson, number)

    def _show_changed(self) -> None:
        if self.place:
            self.bar.show_changed(self._staging.is_changed)

    def _await_rest(self) -> None:
        if self.file:
            self._has_rested = False
            self._resting.start()

    def _look(self) -> None:
        """Curves and controls come with their data, which a view asks for when it is painted."""
        controller = self._shell.controller
        is_resting = self._shell.isVisible() and not (
            controller.is_previewing or controller.jobs.busy
        )
        if is_resting and self._has_rested:
            self.check_callouts()
        else:
            self._has_rested = is_resting
            self._resting.start()

    def check_callouts(self) -> None:
        """Report one in a file that points at nothing. The window must be shown and at rest."""
        from gatescope_app.views.lessons.anchors import check_target  # imports the plots

        place, file, preview = self.place, self.file, self._shell.controller.preview
        self._resting.stop()
        if place is None or file is None or preview is None:
            return
        if self._staging.arrived is None or self._staging.is_changed:
            return
        try:
            for number, callout in enumerate(place.page.callouts):
                check_target(callout, self._shell, preview, (*place.key_path, "callouts", number))
        except TableError as fault:
            self._shell.controller.failed.emit(file.message(fault))

    def _report(self, fault: TableError) -> None:
        message = f"In this scene, {fault.reason}"
        if self.place and self.file:
            at = (*self.place.key_path, "scene", *fault.at)
            message = self.file.message(TableError(at, fault.reason))
        self._shell.controller.failed.emit(message)
