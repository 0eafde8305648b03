"""Cells that an ONNX file spells out as `Loop`, `Scan` or primitive operators."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gatescope.formats.onnx.cut import Carried, Cut
from gatescope.formats.onnx.network import Network
from gatescope.formats.onnx.spelled.graph import TracedNetwork
from gatescope.graph.links import Link, LinkedSite
from gatescope.graph.program import LayerResult, Values
from gatescope.layers import Origin
from gatescope.layers.trace import Feed
from gatescope.recognition.assembly import Spelled
from gatescope.recognition.finder import recognise

_ORIGIN = Origin("onnx", runtime="onnxruntime")


def find_cuts(network: Network) -> tuple[list[Cut], list[str]]:
    """The network's spelled-out layers, and why whatever resembles one is left out."""
    if not _may_hold_cells(network):
        return [], []
    graph = TracedNetwork(network)
    found = recognise(graph, _ORIGIN)
    return [_cut(graph, spelled) for spelled in found.layers], found.refusals


def _may_hold_cells(network: Network) -> bool:
    """A cell needs a loop, or a product of one step's size twice, or a port for its state."""
    counts = Counter(node.op_type for node in network.nodes)
    products = sum(count for name, count in counts.items() if "MatMul" in name or "Gemm" in name)
    return bool(counts["Loop"] or counts["Scan"] or products > (len(network.inputs) < 2))


@dataclass(frozen=True, eq=False)
class _Wiring:
    site: LinkedSite
    dtypes: Mapping[str, np.dtype[Any]]  # of the written values

    def feed(self, values: Values, calls: int) -> Feed:
        return self.site.feed(values, calls)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        written = self.site.publish(result, values, calls)
        return {name: np.asarray(array, self.dtypes[name]) for name, array in written.items()}


def _cut(graph: TracedNetwork, spelled: Spelled) -> Cut:
    def name(tensor: int) -> str:
        return graph.name(tensor) if tensor >= 0 else f"(between cells {-tensor})"

    def finals(state: Link) -> tuple[str, ...]:
        own = (
            w for w in spelled.writes if (w.signal, w.direction) == (state.signal, state.direction)
        )
        ends = (link for link in own if link.step is None)
        return tuple(name(link.tensor) for link in sorted(ends, key=lambda link: "t" in link.axes))

    site = LinkedSite(spelled.layer, spelled.reads, spelled.writes, name)
    dtypes = {name(link.tensor): graph.dtype(link.tensor) for link in spelled.writes}
    states = (link for link in spelled.reads if link.signal in ("output", "cell"))
    return Cut(
        spelled.layer,
        _Wiring(site, dtypes),
        tuple(name(link.tensor) for link in spelled.reads),
        tuple(dtypes),
        tuple(Carried(name(link.tensor), finals(link)) for link in states),
        site.needs_cell,
    )
