"""Where a layer sits in a graph: the operators that it replaces, and the tensors at its edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.structure import Graph, dependency_order
from gatescope.layers import Array, Layer, Tensor


@dataclass(frozen=True)
class Link:
    """A tensor that holds one of a layer's signals.

    `axes` has a letter for each axis of the tensor: b(atch), t(ime), d(irection), f(eatures), or
    1 for an axis of size one, as in "tbf" or "1bf". Without a "t" it holds one step.
    """

    tensor: int
    axes: str
    #: "lengths" is each row's number of steps; "state" is the output as the next step would get it.
    signal: Literal["input", "aux", "mask", "lengths", "output", "state", "cell"] = "input"
    #: For a write of one step: which, in input order. None is the step that the cell takes last.
    step: int | None = None
    direction: int | None = None  # the cell that it belongs to; None is all, side by side
    reversed: bool = False  # its time axis runs against input order

    @property
    def handed_over(self) -> bool:
        """A negative number is no tensor: it names a value that one cut passes to another."""
        return self.tensor < 0


@dataclass(frozen=True, eq=False)
class Cut:
    """A layer that computes `writes` from `reads`, in place of some of a graph's operators.

    Operators that only served the replaced ones, such as weight conversions or the set-up of a
    tensor list, need not be listed: what nothing reads is dropped.
    """

    layer: Layer  # `numbered` sets its index
    operators: frozenset[int]  # by position
    #: "input" links join along time, in order. "output" and "cell" links are initial states, and
    #: may be constants; a state without a link starts at zero.
    reads: tuple[Link, ...]
    writes: tuple[Link, ...]  # every result of `operators` that the rest of the graph reads
    continues: bool = True  # carried calls continue its time axis; if not, they join along batch
    stateful: bool = False  # the file says that it keeps its own state from call to call
    maps_outputs: bool = False  # the graph applies the layer's `output_maps` itself

    @property
    def inputs(self) -> tuple[Link, ...]:
        return tuple(link for link in self.reads if link.signal == "input")

    @property
    def states(self) -> tuple[Link, ...]:
        return tuple(link for link in self.reads if link.signal in ("output", "cell"))


def written_by(cuts: Iterable[Cut]) -> set[int]:
    return {link.tensor for cut in cuts for link in cut.writes}


def numbered(graph: Graph, cuts: Sequence[Cut]) -> tuple[Cut, ...]:
    """The cuts, each after those that feed it and else as given, with their layers numbered so."""
    writers = {link.tensor: k for k, cut in enumerate(cuts) for link in cut.writes}

    def needs(k: int) -> list[int]:
        sources = graph.upstream((link.tensor for link in cuts[k].reads), writers.__contains__)
        return sorted({writers[tensor] for tensor in sources if tensor in writers})

    ordered = (cuts[k] for k in dependency_order(range(len(cuts)), needs))
    return tuple(replace(cut, layer=replace(cut.layer, index=k)) for k, cut in enumerate(ordered))


def fixed_value(graph: Graph, link: Link) -> Tensor | None:
    """What a link holds at the start of every run: a constant, or a cleared variable."""
    if link.handed_over:
        return None
    operand = graph.operands[link.tensor]
    if operand.variable and link.signal in ("output", "cell"):
        code = operand.format.zero_point if operand.format and operand.type == "INT8" else 0
        return Tensor(np.full(operand.shape, code, operand.dtype), operand.format)
    return graph.constant(link.tensor)


def as_sequences(array: Array, link: Link) -> Array:
    """A link's [calls, *axes] as [calls * batch, time, features], in input order."""
    axes = link.axes
    if array.ndim != len(axes) + 1:
        raise DataError(f"a layer got a tensor of shape {list(array.shape[1:])} for axes '{axes}'")
    order = [axes.index(axis) + 1 for axis in "btdf" if axis in axes]
    ones = [k + 1 for k, axis in enumerate(axes) if axis == "1"]
    steps, ways, width = (array.shape[axes.index(a) + 1] if a in axes else 1 for a in "tdf")
    sequences = array.transpose(0, *order, *ones).reshape(-1, steps, ways * width)
    return sequences[:, ::-1] if link.reversed else sequences


def as_link(sequences: Array, link: Link, calls: int, directions: int = 1) -> Array:
    """The inverse of `as_sequences`, for features that come from this many `directions`."""
    sequences = sequences[:, ::-1] if link.reversed else sequences
    _, steps, width = sequences.shape
    ways = directions if "d" in link.axes else 1
    by_call = sequences.reshape(calls, -1, steps, ways, width // ways)
    sizes = dict(zip("btdf", by_call.shape[1:], strict=True))
    order = sorted("btdf", key=link.axes.find)
    ordered = by_call.transpose(0, *("btdf".index(axis) + 1 for axis in order))
    return ordered.reshape(calls, *(sizes.get(axis, 1) for axis in link.axes))
