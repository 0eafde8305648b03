"""A graph of nothing but layers: bare weights, built layers, and models whose rest cannot run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatescope.graph.cut import Cut, Link
from gatescope.graph.model import CutGraph, Model
from gatescope.graph.program import Port, Values
from gatescope.graph.structure import Draft, Operand
from gatescope.layers import Layer

_FLOAT = np.dtype("f4")


class Chain(CutGraph):
    """Layers on direct float input, [batch, time, features] unless `time_major`.

    `sources` gives for each layer the index of the layer that feeds it, or None for an input of
    its own. By default a layer is fed by the one before it if their widths agree.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        sources: Sequence[int | None] | None = None,
        time_major: bool = False,
    ) -> None:
        if sources is None:
            sources = [
                k - 1 if k and layers[k - 1].outputs == layer.inputs else None
                for k, layer in enumerate(layers)
            ]
        draft, axes = Draft(), "tbf" if time_major else "btf"

        def sequences(name: str, width: int) -> int:
            return draft.add(Operand.declared(name, _FLOAT, (None, None, width)))

        def port(tensor: int) -> Port:
            operand = draft.operands[tensor]
            return Port(operand.name, operand.sizes, _FLOAT, None, axes.find("b"), axes.find("t"))

        results = {layer.index: sequences(f"{layer.id}_output", layer.outputs) for layer in layers}
        inputs: list[int] = []
        cuts = []
        for position, (layer, source) in enumerate(zip(layers, sources, strict=True)):
            if source is None:
                inputs.append(sequences(f"{layer.id}_input" if inputs else "input", layer.inputs))
            x, y = inputs[-1] if source is None else results[source], results[layer.index]
            draft.apply(layer.kind.upper(), [x], y)
            reads, writes = (Link(x, axes),), (Link(y, axes, "output"),)
            cuts.append(Cut(layer, frozenset({position}), reads, writes))
        outputs = [tensor for index, tensor in results.items() if index not in sources]
        main = draft.finish(inputs, outputs)
        super().__init__(main, cuts, list(map(port, inputs)), list(map(port, outputs)))


class BareWeights(Chain):
    """Layers whose file does not say how they are called, so the data decides about the state."""

    def carries(self, groups: Sequence[Values]) -> bool:
        port = self.inputs[0]
        assert port.time_axis is not None
        return all(group[port.name].shape[1 + port.time_axis] == 1 for group in groups)


def in_order(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    """The layers, numbered as they stand."""
    return tuple(replace(layer, index=index) for index, layer in enumerate(layers))


def layers_alone(format: str, layers: Sequence[Layer], reason: str) -> Model:
    """The model of a file whose other operators cannot run."""
    layers = in_order(layers)
    note = (
        f"The rest of the model cannot run: {reason.rstrip('.')}. "
        "The recurrent layers take direct input."
    )
    return Model(None, format, layers, Chain(layers), notes=(note,) if layers else ())
