"""A quantized graph in float: the same weights, and no rounding between operators."""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto, TensorProto, helper

from gatescope.formats.onnx.file import NodeDraft, OnnxFile
from gatescope.graph.structure import Operator

FLOAT_OPERATORS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
ONE, ZERO = "dequantized/one", "dequantized/zero"


def dequantized(file: OnnxFile) -> OnnxFile:
    """The file itself if nothing in it rounds. Static QLinear operators stay as they are."""
    draft = NodeDraft(file.main.operands, file.main.operators)
    draft.store(ONE, np.array(1.0, np.float32))
    draft.store(ZERO, np.array(0.0, np.float32))
    for position, operator in enumerate(file.main.operators):
        if nodes := list(_in_float(operator, file)):
            draft.operators[position] = draft.operator(nodes.pop())
            draft.append(*nodes)
    return file if draft.operators == list(file.main.operators) else file.rewritten(draft)


def _in_float(operator: Operator, file: OnnxFile) -> Iterator[NodeProto]:
    """The nodes to put in an operator's place, if any."""
    main, node = file.main, operator.source

    def readers(*tensors: int) -> set[str]:
        return {main.operators[k].name for t in tensors for k in main.consumers.get(t, ())}

    if operator.name == "DynamicQuantizeLinear":
        if readers(*operator.outputs[::2]) <= FLOAT_OPERATORS.keys():
            for source, name in zip((node.input[0], ONE, ZERO), node.output, strict=True):
                yield helper.make_node("Identity", [source], [name])
    elif operator.name in FLOAT_OPERATORS and readers(operator.outputs[0]) == {"Cast"}:
        yield from _float_product(node)
    elif operator.name == "DequantizeLinear" and operator.inputs[0] in file.varying:
        rounding = main.producer(operator.inputs[0])
        if rounding is not None and rounding.name == "QuantizeLinear":
            yield helper.make_node("Identity", rounding.source.input[:1], node.output)


def _float_product(node: NodeProto) -> Iterator[NodeProto]:
    operands = [name or ZERO for name in (*node.input, "", "")[:4]]
    casts = [f"{node.output[0]}/float{k}" for k in range(4)]
    for operand, cast in zip(operands, casts, strict=True):
        yield helper.make_node("Cast", [operand], [cast], to=TensorProto.FLOAT)
    centred = [f"{node.output[0]}/centred{k}" for k in range(2)]
    for k, name in enumerate(centred):
        yield helper.make_node("Sub", casts[k::2], [name])
    product = helper.make_node(FLOAT_OPERATORS[node.op_type], centred, node.output)
    product.attribute.extend(node.attribute)
    yield product
