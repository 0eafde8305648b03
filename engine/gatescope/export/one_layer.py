"""One layer, from any format, as a .tflite model of its own."""

from collections.abc import Sequence
from dataclasses import replace

from gatescope.checking.files import LayerFile
from gatescope.checking.native import check_layer
from gatescope.edits.settings import Settings
from gatescope.export.loss import measure_loss
from gatescope.export.options import Content
from gatescope.export.preflight import (
    KEEPS_STATE,
    as_written,
    check_on_data,
    check_sound,
    first_call_feed,
    runtime_to_check_in,
    stand_in_notes,
    target_of,
)
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.formats.tflite.write_portable import portable_layer_file
from gatescope.host.installed_build import installed_build
from gatescope.layers import RUNTIME_NAMES, Layer
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress, portion


def tflite_layer(
    experiment: Experiment, settings: Settings, index: int | None, progress: Progress
) -> Content:
    """The layer's file, once it has passed its check."""
    file, feed, notes = unchecked_layer(experiment, settings, index)
    layer = file.runner.layer
    progress(0.5, f"Running {RUNTIME_NAMES[file.runtime]}")
    summary = f"{layer.id} ({layer.title}), {layer.precision}"
    check = check_layer(file, feed)
    variant = experiment.variant(settings)
    loss = measure_loss(experiment, variant, layer.index, portion(progress, 0.7, 1))
    return Content(file.content, summary, (check,), notes, loss=loss)


def unchecked_layer(
    experiment: Experiment, settings: Settings, index: int | None
) -> tuple[LayerFile, Feed, tuple[str, ...]]:
    """The file, the feed of the layer's first call, whose shape it has, and notes."""
    variant = experiment.variant(settings)
    part = variant.resolved[first_fusable(variant.layers) if index is None else index]
    is_portable = part.layer.precision == "portable"
    layer = part.layer if is_portable else as_written(part.layer)
    feed = first_call_feed(experiment, variant, layer.index)
    origin = replace(layer.origin, batch=feed.batch)
    if part.layer.origin.format == "onnx":
        origin = replace(origin, time_major=False)
    if is_portable:
        origin = replace(origin, time_major=False, single_step=False)
    layer = replace(layer, origin=origin, output_maps=())
    target = target_of(variant, layer.index)
    notes = [*part.notes, *check_sound(layer, target), *check_on_data(experiment, variant, [layer])]
    runtime, runtime_notes = runtime_to_check_in(target, [layer])
    if len(variant.layers) > 1 or experiment.model.format != "tflite":
        notes.append(f"The file holds {layer.id} alone, and takes that layer's own input.")
        notes += ["quantize writes the whole model."] if index is None else []
    if is_portable:
        data = pack(portable_layer_file(layer, feed.batch, feed.steps))
    else:
        is_new = part.layer.origin.format != "tflite" or part.layer.origin.spelled_out
        notes += [KEEPS_STATE] if is_new else []
        data = write_layer(layer, feed.batch, feed.steps)
    runner = LayerRunner(layer, installed_build(runtime).runtime)
    runtime_notes = runtime_notes or stand_in_notes(settings.runtime, runtime)
    file = LayerFile(data, runtime, runner, (feed.batch, feed.steps))
    return file, feed, (*notes, *runtime_notes)


def first_fusable(layers: Sequence[Layer]) -> int:
    """The layer that is written if none is asked for."""
    for kind in ("lstm", "rnn"):
        for layer in layers:
            if layer.kind == kind:
                return layer.index
    return 0
