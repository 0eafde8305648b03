"""What a format tells the recogniser. Tensors are numbered, across all of a file's blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

from gatescope.layers import Array, Quantization, Tensor
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.wires import Shape, Value

#: None stands for an operand that is left out, or for a result that is not known.
Values: TypeAlias = Sequence[Value | None]
#: An operator's results in terms of its operands. It raises if it cannot express them.
Meaning: TypeAlias = Callable[[Circuit, Values], Values]
#: Traces a block on its arguments.
Call: TypeAlias = Callable[["Block", Values], Values]
#: Runs some of a file's operators in their runtime. Every array has a leading axis of calls.
Excerpt: TypeAlias = Callable[[Sequence[Array], int], Sequence[Array]]


class Loop(Protocol):
    """A loop operator, as a change to the values that it carries."""

    def enter(self, operands: Values) -> Values: ...

    def proceeds(self, circuit: Circuit, call: Call, carried: Values) -> bool: ...

    def advance(self, circuit: Circuit, call: Call, carried: Values) -> Values: ...

    def leave(self, circuit: Circuit, carried: Values) -> Values: ...


@dataclass(frozen=True, eq=False)
class Operator:
    label: str  # names it to the user, as in "ADD (operator 7)"
    position: int  # in its block
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    meaning: Meaning | None = None
    loop: Loop | None = None
    captures: tuple[int, ...] = ()  # outer tensors that its blocks read

    @property
    def reads(self) -> list[int]:
        return [tensor for tensor in (*self.inputs, *self.captures) if tensor is not None]


@dataclass(frozen=True, eq=False)
class Block:
    """Operators in running order. The main block's variables count as inputs and outputs."""

    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @cached_property
    def producers(self) -> dict[int, Operator]:
        return {tensor: operator for operator in self.operators for tensor in operator.outputs}

    def upstream(
        self, tensors: Iterable[int], stop: Callable[[int], bool] = lambda tensor: False
    ) -> list[int]:
        """These tensors and all that they come from, latest first. `stop` ends a path."""
        found, waiting = dict[int, int](), list(tensors)
        while waiting:
            if (tensor := waiting.pop()) not in found:
                producer = self.producers.get(tensor)
                found[tensor] = producer.position if producer else -1
                if producer and not stop(tensor):
                    waiting += producer.reads
        return sorted(found, key=found.__getitem__, reverse=True)


class Graph(Protocol):
    @property
    def main(self) -> Block: ...

    def name(self, tensor: int) -> str: ...

    def stored(self, tensor: int) -> Tensor | None:
        """A constant of the file."""

    def shape(self, tensor: int) -> Shape | None:
        """Of an input, or of a result that has no meaning here. Free axes get sample sizes."""

    def sample(self, tensor: int) -> Array | None:
        """The value of a result whose operands are all known, if the runtime has computed it."""

    def format(self, tensor: int) -> Quantization | None: ...

    def excerpt(self, inputs: Sequence[int], outputs: Sequence[int], in_float: bool) -> Excerpt:
        """The operators between tensors of one block. Running it may raise `HostError`."""
