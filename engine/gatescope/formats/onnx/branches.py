"""Replaces each `If` that hides a recurrent layer by the branch that is taken.

A guard checks at every call that the condition still holds, so the wrong branch never runs
unnoticed.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
from onnx import GraphProto, NodeProto, helper

from gatescope.errors import ModelError
from gatescope.formats.onnx.examples import first_working
from gatescope.formats.onnx.fused import is_fused
from gatescope.formats.onnx.network import Network
from gatescope.formats.onnx.nodes import attributes, defined_in, nested, renamed
from gatescope.formats.onnx.parsing import split_constants
from gatescope.graph.model import Assumption
from gatescope.graph.program import Port


@dataclass(frozen=True)
class Guard:
    condition: str
    expected: bool
    message: str  # for input that takes the other branch


@dataclass
class Specialised:
    network: Network
    guards: list[Guard] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)


def specialise(network: Network, assume: Mapping[str, str]) -> Specialised:
    result = Specialised(network)
    has_fused = any(map(is_fused, nested(network.nodes)))

    def holds_layer(nodes: Iterable[NodeProto]) -> bool:
        signs = ("Loop", "Scan") if has_fused else ("Loop", "Scan", "Tanh")
        return any(is_fused(node) or node.op_type in signs for node in nested(nodes))

    position, serial = 0, count(1)
    while position < len(result.network.nodes):
        node = result.network.nodes[position]
        if node.op_type != "If" or not holds_layer([node]):
            position += 1
            continue
        options = attributes(node)
        branches = {True: options["then_branch"], False: options["else_branch"]}
        useful = {taken for taken, branch in branches.items() if holds_layer(branch.node)}
        taken = _decide(result, node, useful, assume)
        result.network = _inline(result.network, position, branches[taken], f"#{next(serial)}")
    return result


def _decide(
    result: Specialised, node: NodeProto, useful: set[bool], assume: Mapping[str, str]
) -> bool:
    """Whether the then-branch is taken. `useful` are the outcomes whose branch has a layer."""
    condition = node.input[0]
    if (constant := result.network.constant(condition)) is not None:
        return bool(constant)
    origins = result.network.origins(condition)
    switches = [port for port in result.network.inputs if port.name in origins]
    if switches and all(set(port.shape) <= {1} for port in switches):
        for port in switches:
            if port.default is None:
                _set_switch(result, port, condition, useful, assume)
        taken = _outcome(result.network, condition)
        keys = [port.name for port in switches]
    else:
        taken = _outcome(result.network, condition)
        key = f"branch{len(result.guards)}"
        value = assume.get(key, "then" if (taken if taken in useful else not taken) else "else")
        question = f"Branch taken by '{node.name or condition}'"
        result.assumptions.append(Assumption(key, value, ("then", "else"), question))
        taken, keys = value == "then", [key]
    assumed = ", ".join(f"{a.key}={a.value}" for a in result.assumptions if a.key in keys)
    message = (
        f"this input takes another branch of the model than the one opened ({assumed}); "
        "change that assumption"
    )
    result.guards.append(Guard(condition, taken, message))
    return taken


def _outcome(network: Network, condition: str) -> bool:
    _, values = first_working(network, lambda inputs: network.evaluate([condition], inputs))
    return bool(values[condition])


def _set_switch(
    result: Specialised,
    port: Port,
    condition: str,
    useful: set[bool],
    assume: Mapping[str, str],
) -> None:
    """Give a default to an input that chooses a branch, such as a sample rate or a flag."""
    network, is_flag = result.network, port.dtype.kind == "b"

    def with_value(text: str) -> Network:
        try:
            number = text == "true" if is_flag else float(text)
            value = np.full((1,) * len(port.shape), number, port.dtype)
        except (ValueError, OverflowError) as error:
            raise ModelError(f"'{port.name}' is a number; not '{text}'") from error
        ports = (replace(p, default=value) if p.name == port.name else p for p in network.inputs)
        return replace(network, inputs=tuple(ports))

    choices = ("true", "false") if is_flag else ()
    candidates = choices or (*_compared_with(network, port.name, condition), "1", "0")
    fitting = (text for text in candidates if _outcome(with_value(text), condition) in useful)
    text = assume[port.name] if port.name in assume else next(fitting, candidates[0])
    result.network = with_value(text)
    result.assumptions.append(Assumption(port.name, text, choices, f"Value of input '{port.name}'"))


def _compared_with(network: Network, name: str, condition: str) -> list[str]:
    """The numbers that a condition tests an input against."""
    numbers = []
    for node in (network.nodes[k] for k in network.needed_for([condition])):
        if node.op_type == "Equal" and name in network.origins(node.output[0]):
            constants = (network.constant(operand) for operand in node.input)
            numbers += [str(c.item()) for c in constants if c is not None and c.size == 1]
    return numbers


def _inline(network: Network, position: int, branch: GraphProto, suffix: str) -> Network:
    # A branch's names need only be unique within it.
    names = {name: name + suffix for name in defined_in(branch)}
    nodes, initializers = split_constants(renamed(node, names) for node in branch.node)
    initializers |= {names[tensor.name]: tensor for tensor in branch.initializer}
    for inner, outer in zip(branch.output, network.nodes[position].output, strict=True):
        nodes.append(helper.make_node("Identity", [names.get(inner.name, inner.name)], [outer]))
    return replace(
        network,
        nodes=(*network.nodes[:position], *nodes, *network.nodes[position + 1 :]),
        initializers={**network.initializers, **initializers},
    )
