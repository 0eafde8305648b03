"""Resolves all of a model's layers. Where one hands its codes to the next, both keep one format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from gatescope.edits.resolve import Resolved, resolve
from gatescope.edits.settings import Settings
from gatescope.layers import Layer
from gatescope.quantize.calibration import Calibration


def producer_of(layer: Layer, layers: Sequence[Layer]) -> Layer | None:
    """The earlier integer layer whose output has the very format and width of this one's input."""
    formats = layer.cells[0].formats
    for earlier in reversed(layers[: layer.index]):
        theirs = earlier.cells[0].formats
        if formats and theirs and (theirs.output, earlier.outputs) == (formats.input, layer.inputs):
            return earlier
    return None


def resolve_stack(
    layers: Sequence[Layer], settings: Settings, calibrations: Sequence[Calibration]
) -> tuple[Resolved, ...]:
    producers = [_like_producer(layer, layers, settings) for layer in layers]
    overruled: dict[int, list[str]] = {}
    for layer, producer in zip(layers, producers, strict=True):
        if producer:
            overruled.setdefault(producer.index, []).extend(_overruled(layer, producer, settings))
            settings = _moved_upstream(layer, producer, settings)
    resolved: list[Resolved] = []
    for layer, producer, calibration in zip(layers, producers, calibrations, strict=True):
        own = _following(layer, resolved[producer.index], settings) if producer else settings
        part = resolve(layer, own, calibration)
        resolved.append(replace(part, notes=(*part.notes, *overruled.get(layer.index, ()))))
    return tuple(resolved)


def _like_producer(layer: Layer, layers: Sequence[Layer], settings: Settings) -> Layer | None:
    """Layers that are given different precisions no longer share their codes."""
    producer = producer_of(layer, layers)
    is_alike = producer and settings.precision_of(producer.id) == settings.precision_of(layer.id)
    return producer if is_alike else None


def _overruled(layer: Layer, producer: Layer, settings: Settings) -> Iterator[str]:
    """A note for each edit of the producer's output that one of this layer's input replaces."""
    own, theirs = settings.edits_of(layer.id), settings.edits_of(producer.id)
    signals = ("output",) if producer.cells[0].projection else ("output", "hidden")
    for signal, part in product(signals, ("scale", "zero_point")):
        value, name = own.get(f"input_{part}"), f"{signal}_{part}"
        if value is not None and theirs.get(name, value) != value:
            yield f"The edit of {name} has no effect. {layer.id}.input_{part} sets the same format."


def _moved_upstream(layer: Layer, producer: Layer, settings: Settings) -> Settings:
    """An edit of a shared input is an edit of its producer's output."""
    edits = settings.edits_of(layer.id)
    for part in ("scale", "zero_point"):
        if (value := edits.get(f"input_{part}")) is not None:
            settings = settings.edited({f"{producer.id}.output_{part}": value})
            if producer.cells[0].projection is None:
                settings = settings.edited({f"{producer.id}.hidden_{part}": None})
    return settings


def _following(layer: Layer, producer: Resolved, settings: Settings) -> Settings:
    """The settings with this layer's input pinned to its producer's output."""
    formats = producer.layer.cells[0].formats
    untouched = not producer.what_if and not settings.edits_of(layer.id)
    if formats is None or producer.layer.output_maps or untouched:
        return settings
    return settings.edited(
        {
            f"{layer.id}.input_scale": formats.output.scale,
            f"{layer.id}.input_zero_point": formats.output.zero_point,
        }
    )
