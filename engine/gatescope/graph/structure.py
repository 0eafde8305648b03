"""A graph as plain values: numbered tensors, and operators under their format's own names."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gatescope.errors import ModelError
from gatescope.layers import AnyQuantization, Array, Quantization, Tensor

#: In place of a tensor that an operator leaves out.
ABSENT = -1

#: The tensor types that NumPy has too.
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name.lower())
    for name in (
        *("FLOAT16", "FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128", "BOOL"),
        *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
    )
}
#: The type of a list of tensors, which cannot leave its runtime.
LIST = "LIST"


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor of a graph. ONNX declares neither type nor shape for most computed ones."""

    name: str
    type: str = ""  # "FLOAT32", "INT8", "RESOURCE"
    shape: tuple[int, ...] = ()
    quantization: AnyQuantization | None = None
    #: A constant's values; in a .tflite file its raw bytes, if NumPy has no such array.
    data: Array | None = None
    variable: bool = False
    signature: tuple[int, ...] | None = None  # the shape with -1 where any size goes
    source: Any = None  # the file's own record, for the fields that are only passed on
    sparse: bool = False

    @classmethod
    def constant(cls, tensor: Tensor, name: str) -> "Operand":
        data = tensor.data
        return cls(
            tensor.name or name, data.dtype.name.upper(), data.shape, tensor.quantization, data
        )

    @classmethod
    def holding(
        cls, quantization: Quantization | None, name: str, shape: Sequence[int]
    ) -> "Operand":
        """A computed tensor of these codes, or of float32 for None."""
        type_name = "FLOAT32" if quantization is None else quantization.dtype.name.upper()
        return cls(name, type_name, tuple(shape), quantization)

    @classmethod
    def declared(
        cls,
        name: str,
        dtype: np.dtype[Any],
        sizes: Sequence[int | None],
        quantization: Quantization | None = None,
    ) -> "Operand":
        """A computed tensor or input, with None for an axis of any size."""
        shape = tuple(size or 1 for size in sizes)
        signature = tuple(size or -1 for size in sizes) if None in sizes else None
        return cls(name, dtype.name.upper(), shape, quantization, signature=signature)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return DTYPES.get(self.type)

    @property
    def sizes(self) -> tuple[int | None, ...]:
        """The shape, with None where any size goes."""
        return tuple(None if size < 0 else size for size in self.signature or self.shape)

    @property
    def format(self) -> Quantization | None:
        """The quantization, if it has one scale."""
        return self.quantization if isinstance(self.quantization, Quantization) else None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def tensor(self) -> Tensor | None:
        """A plain constant with its scales, else None."""
        if self.data is None or self.sparse or self.type not in DTYPES:
            return None
        return Tensor(self.data, self.quantization, self.name)

    def encoded(self, real: Array) -> Array:
        """Real values as this tensor holds them."""
        return real.astype(self.dtype) if self.format is None else self.format.quantize(real)

    @cached_property
    def digest(self) -> bytes:
        """Equal for operands that compute the same."""
        facts = (self.type, self.shape, self.signature, self.variable)
        digest = hashlib.blake2b(repr(facts).encode(), digest_size=16)
        if self.quantization is not None:
            for part in (self.quantization.scale, self.quantization.zero_point):
                digest.update(repr(np.shape(part)).encode() + np.asarray(part).tobytes())
        if self.data is not None:
            digest.update(np.ascontiguousarray(self.data).tobytes())
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Operator:
    """One operator, with its tensors by number."""

    name: str  # "FULLY_CONNECTED", "CUSTOM", "MatMul"
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Any = None  # a .tflite options table, or ONNX's attributes; never mutated
    intermediates: tuple[int, ...] = ()
    version: int = 1
    custom_name: str = ""
    source: Any = None  # the file's own record, for the fields that are only passed on
    captures: tuple[int, ...] = ()  # outer tensors that its branches and bodies read

    @property
    def label(self) -> str:
        return self.custom_name or self.name

    @cached_property
    def reads(self) -> tuple[int, ...]:
        return tuple(index for index in (*self.inputs, *self.captures) if index != ABSENT)

    def input(self, position: int) -> int:
        """The tensor at a position, or `ABSENT` past the end."""
        return self.inputs[position] if position < len(self.inputs) else ABSENT

    def option(self, name: str, default: Any = 0) -> Any:
        return getattr(self.options, name, default)

    def rewired(self, numbers: Mapping[int, int], reads: bool = True) -> "Operator":
        """With other tensor numbers: for all its tensors, or without `reads` for its results."""

        def follow(tensors: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(numbers.get(tensor, tensor) for tensor in tensors)

        return replace(
            self,
            inputs=follow(self.inputs) if reads else self.inputs,
            captures=follow(self.captures) if reads else self.captures,
            outputs=follow(self.outputs),
            intermediates=follow(self.intermediates),
        )


@dataclass(frozen=True, eq=False)
class Graph:
    """Tensors, and the operators between them.

    As read from a file, the operators are in running order. A rewrite keeps every number and puts
    what it adds last, so that cuts stay valid; `in_running_order` sorts them again.
    """

    operands: tuple[Operand, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    name: str = "main"

    @cached_property
    def producers(self) -> Mapping[int, int]:
        """For each computed tensor, the position of its operator."""
        made = ((t, k) for k, operator in enumerate(self.operators) for t in operator.outputs)
        return {tensor: position for tensor, position in made if tensor != ABSENT}

    @cached_property
    def consumers(self) -> Mapping[int, Sequence[int]]:
        """For each tensor that is read, the positions of its readers."""
        readers: dict[int, list[int]] = {}
        for k, operator in enumerate(self.operators):
            for tensor in dict.fromkeys(operator.reads):
                readers.setdefault(tensor, []).append(k)
        return readers

    @cached_property
    def _port_keys(self) -> Mapping[int, str]:
        keys: dict[int, str] = {}
        for tensor in dict.fromkeys((*self.inputs, *self.outputs)):
            name = self.operands[tensor].name
            usable = name and not name.startswith("#") and name not in keys.values()
            keys[tensor] = name if usable else f"{name}#{tensor}"
        return keys

    def key(self, tensor: int) -> str:
        """What a tensor's value is kept under: its name for a port, and else its number."""
        return self._port_keys.get(tensor) or f"#{tensor}"

    def producer(self, tensor: int) -> Operator | None:
        position = self.producers.get(tensor)
        return None if position is None else self.operators[position]

    def constant(self, tensor: int) -> Tensor | None:
        """A constant as it is stored, looking through the DEQUANTIZE in front of it."""
        producer = self.producer(tensor)
        if producer is not None and producer.name == "DEQUANTIZE" and producer.reads:
            tensor = producer.reads[0]
        return None if tensor == ABSENT else self.operands[tensor].tensor

    def upstream(
        self,
        tensors: Iterable[int],
        stop: Callable[[int], bool] = lambda tensor: False,
        through: Callable[[Operator], bool] = lambda operator: True,
    ) -> list[int]:
        """These tensors and all that they come from, latest first.

        A path ends at a `stop` tensor, and at an operator that it may not pass `through`.
        """
        found, pending = dict[int, int](), list(tensors)
        while pending:
            if (tensor := pending.pop()) not in found:
                found[tensor] = position = self.producers.get(tensor, -1)
                if position >= 0 and not stop(tensor) and through(self.operators[position]):
                    pending += self.operators[position].reads
        return sorted(found, key=found.__getitem__, reverse=True)

    def ancestors(self, tensors: Iterable[int], given: Iterable[int] = ()) -> list[int]:
        """The positions, in order, of the operators that compute `tensors` from `given`."""
        known = set(given)
        computed = set(self.upstream(tensors, known.__contains__)) - known
        return sorted({self.producers[t] for t in computed if t in self.producers})

    def varying(self, given: Iterable[int], ignoring: Collection[str] = ()) -> set[int]:
        """The tensors that are no constants: `given`, random ones, and all that follows them.

        Paths through the operators named in `ignoring` do not count.
        """
        noise = (op for op in self.operators if op.name.upper().startswith("RANDOM"))
        found, pending = set(), [*given, *(t for operator in noise for t in operator.outputs)]
        while pending:
            if (tensor := pending.pop()) not in found:
                found.add(tensor)
                readers = (self.operators[k] for k in self.consumers.get(tensor, ()))
                pending += (t for op in readers if op.name not in ignoring for t in op.outputs)
        return found

    def part(self, inputs: Sequence[int], outputs: Sequence[int]) -> "Graph":
        """The operators that compute `outputs` from `inputs`. Tensors keep their numbers."""
        draft = Draft(self.operands, (self.operators[k] for k in self.ancestors(outputs, inputs)))
        for tensor in inputs:
            draft.operands[tensor] = replace(self.operands[tensor], data=None, variable=False)
        given = set(inputs)
        for position, operator in enumerate(draft.operators):
            # An input that a kept operator also computes must not be written twice.
            for tensor in given.intersection(operator.outputs):
                operand = self.operands[tensor]
                unused = draft.add(replace(operand, name=f"{operand.name} (replaced)"))
                draft.rewire([position], {tensor: unused}, reads=False)
        return draft.finish(inputs, outputs)

    def in_running_order(
        self, also_writes: Callable[[Operator], Iterable[int]] = lambda operator: ()
    ) -> "Graph":
        """With operators moved ahead of their readers, and otherwise in the same order."""
        operators = self.operators
        writers = {t: k for k, operator in enumerate(operators) for t in also_writes(operator)}

        def needs(k: int) -> list[int]:
            tables = (self.producers, writers)
            sources = (table.get(t, k) for t in operators[k].reads for table in tables)
            return [source for source in sources if source != k]

        order = dependency_order(range(len(operators)), needs)
        return replace(self, operators=tuple(operators[k] for k in order))

    def compacted(self) -> tuple["Graph", Mapping[int, int]]:
        """Without unused tensors, and the new number of each of the others."""
        used = {*self.inputs, *self.outputs}
        for operator in self.operators:
            used.update(operator.reads, operator.outputs, operator.intermediates)
        numbers = {old: new for new, old in enumerate(sorted(used - {ABSENT}))}
        smaller = Graph(
            tuple(self.operands[old] for old in numbers),
            tuple(operator.rewired(numbers) for operator in self.operators),
            tuple(numbers[tensor] for tensor in self.inputs),
            tuple(numbers[tensor] for tensor in self.outputs),
            self.name,
        )
        return smaller, numbers


class Draft:
    """A graph being written. Tensors keep their numbers; new ones go last."""

    def __init__(
        self, operands: Iterable[Operand] = (), operators: Iterable[Operator] = ()
    ) -> None:
        self.operands = list(operands)
        self.operators = list(operators)

    def add(self, operand: Operand) -> int:
        self.operands.append(operand)
        return len(self.operands) - 1

    def indices(self, name: str, values: Sequence[int]) -> int:
        """Add an int32 constant."""
        return self.add(Operand.constant(Tensor(np.asarray(values, np.int32)), name))

    def like(self, tensor: int, suffix: str, shape: Sequence[int] | None = None) -> int:
        """Add a computed tensor of another's type and scales."""
        other = self.operands[tensor]
        shape = other.shape if shape is None else tuple(shape)
        return self.add(Operand(f"{other.name}/{suffix}", other.type, shape, other.quantization))

    def apply(self, name: str, inputs: Sequence[int], output: int, table: Any = None) -> int:
        """Add an operator with one output, and return that."""
        self.operators.append(Operator(name, tuple(inputs), (output,), table))
        return output

    def rewire(
        self, positions: Iterable[int], numbers: Mapping[int, int], reads: bool = True
    ) -> None:
        for position in positions:
            self.operators[position] = self.operators[position].rewired(numbers, reads)

    def finish(self, inputs: Iterable[int], outputs: Iterable[int], name: str = "main") -> Graph:
        operands, operators = tuple(self.operands), tuple(self.operators)
        return Graph(operands, operators, tuple(inputs), tuple(outputs), name)


@dataclass(frozen=True)
class Dialect:
    """What a format's operators do to a value, as far as following it through a graph needs."""

    moves: frozenset[str]  # they only move or convert it
    resets: frozenset[str]  # they pass it on, unless a flag clears it
    measures: frozenset[str]  # their result depends on its shape alone
    state_key: str  # what the assumption about a fed-back input is called: "state", "feedback"

    def moved_into(self, graph: Graph, tensor: int, stop: Collection[int] = ()) -> set[int]:
        """The tensors whose values reach this one unchanged, itself included."""
        return set(graph.upstream([tensor], stop.__contains__, lambda op: op.name in self.moves))

    def passed_into(self, graph: Graph, tensor: int, stop: Collection[int] = ()) -> set[int]:
        """As `moved_into`, but a flag may clear them on the way."""
        names = self.moves | self.resets
        return set(graph.upstream([tensor], stop.__contains__, lambda op: op.name in names))

    def used_for(self, graph: Graph, tensor: int, stop: Collection[int] = ()) -> set[int]:
        """The tensors whose values, not just their shapes, have a part in this one."""
        measures = self.measures
        return set(graph.upstream([tensor], stop.__contains__, lambda op: op.name not in measures))


def dependency_order(items: Iterable[int], needs: Callable[[int], Iterable[int]]) -> list[int]:
    """The items, each after those that it needs, and otherwise in the order given."""
    done: dict[int, None] = {}
    for item in items:
        path = {} if item in done else {item: iter(needs(item))}
        while path:
            current = next(reversed(path))
            needed = next((other for other in path[current] if other not in done), None)
            if needed in path:
                raise ModelError("the graph is damaged: its operators form a cycle")
            if needed is None:
                done[current] = None
                del path[current]
            else:
                path[needed] = iter(needs(needed))
    return list(done)
