"""Where no whole file can be written, each layer is exported alone and run on its own input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gatescope.comparison.lines import signal_blocks
from gatescope.comparison.tally import Tally, Theirs
from gatescope.data.fitting import fit
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError
from gatescope.export.one_layer import tflite_layer
from gatescope.export.onnx_layer import onnx_layer
from gatescope.export.preflight import as_written, first_call_feed, fusion_obstacle
from gatescope.host.litert_interpreters import Target
from gatescope.host.onnx_session import OnnxSession
from gatescope.layers import Runtime, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed
from gatescope.loading.tflite import read
from gatescope.loading.tflite.real import run_real
from gatescope.run.experiment import Experiment
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress

_ALONE = (
    "No whole file holds this model as shown, so each layer was exported alone and run on its own "
    "input, every call from a zero state and without a mask. The other operators were not checked."
)


@dataclass(frozen=True, eq=False)
class _LayerFile:
    runtime: Runtime
    runner: LayerRunner  # the layer in that runtime's arithmetic
    steps: int | None  # where the file fixes them
    run: Callable[[Tensor], Tensor]


def count_layers(
    tally: Tally, experiment: Experiment, settings: Settings, progress: Progress
) -> tuple[list[Runtime], list[str]]:
    """Returns the runtimes that ran, and notes on what did not."""
    variant, files, notes = experiment.variant(settings), {}, []
    for layer in variant.layers:
        try:
            files[layer.index] = _exported(experiment, settings, layer.index, progress)
        except UnsupportedError as error:
            notes.append(f"Not checked: {str(error).rstrip('.')}.")
    if not files:
        return [], notes
    for block in signal_blocks(experiment, variant, 0, progress):
        if block.feed is None or (file := files.get(block.rank)) is None:
            continue
        x, calls = block.feed.input, block.calls
        if file.steps not in (None, calls.steps) or x.data.size != calls.lines * x.shape[2]:
            notes.append(
                f"Calls of {block.owner} that its file's length does not fit were left out."
            )
            continue
        by_call = np.argsort(block.lines, axis=None)
        x = x.reshaped(-1, x.shape[2])[by_call].reshaped(-1, calls.steps, x.shape[2])
        ours = file.runner.trace(Feed(x, call_rows=calls.rows)).signals["output"]
        alone = replace(block, signals={"output": ours}, calls=replace(calls, joined=False))
        tally.add(alone, "output", Theirs(file.run(x).reshaped(*ours.shape)))
    runtimes = dict.fromkeys(file.runtime for file in files.values())
    return list(runtimes), [_ALONE, *dict.fromkeys(notes)]


def _exported(experiment: Experiment, settings: Settings, k: int, progress: Progress) -> _LayerFile:
    variant = experiment.variant(settings)
    layer = variant.layers[k]
    stays_onnx = layer.origin.format == "onnx" and settings.runtime is None
    if layer.precision == "float32" and (stays_onnx or fusion_obstacle(layer)):
        session = OnnxSession(onnx_layer(experiment, settings, k).data)
        return _LayerFile(
            "onnxruntime",
            variant.runners[k],
            None,
            lambda x: Tensor(session.run({"input": x.real[None]}, 1)[0]),
        )
    content = tflite_layer(experiment, settings, k, progress)
    target: Target = "tflm" if content.checks[0].runtime == "tflm" else "litert"
    model = read(content.data, {})
    if len(model.graph.inputs) > 1:
        raise UnsupportedError(f"{layer.id} takes an auxiliary input")
    carry, port = model.layers[0].origin.single_step, model.graph.inputs[0]
    written = replace(as_written(layer), origin=model.layers[0].origin)

    def run(x: Tensor) -> Tensor:
        data = fit(x.encoded(port.quantization), model)
        runs = run_real(content.data, data, carry, target)
        return concatenate([each.layer_outputs[0] for each in runs], 0)

    steps = first_call_feed(experiment, variant, k).steps
    return _LayerFile(target, LayerRunner(written, target), steps, run)
