"""Backward layers as tf-keras writes them: a forward operator behind REVERSE_V2."""

from collections.abc import Sequence
from dataclasses import replace

from gatescope.graph.cut import Cut
from gatescope.graph.structure import Graph


def pair_directions(subgraph: Graph, cuts: Sequence[Cut]) -> list[Cut]:
    """Turn operators on reversed input into backward cells, joined to their forward twins."""
    cuts = [_as_backward(subgraph, cut) for cut in cuts]
    paired = list(cuts)
    for backward in cuts:
        if backward.layer.cells[0].reverse:
            forward = next((cut for cut in paired if _are_twins(cut, backward)), None)
            if forward is not None:
                paired[paired.index(forward)] = _joined(forward, backward)
                paired.remove(backward)
    return paired


def _as_backward(subgraph: Graph, cut: Cut) -> Cut:
    (link,) = cut.inputs
    flip = subgraph.producer(link.tensor)
    if cut.layer.bidirectional or "t" not in link.axes or flip is None or flip.name != "REVERSE_V2":
        return cut
    axes = subgraph.constant(flip.input(1))
    if axes is None or (axes.data.ravel() % 3).tolist() != [link.axes.index("t")]:
        return cut
    source, flipped = subgraph.operands[flip.inputs[0]], subgraph.operands[link.tensor]
    if (source.shape, source.quantization) != (flipped.shape, flipped.quantization):
        return cut
    return Cut(
        replace(cut.layer, cells=(replace(cut.layer.cells[0], reverse=True),)),
        cut.operators,
        (replace(link, tensor=flip.inputs[0]),),
        tuple(replace(write, reversed="t" in write.axes) for write in cut.writes),
    )


def _are_twins(forward: Cut, backward: Cut) -> bool:
    first, second = forward.layer, backward.layer
    return (
        not first.cells[-1].reverse
        and forward.reads == backward.reads
        and (first.origin, first.precision) == (second.origin, second.precision)
        and (first.units, first.outputs) == (second.units, second.outputs)
    )


def _joined(forward: Cut, backward: Cut) -> Cut:
    halves = (forward, backward)
    return Cut(
        replace(forward.layer, cells=forward.layer.cells + backward.layer.cells),
        forward.operators | backward.operators,
        forward.reads,
        tuple(replace(link, direction=k) for k, half in enumerate(halves) for link in half.writes),
    )
