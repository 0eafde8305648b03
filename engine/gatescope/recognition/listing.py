"""What a format tells the recogniser about a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from gatescope.graph.program import Runnable
from gatescope.graph.structure import Graph, Operator
from gatescope.layers import Array, Quantization, Tensor
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.wires import Shape, Value

#: None stands for an operand that is left out, or for a result that is not known.
Values: TypeAlias = Sequence[Value | None]

#: An operator's results in terms of its operands. It raises if it cannot express them.
Meaning: TypeAlias = Callable[[Circuit, Values], Values]

#: Traces a loop's body or condition on its arguments.
Call: TypeAlias = Callable[[Graph, Values], Values]

#: A listing's names for groups of operators that it shows as one: a product with its second
#: product, and a layer norm before its gain.
PRODUCT_PAIR, NORMALIZE = "two products", "a normalization"


class Loop(Protocol):
    """A loop operator, as a change to the values that it carries."""

    def enter(self, operands: Values) -> Values: ...

    def proceeds(self, circuit: Circuit, call: Call, carried: Values) -> bool: ...

    def advance(self, circuit: Circuit, call: Call, carried: Values) -> Values: ...

    def leave(self, circuit: Circuit, carried: Values) -> Values: ...


class Listing(ABC):
    """A graph with its operators' meanings and its loops' bodies.

    All these graphs share one table of tensors, which starts with those of the file's main graph.
    Variables count as inputs and outputs of `main`.
    """

    main: Graph
    loops: dict[Operator, Loop]  # those of `main`

    @abstractmethod
    def meaning(self, operator: Operator) -> Meaning | None: ...

    @abstractmethod
    def title(self, operator: Operator) -> str:
        """An operator's name for the user, as in "ADD (operator 7)"."""

    @abstractmethod
    def shape(self, tensor: int) -> Shape | None:
        """Of an input, or of a result that has no meaning here. Free axes get sample sizes."""

    @abstractmethod
    def part(self, inputs: Sequence[int], outputs: Sequence[int], in_float: bool) -> Runnable:
        """The operators between tensors of one graph. Running them may raise `HostError`."""

    def sample(self, tensor: int) -> Array | None:
        """The value of a result whose operands are all known, if the runtime has computed it."""
        return None

    def as_stored(self, graph: Graph) -> Graph | None:
        """A traced graph as its .tflite file has it, with the same tensors. Else None."""
        return None

    def name(self, tensor: int) -> str:
        return self.main.operands[tensor].name

    def stored(self, tensor: int) -> Tensor | None:
        return self.main.operands[tensor].tensor

    def format(self, tensor: int) -> Quantization | None:
        return self.main.operands[tensor].format
