"""Files that run in a native runtime, each with what should reproduce it.

Their formats' libraries are imported on demand.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from gatescope.data.dataset import Dataset
from gatescope.graph.cut import Link, as_link, as_sequences
from gatescope.graph.program import Segment, Values, calls_in
from gatescope.host.litert_interpreters import Target
from gatescope.layers import Array, Runtime, Tensor, VaryingQuantization
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress

_CALLS_A_TRIP = 256


@dataclass(frozen=True, eq=False)
class NativeRun:
    """What a runtime computed for some whole episodes of one shape, by trace key."""

    episodes: int
    tensors: Mapping[str, Tensor]  # layers as in a trace file; outputs call by call


class ModelFile(Protocol):
    """A whole model. Another platform is checked by giving it one of these."""

    @property
    def runtime(self) -> Runtime: ...

    @property
    def variant(self) -> Variant:
        """What should reproduce it."""

    def runs(self, experiment: Experiment, progress: Progress) -> Iterator[NativeRun]:
        """All the data, in order. Raises `HostError` if the runtime refuses or crashes."""


@dataclass(frozen=True, eq=False)
class TfliteModelFile:
    """A .tflite file whose inputs pair with the experiment's model's in order."""

    content: bytes
    runtime: Target
    variant: Variant

    def runs(self, experiment: Experiment, progress: Progress) -> Iterator[NativeRun]:
        from gatescope.loading.tflite.native import run_native

        model, data, carry = experiment.model, experiment.data, experiment.carry
        assume, ports = {each.key: each.value for each in model.assumptions}, model.graph.inputs
        numbers = {port.name: j for j, port in enumerate(self.variant.program.outputs)}
        for run in run_native(self.content, data, carry, self.runtime, ports, assume, progress):
            tensors = {f"layer{k}_input": x for k, x in run.layer_inputs.items()}
            tensors |= {f"layer{k}_output": y for k, y in run.layer_outputs.items()}
            tensors |= {f"model_output{numbers[output.name]}": output for output in run.outputs}
            yield NativeRun(1 if carry else len(run.outputs[0].data), tensors)


@dataclass(frozen=True, eq=False)
class OnnxModelFile:
    """The ONNX file that the experiment's model was read from. It shows its outputs only."""

    file: Path | bytes
    variant: Variant
    runtime: Runtime = "onnxruntime"

    def runs(self, experiment: Experiment, progress: Progress) -> Iterator[NativeRun]:
        from gatescope.data.fitting import reading
        from gatescope.formats.onnx.parsing import parse
        from gatescope.host.onnx_graph import OnnxRuntimeGraph

        with reading(experiment.model.path or experiment.model.name):
            network = parse(self.file)
        program, carry = self.variant.program, experiment.carry
        names = [port.name for port in network.outputs]
        inputs = tuple(port.name for port in network.inputs)
        whole = Segment(OnnxRuntimeGraph(network), inputs, tuple(names))
        feeds_back, ports = carry and bool(program.feedback), program.inputs

        def outputs(calls: Values) -> list[Array]:
            count, trips = calls_in(calls), []
            size = 1 if feeds_back else _CALLS_A_TRIP
            state = {link.target: link.initial[None] for link in program.feedback}
            for first in range(0, count, size):
                progress(0.0, "Running ONNX Runtime")
                given = {p.name: p.encoded(calls[p.name][first : first + size], p) for p in ports}
                given |= {name: x.repeat(calls_in(given), 0) for name, x in state.items()}
                trips.append(whole.run(given, calls_in(given), None))
                if feeds_back:
                    state = {link.target: trips[-1][link.source] for link in program.feedback}
            return [np.concatenate([trip[name] for trip in trips]) for name in names]

        for group in experiment.data.groups:
            size = calls_in(group) if carry else _CALLS_A_TRIP
            for first in range(0, calls_in(group), size):
                calls = {name: values[first : first + size] for name, values in group.items()}
                tensors = {f"model_output{j}": Tensor(y) for j, y in enumerate(outputs(calls))}
                yield NativeRun(1 if carry else calls_in(calls), tensors)


@dataclass(frozen=True, eq=False)
class LayerFile:
    """One layer alone, as ONNX or as .tflite. Every call starts from a zero state."""

    content: bytes
    runtime: Runtime
    runner: LayerRunner  # what should reproduce it
    shape: tuple[int, int] | None = None  # a call's rows and steps, where the file fixes them

    @property
    def by_step(self) -> bool:
        """Whether its operator takes one step at a time."""
        return self.runtime != "onnxruntime" and self.runner.layer.origin.single_step

    def expected(self, feed: Feed) -> Tensor:
        """The runner's output, in the one format that the file gives both directions."""
        output = self.runner.trace(feed).signals["output"]
        formats = self.runner.layer.cells[0].formats
        return Tensor(output.encoded(formats.output), formats.output) if formats else output

    def run(self, feed: Feed) -> Tensor:
        """The runtime's output [batch, time, unit]. The feed's rows are whole calls."""
        if self.runtime != "onnxruntime":
            return self._run_tflite(feed, "tflm" if self.runtime == "tflm" else "litert")
        from gatescope.host.onnx_session import OnnxSession

        return Tensor(OnnxSession(self.content).run({"input": feed.input.real[None]}, 1)[0])

    def _run_tflite(self, feed: Feed, target: Target) -> Tensor:
        from gatescope.loading.tflite import read
        from gatescope.loading.tflite.native import run_native

        ports, by_step = read(self.content, {}).graph.inputs, self.by_step
        link = Link(0, "tbf" if self.runner.layer.origin.time_major or by_step else "btf")
        calls = feed.batch // (feed.call_rows or feed.batch)
        given = zip(ports, filter(None, (feed.input, feed.aux)), strict=True)
        inputs = {
            port.name: as_link(x.encoded(port.quantization), link, calls) for port, x in given
        }
        # Step by step, each of the feed's calls is a group of the file's, with its state carried.
        groups = [{name: x[k] for name, x in inputs.items()} for k in range(calls * by_step)]
        runs = run_native(self.content, Dataset(groups or [inputs]), by_step, target)
        count = 1 if self.runner.layer.precision == "portable" else None  # the others are states
        outputs = [one_format(concatenate(list(run.outputs[:count]), -1)) for run in runs]
        parts = [output.data for output in outputs]
        by_call = np.stack(parts) if by_step else np.concatenate(parts)
        return Tensor(as_sequences(by_call, link), outputs[0].quantization)


def one_format(tensor: Tensor) -> Tensor:
    """Real values in place of codes whose scale varies."""
    return Tensor(tensor.real) if isinstance(tensor.quantization, VaryingQuantization) else tensor
