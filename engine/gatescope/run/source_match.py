"""Matches a float source to the model that was made from it: their layers, ports and outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from gatescope.errors import ModelError
from gatescope.graph.model import Model
from gatescope.graph.program import Memory, Port, Program, Segment
from gatescope.layers import Array, Layer
from gatescope.run.mistakes import MIN_WEIGHT_SIMILARITY, Mistake, find_mistakes

_MOST_PAIRINGS = 24
_SOFTMAX = ("Softmax", "SOFTMAX")
_CONVERSIONS = ("Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "QUANTIZE", "DEQUANTIZE")


def match_layers(model: Model, reference: Model) -> tuple[list[Mistake], ...]:
    """Each layer's mistakes. Raises `ModelError` for other layers, or unexplained weights."""

    def refuse(reason: str) -> ModelError:
        return ModelError(f"{reference.name} is not the source of {model.name}: {reason}")

    def listed(layers: tuple[Layer, ...]) -> list[tuple[str, int]]:
        return [(layer.title, layer.outputs) for layer in layers]

    if listed(model.layers) != listed(reference.layers):
        theirs, ours = (", ".join(layer.title for layer in m.layers) for m in (reference, model))
        raise refuse(f"its layers are {theirs}, not {ours}")
    found = list(map(find_mistakes, model.layers, reference.layers))
    for layer, (_, similarity) in zip(model.layers, found, strict=True):
        if not similarity >= MIN_WEIGHT_SIMILARITY:
            raise refuse(
                f"the weights of {layer.id} differ (correlation {similarity:.2f}), "
                "and no order of the gates or directions explains it"
            )
    return tuple(mistakes for mistakes, _ in found)


def pairings(ours: Sequence[Port], theirs: Sequence[Port]) -> list[tuple[Port, ...]]:
    """Their ports in our order, in each way that shapes and names allow; the file's order first.

    Converters reorder and rename ports, so only values can choose among several.
    """

    def choices(port: Port) -> list[Port]:
        fitting = [other for other in theirs if _fits(port, other)]
        names = {port.name, port.alias or port.name}
        return [other for other in fitting if names & {other.name, other.alias}] or fitting

    def extended(paired: tuple[Port, ...]) -> Iterator[tuple[Port, ...]]:
        if len(paired) == len(ours):
            yield paired
            return
        for other in options[len(paired)]:
            if other not in paired:
                yield from extended((*paired, other))

    options = list(map(choices, ours))
    # Without this, the search would try every order of many like ports before it gave up.
    is_possible = len(ours) == len(theirs) and all(
        sum(set(other) <= set(some) for other in options) <= len(some) for some in options
    )
    return list(islice(extended(()), _MOST_PAIRINGS)) if is_possible else []


def _fits(port: Port, other: Port) -> bool:
    """A free size may suit; running the source shows whether it does."""
    return len(port.shape) == len(other.shape) and all(
        None in (size, wanted) or size == wanted
        for size, wanted in zip(port.shape, other.shape, strict=True)
    )


def softmax_input(model: Model, output: Port) -> int | None:
    """The tensor of scores, if a softmax makes this output of them."""
    main = model.graph.main
    tensor = next((t for t in main.outputs if main.key(t) == output.name), None)
    while tensor is not None and (producer := main.producer(tensor)):
        if producer.name in _SOFTMAX:
            return producer.inputs[0]
        tensor = producer.inputs[0] if producer.name in _CONVERSIONS else None
    return None


def is_distribution(values: Array) -> bool:
    """Whether each vector is as a softmax leaves it."""
    is_vectors = values.ndim > 1 and values.shape[-1] > 1
    return bool(is_vectors and values.min() >= 0 and np.allclose(values.sum(-1), 1, atol=1e-3))


class _Softmax:
    def run(self, inputs: Sequence[Array], calls: int, memory: Memory | None = None) -> list[Array]:
        powers = np.exp(inputs[0] - inputs[0].max(-1, keepdims=True))
        return [powers / powers.sum(-1, keepdims=True)]


def with_softmax(program: Program, port: Port) -> Program:
    """The program with a softmax on one output."""
    added = replace(port, name=f"{port.name}/softmax")
    steps = (*program.steps, Segment(_Softmax(), (port.name,), (added.name,)))
    outputs = tuple(added if each is port else each for each in program.outputs)
    return replace(program, steps=steps, outputs=outputs)


def without_softmax(program: Program, source: Model, scores: dict[Port, int]) -> Program:
    """The source's program with these outputs taken before their softmax."""
    key = source.graph.main.key
    outputs = tuple(replace(p, name=key(scores[p])) if p in scores else p for p in program.outputs)
    return replace(program, steps=source.graph.float_steps([*scores.values()]), outputs=outputs)
