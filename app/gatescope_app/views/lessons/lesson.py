"""What a lesson is made of, as immutable values. No Qt here."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from gatescope.edits.settings import EditValue
from gatescope.errors import GatescopeError
from gatescope_app.models.workspace import Viewpoint, Workspace, replace

LESSON_SUFFIX = ".toml"
LESSON_FILTER = {"Lessons": (LESSON_SUFFIX,)}
MAX_STEPS, MAX_CALLOUTS, MAX_CONTROLS = 200, 12, 4
#: In characters: a title or a callout, and a paragraph.
MAX_PHRASE, MAX_PARAGRAPH = 200, 2000

Phrase = Annotated[str, Meta(max_length=MAX_PHRASE)]
Paragraph = Annotated[str, Meta(max_length=MAX_PARAGRAPH)]
_Index = Annotated[int, Meta(ge=0, le=1 << 50)]
#: The way to a value in a file, as in ("steps", 2, "scene", "unit").
KeyPath = tuple[str | int, ...]


class LessonError(GatescopeError):
    pass


class Scene(Struct, frozen=True):
    """A workspace and what surrounds it, so that a step depends on none before it."""

    workspace: Workspace
    panels: tuple[str, ...] = ()  # the docks on show
    plots: dict[str, Any] = field(default_factory=dict)  # the `PlotOptions` that are not as usual

    @property
    def viewpoint(self) -> Viewpoint:
        return self.workspace.viewpoint or Viewpoint()


class Callout(Struct, frozen=True):
    """Words that point at a lane, a part or an equation of the diagram, or a control."""

    text: Phrase
    lane: str = ""
    step: _Index | None = None  # without one, all steps
    last_step: _Index | None = None
    unit: _Index | None = None  # a map's row
    curve: str = ""  # by default the topmost
    part: str = ""  # the key of its value
    equation: str = ""  # its signal
    control: str = ""  # the start of the name that a screen reader says
    row: str = ""  # of a table: the start of a cell's text
    side: Literal["any", "above", "below", "left", "right"] = "any"


Callouts = Annotated[tuple[Callout, ...], Meta(max_length=MAX_CALLOUTS)]


class Claim(Struct, frozen=True):
    """A figure for the text. The tests measure it in the window, on the page that declares it."""

    measure: str
    says: Phrase  # as printed; the measured value must round to it
    of: Literal["run", "reference", "pin"] = "run"
    signal: str | None = None  # these three default to the scene's
    unit: int | None = None
    step: int | None = None
    name: str = ""  # of the edit, field, cause, finding or pin that the measure reads
    #: For what the reader is asked to try: commands to run first, and edits to make.
    after: tuple[str, ...] = ()
    edits: dict[str, EditValue] = field(default_factory=dict)


class Page(Struct, frozen=True, kw_only=True):
    """What one press of the clicker brings: a step, or its answer."""

    text: Paragraph = ""
    scene: Scene
    callouts: Callouts = ()
    claims: dict[str, Claim] = field(default_factory=dict)


class LessonStep(Page, frozen=True, kw_only=True):
    title: Phrase
    question: Paragraph = ""  # to predict, before trying
    exercise: Paragraph = field(name="try", default="")
    #: Fields of the Model panel to put beside the text, such as "layer0.cifg".
    controls: Annotated[tuple[str, ...], Meta(max_length=MAX_CONTROLS)] = ()
    answer: Page | None = None


class Lesson(Struct, frozen=True, kw_only=True):
    title: Phrase
    summary: Paragraph = ""
    steps: Annotated[tuple[LessonStep, ...], Meta(min_length=1, max_length=MAX_STEPS)]

    @property
    def places(self) -> list["LessonPlace"]:
        return [
            LessonPlace(self, number, is_answer)
            for number, step in enumerate(self.steps)
            for is_answer in (False, True)[: 2 if step.answer else 1]
        ]

    @property
    def claims(self) -> dict[str, Claim]:
        """Any page's text may quote any page's claim."""
        return {name: claim for place in self.places for name, claim in place.page.claims.items()}

    def with_steps(self, start: int, stop: int, *steps: LessonStep) -> "Lesson":
        """With these in place of a stretch of its steps."""
        return replace(self, steps=(*self.steps[:start], *steps, *self.steps[stop:]))


class LessonPlace(NamedTuple):
    lesson: Lesson
    number: int = 0  # of the step, from 0
    is_answer: bool = False

    @property
    def step(self) -> LessonStep:
        return self.lesson.steps[self.number]

    @property
    def page(self) -> Page:
        return self.step.answer if self.is_answer and self.step.answer else self.step

    @property
    def key_path(self) -> KeyPath:
        return ("steps", self.number, "answer") if self.is_answer else ("steps", self.number)


def is_lesson(path: Path) -> bool:
    return path.suffix.lower() == LESSON_SUFFIX
