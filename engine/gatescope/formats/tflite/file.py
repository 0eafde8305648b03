"""A .tflite file as plain values. `parse` makes them and `pack` writes them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from gatescope.graph.structure import Dialect, Graph, Operator

#: Operators that only move values.
MOVING = frozenset({
    "BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "GATHER", "GATHER_ND", "MIRROR_PAD", "PACK",
    "PAD", "PADV2", "RESHAPE", "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE",
    "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK",
})  # fmt: skip

TFLITE = Dialect(
    moves=MOVING | {"QUANTIZE", "DEQUANTIZE", "CAST"},
    resets=frozenset(),
    measures=frozenset({"SHAPE", "RANK"}),
    state_key="state",
)


@dataclass(frozen=True)
class Signature:
    """Names for a subgraph's inputs and outputs, which are given by tensor."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class TfliteFile:
    """The main graph and those that it calls, with all else that the file holds."""

    subgraphs: tuple[Graph, ...]
    signatures: tuple[Signature, ...] = ()
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    description: str = "Gatescope"
    attachments: bytes = b""  # a zip archive of associated files, such as labels

    @property
    def main(self) -> Graph:
        return self.subgraphs[0]

    def with_main(self, main: Graph) -> "TfliteFile":
        return replace(self, subgraphs=(main, *self.subgraphs[1:]))

    @cached_property
    def digest(self) -> bytes:
        """Equal for files that compute the same."""
        digest = hashlib.blake2b(digest_size=16)
        for subgraph in self.subgraphs:
            digest.update(repr((subgraph.inputs, subgraph.outputs)).encode())
            digest.update(b"".join(operand.digest for operand in subgraph.operands))
            digest.update(repr(list(map(_facts, subgraph.operators))).encode())
        return digest.digest()


def options(table: str, **fields: Any) -> Any:
    """An options table, as in `options("ConcatenationOptions", axis=2)`."""
    return getattr(schema, f"{table}T")(**fields)


def second_options(operator: Operator) -> Any:
    """The options of the newest operators, which the schema keeps in another field."""
    return operator.source and operator.source.builtinOptions2


def _facts(operator: Operator) -> tuple[object, ...]:
    fields = [
        (name, np.asarray(value).tolist())
        for table in (operator.options, second_options(operator))
        if table is not None
        for name, value in vars(table).items()
    ]
    custom = operator.source and np.asarray(operator.source.customOptions).tolist()
    tensors = operator.inputs, operator.outputs, operator.intermediates
    return operator.label, operator.version, tensors, fields, custom
