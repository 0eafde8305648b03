"""Fits a layer whose projection was toggled between the unchanged parts of its model."""

from dataclasses import replace

import numpy as np

from gatescope.layers import Array, Layer, OutputMap, State, Tensor
from gatescope.layers.trace import Feed


def _apply(mapping: OutputMap, real: Array) -> Array:
    mapped: Array = real @ mapping.matrix.T + mapping.bias
    return np.clip(mapped, -mapping.clip, mapping.clip) if mapping.clip else mapped


def original_output(layer: Layer, output: Tensor) -> Tensor:
    """The layer's output as the rest of the model expects it."""
    if not layer.output_maps:
        return output
    halves = np.split(output.real, len(layer.cells), axis=-1)
    mapped = [_apply(*pair) for pair in zip(layer.output_maps, halves, strict=True)]
    return Tensor(np.concatenate(mapped, axis=-1))


def original_states(layer: Layer, states: tuple[State, ...]) -> tuple[State, ...]:
    if not layer.output_maps:
        return states
    return tuple(
        State(Tensor(_apply(mapping, state.output.real)), state.cell)
        for mapping, state in zip(layer.output_maps, states, strict=True)
    )


def adapted_feed(layer: Layer, feed: Feed) -> Feed:
    """A feed for the original layer, with its states brought into this layer's terms."""
    if not layer.output_maps or feed.state is None:
        return feed

    def inverse(mapping: OutputMap, state: State) -> State:
        # The bias is left out so that a zero state stays zero, as in an exported file.
        return State(Tensor(state.output.real @ np.linalg.pinv(mapping.matrix).T), state.cell)

    pairs = zip(layer.output_maps, feed.state, strict=True)
    return replace(feed, state=tuple(state and inverse(mapping, state) for mapping, state in pairs))
