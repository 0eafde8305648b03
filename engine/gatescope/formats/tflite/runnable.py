"""A file that runs in LiteRT, in the child process."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.structure import File
from gatescope.graph.program import Values
from gatescope.host import litert
from gatescope.layers import Array
from gatescope.util import child


class Runnable:
    """The file is packed and sent only if the child has no interpreter for the same content."""

    def __init__(self, file: File) -> None:
        self.file = file

    @cached_property
    def key(self) -> bytes:
        digest = hashlib.blake2b(digest_size=16)
        for subgraph in self.file.subgraphs:
            digest.update(repr((subgraph.inputs, subgraph.outputs)).encode())
            digest.update(b"".join(operand.digest for operand in subgraph.operands))
            digest.update(b"".join(operator.digest for operator in subgraph.operators))
        return digest.digest()

    def run(
        self, inputs: Sequence[Array], calls: int, memory: dict[Any, Any] | None = None
    ) -> list[Array]:
        """The outputs for the inputs, all [calls, ...] and in the main subgraph's order.

        With `memory`, variable tensors carry over from call to call and from run to run.
        """
        main = self.file.main
        variables = tuple(k for k, operand in enumerate(main.operands) if operand.variable)
        batch = litert.Calls(
            calls,
            dict(zip(main.inputs, inputs, strict=True)),
            main.outputs,
            variables,
            None if memory is None or not variables else memory.get(self.key, {}),
        )
        reply = None
        if litert.sent(self.key):
            reply = child.call(litert.run_cached, self.key, None, batch)
        reply = reply or child.call(litert.run_cached, self.key, pack(self.file), batch)
        assert reply is not None
        if memory is not None and variables:
            memory[self.key] = reply.state
        return reply.fetched


@dataclass(frozen=True, eq=False)
class LiteRTSegment:
    runnable: Runnable
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def run(self, values: Values, calls: int, memory: dict[Any, Any] | None) -> Values:
        results = self.runnable.run([values[name] for name in self.inputs], calls, memory)
        return dict(zip(self.outputs, results, strict=True))
