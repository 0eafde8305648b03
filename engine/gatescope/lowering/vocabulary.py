"""What a format tells the translation about its operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from gatescope.graph.structure import Dialect, Operator
from gatescope.lowering.operations import Shape
from gatescope.lowering.sketch import TensorView


@dataclass(frozen=True)
class Use:
    """One operator of the source, being translated."""

    operator: Operator
    shape: Shape  # of its result in the source

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.option(name, default)


#: From `Maths`, a `Use` and the operands (None where one is left out) to the result.
Entry = Callable[..., TensorView]


def plain(method: Callable[..., TensorView]) -> Entry:
    """The entry for an operator that has no options."""
    return lambda maths, use, *operands: method(maths, *operands)


@dataclass(frozen=True)
class Vocabulary:
    """A format's operators on the list, by their names."""

    entries: Mapping[str, Entry]
    dialect: Dialect
    copies: frozenset[str]  # their result is their first operand
    moves: frozenset[str]  # they rearrange values, in a way that is found by running them on ids
    selects: frozenset[str]  # they take one operand or another, as their first says
    means: frozenset[str]  # with `roots`, what a spelled-out layer norm is found by
    roots: frozenset[str]

    def only_moves(self, name: str, first_varies: bool) -> bool:
        """A choice by constants is a move; a lookup in a constant table is none."""
        if name in self.selects:
            return not first_varies
        return name in self.moves and (first_varies or name not in self.entries)


def vocabulary_of(format: str) -> Vocabulary:
    dialect = "tflite" if format == "tflite" else "onnx"
    found: Vocabulary = import_module(f"gatescope.lowering.from_{dialect}").VOCABULARY
    return found
