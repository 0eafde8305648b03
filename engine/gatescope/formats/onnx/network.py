"""An ONNX graph that can be searched, and any part of which can be run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from gatescope.errors import ModelError
from gatescope.formats.onnx.nodes import nested, reads, renamed
from gatescope.graph.program import Port
from gatescope.host.onnx_session import Session
from gatescope.layers import Array

#: Operators whose result depends on their input's shape alone.
SHAPE_OPERATORS = frozenset({"Shape", "Size"})


@dataclass(frozen=True, eq=False)
class Network:
    nodes: tuple[NodeProto, ...]  # each after those that it reads from
    initializers: Mapping[str, TensorProto]  # with the values of `Constant` nodes
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    opsets: Mapping[str, int]  # by domain; "" is ONNX's own
    #: The name that the file gives to a free axis, by input and axis. Equal names, equal sizes.
    axis_names: Mapping[tuple[str, int], str] = field(default_factory=dict)

    @cached_property
    def producers(self) -> dict[str, int]:
        """For each computed value, the position of its node."""
        return {name: k for k, node in enumerate(self.nodes) for name in node.output if name}

    @cached_property
    def node_reads(self) -> tuple[list[str], ...]:
        return tuple(reads(node) for node in self.nodes)

    @cached_property
    def constants(self) -> frozenset[str]:
        """The values that depend on no input."""
        known = set(self.initializers)
        for node, names in zip(self.nodes, self.node_reads, strict=True):
            if known.issuperset(names) and not node.op_type.startswith("Random"):
                known.update(node.output)
        return frozenset(known - {""})

    def needed_for(self, names: Iterable[str], given: Collection[str] = ()) -> list[int]:
        """The positions, in order, of the nodes that compute `names` from the `given` values."""
        found: set[int] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            position = None if name in given else self.producers.get(name)
            if position is not None and position not in found:
                found.add(position)
                waiting += self.node_reads[position]
        return sorted(found)

    def origins(
        self, name: str, stop: Collection[str] = (), through: Collection[str] | None = None
    ) -> set[str]:
        """The inputs and `stop` values whose content, not just their shape, reaches a value.

        With `through`, only paths made of those operators count.
        """
        found, seen, waiting = set(), set(), [name]
        while waiting:
            name = waiting.pop()
            if name in seen or name in self.constants:
                continue
            seen.add(name)
            if name in stop or name not in self.producers:
                found.add(name)
                continue
            operator = self.nodes[self.producers[name]].op_type
            if operator not in SHAPE_OPERATORS and (through is None or operator in through):
                waiting += self.node_reads[self.producers[name]]
        return found

    def constant(self, name: str) -> Array | None:
        """A stored or computed constant, or None if the value depends on the input."""
        return self.evaluate([name], {})[name] if name in self.constants else None

    def evaluate(self, names: Sequence[str], given: Mapping[str, Array]) -> dict[str, Array]:
        """Any values of one call, from any others. Nothing here has an axis of calls."""
        known = {name: given[name] for name in names if name in given}
        for name in self.initializers.keys() & names - known.keys():
            known[name] = numpy_helper.to_array(self.initializers[name])
        if missing := [name for name in names if name not in known]:
            part = Part(self, missing, given)
            computed = part.run({name: np.asarray(given[name])[None] for name in part.inputs}, 1)
            known |= {name: array[0, ...] for name, array in computed.items()}
        return known


class Part:
    """The nodes that compute `outputs` from `given` values, ready to run many times."""

    def __init__(self, network: Network, outputs: Iterable[str], given: Collection[str]) -> None:
        self.outputs = tuple(dict.fromkeys(outputs))
        self._network = network
        self._positions = network.needed_for(self.outputs, given)
        used = [name for k in self._positions for name in network.node_reads[k]]
        self._used = tuple(dict.fromkeys((*used, *self.outputs)))
        self.inputs = tuple(name for name in self._used if name in given)
        for name in self._used:
            if not (name in given or name in network.producers or name in network.initializers):
                raise ModelError(f"the graph reads '{name}', which nothing provides")
        self._declared = {port.name: port.dtype for port in network.inputs}
        self._sessions: dict[tuple[np.dtype[Any], ...], Session] = {}

    def run(self, values: Mapping[str, Array], calls: int) -> dict[str, Array]:
        """Every array has a leading axis of calls."""
        inputs = {name: np.asarray(values[name], self._declared.get(name)) for name in self.inputs}
        # Files need not declare the types of inner values, so they are taken from the arrays.
        dtypes = tuple(array.dtype for array in inputs.values())
        if dtypes not in self._sessions:
            self._sessions[dtypes] = Session(self._serialised(dtypes))
        return dict(zip(self.outputs, self._sessions[dtypes].run(inputs, calls), strict=True))

    def _serialised(self, dtypes: Sequence[np.dtype[Any]]) -> bytes:
        network = self._network
        # A node may be needed for one of its outputs while another is given.
        unused = {name: f"{name} (replaced)" for name in self.inputs}
        nodes = [
            renamed(node, unused) if unused.keys() & node.output else node
            for node in (network.nodes[k] for k in self._positions)
        ]
        graph = helper.make_graph(
            nodes,
            "part",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
                for name, dtype in zip(self.inputs, dtypes, strict=True)
            ],
            [ValueInfoProto(name=name) for name in self.outputs],
        )
        for name in self._used:
            if name in network.initializers and name not in unused:
                graph.initializer.append(network.initializers[name])
                graph.initializer[-1].name = name
        domains = {"", *(node.domain for node in nested(nodes))}
        opsets = [
            helper.make_opsetid(*pair) for pair in network.opsets.items() if pair[0] in domains
        ]
        version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 7)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        content: bytes = model.SerializeToString()
        return content
