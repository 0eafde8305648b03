"""Runs a whole model in LiteRT, TFLite Micro or ONNX Runtime. Their formats load on demand."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gatescope.edits.settings import Settings
from gatescope.errors import ModelError
from gatescope.export import ExportOptions
from gatescope.graph.program import Segment, Values, calls_in
from gatescope.host.litert_interpreters import Target
from gatescope.layers import Array, Runtime, Tensor
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.files import content_of
from gatescope.util.progress import Progress

_CALLS_A_TRIP = 256


@dataclass(frozen=True, eq=False)
class Stretch:
    """What a runtime computed for some whole episodes, by trace key."""

    episodes: int
    tensors: Mapping[str, Tensor]  # layers as in a trace file; outputs call by call


@dataclass(frozen=True, eq=False)
class WholeFile:
    """A file that is running in a real runtime, and the variant that should reproduce it."""

    runtime: Runtime
    variant: Variant
    stretches: Iterable[Stretch]
    notes: tuple[str, ...]


def running_file(
    experiment: Experiment, settings: Settings, progress: Progress
) -> WholeFile | None:
    """None where no whole file holds what the settings show."""
    model, variant = experiment.model, experiment.variant(settings)
    if model.file is None or model.format not in ("tflite", "onnx"):
        return None
    if model.format == "tflite":
        return _tflite_file(experiment, settings, model.file, progress)
    from gatescope.loading.onnx.graph import OnnxGraph

    if variant.what_if or settings.runtime or not isinstance(model.graph, OnnxGraph):
        return None
    note = f"{model.name} ran as shipped, with graph optimisation off. It shows its outputs only."
    stretches = _onnx_stretches(experiment, variant, model.file, progress)
    return WholeFile("onnxruntime", variant, stretches, (note,))


def _tflite_file(
    experiment: Experiment, settings: Settings, file: Path | bytes, progress: Progress
) -> WholeFile | None:
    from gatescope.export.preflight import target_of
    from gatescope.export.whole_model import whole_model
    from gatescope.loading.tflite.graph import TfliteGraph

    graph, variant = experiment.model.graph, experiment.variant(settings)
    if not isinstance(graph, TfliteGraph):
        return None
    target = "tflm" if settings.runtime == "tflm" else target_of(variant.resolved)
    if variant.what_if or any(each.label.startswith("Flex") for each in graph.file.main.operators):
        content = whole_model(experiment, settings, ExportOptions(), progress).data
        why = "This is a what-if" if variant.what_if else "The file needs Flex operators"
        note = f"{why}, so the file that an export would write was run."
    else:
        content, note = _content(file), f"{experiment.model.name} ran as shipped."
    if not any(layer.own_operators for layer in variant.layers):
        variant = experiment.variant(replace(settings, runtime=target))
    notes = [note, "A runtime shows no gates: only what enters and leaves the layers."]
    if target == "litert":
        notes.append("LiteRT used its built-in kernels; a delegate such as XNNPACK may differ.")
    stretches = _tflite_stretches(content, experiment, variant, target, progress)
    return WholeFile(target, variant, stretches, tuple(notes))


def _content(file: Path | bytes) -> bytes:
    try:
        return content_of(file)
    except OSError as error:
        raise ModelError(f"{error.filename}: {error.strerror or error}") from error


def _tflite_stretches(
    content: bytes, experiment: Experiment, variant: Variant, target: Target, progress: Progress
) -> Iterator[Stretch]:
    from gatescope.loading.tflite.real import run_real

    model, carry = experiment.model, experiment.carry
    assume = {each.key: each.value for each in model.assumptions}
    numbers = {port.name: j for j, port in enumerate(variant.program.outputs)}
    ports = model.graph.inputs
    for run in run_real(content, experiment.data, carry, target, ports, assume, progress):
        tensors = {f"layer{k}_input": x for k, x in run.layer_inputs.items()}
        tensors |= {f"layer{k}_output": y for k, y in run.layer_outputs.items()}
        tensors |= {f"model_output{numbers[output.name]}": output for output in run.outputs}
        yield Stretch(1 if carry else len(run.outputs[0].data), tensors)


def _onnx_stretches(
    experiment: Experiment, variant: Variant, file: Path | bytes, progress: Progress
) -> Iterator[Stretch]:
    from gatescope.data.readers import reading
    from gatescope.formats.onnx.parsing import parse
    from gatescope.host.onnx_graph import OnnxRuntimeGraph

    with reading(experiment.model.path or experiment.model.name):
        network = parse(file)
    program, carry = variant.program, experiment.carry
    names = [port.name for port in network.outputs]
    whole = Segment(OnnxRuntimeGraph(network), tuple(p.name for p in network.inputs), tuple(names))
    feeds_back, done = carry and bool(program.feedback), 0

    def outputs(calls: Values) -> list[Array]:
        count, trips = calls_in(calls), []
        size = 1 if feeds_back else _CALLS_A_TRIP
        state = {link.target: link.initial[None] for link in program.feedback}
        for first in range(0, count, size):
            progress(done / experiment.episodes, "Running ONNX Runtime")
            given = {p.name: p.encoded(calls[p.name][first : first + size], p) for p in ports}
            given |= {name: x.repeat(calls_in(given), 0) for name, x in state.items()}
            trips.append(whole.run(given, calls_in(given), None))
            if feeds_back:
                state = {link.target: trips[-1][link.source] for link in program.feedback}
        return [np.concatenate([trip[name] for trip in trips]) for name in names]

    ports = program.inputs
    for group in experiment.data.groups:
        size = calls_in(group) if carry else _CALLS_A_TRIP
        for first in range(0, calls_in(group), size):
            calls = {name: values[first : first + size] for name, values in group.items()}
            tensors = {f"model_output{j}": Tensor(y) for j, y in enumerate(outputs(calls))}
            episodes = 1 if carry else calls_in(calls)
            yield Stretch(episodes, tensors)
            done += episodes
