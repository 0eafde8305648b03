"""Replaces each `If` that hides a recurrent layer by the branch that is taken.

A guard checks at every call that the condition still holds, so the wrong branch never runs
unnoticed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto

from gatescope.errors import DataError, HostError, ModelError
from gatescope.formats.onnx.file import ONNX, OnnxFile
from gatescope.formats.onnx.fused import is_fused
from gatescope.formats.onnx.nodes import nested
from gatescope.graph.model import Assumption
from gatescope.graph.program import Runnable
from gatescope.graph.structure import Operator
from gatescope.host.onnx_examples import first_working
from gatescope.host.onnx_graph import OnnxRuntimeGraph, evaluate
from gatescope.layers import Array


@dataclass(frozen=True)
class Guard:
    """The value that a condition must have, for the branch that was opened."""

    condition: int
    expected: bool
    message: str  # for input that takes the other branch

    def check(self, value: Array) -> None:
        if (value != self.expected).any():
            raise DataError(self.message)


@dataclass(frozen=True, eq=False)
class _Guarded:
    """A `Runnable` that checks the conditions among its outputs."""

    whole: OnnxRuntimeGraph
    guards: Mapping[int, Guard]  # by the position of the output

    def run(
        self, inputs: Sequence[Array], calls: int, memory: dict[Any, Any] | None = None
    ) -> list[Array]:
        try:
            results = self.whole.run(inputs, calls)
        except HostError:
            # Input meant for another branch may break this one; that is the better message.
            file = self.whole.file
            for place, guard in self.guards.items():
                alone = file.part(file.main.inputs, [file.main.outputs[place]])
                guard.check(OnnxRuntimeGraph(alone).run(inputs, calls)[0])
            raise
        for place, guard in self.guards.items():
            guard.check(results[place])
        return results


def guarded(part: OnnxRuntimeGraph, outputs: Sequence[int], guards: Sequence[Guard]) -> Runnable:
    own = {outputs.index(guard.condition): guard for guard in guards if guard.condition in outputs}
    return _Guarded(part, own) if own else part


def unguarded(runnable: Runnable) -> Runnable:
    """For made-up input, which may take any branch."""
    return runnable.whole if isinstance(runnable, _Guarded) else runnable


@dataclass
class Specialised:
    """A file with its branches chosen, and what was assumed to choose them."""

    file: OnnxFile
    guards: list[Guard] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)


def specialise(file: OnnxFile, assume: Mapping[str, str]) -> Specialised:
    result = Specialised(file)
    has_fused = any(map(is_fused, nested(operator.source for operator in file.main.operators)))

    def holds_layer(nodes: Iterable[NodeProto]) -> bool:
        signs = ("Loop", "Scan") if has_fused else ("Loop", "Scan", "Tanh")
        return any(is_fused(node) or node.op_type in signs for node in nested(nodes))

    position, serial = 0, count(1)
    while position < len(result.file.main.operators):
        choice = result.file.main.operators[position]
        if choice.name != "If" or not holds_layer([choice.source]):
            position += 1
            continue
        branches = {True: choice.option("then_branch"), False: choice.option("else_branch")}
        if not (choice.reads and all(isinstance(b, GraphProto) for b in branches.values())):
            raise ModelError("the graph is damaged: an If lacks its condition or a branch")
        useful = {taken for taken, branch in branches.items() if holds_layer(branch.node)}
        taken, message = _decide(result, choice, useful, assume)
        result.file, condition = result.file.with_branch(
            position, branches[taken], f"#{next(serial)}"
        )
        if message:
            result.guards.append(Guard(condition, taken, message))
    return result


def _decide(
    result: Specialised, choice: Operator, useful: set[bool], assume: Mapping[str, str]
) -> tuple[bool, str]:
    """Whether the then-branch is taken, and the message for input that could take the other.

    `useful` are the outcomes whose branch has a layer.
    """
    condition, main = choice.reads[0], result.file.main
    if condition not in result.file.varying:
        return bool(evaluate(result.file, [condition])[condition]), ""
    origins = ONNX.used_for(main, condition)
    switches = {k: port for k, port in enumerate(result.file.inputs) if main.inputs[k] in origins}
    if switches and all(set(port.shape) <= {1} for port in switches.values()):
        for place, port in switches.items():
            if port.default is None:
                _set_switch(result, place, condition, useful, assume)
        taken = _outcome(result.file, condition)
        keys = [port.name for port in switches.values()]
    else:
        taken = _outcome(result.file, condition)
        key = f"branch{len(result.guards)}"
        value = assume.get(key, "then" if (taken if taken in useful else not taken) else "else")
        question = f"Branch taken by '{choice.source.name or main.operands[condition].name}'"
        result.assumptions.append(Assumption(key, value, ("then", "else"), question))
        taken, keys = value == "then", [key]
    assumed = ", ".join(f"{a.key}={a.value}" for a in result.assumptions if a.key in keys)
    return taken, (
        f"this input takes another branch of the model than the one opened ({assumed}); "
        "change that assumption"
    )


def _outcome(file: OnnxFile, condition: int) -> bool:
    def attempt(inputs: Mapping[str, Array]) -> Array:
        given = dict(zip(file.main.inputs, inputs.values(), strict=True))
        return evaluate(file, [condition], given)[condition]

    return bool(first_working(file, attempt)[1])


def _set_switch(
    result: Specialised, place: int, condition: int, useful: set[bool], assume: Mapping[str, str]
) -> None:
    """Give a default to an input that chooses a branch, such as a sample rate or a flag."""
    file, port = result.file, result.file.inputs[place]
    is_flag = port.dtype.kind == "b"

    def with_value(text: str) -> OnnxFile:
        try:
            number = text == "true" if is_flag else float(text)
            value = np.full((1,) * len(port.shape), number, port.dtype)
        except (ValueError, OverflowError) as error:
            raise ModelError(f"'{port.name}' is a number; not '{text}'") from error
        ports = (replace(p, default=value) if p is port else p for p in file.inputs)
        return replace(file, inputs=tuple(ports))

    choices = ("true", "false") if is_flag else ()
    candidates = choices or (*_compared_with(file, file.main.inputs[place], condition), "1", "0")
    fitting = (text for text in candidates if _outcome(with_value(text), condition) in useful)
    text = assume[port.name] if port.name in assume else next(fitting, candidates[0])
    result.file = with_value(text)
    result.assumptions.append(Assumption(port.name, text, choices, f"Value of input '{port.name}'"))


def _compared_with(file: OnnxFile, switch: int, condition: int) -> list[str]:
    """The numbers that a condition tests an input against."""
    main, numbers = file.main, []
    for test in (main.operators[k] for k in main.ancestors([condition])):
        if test.name == "Equal" and switch in ONNX.used_for(main, test.outputs[0]):
            constants = evaluate(file, [t for t in test.reads if t not in file.varying])
            numbers += [str(value.item()) for value in constants.values() if value.size == 1]
    return numbers
