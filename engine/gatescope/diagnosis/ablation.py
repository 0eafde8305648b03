"""The float reference with any choice of a variant's error sources switched on."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace

from gatescope.diagnosis.hybrid_rounding import DynamicRounding, DynamicRunner
from gatescope.diagnosis.results import SOURCE_TITLES, Switch
from gatescope.diagnosis.sources import CellPair, Part
from gatescope.edits.settings import Settings
from gatescope.edits.stack import producer_of
from gatescope.graph.program import Program
from gatescope.host.litert_graph import LiteRTGraph
from gatescope.layers import Layer
from gatescope.recognition.own_operators import OwnOperatorsPlan
from gatescope.run.division import divided
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.memo import Memo

REST = Switch(None, "rest_of_model")
_INPUT: Part = ("input", None)
_CONVERSION: Part = ("conversion", None)
_STATE: Part = ("hidden", None)
_OPERANDS = {"input_weights": _INPUT, "recurrent_weights": _STATE}


class Simulation:
    """A variant, its reference, and everything between them, one error source at a time."""

    def __init__(self, experiment: Experiment, settings: Settings) -> None:
        self.variant, self.reference = experiment.variant(settings), experiment.reference(settings)
        self.experiment = divided(experiment, self.variant, self.reference)
        converted = map(experiment.conversion.converted, self.reference.layers)
        self.pairs = [
            [CellPair.of(layer, reference, direction) for direction in range(len(layer.cells))]
            for layer, reference in zip(self.variant.layers, converted, strict=True)
        ]
        self._parts = [self._parts_of(k) for k in range(len(self.pairs))]
        self._rest = self._simulated_rest(settings)
        self._runners = Memo(4 * len(self.pairs) + 8)

    def on(self, part: Experiment) -> "Simulation":
        """The same variants, for a part of the data."""
        other = copy(self)
        other.experiment = part
        return other

    @property
    def switches(self) -> list[Switch]:
        """The sources that the variant has, in the order in which a value meets them."""
        in_layers = [
            Switch(k, source)
            for k, parts in enumerate(self._parts)
            for source in SOURCE_TITLES
            if any(source == present for present, _ in parts)
        ]
        return in_layers + [REST] * (self._rest is not self.reference.program)

    def gates(self, switch: Switch) -> list[str]:
        """The gates that a source can be switched in separately."""
        parts = () if switch.layer is None else self._parts[switch.layer]
        return sorted(gate for source, gate in parts if gate and source == switch.source)

    def with_sources(self, on: Iterable[Switch], gate: str | None = None) -> Variant:
        """With these sources on; with `gate`, only in that gate."""
        switches = set(on)
        runners = []
        for k, parts in enumerate(self._parts):
            chosen = (p for p in parts if Switch(k, p[0]) in switches and gate in (None, p[1]))
            runners.append(self._runner(k, frozenset(chosen)))
        resolved = tuple(
            replace(part, layer=runner.layer)
            for part, runner in zip(self.reference.resolved, runners, strict=True)
        )
        program = self._rest if REST in switches else self.reference.program
        return Variant(resolved, tuple(runners), program)

    def _parts_of(self, k: int) -> frozenset[Part]:
        layer = self.variant.layers[k]
        parts = {part for pair in self.pairs[k] for part in pair.parts()}
        if self.experiment.conversion.mistakes[k]:
            parts.add(_CONVERSION)
        if layer.precision == "hybrid":
            # A converter leaves small matrices in float, and what they multiply is not rounded.
            coded = {role for _, role, tensor in layer.cells[0].tensors() if tensor.quantization}
            parts |= {part for role, part in _OPERANDS.items() if role in coded}
        if producer_of(layer, self.variant.layers) is not None:
            parts.discard(_INPUT)  # it is the producer's output, rounded once
        return frozenset(parts)

    def _runner(self, k: int, on: frozenset[Part]) -> LayerRunner:
        if not on:
            return self.reference.runners[k]
        runner: LayerRunner = self._runners.get((k, on), lambda: self._make_runner(k, on))
        return runner

    def _make_runner(self, k: int, on: Collection[Part]) -> LayerRunner:
        source, pairs = self.reference.layers[k], self.pairs[k]
        if _CONVERSION in self._parts[k] and _CONVERSION not in on:
            pairs = list(map(CellPair.around, pairs, source.cells))
        layer = replace(source, cells=tuple(pair.mixed(on) for pair in pairs))
        part = self.variant.resolved[k]
        if part.layer.precision != "hybrid":
            return LayerRunner(layer, "textbook")
        by_call = part.runtime == "onnxruntime"
        asymmetric = by_call or _rounds_asymmetrically(part.layer)
        return DynamicRunner(
            layer, DynamicRounding(_INPUT in on, _STATE in on, asymmetric, by_call)
        )

    def _simulated_rest(self, settings: Settings) -> Program:
        """The model's own graph, rounded as the variant rounds it."""
        graph, layers = self.experiment.model.graph, self.reference.layers
        in_float = graph.program(layers, "float", {})
        if self.variant.program is in_float:
            return in_float
        if settings.precision == "portable":
            return self.experiment.in_integers(settings).around(layers) or in_float
        shipped = self.experiment.prepared.shipped_formats
        edited = {name: q for name, q in self.variant.program.formats.items() if q != shipped[name]}
        return graph.program(layers, "simulated", edited)


def _rounds_asymmetrically(layer: Layer) -> bool:
    """A fused hybrid operator says so itself; a spelled-out cell's products each do."""
    plan = layer.own_operators()[0] if layer.own_operators else None
    if not (isinstance(plan, OwnOperatorsPlan) and isinstance(plan.part, LiteRTGraph)):
        return layer.origin.asymmetric_inputs
    operators = (operator for graph in plan.part.file.subgraphs for operator in graph.operators)
    return any(operator.option("asymmetricQuantizeInputs") for operator in operators)
