"""A saved Keras layer or model: its settings, the layers inside it, and its weights."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.version import Version
from gatescope.layers import Array

MODELS = ("Sequential", "Functional", "Model")
NESTED = ("layers", "layer", "backward_layer", "cell", "cells")  # settings that hold layers
#: What settings of the wrong type or structure raise in the code that reads them.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow")


@dataclass(frozen=True)
class Reference:
    """A tensor of a Functional model."""

    layer: str
    call: int  # a layer may be used several times
    output: int


@dataclass(eq=False)
class Spec:
    class_name: str
    config: dict[str, Any]
    version: Version
    custom: bool = False  # the file says that the class is the user's own
    calls: list[Any] = field(default_factory=list)  # a Functional model's "inbound_nodes"
    #: A model's layers; a wrapper's layer; forward and backward layers; an RNN's cells.
    children: list["Spec"] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)  # its own, in Keras's order

    @property
    def kind(self) -> str:
        """The built-in class that this is, or "" for a custom one."""
        return "" if self.custom else self.class_name

    @property
    def name(self) -> str:
        return str(self.config.get("name", self.class_name))

    @property
    def label(self) -> str:
        return f"'{self.name}' ({self.class_name})"

    @property
    def is_operation(self) -> bool:
        """A function such as `x + y`. Keras 3 lists some under the name of a layer class."""
        if self.version.major == 2:
            return self.kind in ("TFOpLambda", "SlicingOpLambda")
        is_layer = {"trainable", "layers", "batch_shape", "rate"} & self.config.keys()
        return not (is_layer or self.custom)

    def walk(self) -> Iterator["Spec"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def take(self, *present: bool) -> list[Any]:
        """The weights, with None in place of each optional one that the settings leave out."""
        if len(self.weights) != sum(present):
            raise UnsupportedError(
                f"the file holds {len(self.weights)} weight arrays for it, not {sum(present)}"
            )
        arrays = iter(self.weights)
        return [next(arrays) if wanted else None for wanted in present]


def parse_spec(entry: dict[str, Any], version: Version) -> Spec:
    """From the JSON that Keras writes for a layer or model."""
    config = entry["config"]
    if isinstance(config, list):  # a Sequential model before Keras 2.2
        config = {"layers": config}
    if "name" in entry:  # what other layers call it
        config = config | {"name": entry["name"]}
    package = str(entry.get("module") or "keras").split(".")[0]
    spec = Spec(
        str(entry["class_name"]),
        {key: value if key in NESTED else decoded(value) for key, value in config.items()},
        version,
        package not in KERAS_PACKAGES,
        entry.get("inbound_nodes") or [],
    )
    spec.children = [parse_spec(inner, version) for inner in _inner_entries(spec)]
    return spec


def _inner_entries(spec: Spec) -> list[dict[str, Any]]:
    config = spec.config
    if "layers" in config and (spec.kind in MODELS or "input_layers" in config):
        return list(config["layers"])
    match spec.kind:
        case "TimeDistributed":
            return [config["layer"]]
        case "RNN":
            return [config["cell"]]
        case "StackedRNNCells":
            return list(config["cells"])
        case "Bidirectional":
            forward = config["layer"]
            turned = {"go_backwards": not forward["config"].get("go_backwards")}
            backward = config.get("backward_layer") or _changed(forward, turned)
            # The wrapper overrides this setting, whatever the file says.
            zeros = {"zero_output_for_mask": forward["config"].get("return_sequences")}
            return [_changed(forward, zeros), _changed(backward, zeros)]
    return []


def _changed(entry: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    return entry | {"config": entry["config"] | settings}


def decoded(saved: Any) -> Any:
    """With `Reference`s for tensors, and plain lists and numbers for Keras's wrapped ones."""
    match saved:
        case [str(layer), int(call), int(output)]:
            return Reference(layer, call, output)
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return decoded(history)
        case (
            {"class_name": "__tuple__" | "__numpy__" | "__tensor__", "config": {"value": items}}
            | {"class_name": "__tuple__", "items": items}
            | {"type": "ndarray", "value": items}
        ):
            return decoded(items)
        case dict():
            return {key: decoded(part) for key, part in saved.items()}
        case list():
            return [decoded(part) for part in saved]
    return saved
