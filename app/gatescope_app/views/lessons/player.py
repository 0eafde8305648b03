"""Goes through a lesson's steps."""

from functools import partial

from PySide6.QtCore import QObject

from gatescope_app.shell.document import Document
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.transport import Transport
from gatescope_app.views.lessons.bar import LessonBar
from gatescope_app.views.lessons.library import Lesson, LessonStep, lessons
from gatescope_app.views.lessons.panels import Panels
from gatescope_app.views.lessons.staging import Staging
from gatescope_app.views.signals.state import PlotState

_Place = tuple[Lesson, int]


class Player(QObject):
    """Shows a lesson step by step. There is one for each window; `Shell.part` finds it."""

    def __init__(self, shell: Shell, panels: Panels) -> None:
        super().__init__(shell)
        self._shell, self._panels = shell, panels
        self._document, self._transport = shell.part(Document), shell.part(Transport)
        self.place: _Place | None = None
        self._staging = Staging(shell.controller)
        add = partial(shell.add_action, "Learn/steps")
        back = add("Lesson &Back", partial(self._turn, -1), "Alt+Left", obstacle=self._no_earlier)
        forward = add("Lesson &Next", partial(self._turn, 1), "Alt+Right", obstacle=self._no_later)
        reset = add(
            "&Reset Lesson Step",
            partial(self._turn, 0),
            "Alt+Home",
            tip="Set the window up again as the text describes it",
            obstacle=self._no_lesson,
        )
        close = add("&Close Lesson", self.close, "Ctrl+W", obstacle=self._no_lesson)
        self.bar = LessonBar(shell, reset, back, forward, close)
        shell.stage.box.insertWidget(0, self.bar)
        # A step's own edits are not the user's work, so closing the window need not ask.
        self._staging.staged.connect(self._document.start_afresh)
        shell.controller.opened.connect(self._close_if_replaced)
        shell.closing.connect(self.close)

    @property
    def step(self) -> LessonStep | None:
        return self.place[0].steps[self.place[1]] if self.place else None

    def go_to(self, lesson: Lesson, index: int = 0) -> None:
        """Asks before discarding edits, but for those tried out on the lesson's own model."""
        show, step = partial(self._show, lesson, index), self.step
        if step and self._document.path is None and self._staging.has_open(step.scene):
            show()
        else:
            self._document.after_asking(show)

    def close(self) -> None:
        """The model stays open, to be explored further."""
        self.place = None
        self._staging.stop()
        self.bar.hide()
        self._panels.set_lesson(None)
        PlotState.of(self._shell.controller).set(lanes=())
        self._shell.update_actions()

    def _show(self, lesson: Lesson, index: int) -> None:
        self.place, scene = (lesson, index), lesson.steps[index].scene
        self.bar.present(lesson, index)
        is_last = index == len(lesson.steps) - 1
        self.bar.next.setText("Next Lesson" if is_last and self._neighbour(1) else "Next")
        self._transport.pause()
        self._staging.show(scene)
        self._panels.set_lesson(scene.panels)
        self._shell.update_actions()

    def _neighbour(self, by: int) -> _Place | None:
        """The lessons follow one another like chapters. One from elsewhere stands alone."""
        if self.place is None:
            return None
        chapters = lessons() if self.place[0] in lessons() else [self.place[0]]
        course = [(lesson, index) for lesson in chapters for index in range(len(lesson.steps))]
        number = course.index(self.place) + by
        return course[number] if 0 <= number < len(course) else None

    def _turn(self, by: int) -> None:
        if place := self._neighbour(by):
            self.go_to(*place)

    def _close_if_replaced(self) -> None:
        if self.step and not self._staging.has_open(self.step.scene):
            self.close()

    def _no_lesson(self) -> str | None:
        return None if self.place else "Start a lesson first."

    def _no_earlier(self) -> str | None:
        return self._no_lesson() or (None if self._neighbour(-1) else "This is the beginning.")

    def _no_later(self) -> str | None:
        return self._no_lesson() or (None if self._neighbour(1) else "This is the end.")
