"""Bytes to a `TfliteFile`, checking every number that refers to something else."""

import io
import math
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from gatescope.errors import ModelError, UnsupportedError, parsing
from gatescope.formats.limits import check_shape
from gatescope.formats.tflite.file import Signature, TfliteFile
from gatescope.graph.structure import ABSENT, DTYPES, Graph, Operand, Operator
from gatescope.layers import AnyQuantization, Array, Quantization, VaryingQuantization

MAX_RECORDS = 200_000  # tensors and operators together
MAX_RANK = 16

_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {code: name for name, code in vars(schema.TensorType).items() if name.isupper()}


def parse(content: bytes) -> TfliteFile:
    with parsing(ModelError):
        root = schema.Model.GetRootAs(content, 0)
        _check_counts(root)
        model = schema.ModelT.InitFromObj(root)
    buffers = [_buffer(buffer, content) for buffer in model.buffers or ()]
    codes = model.operatorCodes or ()
    subgraphs = tuple(_subgraph(graph, buffers, codes) for graph in model.subgraphs)
    metadata = {
        _text(entry.name): _entry(buffers, entry.buffer, "buffer").tobytes()
        for entry in model.metadata or ()
    }
    signatures = tuple(_signature(entry, subgraphs) for entry in model.signatureDefs or ())
    return TfliteFile(
        subgraphs, signatures, metadata, _text(model.description), _attachments(content)
    )


def _check_counts(root: Any) -> None:
    records = root.SubgraphsLength()
    if not records:
        raise ModelError("the file is damaged: it holds no graph")
    for k in range(records if records <= MAX_RECORDS else 0):
        records += root.Subgraphs(k).TensorsLength() + root.Subgraphs(k).OperatorsLength()
    records = max(records, root.BuffersLength())
    if records > MAX_RECORDS:
        raise ModelError(
            f"it declares {records:,} tensors and operators; the limit is {MAX_RECORDS:,}"
        )


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _numbers(raw: Array | None) -> tuple[int, ...]:
    return () if raw is None else tuple(raw.tolist())


def _entry(table: Sequence[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(table):
        raise ModelError(f"the file is damaged: it refers to {what} {index} of {len(table)}")
    return table[index]


def _buffer(buffer: Any, content: bytes) -> Array:
    if buffer.offset > 1:  # stored after the flatbuffer
        with parsing(ModelError):
            return np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
    return np.zeros(0, np.uint8) if buffer.data is None else np.asarray(buffer.data)


def _attachments(content: bytes) -> bytes:
    """The zip archive that metadata tools append to a model."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            offsets = [member.header_offset for member in archive.infolist()]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return b""
    return content[min(offsets) :] if offsets else b""


def _subgraph(graph: Any, buffers: Sequence[Array], codes: Sequence[Any]) -> Graph:
    operands = tuple(_operand(tensor, buffers) for tensor in graph.tensors or ())
    operators = tuple(_operator(operator, codes) for operator in graph.operators or ())
    inputs, outputs = _numbers(graph.inputs), _numbers(graph.outputs)
    for tensor in (*inputs, *outputs):
        _entry(operands, tensor, "tensor")
    for operator in operators:
        for tensor in (*operator.inputs, *operator.outputs, *operator.intermediates):
            if tensor != ABSENT:
                _entry(operands, tensor, "tensor")
    return Graph(operands, operators, inputs, outputs, _text(graph.name))


def _operator(operator: Any, codes: Sequence[Any]) -> Operator:
    code = _entry(codes, operator.opcodeIndex, "operator code")
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    if number not in _OPERATORS:
        raise UnsupportedError(f"operator code {number} is unknown to the installed LiteRT")
    return Operator(
        _OPERATORS[number],
        _numbers(operator.inputs),
        _numbers(operator.outputs),
        operator.builtinOptions,
        _numbers(operator.intermediates),
        code.version,
        _text(code.customCode),
        operator,
    )


def _operand(tensor: Any, buffers: Sequence[Array]) -> Operand:
    name, shape = _text(tensor.name), _numbers(tensor.shape)
    if len(shape) > MAX_RANK:
        raise ModelError(f"tensor '{name}' has {len(shape):,} axes; the limit is {MAX_RANK}")
    check_shape(name, shape)
    if tensor.type not in _TYPES:
        raise ModelError(f"tensor '{name}' has the unknown type {tensor.type}")
    type_name = _TYPES[tensor.type]
    raw = _entry(buffers, tensor.buffer, "buffer") if tensor.buffer else np.zeros(0)
    data: Array | None = raw if len(raw) else None
    if data is not None and type_name in DTYPES and tensor.sparsity is None:
        needed = math.prod(shape) * DTYPES[type_name].itemsize
        if len(data) < needed or min(shape, default=0) < 0:
            raise ModelError(
                f"tensor '{name}' holds {len(data):,} bytes, which do not fill its shape "
                f"{list(shape)}"
            )
        data = data[:needed].view(DTYPES[type_name]).reshape(shape)
    signature = _numbers(tensor.shapeSignature)
    return Operand(
        name,
        type_name,
        shape,
        _quantization(tensor.quantization, name, type_name, shape),
        data,
        bool(tensor.isVariable),
        signature if len(signature) == len(shape) and -1 in signature else None,
        tensor,
        tensor.sparsity is not None,
    )


def _quantization(
    record: Any, name: str, type_name: str, shape: tuple[int, ...]
) -> AnyQuantization | None:
    if record is None or record.scale is None or not len(record.scale) or "INT" not in type_name:
        return None
    bits, signed = int(type_name.partition("INT")[2]), type_name.startswith("INT")
    scale = np.asarray(record.scale, np.float32)
    zero_point = np.asarray(_numbers(record.zeroPoint) or (0,), np.int64)
    if len(scale) == 1:
        return Quantization(float(scale[0]), int(zero_point[0]), bits=bits, signed=signed)
    axis = record.quantizedDimension if len(shape) > 1 else 0
    if axis not in range(len(shape)) or len(scale) != shape[axis]:
        raise ModelError(f"tensor '{name}' has {len(scale)} scales for its shape {list(shape)}")
    spread = [-1 if k == axis else 1 for k in range(len(shape))]
    zero_point = np.broadcast_to(zero_point, scale.shape)
    return VaryingQuantization(
        scale.reshape(spread), zero_point.reshape(spread), bits=bits, signed=signed
    )


def _signature(entry: Any, subgraphs: Sequence[Graph]) -> Signature:
    operands = _entry(subgraphs, entry.subgraphIndex, "subgraph").operands
    inputs, outputs = (
        {_text(item.name): item.tensorIndex for item in items or ()}
        for items in (entry.inputs, entry.outputs)
    )
    for tensor in (*inputs.values(), *outputs.values()):
        _entry(operands, tensor, "tensor")
    return Signature(_text(entry.signatureKey), entry.subgraphIndex, inputs, outputs)
