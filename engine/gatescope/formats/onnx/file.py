"""An ONNX model as a `Graph`, and any part of one as bytes again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from gatescope.errors import ModelError, parsing
from gatescope.formats.onnx.nodes import attributes, defined_in, nested, reads, renamed
from gatescope.graph.program import Port
from gatescope.graph.structure import ABSENT, LIST, Dialect, Draft, Graph, Operand, Operator
from gatescope.layers import Array, Tensor

ONNX = Dialect(
    moves=frozenset(
        {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"}
        | {"Concat", "Split", "Slice", "Gather", "ScatterND", "Pad", "Cast"}
        | {"SplitToSequence", "SequenceAt", "QuantizeLinear", "DequantizeLinear"}
    ),
    resets=frozenset({"If", "Where", "Mul"}),
    measures=frozenset({"Shape", "Size"}),
    state_key="feedback",
)

_LIST_MAKERS = frozenset(
    {"SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase", "SplitToSequence"}
    | {"SequenceMap", "Optional"}
)


class NodeDraft(Draft):
    """A graph being written from ONNX nodes, which know their tensors by name."""

    def __init__(
        self, operands: Iterable[Operand] = (), operators: Iterable[Operator] = ()
    ) -> None:
        super().__init__(operands, operators)
        self.numbers = {operand.name: k for k, operand in enumerate(self.operands)}

    def number(self, name: str) -> int:
        """The tensor of this name, which is added if it is new."""
        if name and name not in self.numbers:
            self.numbers[name] = self.add(Operand(name))
        return self.numbers[name] if name else ABSENT

    def declare(self, operand: Operand) -> int:
        tensor = self.number(operand.name)
        if tensor == ABSENT:
            raise ModelError("the graph is damaged: a tensor has no name")
        self.operands[tensor] = operand
        return tensor

    def store(self, name: str, values: Array | TensorProto) -> int:
        with parsing(ModelError):
            array = numpy_helper.to_array(values) if isinstance(values, TensorProto) else values
        return self.declare(Operand.constant(Tensor(array), name))

    def append(self, *nodes: NodeProto) -> None:
        """Add nodes. A `Constant` node only stores its value."""
        for node in nodes:
            names = [entry.name for entry in node.attribute]
            if (node.op_type, names, len(node.output)) == ("Constant", ["value"], 1):
                self.store(node.output[0], node.attribute[0].t)
            else:
                self.operators.append(self.operator(node))

    def operator(self, node: NodeProto) -> Operator:
        node = renamed(node, {})  # a copy, which does not keep its whole model in memory
        inputs, outputs = (tuple(map(self.number, names)) for names in (node.input, node.output))
        captures = tuple(self.number(name) for name in reads(node) if name not in node.input)
        with parsing(ModelError):
            options = SimpleNamespace(**attributes(node))
        operator = Operator(node.op_type, inputs, outputs, options, source=node, captures=captures)
        for tensor in self._lists_among_results(operator):
            self.operands[tensor] = replace(self.operands[tensor], type=LIST)
        return operator

    def _lists_among_results(self, operator: Operator) -> list[int]:
        if operator.name in _LIST_MAKERS:
            return [tensor for tensor in operator.outputs if tensor != ABSENT]
        passed_on = {"Loop": operator.inputs[2:], "Identity": operator.inputs}.get(
            operator.name, ()
        )
        pairs = zip(passed_on, operator.outputs, strict=False)
        return [b for a, b in pairs if ABSENT not in (a, b) and self.operands[a].type == LIST]


@dataclass(frozen=True, eq=False)
class OnnxFile:
    """A graph of ONNX operators. Each keeps its node, in which bodies and branches stay nested."""

    main: Graph
    opsets: Mapping[str, int]  # by domain; "" is ONNX's own
    inputs: tuple[Port, ...] = ()  # those of `main`, with what is known of them so far
    outputs: tuple[Port, ...] = ()
    #: The name that the file gives to a free axis, by input and axis. Equal names, equal sizes.
    axis_names: Mapping[tuple[str, int], str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        draft: NodeDraft,
        opsets: Mapping[str, int],
        inputs: Sequence[Port],
        outputs: Sequence[Port],
    ) -> "OnnxFile":
        given = [draft.declare(Operand.declared(p.name, p.dtype, p.shape)) for p in inputs]
        main = draft.finish(given, [draft.number(port.name) for port in outputs])
        if ABSENT in main.outputs:
            raise ModelError("the graph is damaged: an output has no name")

        def keyed(ports: Sequence[Port], tensors: Sequence[int]) -> tuple[Port, ...]:
            return tuple(replace(p, name=main.key(t)) for p, t in zip(ports, tensors, strict=True))

        return cls(main, opsets, keyed(inputs, main.inputs), keyed(outputs, main.outputs))

    @cached_property
    def varying(self) -> set[int]:
        """The tensors that are no constants."""
        return self.main.varying(self.main.inputs)

    def rewritten(self, draft: Draft) -> "OnnxFile":
        return replace(self, main=draft.finish(self.main.inputs, self.main.outputs))

    def with_branch(self, position: int, branch: GraphProto, suffix: str) -> tuple["OnnxFile", int]:
        """The file with a branch in place of its `If`, and a copy of the condition."""
        operators, node = self.main.operators, self.main.operators[position].source
        draft = NodeDraft(self.main.operands, operators[:position])
        draft.append(helper.make_node("Identity", node.input[:1], [node.input[0] + suffix]))
        condition = draft.operators[-1].outputs[0]
        names = {name: name + suffix for name in defined_in(branch)}  # only unique within it
        for tensor in branch.initializer:
            draft.store(tensor.name + suffix, tensor)
        draft.append(*(renamed(inner, names) for inner in branch.node))
        for inner, outer in zip(branch.output, node.output, strict=False):
            draft.append(helper.make_node("Identity", [names.get(inner.name, inner.name)], [outer]))
        draft.operators += operators[position + 1 :]
        return self.rewritten(draft), condition

    def part(self, inputs: Iterable[int], outputs: Sequence[int]) -> "OnnxFile":
        """The operators that compute `outputs` from `inputs`."""
        part = self.main.part(tuple(inputs), outputs).in_running_order().compacted()[0]
        for tensor in (*part.consumers, *part.outputs):
            operand = part.operands[tensor]
            if operand.data is None and not (tensor in part.producers or tensor in part.inputs):
                raise ModelError(f"the graph reads '{operand.name}', which nothing provides")
        return OnnxFile(part, self.opsets)

    def serialised(self, dtypes: Sequence[np.dtype[Any]]) -> bytes:
        """As a model whose inputs have these types, and any shape."""
        main = self.main

        def name(tensor: int) -> str:
            return "" if tensor == ABSENT else main.operands[tensor].name

        graph = helper.make_graph(
            [operator.source for operator in main.operators],
            "part",
            [
                helper.make_tensor_value_info(name(t), helper.np_dtype_to_tensor_dtype(dtype), None)
                for t, dtype in zip(main.inputs, dtypes, strict=True)
            ],
            [ValueInfoProto(name=name(tensor)) for tensor in main.outputs],
            [numpy_helper.from_array(o.data, o.name) for o in main.operands if o.data is not None],
        )
        for node, operator in zip(graph.node, main.operators, strict=True):
            node.input[:], node.output[:] = map(name, operator.inputs), map(name, operator.outputs)
        domains = {"", *(node.domain for node in nested(graph.node))}
        opsets = [helper.make_opsetid(*pair) for pair in self.opsets.items() if pair[0] in domains]
        version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 7)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        content: bytes = model.SerializeToString()
        return content
