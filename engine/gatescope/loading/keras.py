"""A Keras file as a model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gatescope.errors import ModelError, UnsupportedError
from gatescope.formats.keras.bare import read_weights
from gatescope.formats.keras.cells import RECURRENT, layers_of
from gatescope.formats.keras.spec import MALFORMED, Spec
from gatescope.formats.keras.storage import open_saved
from gatescope.formats.keras.translation import forced_training, translate, unknown_layers
from gatescope.graph.chain import layers_alone
from gatescope.graph.model import Assumption, Model
from gatescope.layers import Layer
from gatescope.loading.onnx.graph import assemble


def read(file: Path | bytes, assume: Mapping[str, str]) -> Model:
    spec, contents = open_saved(file)
    if spec is None:
        return read_weights(contents, assume, "The file holds only weights")
    if not any(_recurrent(spec)) and (custom := unknown_layers(spec)):
        reason = f"The file does not describe what is inside {', '.join(s.label for s in custom)}"
        return read_weights(contents, assume, reason)
    try:
        training = _training_assumptions(spec, assume)
        translated, cuts, notes = translate(spec)
    except UnsupportedError as error:
        return replace(_without_the_rest(spec, str(error)), assumptions=training)
    except MALFORMED as error:
        raise ModelError(
            f"its configuration is not one that Keras writes ({error!r:.200})"
        ) from error
    model = assemble("keras", translated, cuts, assume)
    return replace(
        model,
        assumptions=(*training, *model.assumptions),
        notes=(*model.notes, *notes, *_precision_notes(spec)),
    )


def _training_assumptions(model: Spec, assume: Mapping[str, str]) -> tuple[Assumption, ...]:
    if (forced := forced_training(model)) is None:
        return ()
    if "training" not in assume:
        raise ModelError(
            f"the layer {forced.label} runs with training=True, so its output is random or "
            "depends on the rest of the batch. To run it as in inference, assume training=false"
        )
    return (Assumption("training", "false", ("false",), "Layers called with training=True"),)


def _recurrent(spec: Spec) -> Iterator[Spec]:
    if spec.kind in RECURRENT:
        yield spec
    else:
        for child in spec.children:
            yield from _recurrent(child)


def _without_the_rest(spec: Spec, reason: str) -> Model:
    layers: list[Layer] = []
    notes = []
    for own in _recurrent(spec):
        try:
            layers += layers_of(own)
        except UnsupportedError as error:
            notes.append(f"The layer {own.label} is not shown: {error}.")
    model = layers_alone("keras", layers, reason)
    return replace(model, notes=(*model.notes, *notes))


def _precision_notes(model: Spec) -> list[str]:
    policies = {str(spec.config.get("dtype")) for spec in model.walk()}
    if any("float16" in policy or "float64" in policy for policy in policies):
        return ["The model has layers that Keras computes in 16 or 64 bits; here all are float32."]
    return []
