"""A quantized graph in float: the same weights, and no rounding between operators."""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto, TensorProto, helper

from gatescope.formats.onnx.file import ONNX, NodeDraft, OnnxFile
from gatescope.graph.structure import ABSENT, Operator
from gatescope.layers import Tensor

FLOAT_OPERATORS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
ONE, ZERO, SIX = "dequantized/one", "dequantized/zero", "dequantized/six"


def dequantized(file: OnnxFile) -> OnnxFile:
    """The file itself if nothing in it rounds.

    Static QLinear operators stay as they are, and so does a product whose integers are used.
    """
    draft = NodeDraft(file.main.operands, file.main.operators)
    draft.store(ONE, np.array(1.0, np.float32))
    draft.store(ZERO, np.array(0.0, np.float32))
    draft.store(SIX, np.array(6.0, np.float32))
    for position, operator in enumerate(file.main.operators):
        if nodes := list(_in_float(operator, file)):
            draft.operators[position] = draft.operator(nodes.pop())
            draft.append(*nodes)
    return file if draft.operators == list(file.main.operators) else file.rewritten(draft)


def _in_float(operator: Operator, file: OnnxFile) -> Iterator[NodeProto]:
    """The nodes to put in an operator's place, if any."""
    main, node = file.main, operator.source

    def readers(*tensors: int) -> list[Operator]:
        return [main.operators[k] for t in tensors for k in main.consumers.get(t, ())]

    def goes_to_float(product: Operator) -> bool:
        following = {reader.name for reader in readers(product.outputs[0])}
        return product.name in FLOAT_OPERATORS and following == {"Cast"}

    if operator.name == "DynamicQuantizeLinear":
        if all(map(goes_to_float, readers(*operator.outputs[::2]))):
            for source, name in zip((node.input[0], ONE, ZERO), node.output, strict=True):
                yield helper.make_node("Identity", [source], [name])
    elif operator.name in FLOAT_OPERATORS and goes_to_float(operator):
        yield from _float_product(node)
    elif operator.name == "DequantizeLinear" and operator.inputs[0] in file.varying:
        rounding = main.producer(operator.inputs[0])
        if rounding is not None and rounding.name == "QuantizeLinear":
            yield from _unrounded(rounding, file, node.output[0])


def _unrounded(rounding: Operator, file: OnnxFile, result: str) -> Iterator[NodeProto]:
    """Quantizers fold a ReLU or ReLU6 into the range of the operator before it, so that stays."""
    main, x = file.main, rounding.source.input[0]
    producer = main.producer(rounding.inputs[0])
    scale, zero = (main.constant(rounding.input(k)) for k in (1, 2))
    if rounding.input(2) == ABSENT:
        zero = Tensor(np.zeros(1, np.uint8))
    may_fold = producer is not None and producer.name not in ONNX.moves
    if not (may_fold and scale and zero and zero.data.dtype.kind in "iu"):
        yield helper.make_node("Identity", [x], [result])
        return
    codes = np.iinfo(zero.data.dtype)
    if (zero.data != codes.min).any():
        yield helper.make_node("Identity", [x], [result])
    elif np.allclose(scale.data * (codes.max - codes.min), 6.0):
        yield helper.make_node("Relu", [x], [f"{result}/rectified"])
        yield helper.make_node("Min", [f"{result}/rectified", SIX], [result])
    else:
        yield helper.make_node("Relu", [x], [result])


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
