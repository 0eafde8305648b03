"""One layer, from any format, as a .tflite model of its own."""

from collections.abc import Sequence
from dataclasses import replace

from gatescope.data.dataset import Dataset
from gatescope.edits.settings import Settings
from gatescope.errors import HostError, WriteError
from gatescope.export.options import Check, Content
from gatescope.export.preflight import (
    KEEPS_STATE,
    as_written,
    check_sound,
    first_call_feed,
    runtime_to_check_in,
    target_of,
)
from gatescope.export.verification import compared
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.graph.cut import Link, as_link, as_sequences
from gatescope.host.litert_interpreters import Target
from gatescope.layers import RUNTIME_NAMES, Layer, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed
from gatescope.loading.tflite import read
from gatescope.loading.tflite.real import run_real
from gatescope.run.experiment import Experiment
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress


def tflite_layer(
    experiment: Experiment, settings: Settings, index: int | None, progress: Progress
) -> Content:
    """The file has the batch and the steps of the layer's first call."""
    variant = experiment.variant(settings)
    part = variant.resolved[_first_fusable(variant.layers) if index is None else index]
    layer = as_written(part.layer)
    feed = first_call_feed(experiment, variant, layer.index)
    origin = replace(layer.origin, batch=feed.batch)
    if part.layer.origin.format == "onnx":
        origin = replace(origin, time_major=False)
    layer = replace(layer, origin=origin, output_maps=())
    target = target_of([part])
    notes = [*part.notes, *check_sound(layer, target)]
    runtime, runtime_notes = runtime_to_check_in(target, [layer])
    if len(variant.layers) > 1 or experiment.model.format != "tflite":
        notes.append(f"The file holds {layer.id} alone, and takes that layer's own input.")
    if part.layer.origin.format != "tflite" or part.layer.origin.spelled_out:
        notes.append(KEEPS_STATE)
    data = write_layer(layer, feed.batch, feed.steps)
    progress(0.5, f"Running {RUNTIME_NAMES[runtime]}")
    check = _check(data, layer, feed, runtime)
    summary = f"{layer.id} ({layer.title}), {layer.precision}"
    return Content(data, summary, (check,), (*notes, *runtime_notes))


def _first_fusable(layers: Sequence[Layer]) -> int:
    for kind in ("lstm", "rnn"):
        for layer in layers:
            if layer.kind == kind:
                return layer.index
    return 0


def _check(content: bytes, layer: Layer, feed: Feed, target: Target) -> Check:
    """Run the feed through the file, a step a call if the operator takes no more."""
    ports = read(content, {}).graph.inputs
    single_step = layer.origin.single_step
    link = Link(0, "tbf" if layer.origin.time_major or single_step else "btf")
    given = [part for part in (feed.input, feed.aux) if part is not None]
    group = {
        port.name: as_link(part.encoded(port.quantization), link, 1)
        for port, part in zip(ports, given, strict=True)
    }
    if single_step:
        group = {name: values[0] for name, values in group.items()}
    try:
        (run,) = run_real(content, Dataset([group]), True, target)
    except HostError as error:
        raise WriteError(f"{RUNTIME_NAMES[target]} cannot run the written file: {error}") from error
    whole = concatenate(list(run.outputs), -1).real
    found = as_sequences(whole[None] if single_step else whole, link)
    expected = _expected(layer, feed, target)
    calls = feed.steps if single_step else 1
    return compared(
        [expected.real], [found], target, calls, 0.0 if layer.precision == "hybrid" else None
    )


def _expected(layer: Layer, feed: Feed, target: Target) -> Tensor:
    """The layer's output, in the one format that the file gives both directions."""
    output = LayerRunner(layer, target).trace(feed).signals["output"]
    formats = layer.cells[0].formats
    return Tensor(output.encoded(formats.output), formats.output) if formats else output
