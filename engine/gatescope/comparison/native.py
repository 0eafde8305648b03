"""Gatescope's numbers against a native runtime's. The formats' libraries load on demand."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gatescope.checking.files import LayerFile, ModelFile, OnnxModelFile
from gatescope.checking.lines import signal_blocks
from gatescope.checking.native import tally_layer, tally_model
from gatescope.checking.results import Comparison
from gatescope.checking.tally import Tally
from gatescope.checking.tolerance import float_tolerance
from gatescope.edits.settings import Settings
from gatescope.errors import DataError, ModelError, UnsupportedError
from gatescope.export import ExportOptions
from gatescope.host.installed_build import installed_build
from gatescope.layers import RUNTIMES, TARGETS, Runtime
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.util.files import content_of
from gatescope.util.progress import Progress, silent

_AROUND_THE_LAYERS = (
    "The first difference comes from an operator outside the recurrent layers. Gatescope runs "
    "those in LiteRT, and TFLite Micro's own may round otherwise."
)
_ALONE = (
    "No whole file holds this model as shown, so each layer was exported alone and run on its own "
    "input, every call from a zero state and without a mask. The other operators were not checked."
)


def compare_native(
    experiment: Experiment,
    settings: Settings,
    tolerance: float | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the shipped file, or else what an export would write, on all of the input."""
    progress(0.0, "Preparing the file")
    notes = []
    if any(part.runtime in ("nnapi", "armnn") for part in experiment.resolved(settings)):
        settings = replace(settings, runtime="litert")
        notes.append("NNAPI and Arm NN cannot be run here, so LiteRT's arithmetic was checked.")
    elif settings.runtime is not None and settings.runtime in TARGETS:
        family = RUNTIMES[settings.runtime].family
        here = installed_build(family).runtime if family == "litert" else family
        if here != settings.runtime:
            chosen, stand_in = RUNTIMES[settings.runtime].label, RUNTIMES[here].label
            notes.append(f"{chosen} cannot be run here, so {stand_in} was checked.")
            settings = replace(settings, runtime=family)
    variant = experiment.variant(settings)
    tally = Tally(float_tolerance(variant.layers, tolerance))
    if whole := _model_file(experiment, settings, progress):
        file, file_notes = whole
        tally_model(tally, file, experiment, progress)
        runtimes, notes = [file.runtime], [*notes, *file_notes]
    else:
        runtimes, layer_notes = _tally_layers(tally, experiment, settings, progress)
        notes += layer_notes
    if tally.is_empty:
        raise UnsupportedError(" ".join(["nothing can be run in a real runtime.", *notes]))
    builds = list(map(installed_build, runtimes))
    notes += [build.doubt for build in builds if not build.is_known]
    notes += [
        f"The installed build is {RUNTIMES[build.runtime].label}, so its arithmetic was used."
        for build in builds
        if build.is_known and build.runtime not in runtimes
    ]
    names = (build.name for build in builds)
    result = tally.result("Gatescope", " with ".join(names), (*variant.notes, *notes))
    first = result.first
    if "tflm" in runtimes and first and (first.layer is None or first.stage == "input"):
        return replace(result, notes=(_AROUND_THE_LAYERS, *result.notes))
    return result


def _model_file(
    experiment: Experiment, settings: Settings, progress: Progress
) -> tuple[ModelFile, list[str]] | None:
    """The whole file that holds what the settings show, with notes on it; None if none does."""
    model, variant = experiment.model, experiment.variant(settings)
    if variant.what_if and any(layer.precision == "portable" for layer in variant.layers):
        return _portable_file(experiment, settings) if settings.precision == "portable" else None
    if model.file is None or model.format not in ("tflite", "onnx"):
        return None
    if model.format == "tflite":
        return _tflite_file(experiment, settings, model.content or model.file, progress)
    from gatescope.loading.onnx.graph import OnnxGraph

    if variant.what_if or settings.runtime or not isinstance(model.graph, OnnxGraph):
        return None
    note = f"{model.name} ran as shipped, with graph optimisation off. It shows its outputs only."
    return OnnxModelFile(model.file, variant), [note]


