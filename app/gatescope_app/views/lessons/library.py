"""The lessons in resources/lessons, and their format. No Qt here."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from gatescope.api.samples import sample
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import EditValue, Settings
from gatescope.errors import GatescopeError
from gatescope.layers import Precision
from gatescope.util.files import bundled

FORMAT_VERSION = 1


class LessonError(GatescopeError):
    pass


class SceneRun(Struct, frozen=True, forbid_unknown_fields=True):
    """The precision and edits of a run in a scene."""

    precision: Precision | Literal["shipped"] = "shipped"
    edits: dict[str, EditValue] = field(default_factory=dict)  # probes too, as on the command line

    @property
    def settings(self) -> Settings:
        return Settings(precision=self.precision, edits=self.edits)


class Scene(SceneRun, frozen=True, forbid_unknown_fields=True):
    """The whole state of the window, so that a step depends on none before it."""

    sample: str = "lstm"
    layer: LayerSpec | None = None  # in place of the sample
    input: Signal | None = None  # in place of the sample's own
    pin: SceneRun | None = None  # run A, on the same sequence
    view: str = "gates"
    panels: tuple[str, ...] = ()  # the docks on show
    plots: dict[str, str | tuple[str, ...]] = field(default_factory=dict)  # of `PlotOptions`
    sequence: int = 0
    signal: str = "output"
    unit: int = 0
    step: int = 0
    second_step: int | None = None
    zoom: tuple[int, int] | None = None  # the first and last step on show

    @property
    def sources(self) -> Sources:
        if self.layer is not None:
            return Sources(recipe=self.layer, signal=self.input)
        chosen = sample(self.sample)
        if self.input is None:
            return Sources.of_sample(chosen)
        return Sources(model=chosen.model, reference=chosen.reference, signal=self.input)


class Claim(Struct, frozen=True, forbid_unknown_fields=True):
    """A figure for the text. The tests measure it in the window, on the step that declares it."""

    measure: str
    says: str  # as printed; the measured value must round to it
    of: Literal["run", "reference", "pin"] = "run"
    signal: str | None = None  # these three default to the scene's
    unit: int | None = None
    step: int | None = None
    name: str = ""  # of the edit, field, cause or finding that the measure reads
    after: tuple[str, ...] = ()  # commands to run first, for what the reader is asked to try


class LessonStep(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    text: str
    exercise: str = field(name="try")
    scene: Scene
    claims: dict[str, Claim] = field(default_factory=dict)


class Lesson(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    summary: str
    steps: tuple[LessonStep, ...]

    @property
    def claims(self) -> dict[str, Claim]:
        """Any step's text may quote any step's claim."""
        return {name: claim for step in self.steps for name, claim in step.claims.items()}


@cache
def lessons() -> tuple[Lesson, ...]:
    """In the order of their files, which are named NUMBER-NAME.toml."""
    return tuple(map(read_lesson, sorted((bundled("resources") / "lessons").glob("*.toml"))))


def lesson(name: str) -> Lesson:
    known = {entry.name: entry for entry in lessons()}
    if name not in known:
        raise LessonError(f"there is no lesson '{name}'; there are {', '.join(known)}")
    return known[name]


def read_lesson(path: Path) -> Lesson:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        if (version := table.pop("version", None)) != FORMAT_VERSION:
            raise LessonError(f"{path}: its version is {version}, not {FORMAT_VERSION}")
        _share_scene(table)
        return msgspec.convert(table | {"name": path.stem.partition("-")[2]}, Lesson)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise LessonError(f"{path}: {error}") from error


def _share_scene(table: dict[str, Any]) -> None:
    """The lesson's own [scene] gives the keys that a step's scene leaves out."""
    shared = table.pop("scene", {})
    for step in table.get("steps", ()):
        step["scene"] = shared | step.get("scene", {})
