"""Assembles a network and its cuts into a `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.errors import DataError, HostError, ModelError
from gatescope.formats.onnx.branches import Guard
from gatescope.formats.onnx.cut import Cut
from gatescope.formats.onnx.network import Network
from gatescope.formats.onnx.probe import Probe
from gatescope.formats.onnx.schedule import OnnxSite, Step, schedule
from gatescope.formats.onnx.streaming import MOVES, pair_states, state_sources, zero_state
from gatescope.formats.onnx.unquantized import unquantized
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.graph.program import Port, Program, Rest
from gatescope.layers import Layer, Quantization
from gatescope.layers.validation import validate


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    """Its layers' edges are float, so no edit changes a program, and each is made once."""

    shipped: Program
    streaming: bool
    network: Network
    guards: Sequence[Guard]

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self.shipped.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self.shipped.outputs

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        return self._in_float if rest == "float" else self.shipped

    @cached_property
    def _in_float(self) -> Program:
        network = unquantized(self.network)
        if network is self.network:
            return self.shipped
        sites = {step.layer: step for step in self.shipped.steps if isinstance(step, OnnxSite)}
        steps = schedule(network, [sites[k].cut for k in sorted(sites)], self.guards)
        kept = (sites[step.layer] if isinstance(step, OnnxSite) else step for step in steps)
        return replace(self.shipped, steps=tuple(kept))


def numbered(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    return tuple(replace(layer, index=index) for index, layer in enumerate(layers))


def layers_alone(format: str, layers: Sequence[Layer], reason: str) -> Model:
    """The model of a file whose other operators cannot run."""
    layers = numbered(layers)
    note = (
        f"The rest of the model cannot run: {reason.rstrip('.')}. "
        "The recurrent layers take direct input."
    )
    return Model(None, format, layers, Chain(layers), notes=(note,))


def assemble(
    format: str,
    network: Network,
    cuts: Sequence[Cut],
    assume: Mapping[str, str],
    guards: Sequence[Guard] = (),
) -> Model:
    """`cuts` are in graph order."""
    layers = numbered([cut.layer for cut in cuts])
    if not layers:
        return Model(None, format, (), Chain(()))
    for layer in layers:
        validate(layer)
    network = _with_lengths(_with_token_counts(network), cuts)
    try:
        steps = schedule(network, cuts, guards)
        probe = Probe(network, steps)
    except (HostError, DataError, ModelError) as error:
        return layers_alone(format, layers, str(error))
    pairing = pair_states(network, cuts, probe.inputs | probe.base.outputs, assume)
    fed_back = {feedback.target for feedback in pairing.feedback}
    explicit = bool(fed_back) or any(cut.stateful for cut in cuts)
    if explicit:
        steps = _continuing_only_carried(network, steps, fed_back)
    in_time = sorted(step.layer for step in steps if isinstance(step, OnnxSite) and step.continues)
    inputs, outputs = probe.ports(fed_back, in_time or range(len(layers)))
    inputs = tuple(_for_data(port, port.name in pairing.state_inputs) for port in inputs)
    program = Program(inputs, outputs, tuple(steps), pairing.feedback)
    one_step = all(feed.shape[1] == 1 for feed in probe.base.feeds) and not any(
        port.time_axis is not None and port.shape[port.time_axis] is None for port in inputs
    )
    graph = OnnxGraph(program, explicit or one_step, network, guards)
    return Model(None, format, layers, graph, pairing.assumptions)


def _for_data(port: Port, is_state: bool) -> Port:
    """A state may be left out. Tokens are whole numbers, even where the file takes floats."""
    if is_state:
        return replace(port, default=zero_state(port))
    return replace(port, dtype=np.dtype("i4")) if port.indices and port.dtype.kind == "f" else port


def _continuing_only_carried(
    network: Network, steps: Sequence[Step], fed_back: set[str]
) -> list[Step]:
    """Where the file says which states are carried, the other layers start afresh each call."""
    written = {name for step in steps if isinstance(step, OnnxSite) for name in step.cut.writes}

    def continues(cut: Cut) -> bool:
        return cut.stateful or bool(fed_back & state_sources(network, cut, written))

    return [
        replace(step, continues=continues(step.cut)) if isinstance(step, OnnxSite) else step
        for step in steps
    ]


def _with_lengths(network: Network, cuts: Sequence[Cut]) -> Network:
    """Mark the inputs that give layers their rows' lengths, perhaps sorted on the way."""
    paths = MOVES - {"Mul"} | {"TopK"}
    found = {n for cut in cuts if cut.lengths for n in network.origins(cut.lengths, through=paths)}
    inputs = (
        replace(p, counts_steps=p.name in found and len(p.shape) == 1) for p in network.inputs
    )
    return replace(network, inputs=tuple(inputs))


def _with_token_counts(network: Network) -> Network:
    """Mark the inputs that index a stored table, such as an embedding."""
    counts: dict[str, int] = {}
    for node in network.nodes:
        table = network.initializers.get(node.input[0]) if node.op_type == "Gather" else None
        if table is not None and len(table.dims) > 1 and not any(a.i for a in node.attribute):
            for name in network.origins(node.input[1], through=MOVES - {"Mul"}):
                counts[name] = min(table.dims[0], counts.get(name, table.dims[0]))
    inputs = tuple(replace(port, indices=counts.get(port.name)) for port in network.inputs)
    return replace(network, inputs=inputs)