def _portable_file(
    experiment: Experiment, settings: Settings
) -> tuple[ModelFile, list[str]] | None:
    from gatescope.export.preflight import native_of, target_of
    from gatescope.export.quantized.writing import portable_file

    try:
        native = native_of(target_of(experiment.variant(settings)))
        file = portable_file(experiment, settings, native)
    except (DataError, UnsupportedError):
        return None
    return file, ["The file that quantize would write was run. It shows its outputs only."]


def _tflite_file(
    experiment: Experiment, settings: Settings, file: Path | bytes, progress: Progress
) -> tuple[ModelFile, list[str]] | None:
    from gatescope.export.preflight import native_of, target_of
    from gatescope.export.whole_model import native_file, unchecked_model
    from gatescope.loading.tflite.graph import TfliteGraph

    graph, variant = experiment.model.graph, experiment.variant(settings)
    if not isinstance(graph, TfliteGraph):
        return None
    target = native_of(target_of(variant))
    if variant.what_if or any(each.label.startswith("Flex") for each in graph.file.main.operators):
        content = unchecked_model(experiment, settings, ExportOptions(), progress).data
        why = "This is a what-if" if variant.what_if else "The file needs Flex operators"
        note = f"{why}, so the file that an export would write was run."
    else:
        content, note = _content(file), f"{experiment.model.name} ran as shipped."
    notes = [note, "A runtime shows no gates: only what enters and leaves the layers."]
    if target == "litert":
        notes.append("LiteRT used its built-in kernels; a delegate such as XNNPACK may differ.")
    return native_file(content, experiment, settings, target), notes


def _content(file: Path | bytes) -> bytes:
    try:
        return content_of(file)
    except OSError as error:
        raise ModelError(f"{error.filename}: {error.strerror or error}") from error


def _tally_layers(
    tally: Tally, experiment: Experiment, settings: Settings, progress: Progress
) -> tuple[list[Runtime], list[str]]:
    """Run each layer alone on its own input. Returns the runtimes, and notes on what was not."""
    variant, files, notes = experiment.variant(settings), {}, []
    for layer in variant.layers:
        progress(0.0, f"Writing {layer.id}")
        try:
            files[layer.index] = _layer_file(experiment, settings, layer.index)
        except UnsupportedError as error:
            notes.append(f"Not checked: {str(error).rstrip('.')}.")
    if not files:
        return [], notes
    for block in signal_blocks(experiment, variant, 0, progress):
        if block.feed is None or (file := files.get(block.rank)) is None:
            continue
        x, calls, width = block.feed.input, block.calls, block.feed.input.shape[2]
        rows, steps = file.shape or (calls.rows, calls.steps)
        if steps != calls.steps or x.data.size != calls.lines * width or calls.rows % rows:
            notes.append(
                f"Calls of {block.owner} that its file's length does not fit were left out."
            )
            continue
        by_call = np.argsort(block.lines, axis=None)
        feed = Feed(x.reshaped(-1, width)[by_call].reshaped(-1, steps, width), call_rows=rows)
        tally_layer(tally, file, feed, replace(block, calls=replace(calls, joined=False)))
    runtimes = dict.fromkeys(file.runtime for file in files.values())
    return list(runtimes), [_ALONE, *dict.fromkeys(notes)]


def _layer_file(experiment: Experiment, settings: Settings, k: int) -> LayerFile:
    from gatescope.export.one_layer import unchecked_layer
    from gatescope.export.onnx_layer import onnx_file
    from gatescope.export.preflight import fusion_obstacle

    runner = experiment.variant(settings).runners[k]
    layer = runner.layer
    stays_onnx = layer.origin.format == "onnx" and settings.runtime is None
    if layer.precision == "float32" and (stays_onnx or fusion_obstacle(layer)):
        return replace(onnx_file(layer), runner=runner)
    file, feed, _ = unchecked_layer(experiment, settings, k)
    if feed.aux is not None:
        raise UnsupportedError(f"{layer.id} takes an auxiliary input")
    return file
