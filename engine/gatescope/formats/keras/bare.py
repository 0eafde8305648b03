"""Weights without settings or wiring: files from `save_weights`, and subclassed models."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gatescope.formats.hdf5 import Contents
from gatescope.formats.keras.activations import cell_activation
from gatescope.formats.keras.cells import from_cudnn, make_cell
from gatescope.formats.keras.storage import arrays_by_path, named_weights, variables
from gatescope.formats.keras.version import Version
from gatescope.graph.chain import BareWeights, in_order
from gatescope.graph.model import Assumption, Model
from gatescope.layers import GATES, Array, Cell, Kind, Layer, Origin
from gatescope.util.text import natural_order

GATE_ACTIVATIONS = {
    "sigmoid": ("sigmoid", Version(3)),
    "hard_sigmoid_keras2": ("hard_sigmoid", Version(2)),
    "hard_sigmoid_keras3": ("hard_sigmoid", Version(3)),
}
QUESTIONS = {
    "activation": ("Activation", ("tanh", "relu", "linear", "sigmoid")),
    "recurrent_activation": ("Gate activation", tuple(GATE_ACTIVATIONS)),
    "reset_after": ("A GRU without biases resets after its product", ("true", "false")),
    "wiring": ("Layers of matching widths", ("stacked", "separate")),
}
DIRECTION = re.compile(r"/(forward|backward)_[^/]*")


def read_weights(contents: Contents, assume: Mapping[str, str], reason: str) -> Model:
    chosen = {
        key: assume[key] if assume.get(key) in choices else choices[0]
        for key, (_, choices) in QUESTIONS.items()
    }
    cells: dict[str, list[Cell]] = {}
    notes, asked = [], QUESTIONS.keys() - {"reset_after"}
    groups = _listed(contents) or _in_likely_order(list(_by_class(contents)))
    for name, weights in groups:
        if (kind := _kind(weights)) is None:
            continue
        if len(weights) > 3:
            notes.append(
                f"The layer '{name}' is not shown: it has {len(weights)} weight arrays, so its "
                "cell is not one of Keras's own."
            )
            continue
        if kind == "gru" and len(weights) == 2:
            asked.add("reset_after")
        cells.setdefault(DIRECTION.sub("", name), []).append(_cell(name, kind, weights, chosen))
    layers = in_order(
        [
            Layer(
                0, name, tuple(sorted(own, key=lambda cell: cell.reverse)), origin=Origin("keras")
            )
            for name, own in cells.items()
        ]
    )
    graph = BareWeights(layers, [None] * len(layers) if chosen["wiring"] == "separate" else None)
    assumptions = tuple(
        Assumption(key, chosen[key], choices, label)
        for key, (label, choices) in QUESTIONS.items()
        if key in asked
    )
    outcome = ", so the recurrent layers take direct input and their settings are assumed"
    notes.insert(0, f"{reason}{outcome * bool(layers)}.")
    return Model(None, "keras", layers, graph, assumptions, tuple(notes))


def _listed(contents: Contents) -> list[tuple[str, list[Array]]]:
    """Keras 2's own layout: named weights, layer by layer in the model's order."""
    scopes: dict[str, list[Array]] = {}
    for root in ("", "model_weights"):
        for layer in contents.listed(root, "layer_names"):
            for name, array in named_weights(contents, f"{root}/{layer}".lstrip("/")):
                scope = re.sub(r"(_cell(_\d+)?)/.*", r"\1", name.rpartition("/")[0])
                scopes.setdefault(scope, []).append(array)  # with those of layers inside a cell
    return [(re.sub(r"/\w+_cell(_\d+)?$", "", name), arrays) for name, arrays in scopes.items()]


def _by_class(contents: Contents) -> Iterator[tuple[str, list[Array]]]:
    arrays = arrays_by_path(contents)
    groups = [path.removesuffix("/cell/vars/0") for path in arrays if path.endswith("/cell/vars/0")]
    for group in sorted(groups, key=natural_order):
        inner = re.compile(rf"{re.escape(group)}/cell/(?!vars/|seed_generator/)")
        of_inner_layers = [array for path, array in arrays.items() if inner.match(path)]
        yield group.removeprefix("layers/"), variables(arrays, f"{group}/cell/") + of_inner_layers


def _in_likely_order(found: list[tuple[str, list[Array]]]) -> list[tuple[str, list[Array]]]:
    """A .weights.h5 file has no order across classes, so widths that fit together decide."""

    def width(name: str, weights: Sequence[Array]) -> int:
        return len(weights[-1 if len(weights) < 2 else 1]) * (2 if DIRECTION.search(name) else 1)

    ordered = []
    while found:
        unfed = (
            k
            for k, (name, weights) in enumerate(found)
            if all(width(*other) != len(weights[0]) for other in found if other[0] != name)
        )
        ordered.append(found.pop(next(unfed, 0)))
    return ordered


def _kind(weights: Sequence[Array]) -> Kind | None:
    """That of the cell whose kernel and recurrent kernel come first, if they have such shapes."""
    if len(weights) < 2 or any(array.ndim != 2 for array in weights[:2]):
        return None
    units, width = weights[1].shape
    return next((kind for kind, gates in GATES.items() if len(gates) * units == width), None)


def _cell(name: str, kind: Kind, weights: Sequence[Array], chosen: Mapping[str, str]) -> Cell:
    if len(weights) == 3 and weights[2].shape == (2 * weights[1].shape[1],) and kind != "rnn":
        weights = from_cudnn(kind, *weights)
    return make_cell(
        name,
        kind,
        weights,
        cell_activation(*GATE_ACTIVATIONS[chosen["recurrent_activation"]]),
        cell_activation(chosen["activation"], Version(3)),
        reverse="/backward_" in name,
        reset_after=weights[2].ndim == 2 if len(weights) == 3 else chosen["reset_after"] == "true",
    )
