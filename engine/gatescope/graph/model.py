"""An opened model: its layers, and the graph around them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gatescope.errors import UnsupportedError
from gatescope.graph.cut import Cut
from gatescope.graph.program import Port, Program, Rest, Runnable, Segment, StatePair, Values
from gatescope.graph.schedule import schedule
from gatescope.graph.site import Site
from gatescope.graph.structure import Graph
from gatescope.layers import Layer, Quantization

_LISTED_LAYERS = 6


@dataclass(frozen=True)
class Assumption:
    """Something the file does not record. `load(path, assume={key: value})` changes it."""

    key: str
    value: str
    choices: tuple[str, ...]  # empty for free text
    question: str  # a short label, as in "Input layout"


class CutGraph:
    """A graph, cut at its recurrent layers. Each format adds how the operators between them run."""

    def __init__(
        self,
        main: Graph,
        cuts: Sequence[Cut],
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        streaming: bool = False,
        pairs: Sequence[StatePair] = (),
    ) -> None:
        self.main = main
        self.cuts = tuple(cuts)  # one for each layer
        self.inputs = tuple(inputs)  # as shipped, without those that feedback supplies
        self.outputs = tuple(outputs)
        #: Whether the file itself keeps a state from call to call.
        self.streaming = streaming
        self.pairs = tuple(pairs)

    def carries(self, groups: Sequence[Values]) -> bool:
        """Whether state is carried through these calls, unless the user says otherwise."""
        return self.streaming

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        """The program around edited layers.

        Where `rest` is quantized, the layers' edge formats and the `edited` ones of
        `Program.formats` reach every linked tensor, exactly as an export would write them.
        """
        return Program(self.inputs, self.outputs, tuple(Site(self.main, cut) for cut in self.cuts))

    def float_steps(self, also: Sequence[int]) -> tuple[Segment | Site, ...]:
        """The steps of the float program, made to give the values of these tensors too."""
        graph = self.program([cut.layer for cut in self.cuts], "float", {}).sites[0].graph
        given = [*graph.inputs, *(pair.target for pair in self.pairs)]
        wanted = [*graph.outputs, *also, *(pair.source for pair in self.pairs)]
        return tuple(schedule(graph, self.cuts, given, wanted, partial(self.float_part, graph)))

    def float_part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        """A part of `graph`, which is a float program's graph or a rewrite of it, ready to run."""
        raise UnsupportedError("this model has no operators besides its layers")


@dataclass(frozen=True, eq=False)
class Model:
    """Recurrent layers in graph order, and the graph around them."""

    path: Path | None  # None for a built layer, or a model read from bytes
    format: str
    layers: tuple[Layer, ...]
    graph: CutGraph
    assumptions: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()  # sentences for the user, such as why the rest cannot run
    #: Input that the file brings along, by port name, as `--input` would give it.
    own_input: Values | None = None
    content: bytes | None = None  # of a model read from bytes, or from an array in C source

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
        if self.path is not None:
            return self.path.name.encode(errors="replace").decode()
        return "model from bytes" if self.content else self.layers[0].title
