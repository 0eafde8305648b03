"""An ONNX network as the recogniser sees it."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from gatescope.errors import GatescopeError
from gatescope.formats.onnx.examples import first_working
from gatescope.formats.onnx.network import Network, Part
from gatescope.formats.onnx.nodes import attributes, reads
from gatescope.formats.onnx.parsing import split_constants
from gatescope.formats.onnx.spelled.loops import CountedLoop, ScanLoop
from gatescope.formats.onnx.spelled.operators import meaning_of
from gatescope.layers import Array, Quantization, Tensor
from gatescope.recognition.graph import Block, Excerpt, Loop, Operator
from gatescope.recognition.wires import Shape

_Numbers = Mapping[str, int]
_LIST_MAKERS = ("Sequence", "SplitToSequence", "Optional")


class TracedNetwork:
    """Files need not declare inner shapes, so they are taken from a run on made-up inputs."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._names: list[str] = []
        self._stored: dict[int, TensorProto] = {}
        inputs, outputs = (
            [port.name for port in ports] for ports in (network.inputs, network.outputs)
        )
        self.main = self._block(network.nodes, network.initializers, inputs, outputs, None)
        self._samples = _sample_run(network)

    def _block(
        self,
        nodes: Sequence[NodeProto],
        stored: Mapping[str, TensorProto],
        inputs: Sequence[str],
        outputs: Sequence[str],
        outer: _Numbers | None,
    ) -> Block:
        own = self._numbered([*stored, *inputs, *(name for node in nodes for name in node.output)])
        self._stored |= {own[name]: tensor for name, tensor in stored.items()}
        numbers = ChainMap(own, dict(outer or {}))
        used = [*outputs, *(name for node in nodes for name in reads(node))]
        own |= self._numbered(name for name in used if name not in numbers)  # a damaged file's
        if outer is None:
            self._main_count = len(self._names)
        operators = tuple(
            Operator(
                f"{node.op_type} (node '{node.name or next(iter(node.output), '')}')",
                position,
                tuple(numbers[name] if name else None for name in node.input),
                tuple(numbers[name] for name in node.output),
                meaning_of(node),
                self._loop(node, numbers) if outer is None else None,
                tuple(numbers[name] for name in reads(node) if name not in node.input),
            )
            for position, node in enumerate(nodes)
        )
        return Block(operators, *(tuple(numbers[name] for name in ns) for ns in (inputs, outputs)))

    def _numbered(self, names: Iterable[str]) -> dict[str, int]:
        first, fresh = len(self._names), list(dict.fromkeys(names))
        self._names += fresh
        return {name: first + k for k, name in enumerate(fresh)}

    def _loop(self, node: NodeProto, numbers: _Numbers) -> Loop | None:
        given = attributes(node) if node.op_type in ("Loop", "Scan") else {}
        graph = given.get("body")
        if not isinstance(graph, GraphProto):
            return None
        nodes, stored = split_constants(graph.node)
        stored |= {tensor.name: tensor for tensor in graph.initializer}
        inputs, outputs = ([value.name for value in vs] for vs in (graph.input, graph.output))
        body = self._block(nodes, stored, inputs, outputs, numbers)
        if node.op_type == "Loop":
            return CountedLoop(body)

        def ways(side: str, count: int) -> list[tuple[int, int]]:
            axes, ends = (
                given.get(f"scan_{side}_{n}", [0] * count) for n in ("axes", "directions")
            )
            return list(zip(axes, ends, strict=False))

        scanned = min(given.get("num_scan_inputs", 0), len(inputs))
        states = len(inputs) - scanned
        return ScanLoop(body, ways("input", scanned), ways("output", len(outputs) - states))

    def name(self, tensor: int) -> str:
        return self._names[tensor]

    def stored(self, tensor: int) -> Tensor | None:
        proto = self._stored.get(tensor)
        if proto is None or proto.data_type == TensorProto.STRING:
            return None
        return Tensor(numpy_helper.to_array(proto), name=self._names[tensor])

    def sample(self, tensor: int) -> Array | None:
        return self._samples.get(self._names[tensor]) if 0 <= tensor < self._main_count else None

    def shape(self, tensor: int) -> Shape | None:
        sample = self.sample(tensor)
        return None if sample is None else sample.shape

    def format(self, tensor: int) -> Quantization | None:
        return None

    def dtype(self, tensor: int) -> np.dtype[np.generic]:
        sample = self.sample(tensor)
        return np.dtype(np.float32) if sample is None else sample.dtype

    def excerpt(self, inputs: Sequence[int], outputs: Sequence[int], in_float: bool) -> Excerpt:
        """Quantized operators have no meaning here, so every excerpt is in float already."""
        part = Part(self._network, map(self.name, outputs), set(map(self.name, inputs)))

        def run(arrays: Sequence[Array], calls: int) -> Sequence[Array]:
            pairs = zip(inputs, arrays, strict=True)
            results = part.run(
                {self.name(t): np.asarray(a, self.dtype(t)) for t, a in pairs}, calls
            )
            return [results[self.name(tensor)] for tensor in outputs]

        return run


def _sample_run(network: Network) -> dict[str, Array]:
    """Every array that the network computes; only its inputs if it does not run."""
    lists: set[str] = set()
    for node in network.nodes:
        makes_list = node.op_type.startswith(_LIST_MAKERS)
        if makes_list and node.op_type not in ("SequenceAt", "SequenceLength"):
            lists.update(node.output)
        elif node.op_type in ("Loop", "Identity"):
            carried = node.input[2:] if node.op_type == "Loop" else node.input
            lists.update(
                out for name, out in zip(carried, node.output, strict=False) if name in lists
            )
    names = [name for name in network.producers if name not in lists]
    try:
        inputs, results = first_working(network, lambda given: network.evaluate(names, given))
    except GatescopeError:
        inputs, results = first_working(network, lambda given: dict[str, Array]())
    return inputs | results
