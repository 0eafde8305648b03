"""Finds how a tensor of ids holds a [batch, time, width] array of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gatescope.graph.cut import Link, as_sequences
from gatescope.layers import Array
from gatescope.recognition.tracer import Tracer
from gatescope.recognition.wires import Wires


def layouts(tensor: int, ids: Array, batch: int, width: int) -> Iterator[tuple[Link, Array]]:
    """Each way to read the tensor as sequences of this batch and width, the usual ones first."""
    axes = range(ids.ndim - 1, -1, -1)

    def having(size: int) -> list[int | None]:
        return [*(axis for axis in axes if ids.shape[axis] == size), *[None] * (size == 1)]

    for f in having(width):
        for b in having(batch):
            rest = [axis for axis in axes if axis not in (b, f) and ids.shape[axis] != 1]
            if len(rest) > 1 or (b == f and b is not None):
                continue
            letters = {b: "b", f: "f"} | dict.fromkeys(rest, "t")
            link = Link(tensor, "".join(letters.get(axis, "1") for axis in range(ids.ndim)))
            for reverse in (False, True) if rest else (False,):
                turned = replace(link, reversed=reverse)
                yield turned, as_sequences(ids[None], turned)


def link_to(tensor: int, ids: Array | None, sequences: Array) -> Link | None:
    """The link by which the tensor holds exactly these sequences."""
    if ids is None or ids.size != sequences.size or sequences.flat[0] not in ids:
        return None
    batch, _, width = sequences.shape
    for link, held in layouts(tensor, ids, batch, width):
        if np.array_equal(held, sequences):
            return link
    return None


def holders(tracer: Tracer, sequences: Array, among: Iterable[int] | None = None) -> Iterator[Link]:
    """A link to each tensor of the main graph that holds exactly these sequences."""
    for tensor in tracer.scope if among is None else among:
        value = tracer.value(tensor)
        is_alike = isinstance(value, Wires) and value.size == sequences.size
        if is_alike and (link := link_to(tensor, tracer.ids(tensor), sequences)):
            yield link
