"""What the user has open, as a small immutable value. Change one with `replace`."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from gatescope.api.sources import Setup, Sources
from gatescope.edits.settings import Settings

__all__ = [
    "LaneArrangement",
    "Marker",
    "PinnedRun",
    "Selection",
    "Viewpoint",
    "Workspace",
    "replace",
]

_Index = Annotated[int, Meta(ge=0)]
_Time = Annotated[float, Meta(ge=0, le=1e15)]


class Selection(Struct, frozen=True):
    layer: int = 0
    sequence: int = 0
    row: int = 0  # where a layer sees several rows for each sequence
    unit: int = 0  # within the width of `signal`; other signals may be narrower
    signal: str = "output"

    @property
    def place(self) -> tuple[int, int, int]:
        """The part whose change takes a new run."""
        return self.layer, self.sequence, self.row


class Marker(Struct, frozen=True, order=True):
    """A step that the user has named."""

    sequence: _Index
    step: _Index
    name: str


class LaneArrangement(Struct, frozen=True, omit_defaults=True):
    """What the user has done to one view's lanes, by their names. Other lanes are as they come."""

    order: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    weights: dict[str, Annotated[float, Meta(gt=0, le=1e6)]] = field(default_factory=dict)

    def ordered(self, names: Sequence[str]) -> list[str]:
        moved = iter(name for name in dict.fromkeys(self.order) if name in names)
        return [next(moved) if name in self.order else name for name in names]

    def shown(self, names: Sequence[str]) -> list[str]:
        """From top to bottom. If none would be left, all are."""
        ordered = self.ordered(names)
        return [name for name in ordered if name not in self.hidden] or ordered


class PinnedRun(Struct, frozen=True):
    """How to make a pinned run again. Its input and sequence are always the live run's."""

    settings: Settings
    sources: Sources | None = None  # its model and reference; None is the workspace's own
    layer: int = 0  # of another model. The live model's own pins follow the selected layer
    letter: str = ""  # by default, the first that is free


class Viewpoint(Struct, frozen=True, omit_defaults=True):
    """Where the user is looking, and what they have laid out there."""

    cursor: _Index = 0
    second_cursor: _Index | None = None
    zoom: tuple[_Time, _Time] | None = None
    markers: tuple[Marker, ...] = ()
    kept_units: tuple[tuple[_Index, _Index], ...] = ()
    arrangements: dict[str, LaneArrangement] = field(default_factory=dict)
    pins: tuple[PinnedRun, ...] = ()


class Workspace(Setup, frozen=True):
    """A session's sources and settings, and what the window shows of it."""

    selection: Selection = Selection()
    view: str = "gates"
    #: Only in a saved workspace. An open one's changes with every frame, and is the controller's.
    viewpoint: Viewpoint | None = None
