"""From an .onnx file and its side files to an `OnnxFile`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import (
    ModelProto,
    TensorProto,
    ValueInfoProto,
    helper,
    inliner,
    version_converter,
)

from gatescope.errors import HostError, ModelError, parsing
from gatescope.formats.limits import MAX_FILE_BYTES, check_shape
from gatescope.formats.onnx.file import NodeDraft, OnnxFile
from gatescope.formats.onnx.nodes import nested, subgraphs
from gatescope.graph.program import Port
from gatescope.graph.structure import Graph
from gatescope.util import child
from gatescope.util.files import content_of

OLDEST_RUNNABLE_OPSET = 7


def parse(file: Path | bytes) -> OnnxFile:
    try:
        model = ModelProto.FromString(content_of(file))
    except DecodeError as error:
        raise ModelError("the file is damaged or truncated: it does not parse as ONNX") from error
    if not (model.graph.output and model.opset_import):
        raise ModelError("the file is damaged or truncated: it holds no complete ONNX graph")
    _check_texts(model)
    tensors = list(_tensors(model))
    for tensor in tensors:
        check_shape(tensor.name, tensor.dims)
    _load_side_files(tensors, file.parent if isinstance(file, Path) else None)
    return _file_of(_modernised(model))


def _file_of(model: ModelProto) -> OnnxFile:
    graph = model.graph
    for node in nested(graph.node):
        if node.domain == "ai.onnx":
            node.domain = ""
    draft = NodeDraft()
    for tensor in graph.initializer:
        draft.store(tensor.name, tensor)
    inputs = [value for value in graph.input if value.name not in draft.numbers]
    draft.append(*graph.node)
    ports = ([_port(value) for value in values] for values in (inputs, graph.output))
    file = OnnxFile.of(draft, _opsets(model), *ports)
    _check_generated_shapes(file.main)
    return replace(
        file,
        main=file.main.in_running_order(),  # ONNX Runtime accepts any order
        axis_names={
            (value.name, axis): size.dim_param
            for value in inputs
            for axis, size in enumerate(value.type.tensor_type.shape.dim)
            if size.dim_param not in ("", "?", "None")
        },
    )


def _check_texts(message: Message) -> None:
    """Protobuf gives bytes for a name that is no UTF-8."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for entry in [value] if isinstance(value, str | bytes | Message) else value:
                if isinstance(entry, Message):
                    _check_texts(entry)
                elif isinstance(entry, bytes) and field.name != "doc_string":
                    raise ModelError("the file is damaged: a name in it is no text")


def _opsets(model: ModelProto) -> dict[str, int]:
    return {
        "" if entry.domain == "ai.onnx" else entry.domain: entry.version
        for entry in model.opset_import
    }


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every stored tensor, wherever it is nested."""
    bodies = [node for function in model.functions for node in function.node]
    nodes = list(nested([*model.graph.node, *bodies]))
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
    entries = [entry for node in nodes for entry in node.attribute]
    entries += [entry for function in model.functions for entry in function.attribute_proto]
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for graph in graphs:
        yield from graph.initializer
    for entry in entries:
        yield from [entry.t] if entry.HasField("t") else entry.tensors
        sparse += [entry.sparse_tensor] if entry.HasField("sparse_tensor") else entry.sparse_tensors
    for tensor in sparse:
        check_shape(tensor.values.name, tensor.dims)
        yield from (tensor.values, tensor.indices)


def _load_side_files(tensors: Sequence[TensorProto], folder: Path | None) -> None:
    """Move external weights into the tensors, so that ONNX Runtime never opens a file."""
    external = [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]
    places = [_place(tensor, folder) for tensor in external]
    if (total := sum(length for _, _, length in places)) > MAX_FILE_BYTES:
        raise ModelError(f"its side files hold {total:,} bytes; the limit is {MAX_FILE_BYTES:,}")
    for tensor, (path, offset, length) in zip(external, places, strict=True):
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]


def _place(tensor: TensorProto, folder: Path | None) -> tuple[Path, int, int]:
    """The file, offset and length of an external tensor."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    name = entries.get("location", "")
    if folder is None:
        raise ModelError(f"it has weights in the side file '{name}', so open it by its path")
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ModelError(f"its side file '{name}' lies outside the model's folder, so is not read")
    if not path.is_file():
        raise ModelError(f"its side file '{name}' is missing; put it beside the model")
    size = path.stat().st_size
    with parsing(ModelError):
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise ModelError(f"its side file '{name}' is truncated: it ends before '{tensor.name}'")
    return path, offset, length


def _modernised(model: ModelProto) -> ModelProto:
    """Without local functions, and in an opset that runs. Native code does both, in the child."""
    if model.functions:
        model = child.call(inliner.inline_local_functions, model, convert_version=True)
    if _opsets(model).get("", OLDEST_RUNNABLE_OPSET) < OLDEST_RUNNABLE_OPSET:
        # Without the conversion the layers can still be read, and the rest may still run.
        with suppress(HostError):
            model = child.call(version_converter.convert_version, model, OLDEST_RUNNABLE_OPSET)
    return model


def _check_generated_shapes(graph: Graph) -> None:
    for operator in graph.operators:
        fills = operator.name in ("ConstantOfShape", "Expand") and operator.reads
        if fills and (shape := graph.operands[operator.reads[-1]].data) is not None:
            check_shape(operator.source.name or operator.name, shape.ravel().tolist())


def _port(value: ValueInfoProto) -> Port:
    declared = value.type.tensor_type
    shape = tuple(size.dim_value if size.dim_value > 0 else None for size in declared.shape.dim)
    check_shape(value.name, [size or 1 for size in shape])
    if not declared.HasField("shape"):
        shape = (None, None, None)  # undeclared; most likely a batch of sequences
    with parsing(ModelError):
        dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type or TensorProto.FLOAT)
    return Port(value.name, shape, np.dtype(dtype))
