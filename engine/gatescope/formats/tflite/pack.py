"""A `TfliteFile` to bytes."""

import copy
import io
import zipfile
from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from gatescope.formats.limits import check_unpacked
from gatescope.formats.tflite.file import Signature, TfliteFile
from gatescope.graph.structure import Graph, Operand, Operator
from gatescope.layers import AnyQuantization, Array

ALIGNMENT = 16


def pack(file: TfliteFile) -> bytes:
    tables = _Tables()
    model = schema.ModelT(version=3, description=file.description)
    model.subgraphs = [tables.subgraph(subgraph) for subgraph in file.subgraphs]
    model.metadata = [
        schema.MetadataT(name, tables.buffer(np.frombuffer(content, np.uint8)))
        for name, content in file.metadata.items()
    ]
    model.signatureDefs = [_signature(signature) for signature in file.signatures]
    model.buffers = tables.buffers
    model.operatorCodes = [_operator_code(*code) for code in tables.codes]
    builder = flatbuffers.Builder(4096 + sum(len(buffer.content) for buffer in tables.buffers))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return _with_attachments(bytes(builder.Output()), file.attachments)


class _AlignedBuffer:
    """Stands in for the schema's `BufferT`, which does not align its data."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def Pack(self, builder: Any) -> Any:
        if self.content:
            builder.Prep(ALIGNMENT, len(self.content))
            vector = builder.CreateByteVector(self.content)
        schema.BufferStart(builder)
        if self.content:
            schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)


class _Tables:
    """The buffers and operator codes that all subgraphs share."""

    def __init__(self) -> None:
        self.buffers = [_AlignedBuffer(b"")]
        self.codes: dict[tuple[str, int, str], int] = {}
        self._known = {b"": 0}

    def buffer(self, data: Array | None) -> int:
        content = b"" if data is None else data.tobytes()
        if content not in self._known:
            self._known[content] = len(self.buffers)
            self.buffers.append(_AlignedBuffer(content))
        return self._known[content]

    def subgraph(self, subgraph: Graph) -> Any:
        return schema.SubGraphT(
            tensors=[self._tensor(operand) for operand in subgraph.operands],
            operators=[self._operator(operator) for operator in subgraph.operators],
            inputs=list(subgraph.inputs),
            outputs=list(subgraph.outputs),
            name=subgraph.name or None,
        )

    def _tensor(self, operand: Operand) -> Any:
        record = copy.copy(operand.source) or schema.TensorT(hasRank=True)
        type_code = getattr(schema.TensorType, operand.type)
        if operand.quantization is not None:
            record.quantization = _quantization(operand.quantization)
        elif type_code != record.type:
            record.quantization = None
        record.name, record.type = operand.name or None, type_code
        record.shape = list(operand.shape)
        record.shapeSignature = operand.signature and list(operand.signature)
        record.isVariable, record.buffer = operand.variable, self.buffer(operand.data)
        return record

    def _operator(self, operator: Operator) -> Any:
        record = copy.copy(operator.source) or schema.OperatorT()
        code = (operator.name, operator.version, operator.custom_name)
        record.opcodeIndex = self.codes.setdefault(code, len(self.codes))
        record.inputs, record.outputs = list(operator.inputs), list(operator.outputs)
        record.intermediates = list(operator.intermediates) or None
        record.builtinOptions = operator.options
        table = "NONE" if operator.options is None else type(operator.options).__name__[:-1]
        record.builtinOptionsType = getattr(schema.BuiltinOptions, table)
        return record


def _quantization(quantization: AnyQuantization) -> Any:
    scale, zero_point = np.broadcast_arrays(quantization.scale, quantization.zero_point)
    return schema.QuantizationParametersT(
        scale=scale.astype(np.float32).ravel(),
        zeroPoint=zero_point.astype(np.int64).ravel(),
        quantizedDimension=int(np.argmax(scale.shape)) if scale.ndim else 0,
    )


def _operator_code(name: str, version: int, custom_name: str) -> Any:
    number = getattr(schema.BuiltinOperator, name)
    return schema.OperatorCodeT(
        builtinCode=number,
        deprecatedBuiltinCode=min(number, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES),
        customCode=custom_name or None,
        version=version,
    )


def _signature(signature: Signature) -> Any:
    def entries(tensors: Mapping[str, int]) -> list[Any]:
        return [schema.TensorMapT(name, tensor) for name, tensor in tensors.items()]

    return schema.SignatureDefT(
        inputs=entries(signature.inputs),
        outputs=entries(signature.outputs),
        signatureKey=signature.key,
        subgraphIndex=signature.subgraph,
    )


def _with_attachments(content: bytes, attachments: bytes) -> bytes:
    """Append the archive anew, since its offsets count from the start of the model."""
    if not attachments:
        return content
    whole = io.BytesIO(content)
    with zipfile.ZipFile(io.BytesIO(attachments)) as old, zipfile.ZipFile(whole, "a") as new:
        check_unpacked(sum(member.file_size for member in old.infolist()))
        for member in old.infolist():
            new.writestr(copy.copy(member), old.read(member))
    return whole.getvalue()
