"""A graph of nothing but layers: bare weights, built layers, and models whose rest cannot run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.graph.program import LayerResult, Port, Program, Rest, Values
from gatescope.layers import Layer, Quantization, Tensor
from gatescope.layers.trace import Feed


@dataclass(frozen=True)
class _Link:
    layer: int
    source: str
    time_major: bool
    continues: bool = True
    needs_cell: bool = False

    def feed(self, values: Values, calls: int) -> Feed:
        x = values[self.source].swapaxes(1, 2) if self.time_major else values[self.source]
        return Feed(Tensor(x.reshape(-1, *x.shape[2:])), call_rows=x.shape[1])

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        y = result.output.real.reshape(calls, -1, *result.output.shape[1:])
        return {f"layer{self.layer}_output": y.swapaxes(1, 2) if self.time_major else y}


class Chain:
    """Layers on direct float input, [batch, time, features] unless `time_major`.

    `sources` gives for each layer the index of the layer that feeds it, or None for an input of
    its own. By default a layer is fed by the one before it if their widths agree.
    """

    streaming = False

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

        def port(name: str, width: int) -> Port:
            batch_axis, time_axis = (1, 0) if time_major else (0, 1)
            return Port(name, (None, None, width), np.dtype("f4"), None, batch_axis, time_axis)

        inputs: list[Port] = []
        links = []
        for layer, source in zip(layers, sources, strict=True):
            name = f"layer{source}_output"
            if source is None:
                name = f"{layer.id}_input" if inputs else "input"
                inputs.append(port(name, layer.inputs))
            links.append(_Link(layer.index, name, time_major))
        ends = [layer for layer in layers if layer.index not in sources]
        self.inputs = tuple(inputs)
        self.outputs = tuple(port(f"{layer.id}_output", layer.outputs) for layer in ends)
        self._links = tuple(links)

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        return Program(self.inputs, self.outputs, self._links)
