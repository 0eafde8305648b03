"""Where a layer sits in a file's main subgraph, whether it is fused or spelled out."""

from dataclasses import dataclass

import numpy as np

from gatescope.formats.tflite.structure import DTYPES, Subgraph
from gatescope.graph.links import Link
from gatescope.layers import Layer, Tensor


@dataclass(frozen=True, eq=False)
class Cut:
    """A layer, the operators that it replaces, and the tensors at its edges.

    Operators that only served the replaced ones, such as weight conversions or the set-up of a
    tensor list, need not be listed: what nothing reads is dropped.
    """

    layer: Layer  # the reader sets its index
    operators: frozenset[int]  # by position
    #: "input" links join along time, in order. "output" and "cell" links are initial states, and
    #: may be constants; a state without a link starts at zero.
    reads: tuple[Link, ...]
    writes: tuple[Link, ...]  # every result of `operators` that the rest of the graph reads
    continues: bool = True  # the layer can start a call from the last call's state

    @property
    def inputs(self) -> tuple[Link, ...]:
        return tuple(link for link in self.reads if link.signal == "input")

    @property
    def states(self) -> tuple[Link, ...]:
        return tuple(link for link in self.reads if link.signal in ("output", "cell"))


def fixed_value(subgraph: Subgraph, link: Link) -> Tensor | None:
    """What a link holds at the start of every run: a constant, or a cleared variable."""
    if link.handed_over:
        return None
    operand = subgraph.operands[link.tensor]
    if operand.variable and link.signal in ("output", "cell"):
        code = operand.format.zero_point if operand.format and operand.type == "INT8" else 0
        return Tensor(np.full(operand.shape, code, DTYPES[operand.type]), operand.format)
    return subgraph.constant(link.tensor)
