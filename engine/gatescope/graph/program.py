"""A graph made ready to run: its ports, and the steps from its inputs to its outputs.

A program is plain data, so it can be sent to another process.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from gatescope.graph.site import Site
from gatescope.graph.structure import Graph
from gatescope.layers import Array, Quantization, Tensor
from gatescope.layers.trace import Feed

#: Arrays by `Graph.key`. Each has a leading axis of calls, so a step handles many calls at once.
Values: TypeAlias = Mapping[str, Array]

#: What a pass's segments keep from call to call, each under a key of its own.
Memory = dict[Any, Any]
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
    #: For an output whose file leaves sizes open: those that stay the same whatever the input.
    seen_shape: tuple[int | None, ...] = ()
    is_inner: bool = False  # a layer's output that is kept beside the head which reads it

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
    source_format: Quantization | None = None
    target_format: Quantization | None = None

    def carried(self, value: Array) -> Array:
        """The source's value as the target takes it."""
        if self.source_format == self.target_format:
            return value
        return Tensor(value, self.source_format).encoded(self.target_format)


@dataclass(frozen=True, eq=False)
class StatePair:
    """One call's `source` tensor is the next call's `target`."""

    source: int
    target: int
    initial: Array | None = None  # real values; None is zero

    def feedback(self, graph: Graph) -> Feedback:
        source, target = graph.operands[self.source], graph.operands[self.target]
        initial = np.zeros(target.shape, np.float32) if self.initial is None else self.initial
        keys = graph.key(self.source), graph.key(self.target)
        return Feedback(*keys, target.encoded(initial), source.format, target.format)


class Runnable(Protocol):
    """A graph that its format's runtime can run."""

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        """The outputs for the inputs, all [calls, ...] and in the graph's order.

        With `memory`, the calls follow one another and earlier ones: a graph with state of its own
        keeps what it needs there. Without, each call starts afresh.
        """


@dataclass(frozen=True, eq=False)
class Segment:
    """Operators between layers, and the keys of the values that they take and give."""

    runnable: Runnable
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def run(self, values: Values, calls: int, memory: Memory | None) -> Values:
        results = self.runnable.run([values[key] for key in self.inputs], calls, memory)
        return dict(zip(self.outputs, results, strict=True))


@dataclass(frozen=True, eq=False)
class KeptState:
    """A layer's state that the graph only hands back to it."""

    feed: Feed  # of some one call
    formats: Mapping[str, Collection[Quantization]]  # those on its way, for "output" and "cell"


@dataclass(frozen=True, eq=False)
class Split:
    """A streaming program's steps without its feedback, each of which takes many calls at once.

    They hold only for layers whose state the formats of `kept` leave unchanged.
    """

    steps: tuple[Segment | Site, ...]
    kept: Mapping[int, KeptState]  # by layer


class Splitter(Protocol):
    def split(self, program: "Program", inputs: Values, outputs: Sequence[str]) -> Split | None:
        """The steps to these outputs for calls of such shapes, if they can be proved right."""


@dataclass(frozen=True, eq=False)
class Program:
    """The steps that compute a model's outputs: its layers, and segments of the rest."""

    inputs: tuple[Port, ...]  # without those that feedback supplies
    outputs: tuple[Port, ...]  # `name` is the key of its value
    steps: tuple[Segment | Site, ...]
    feedback: tuple[Feedback, ...] = ()
    #: The formats that belong to no layer and no output, as "input0" or "tensor12".
    inner_formats: Mapping[str, Quantization] = field(default_factory=dict)
    #: For a source whose layers step along other axes than the model's: the program in which they
    #: are watched, so that their signals line up. The outputs still come from this one.
    layers_seen_in: "Program | None" = None
    #: For a program of fixed shapes: gives its like for one call of other data, in port order.
    resize: Callable[[Sequence[Array]], "Program"] | None = None
    #: With feedback, and without this, the calls are taken one by one.
    splitter: Splitter | None = None

    @property
    def sites(self) -> tuple[Site, ...]:
        """In the order of their layers."""
        sites = (step for step in self.steps if isinstance(step, Site))
        return tuple(sorted(sites, key=lambda site: site.layer))

    @property
    def results(self) -> tuple[int, ...]:
        """The numbers of the outputs that are neither inner nor only a state; all, if none is."""
        states = {link.source for link in self.feedback}
        others = (j for j, p in enumerate(self.outputs) if not (p.name in states or p.is_inner))
        return tuple(others) or tuple(range(len(self.outputs)))

    @property
    def formats(self) -> dict[str, Quantization]:
        """Every format outside the layers that can be edited, by the name its edits start with."""
        outputs = {f"output{j}": q for j, p in enumerate(self.outputs) if (q := p.quantization)}
        return {**self.inner_formats, **outputs}
