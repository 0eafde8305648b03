"""Decides what the Memory view follows, in which runs, and has workers do it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from gatescope.gradients.head import DenseHead
from gatescope.layers import Array
from gatescope.recording import Track
from gatescope.recording.recording import signal_widths
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview, unedited_recording
from gatescope_app.views.memory.following import (
    LIVE,
    REFERENCE,
    UNEDITED,
    Follower,
    Gradients,
    Heads,
    Target,
    follow,
)
from gatescope_app.views.signals.state import PlotState
from gatescope_app.widgets import theme

#: A float run that is closer than this to its reference is drawn without it.
_SAME = 1e-4


@dataclass(frozen=True)
class RunLook:
    name: str
    color: str


class MemorySource:
    """`update` makes the requests; the rest is what it found, for the lanes to draw."""

    def __init__(self, state: PlotState) -> None:
        self.state = state
        queue = state.controller.previews
        following = partial(AsyncValue, queue, drag_interval=0, is_brief=True)
        self.gradients: AsyncValue[Gradients] = following("gradients")
        self.half_lives: AsyncValue[dict[str, Array]] = following("half-lives")
        self.heads: AsyncValue[dict[str, Heads]] = following("heads")
        self.kind = "unit"  # of the target, which is the chosen one unless `remarks` say why not
        self.remarks: list[str] = []
        self._followers: dict[Track, Follower] = {}
        self._unedited: tuple[object, Track] | None = None

    def clear(self) -> None:
        for value in (self.gradients, self.half_lives, self.heads):
            value.clear()
        self._followers, self._unedited = {}, None

    @property
    def head(self) -> DenseHead | None:
        return self.heads.value[LIVE].own if self.heads.value else None

    def obstacle(self, kind: str) -> str | None:
        """Why this kind of target cannot be followed."""
        if kind == "unit":
            return next(
                filter(None, (self.state.unit_obstacle(p) for p, _ in self.state.pins())), None
            )
        if kind == "class":
            return (
                self.heads.value[LIVE].obstacle if self.heads.value else self.heads.failure
            ) or None
        return None

    def looks(self) -> dict[str, RunLook]:
        """By role, from the backmost curve to the foremost."""
        state, colors = self.state, theme.current()
        is_alone = all(pin.shares_units for pin, _ in state.pins())
        name = "this run" if is_alone and self.is_float else state.live_name
        pins = {p.letter: RunLook(p.name, colors.pin_color(p.letter)) for p, _ in state.pins()}
        return {
            REFERENCE: RunLook("reference", colors.reference),
            UNEDITED: RunLook("unedited", colors.warning),
            **pins,
            LIVE: RunLook(name, colors.quantized),
        }

    @property
    def is_float(self) -> bool:
        return all(layer.precision == "float32" for layer in self.state.preview.variant.layers)

    def update(self) -> None:
        preview, self.remarks = self.state.preview, []
        previews = {LIVE: preview} | {pin.letter: run for pin, run in self.state.pins()}
        self._request_heads(previews)
        followers = self._follow_tracks(previews)
        place, is_complete = (preview.session, preview.place), preview.recording.complete

        own = {role: followers[role] for role in (LIVE, REFERENCE, UNEDITED) if role in followers}
        self.half_lives.request(
            own,
            lambda task: {role: run.half_lives(task) for role, run in own.items()},
            subject=(place, preview.layer.units),
            start=is_complete,
        )

        wanted = self.state.options.memory_of
        is_head_known = bool(self.heads.value or self.heads.failure)
        awaits_head = not is_head_known and (wanted == "class" or bool(self.obstacle(wanted)))
        target = self._target()
        heads = self._heads_of(followers) if self.kind == "class" else {}
        runs = {
            role: (run, heads.get(role))
            for role, run in followers.items()
            if self.kind != "class" or role in heads
        }
        self.gradients.request(
            (target, runs, awaits_head),
            partial(follow, target, runs),
            subject=(place, preview.recording.widths),
            start=is_complete and not awaits_head,
        )

    def _request_heads(self, previews: Mapping[str, Preview]) -> None:
        """Edits leave a head as it is."""
        places = {role: (run.experiment, run.layer.index) for role, run in previews.items()}

        def find(task: Task) -> dict[str, Heads]:
            found = {place: Heads.find(*place, task) for place in set(places.values())}
            return {role: found[place] for role, place in places.items()}

        self.heads.request(places, find)

    def _follow_tracks(self, previews: Mapping[str, Preview]) -> dict[str, Follower]:
        preview, recording = self.state.preview, self.state.preview.recording
        tracks = {role: run.recording.variant for role, run in previews.items()}
        differs = not self.is_float or recording.stats().max_error > _SAME
        if differs and not self.state.controller.hides_quantization:
            tracks[REFERENCE] = recording.reference
        shipped = preview.session.model.layers[preview.layer.index]
        if preview.reference.what_if and signal_widths(shipped) == recording.widths:
            place = preview.session, preview.place
            if self._unedited is None or self._unedited[0] != place:
                self._unedited = place, unedited_recording(preview).reference
            tracks[UNEDITED] = self._unedited[1]
        self._followers = {t: self._followers.get(t) or Follower(t) for t in tracks.values()}
        return {role: self._followers[track] for role, track in tracks.items()}

    def _target(self) -> Target:
        state, controller = self.state, self.state.controller
        self.kind = self._choose_kind()
        if self.kind == "output":
            return Target("output", controller.cursor)
        if self.kind == "class":
            chosen, classes = state.options.memory_class, self.head.classes if self.head else 0
            is_valid = chosen.isdecimal() and int(chosen) < classes
            return Target("class", controller.cursor, int(chosen) if is_valid else None)
        selection, layer = controller.selection, state.preview.layer
        # Under a projection, the units of the gates are the cell's and not the output's.
        is_inner = selection.signal != "input" and state.unit_in("output") is None
        if selection.signal == "cell" or is_inner:
            return Target("unit", controller.cursor, selection.unit, "cell")
        return Target("unit", controller.cursor, min(selection.unit, layer.outputs - 1))

    def _choose_kind(self) -> str:
        """The user's choice, or else the nearest that means the same in every run."""
        wanted = self.state.options.memory_of
        if not (why := self.obstacle(wanted)):
            return wanted
        self.remarks.append(why)
        if wanted == "class":
            return "output" if self.obstacle("unit") else "unit"
        heads = self.heads.value or {}
        classes = {found.own.classes if found.own else None for found in heads.values()}
        return "class" if len(classes) == 1 and None not in classes else "output"

    def _heads_of(self, roles: Mapping[str, object]) -> dict[str, DenseHead]:
        """Of the runs that have the live one's classes."""
        found, heads = self.heads.value or {}, {}
        for role in roles if self.head else ():
            head = found[role].own if role in found else found[LIVE].reference
            if head and self.head and head.classes == self.head.classes:
                heads[role] = head
            else:
                self.remarks.append(
                    f"{self.looks()[role].name} is left out: it lacks these classes."
                )
        return heads
