"""A model's graph, cut at its recurrent layers.

Every array in `Values` has a leading axis of calls, so a step handles many calls at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from gatescope.layers import Array, Layer, Quantization, State, Tensor
from gatescope.layers.trace import Feed

Values = Mapping[str, Array]

#: How the rest of the graph computes: as in the file; in float, with its weights dequantized; or
#: in float with its own tensors rounded as in the file, except those at the layers' edges.
Rest = Literal["shipped", "float", "simulated"]


def calls_in(values: Values) -> int:
    return len(next(iter(values.values())))


@dataclass(frozen=True, eq=False)
class Port:
    """One input or output of a model, as a single call sees it."""

    name: str
    shape: tuple[int | None, ...]  # None where any size goes
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    batch_axis: int | None = None  # the axis of independent rows, if known
    time_axis: int | None = None  # the axis that the first layer steps along, if known
    default: Array | None = None  # used when the data leaves this input out
    indices: int | None = None  # for token ids: how many there are
    counts_steps: bool = False  # holds each row's length; all its steps, if the data leaves it out
    alias: str | None = None  # its name in the model's signature

    def encoded(self, values: Array, shipped: "Port") -> Array:
        """Data for the `shipped` port, either real values or its codes, in this port's format."""
        codes = shipped.quantization if values.dtype.kind in "iu" else None
        if codes or self.quantization:
            values = Tensor(values, codes).encoded(self.quantization)
        return values.astype(self.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Feedback:
    """A streaming model's explicit state: a value of one call is an input of the next."""

    source: str
    target: str
    initial: Array  # without the axis of calls


@dataclass(frozen=True, eq=False)
class LayerResult:
    """What a layer hands back to the graph. Rows are those of its feed."""

    output: Tensor  # [rows, time, outputs], both directions, in input order
    state: tuple[State, ...]  # for each cell, at the end of each row's call
    cell: Tensor | None = None  # [rows, time, units], if the site asks for it
    gates: Mapping[str, Tensor] = field(default_factory=dict)  # likewise, with the cell


class Segment(Protocol):
    """Operators between layers."""

    def run(self, values: Values, calls: int, memory: dict[Any, Any] | None) -> Values:
        """The values that this segment adds.

        With `memory`, the calls follow one another and earlier ones: a segment with state of its
        own keeps what it needs there. Without, each call starts afresh.
        """


class Site(Protocol):
    """Where a layer sits in the graph."""

    @property
    def layer(self) -> int: ...

    @property
    def continues(self) -> bool:
        """Whether carried calls continue this layer's time axis. If not, they join along batch."""

    @property
    def needs_cell(self) -> bool:
        """Whether the graph reads the gates, or the cell at steps other than the last."""

    def feed(self, values: Values, calls: int) -> Feed:
        """The layer's input with the calls stacked on the batch axis, and `call_rows` set."""

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        """The layer's results as the graph's tensors, in their layout and format."""


@dataclass(frozen=True, eq=False)
class Program:
    inputs: tuple[Port, ...]  # without those that feedback supplies
    outputs: tuple[Port, ...]  # `name` is the key of its value
    steps: tuple[Segment | Site, ...]
    feedback: tuple[Feedback, ...] = ()
    #: The formats that belong to no layer and no output, as "input0" or "tensor12".
    inner_formats: Mapping[str, Quantization] = field(default_factory=dict)

    @property
    def formats(self) -> dict[str, Quantization]:
        """Every format outside the layers that can be edited, by the name its edits start with."""
        outputs = {f"output{j}": q for j, p in enumerate(self.outputs) if (q := p.quantization)}
        return {**self.inner_formats, **outputs}


class Graph(Protocol):
    """A format's view of a whole model."""

    @property
    def inputs(self) -> tuple[Port, ...]:
        """As shipped, without those that feedback supplies."""

    @property
    def outputs(self) -> tuple[Port, ...]: ...

    @property
    def streaming(self) -> bool:
        """Whether state is carried by default: it is explicit, or a layer sees one step a call."""

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        """Cut the graph around edited layers.

        Where `rest` is quantized, the layers' edge formats and the `edited` ones of
        `Program.formats` reach every linked tensor, exactly as an export would write them.
        """
