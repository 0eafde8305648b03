"""A whole model made ready to run in one way."""

from dataclasses import dataclass, field

from gatescope.edits.resolve import Resolved
from gatescope.edits.settings import Settings
from gatescope.graph.program import Program
from gatescope.layers import Layer
from gatescope.runtimes.layer_runner import LayerRunner

_ROUNDS_TWICE = (
    "Only the recurrent layers follow single rounding. The other operators run in the installed "
    "LiteRT and round twice, so a board can differ there by a few codes."
)


@dataclass(frozen=True, eq=False)
class Variant:
    """The model under given settings: its layers, their runners and the graph around them."""

    resolved: tuple[Resolved, ...]
    runners: tuple[LayerRunner, ...]
    program: Program
    #: Sentences on changes outside the layers; any makes the variant a what-if.
    graph_notes: tuple[str, ...] = ()
    settings: Settings = field(default_factory=Settings)  # what it was resolved from

    @property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(part.layer for part in self.resolved)

    @property
    def what_if(self) -> bool:
        return bool(self.graph_notes) or any(part.what_if for part in self.resolved)

    @property
    def status(self) -> str:
        return "what-if" if self.what_if else "as shipped"

    @property
    def label(self) -> str:
        """As in "as shipped | int8, LiteRT arithmetic"."""
        arithmetics = dict.fromkeys(part.arithmetic for part in self.resolved)
        return f"{self.status} | {'; '.join(arithmetics)}"

    @property
    def notes(self) -> tuple[str, ...]:
        """Every layer's notes, each after its layer's id, then the graph's."""
        own = (f"{part.layer.id}: {note}" for part in self.resolved for note in part.notes)
        rounds_once = any(part.runtime == "cmsis-nn-single-rounding" for part in self.resolved)
        is_partial = rounds_once and len(self.program.steps) > len(self.runners)
        return (*own, *self.graph_notes, *[_ROUNDS_TWICE] * is_partial)
