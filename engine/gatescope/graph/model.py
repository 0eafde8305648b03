"""An opened model."""

from dataclasses import dataclass
from pathlib import Path

from gatescope.graph.program import Graph, Values
from gatescope.layers import Layer

_LISTED_LAYERS = 6


@dataclass(frozen=True)
class Assumption:
    """Something the file does not record. `load(path, assume={key: value})` changes it."""

    key: str
    value: str
    choices: tuple[str, ...]  # empty for free text
    question: str  # a short label, as in "Input layout"


@dataclass(frozen=True, eq=False)
class Model:
    """Recurrent layers in graph order, and the graph around them."""

    path: Path | None  # None for a built layer, or a model read from bytes
    format: str
    layers: tuple[Layer, ...]
    graph: Graph
    assumptions: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()  # sentences for the user, such as why the rest cannot run
    #: Input that the file brings along, by port name, as `--input` would give it.
    own_input: Values | None = None
    content: bytes | None = None  # of a model read from bytes

    def __repr__(self) -> str:
        layers = [f"  {layer!r}" for layer in self.layers[:_LISTED_LAYERS]]
        if len(self.layers) > _LISTED_LAYERS:
            layers.append(f"  and {len(self.layers) - _LISTED_LAYERS} more layers")
        return "\n".join((f"<Model {self.name} ({self.format})", *layers)) + ">"

    @property
    def file(self) -> Path | bytes | None:
        """What it was read from."""
        return self.path or self.content

    @property
    def name(self) -> str:
        """To be shown and written: bytes of a file's name that are no text become "?"."""
        return (
            self.path.name.encode(errors="replace").decode() if self.path else self.layers[0].title
        )
