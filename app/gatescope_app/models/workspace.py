"""What the user has open, as a small immutable value. Change one with `replace`."""

from msgspec import Struct
from msgspec.structs import replace

from gatescope.api.sources import Setup

__all__ = ["Selection", "Workspace", "replace"]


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


class Workspace(Setup, frozen=True):
    """A session's sources and settings, and what the window shows of it."""

    selection: Selection = Selection()
    view: str = "gates"
