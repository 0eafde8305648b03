"""Cells that an ONNX file spells out as `Loop`, `Scan` or primitive operators."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from onnx import GraphProto

from gatescope.errors import GatescopeError, UnsupportedError
from gatescope.formats.onnx.file import NodeDraft, OnnxFile
from gatescope.formats.onnx.nodes import defined_in
from gatescope.graph.cut import Cut
from gatescope.graph.program import Runnable
from gatescope.graph.structure import LIST, Graph, Operand, Operator
from gatescope.host.onnx_examples import first_working
from gatescope.host.onnx_graph import OnnxRuntimeGraph, evaluate
from gatescope.layers import Array, Origin
from gatescope.recognition.finder import recognise
from gatescope.recognition.from_onnx.loops import loop_of
from gatescope.recognition.from_onnx.operators import meaning_of
from gatescope.recognition.listing import Listing, Meaning
from gatescope.recognition.wires import Shape

_ORIGIN = Origin("onnx", runtime="onnxruntime")


def spelled_cuts(file: OnnxFile) -> tuple[list[Cut], list[str]]:
    """The file's spelled-out layers, and why whatever resembles one is left out."""
    if not _may_hold_cells(file.main):
        return [], []
    found = recognise(_OnnxListing(file), _ORIGIN)
    return [replace(cut, continues=True) for cut in found.cuts], found.refusals


def _may_hold_cells(graph: Graph) -> bool:
    """A cell needs a loop, or a product of one step's size twice, or a port for its state."""
    counts = Counter(operator.name for operator in graph.operators)
    products = sum(count for name, count in counts.items() if "MatMul" in name or "Gemm" in name)
    return bool(counts["Loop"] or counts["Scan"] or products > (len(graph.inputs) < 2))


class _OnnxListing(Listing):
    """Files need not declare inner types and shapes, so they come from a run on made-up inputs."""

    def __init__(self, file: OnnxFile) -> None:
        self._samples = _sample_run(file)
        operands = list(file.main.operands)
        for tensor, sample in self._samples.items():
            operands[tensor] = Operand.declared(operands[tensor].name, sample.dtype, sample.shape)
        self._file = replace(file, main=replace(file.main, operands=tuple(operands)))
        bodies = {}
        for operator in file.main.operators:
            nodes = operator.option("body")
            if operator.name in ("Loop", "Scan") and isinstance(nodes, GraphProto):
                bodies[operator] = _body(nodes, self._file.main, operands)
        self.main = replace(file.main, operands=tuple(operands))
        self.loops = {operator: loop_of(operator, body) for operator, body in bodies.items()}

    def meaning(self, operator: Operator) -> Meaning | None:
        return meaning_of(operator)

    def title(self, operator: Operator) -> str:
        node = operator.source
        return f"{node.op_type} (node '{node.name or next(iter(node.output), '')}')"

    def sample(self, tensor: int) -> Array | None:
        return self._samples.get(tensor)

    def shape(self, tensor: int) -> Shape | None:
        return self._samples[tensor].shape if tensor in self._samples else None

    def part(self, inputs: Sequence[int], outputs: Sequence[int], in_float: bool) -> Runnable:
        """Quantized operators have no meaning here, so every part is in float already."""
        if max(outputs) >= len(self._file.main.operands):
            raise UnsupportedError("a loop's body does not run alone")
        return OnnxRuntimeGraph(self._file.part(inputs, outputs))


def _body(nodes: GraphProto, main: Graph, operands: list[Operand]) -> Graph:
    """A loop's body. Its own tensors are added to `operands`; it sees those of `main` too."""
    draft, own = NodeDraft(operands), defined_in(nodes)
    draft.numbers = {o.name: k for k, o in enumerate(main.operands) if o.name not in own}
    for tensor in nodes.initializer:
        draft.store(tensor.name, tensor)
    draft.append(*nodes.node)
    inputs, outputs = ([draft.number(v.name) for v in ends] for ends in (nodes.input, nodes.output))
    operands += draft.operands[len(operands) :]
    return draft.finish(inputs, outputs)


def _sample_run(file: OnnxFile) -> dict[int, Array]:
    """Every array that the graph computes; only its inputs if it does not run."""
    main = file.main

    def computed(tensors: Sequence[int]) -> dict[int, Array]:
        def attempt(inputs: Mapping[str, Array]) -> dict[int, Array]:
            given = dict(zip(main.inputs, inputs.values(), strict=True))
            return given | evaluate(file, tensors, given)

        return first_working(file, attempt)[1]

    try:
        return computed([t for t in main.producers if main.operands[t].type != LIST])
    except GatescopeError:
        return computed([])
