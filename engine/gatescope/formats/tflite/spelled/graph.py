"""A .tflite file as the recogniser sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.formats.tflite.extract import extract
from gatescope.formats.tflite.runnable import Runnable
from gatescope.formats.tflite.spelled.operators import meaning_of
from gatescope.formats.tflite.structure import ABSENT, DTYPES, File, Operand
from gatescope.formats.tflite.twin import float_twin
from gatescope.layers import Array, Quantization, Tensor
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.graph import Block, Call, Excerpt, Operator, Values
from gatescope.recognition.wires import Shape

#: Tensor t of subgraph g is number g * SUBGRAPH_STRIDE + t, so the main subgraph's keep theirs.
SUBGRAPH_STRIDE = 2**32
#: The size that free axes are traced with.
FREE_SIZE = 3


@dataclass(frozen=True)
class _While:
    condition: Block
    body: Block

    def enter(self, operands: Values) -> Values:
        return operands

    def proceeds(self, circuit: Circuit, call: Call, carried: Values) -> bool:
        return bool(circuit.known(call(self.condition, carried)[0]))

    def advance(self, circuit: Circuit, call: Call, carried: Values) -> Values:
        return call(self.body, carried)

    def leave(self, circuit: Circuit, carried: Values) -> Values:
        return carried


@dataclass(frozen=True, eq=False)
class TracedFile:
    file: File
    free_batch: int = FREE_SIZE  # the size that a free first axis is traced with

    @cached_property
    def main(self) -> Block:
        block, operators = self._block(0), self.file.main.operators
        read = [o.outputs[0] for o in operators if o.name == "READ_VARIABLE" and o.outputs]
        assigned = [o.input(1) for o in operators if o.name == "ASSIGN_VARIABLE"]
        return Block(block.operators, (*block.inputs, *read), (*block.outputs, *assigned))

    def _block(self, index: int) -> Block:
        subgraph, first = self.file.subgraphs[index], index * SUBGRAPH_STRIDE
        where = f" of subgraph {index}" if index else ""
        operators = []
        for position, operator in enumerate(subgraph.operators):
            if operator.name == "READ_VARIABLE" and index == 0:
                continue
            called = [operator.option(f"{part}SubgraphIndex") for part in ("cond", "body")]
            exist = all(0 < k < len(self.file.subgraphs) for k in called)
            is_loop = operator.name == "WHILE" and index == 0 and exist
            operators.append(
                Operator(
                    f"{operator.label} (operator {position}{where})",
                    position,
                    tuple(None if t == ABSENT else first + t for t in operator.inputs),
                    tuple(first + t for t in operator.outputs if t != ABSENT),
                    meaning_of(operator, subgraph),
                    _While(*map(self._block, called)) if is_loop else None,
                )
            )
        inputs, outputs = (
            tuple(first + t for t in ts) for ts in (subgraph.inputs, subgraph.outputs)
        )
        return Block(tuple(operators), inputs, outputs)

    def _operand(self, tensor: int) -> Operand:
        index, number = divmod(tensor, SUBGRAPH_STRIDE)
        return self.file.subgraphs[index].operands[number]

    def name(self, tensor: int) -> str:
        return self._operand(tensor).name

    def stored(self, tensor: int) -> Tensor | None:
        return self._operand(tensor).tensor

    def shape(self, tensor: int) -> Shape | None:
        operand = self._operand(tensor)
        if operand.type not in DTYPES:
            return None
        sizes = enumerate(operand.signature or operand.shape)
        return tuple(s if s >= 0 else FREE_SIZE if axis else self.free_batch for axis, s in sizes)

    def sample(self, tensor: int) -> Array | None:
        return None

    def format(self, tensor: int) -> Quantization | None:
        return self._operand(tensor).format

    def excerpt(self, inputs: Sequence[int], outputs: Sequence[int], in_float: bool) -> Excerpt:
        numbers = ([t % SUBGRAPH_STRIDE for t in tensors] for tensors in (inputs, outputs))
        part = extract(self.file, outputs[0] // SUBGRAPH_STRIDE, *numbers)
        runnable = Runnable(float_twin(part) if in_float else part)
        main = runnable.file.main
        dtypes = [DTYPES[main.operands[tensor].type] for tensor in main.inputs]

        def run(arrays: Sequence[Array], calls: int) -> Sequence[Array]:
            typed = [np.asarray(array, dtype) for array, dtype in zip(arrays, dtypes, strict=True)]
            return runnable.run(typed, calls)

        return run
