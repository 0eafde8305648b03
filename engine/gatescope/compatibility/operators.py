"""Which operators of a .tflite graph a target refuses, apart from the recurrent ones."""

from collections.abc import Iterable, Iterator

import numpy as np

from gatescope.compatibility.defect import CMSIS_NN
from gatescope.formats.tflite.operands import PRODUCTS
from gatescope.graph.structure import ABSENT, Graph, Operand, Operator
from gatescope.layers import RUNTIMES, Runtime, VaryingQuantization

#: The built-in operators that TFLite Micro has a kernel for.
MICRO_OPERATORS = frozenset({
    "ABS", "ADD", "ADD_N", "ARG_MAX", "ARG_MIN", "ASSIGN_VARIABLE", "AVERAGE_POOL_2D",
    "BATCH_MATMUL", "BATCH_TO_SPACE_ND", "BROADCAST_ARGS", "BROADCAST_TO", "CALL_ONCE", "CAST",
    "CEIL", "CONCATENATION", "CONV_2D", "COS", "CUMSUM", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE",
    "DEQUANTIZE", "DIV", "DYNAMIC_UPDATE_SLICE", "ELU", "EMBEDDING_LOOKUP", "EQUAL", "EXP",
    "EXPAND_DIMS", "FILL", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "FULLY_CONNECTED", "GATHER",
    "GATHER_ND", "GREATER", "GREATER_EQUAL", "HARD_SWISH", "IF", "L2_NORMALIZATION", "L2_POOL_2D",
    "LEAKY_RELU", "LESS", "LESS_EQUAL", "LOG", "LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR",
    "LOGISTIC", "LOG_SOFTMAX", "MAXIMUM", "MAX_POOL_2D", "MEAN", "MINIMUM", "MIRROR_PAD", "MUL",
    "NEG", "NOT_EQUAL", "PACK", "PAD", "PADV2", "PRELU", "QUANTIZE", "READ_VARIABLE", "REDUCE_ALL",
    "REDUCE_MAX", "REDUCE_MIN", "RELU", "RELU6", "RESHAPE", "RESIZE_BILINEAR",
    "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2", "ROUND", "RSQRT", "SELECT_V2", "SHAPE", "SIN", "SLICE",
    "SOFTMAX", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQRT", "SQUARE",
    "SQUARED_DIFFERENCE", "SQUEEZE", "STRIDED_SLICE", "SUB", "SUM", "SVDF", "TANH", "TRANSPOSE",
    "TRANSPOSE_CONV", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNPACK", "VAR_HANDLE", "WHILE", "ZEROS_LIKE",
})  # fmt: skip
_NO_INT16_IN_MICRO = frozenset({
    "ELU", "EMBEDDING_LOOKUP", "EQUAL", "EXP", "GATHER", "GATHER_ND", "HARD_SWISH", "LESS", "LOG",
    "LOG_SOFTMAX", "NOT_EQUAL", "REDUCE_MAX", "SQRT",
})  # fmt: skip
#: A row of int8 weights whose magnitudes add up to no more keeps any int16 product within int32.
_SAFE_ROW = 65_535


def refused_operator(graphs: Iterable[Graph], runtime: Runtime) -> str | None:
    """A sentence on the first operator that a build of LiteRT or TFLite Micro will not run."""
    for operator, operands in _operators(graphs):
        if operator.label.startswith("Flex"):
            return f"It has no {operator.label}, which is one of TensorFlow's own operators."
        if RUNTIMES[runtime].family == "tflm" and (lack := _in_micro(operator, operands, runtime)):
            return f"It has no {lack}."
    return None


def overflow_risk(graphs: Iterable[Graph], runtime: Runtime) -> str | None:
    """A sentence on a sum that can wrap in this build, which Gatescope does not reproduce."""
    for operator, operands in _operators(graphs) if runtime in CMSIS_NN else ():
        if operator.name == "CONV_2D" and operands[0].type == "INT16":
            weights = operands[1].data
            rows = () if weights is None else weights.reshape(len(weights), -1).astype(np.int32)
            if np.abs(rows).sum(axis=-1).max() > _SAFE_ROW:
                return (
                    f"On a Cortex-M4, the CONV_2D of '{operands[1].name}' sums in 32 bits, and "
                    "its rows are long enough to wrap on inputs near full scale."
                )
    return None


def _operators(graphs: Iterable[Graph]) -> Iterator[tuple[Operator, list[Operand]]]:
    for graph in graphs:
        for operator in graph.operators:
            yield operator, [graph.operands[k] for k in operator.inputs if k != ABSENT]


def _in_micro(operator: Operator, operands: list[Operand], runtime: Runtime) -> str | None:
    name, types = operator.name, [operand.type for operand in operands]
    if name not in MICRO_OPERATORS:
        return f"{operator.label} operator"
    if name == "DEQUANTIZE" and types[0] == "FLOAT16":
        return "DEQUANTIZE for float16"
    if name in _NO_INT16_IN_MICRO and "INT16" in types:
        return f"{name} for int16"
    if name in PRODUCTS and types[0] == "UINT8":
        return f"{name} for uint8"
    if name in PRODUCTS and types[0] == "FLOAT32" and types[1] != "FLOAT32":
        return f"hybrid {name}, with float input and integer weights"
    is_wide_dense = name == "FULLY_CONNECTED" and types[0] == "INT16" and runtime in CMSIS_NN
    if is_wide_dense and isinstance(operands[1].quantization, VaryingQuantization):
        return "int16 FULLY_CONNECTED with a scale for each row"
    return None
