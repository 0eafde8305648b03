"""A .tflite graph that runs in LiteRT, in the child process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.pack import pack
from gatescope.graph.program import Memory
from gatescope.host import litert
from gatescope.host.litert_interpreters import LiteRT
from gatescope.host.loaded import call_loaded
from gatescope.layers import Array


@dataclass(frozen=True, eq=False)
class LiteRTGraph:
    """A `Runnable`. With `memory`, its variable tensors carry over from call to call."""

    file: TfliteFile

    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        main, key = self.file.main, self.file.digest
        given = zip(main.inputs, inputs, strict=True)
        variables = tuple(k for k, operand in enumerate(main.operands) if operand.variable)
        trip = litert.Trip(
            calls,
            {tensor: np.asarray(array, main.operands[tensor].dtype) for tensor, array in given},
            main.outputs,
            variables,
            None if memory is None or not variables else memory.get(key, {}),
        )
        reply = call_loaded(key, partial(pack, self.file), LiteRT, litert.run_calls, trip)
        if memory is not None and variables:
            memory[key] = reply.state
        return reply.fetched
