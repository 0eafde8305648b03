"""A whole model made ready to run in one way."""

from dataclasses import dataclass, field, replace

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

    def with_layer(self, layer: Layer) -> "Variant":
        """With a what-if in place of the layer of its index, made outside of any cache."""
        resolved, runners, k = list(self.resolved), list(self.runners), layer.index
        resolved[k] = replace(resolved[k], layer=layer, what_if=True)
        runners[k] = LayerRunner(layer, resolved[k].runtime)
        return replace(self, resolved=tuple(resolved), runners=tuple(runners))

    @property
    def what_if(self) -> bool:
        return bool(self.graph_notes) or any(part.what_if for part in self.resolved)

    @property
    def status(self) -> str:
        is_built = self.layers[0].origin.format == "built"
        return "what-if" if self.what_if else "as built" if is_built else "as shipped"

    @property
    def label(self) -> str:
        """As in "as shipped | int8, LiteRT arithmetic"."""
        arithmetics = dict.fromkeys(part.arithmetic for part in self.resolved)
        return f"{self.status} | {'; '.join(arithmetics)}"

    @property
    def notes(self) -> tuple[str, ...]:
        """Every layer's notes, each after the layers that it is about, then the graph's."""
        about: dict[str, list[Layer]] = {}
        for part in self.resolved:
            for note in part.notes:
                about.setdefault(note, []).append(part.layer)
        own = (f"{_named(layers)}: {note}" for note, layers in about.items())
        rounds_once = any(part.runtime == "cmsis-nn-single-rounding" for part in self.resolved)
        is_partial = rounds_once and len(self.program.steps) > len(self.runners)
        return (*own, *self.graph_notes, *[_ROUNDS_TWICE] * is_partial)


def _named(layers: list[Layer]) -> str:
    first, last = layers[0], layers[-1]
    is_row = last.index - first.index + 1 == len(layers) > 2
    return f"{first.id} to {last.id}" if is_row else ", ".join(layer.id for layer in layers)
