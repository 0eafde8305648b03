"""Streams every signal of a run to an .npz file."""

import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from gatescope.errors import DataError
from gatescope.export.npz_stream import Spool
from gatescope.graph.program import LayerResult
from gatescope.host.execution import Run, block_steps, is_site
from gatescope.layers import Layer, Quantization, Tensor, signals_of
from gatescope.layers.signals import event_slots
from gatescope.layers.trace import Trace
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.files import atomic_path
from gatescope.util.progress import Progress, portion, silent

FORMAT_VERSION = 1


def write_trace(
    path: Path,
    experiment: Experiment,
    variant: Variant,
    signals: Collection[str] | None = None,
    progress: Progress = silent,
) -> dict[str, tuple[int, ...]]:
    """Write the trace, and return the shape of each array.

    `signals` selects by signal ("cell") or by key ("layer0_cell", "model_output0").
    """
    keys = _selected_keys(variant, signals)
    with atomic_path(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as scratch:
        spool = Spool(scratch)
        layers = [_LayerWriter(spool, runner, keys) for runner in variant.runners]
        outputs = _OutputWriter(spool, experiment, keys)
        until = None if experiment.carry else _last_needed(variant, keys)
        running = portion(progress, 0.0, 0.7)
        chunks = experiment.chunks(variant, traced=True, until=until, progress=running)
        for _, runs in groupby(chunks, lambda run: run.episodes):
            for run in runs:
                first, stop = run.episodes[0], run.episodes[-1] + 1
                within = portion(running, first / experiment.episodes, stop / experiment.episodes)
                for writer in layers:
                    writer.add(run, outputs if writer.layer.index == until else None, within)
                outputs.add(run.outputs)
            for writer in layers:
                writer.end_rows()
        for writer in layers:
            writer.finish()
        spool.set("format_version", FORMAT_VERSION)
        spool.set("what_if", variant.what_if)
        spool.set("generated_input", experiment.data.generated)
        with zipfile.ZipFile(temporary, "w") as archive:
            return spool.write(archive, portion(progress, 0.7, 1.0))


def _selected_keys(variant: Variant, signals: Collection[str] | None) -> set[str]:
    names = {f"model_output{j}": "model_output" for j in range(len(variant.program.outputs))}
    for layer in variant.layers:
        names |= {f"{layer.id}_{signal}": signal for signal in signals_of(layer.kind)}
    for name in signals or ():
        if name not in names and name not in names.values():
            known = ", ".join(dict.fromkeys(names.values()))
            raise DataError(f"there is no signal '{name}'; this model has {known}")
    return {key for key, name in names.items() if signals is None or {key, name} & set(signals)}


def _last_needed(variant: Variant, keys: set[str]) -> int | None:
    """The layer at whose input the graph can stop, so that its output is never held whole.

    None if a selected output needs operators after the last layer: they take all steps at once.
    """
    steps = variant.program.steps
    if any(key.startswith("model_output") for key in keys):
        last = steps[-1]
        return last.layer if is_site(last) and not last.needs_cell else None
    selected = {key.partition("_")[0] for key in keys}
    layers = [step.layer for step in steps if is_site(step)]
    return next((k for k in reversed(layers) if variant.layers[k].id in selected), None)


def _add_tensor(spool: Spool, key: str, tensor: Tensor, *origin: int) -> None:
    spool.add(key, tensor.data, *origin)
    quantization = tensor.quantization
    if quantization is None:
        return
    for part, dtype in (("scale", np.float32), ("zero_point", np.int32)):
        value = np.asarray(getattr(quantization, part), dtype)
        if isinstance(quantization, Quantization):
            spool.set(f"{key}_{part}", value)
        else:
            spool.add(f"{key}_{part}", np.broadcast_to(value, tensor.shape), *origin)


class _OutputWriter:
    """Places the model's outputs: each call after the last, on the axis of calls or of rows."""

    def __init__(self, spool: Spool, experiment: Experiment, keys: set[str]) -> None:
        self._spool, self._experiment = spool, experiment
        count = len(experiment.model.graph.outputs)
        self._ends = {j: 0 for j in range(count) if f"model_output{j}" in keys}
        self._time_axes: dict[int, int] = {}

    @property
    def is_wanted(self) -> bool:
        return bool(self._ends)

    def add(self, outputs: Sequence[Tensor]) -> None:
        for j in self._ends if outputs else ():
            self._ends[j] = self._place(j, outputs[j])

    def add_block(self, run: Run, block: Trace, start: int, is_last: bool) -> None:
        """The outputs for a stretch of the final layer. Those without a time axis come last."""
        assert run.finish is not None
        output = block.signals["output"]
        outputs = run.finish(LayerResult(output, block.state))
        if start == 0:
            shorter = outputs if is_last else run.finish(LayerResult(output[:, :1], block.state))
            self._time_axes = {
                j: axis
                for j in self._ends
                for axis, size in enumerate(outputs[j].shape)
                if size != shorter[j].shape[axis]
            }
        for j in self._ends:
            if is_last:
                self._ends[j] = self._place(j, outputs[j], self._time_axes.get(j), start)
            elif j in self._time_axes:
                self._place(j, outputs[j], self._time_axes[j], start)

    def _place(self, j: int, output: Tensor, time_axis: int | None = None, step: int = 0) -> int:
        """Place calls [calls, ...] after the earlier ones, and return where they end."""
        origin, axis = [0] * output.data.ndim, 0
        if time_axis is not None:
            origin[time_axis] = step
        if not self._experiment.data.call_axis and output.data.ndim > 1:
            axis, calls = self._experiment.model.graph.outputs[j].batch_axis or 0, output.data
            joined = calls[0] if len(calls) == 1 else np.concatenate(calls, axis)
            output, origin = Tensor(joined, output.quantization), origin[1:]
        origin[axis] += self._ends[j]
        _add_tensor(self._spool, f"model_output{j}", output, *origin)
        return origin[axis] + output.shape[axis]


@dataclass
class _LayerWriter:
    """Places one layer's traces: carried calls along time, the rest along batch."""

    spool: Spool
    runner: LayerRunner
    keys: set[str]
    row: int = 0
    step: int = 0
    last: Trace | None = None
    lengths: list[int] = field(default_factory=list)

    @property
    def layer(self) -> Layer:
        return self.runner.layer

    def add(self, run: Run, outputs: _OutputWriter | None, progress: Progress) -> None:
        """With `outputs`, the run has stopped at this layer, which is to complete them."""
        outputs = outputs if outputs and outputs.is_wanted else None
        is_wanted = outputs or any(key.startswith(f"{self.layer.id}_") for key in self.keys)
        for trace in self._traces(run, progress) if is_wanted else ():
            self._add_signals(trace)
            trace = self._remember_states(trace)
            start, self.step = self.step, self.step + trace.steps
            if outputs:
                outputs.add_block(run, trace, start, self.step == run.feeds[self.layer.index].steps)
        if self.layer.index not in run.along_time:
            self.end_rows()

    def _add_signals(self, trace: Trace) -> None:
        for name, tensor in trace.signals.items():
            if (key := f"{self.layer.id}_{name}") in self.keys:
                _add_tensor(self.spool, key, tensor, self.row, self.step)
                if name == "input" or name in event_slots(trace.kind):
                    self.spool.add(f"{key}_saturation", trace.events(name), self.row, self.step)

    def _traces(self, run: Run, progress: Progress) -> Iterator[Trace]:
        k = self.layer.index
        if k in run.traces:
            yield run.traces[k]
            return
        feed = run.feeds[k]
        for block in self.runner.blocks(feed, block_steps(self.runner, feed), progress):
            progress(block.start / feed.steps, f"Tracing {self.layer.id}")
            yield block.trace

    def _remember_states(self, trace: Trace) -> Trace:
        """A backward cell ends at the first step, so its last state is in the first block."""
        if self.last is not None:
            pairs = zip(self.layer.cells, self.last.state, trace.state, strict=True)
            trace = replace(trace, state=tuple(old if c.reverse else new for c, old, new in pairs))
        self.last = trace
        return trace

    def end_rows(self) -> None:
        if self.last is None:
            return
        name, states = self.layer.id, self.last.state
        if f"{name}_output" in self.keys:
            output = np.concatenate([state.output.data for state in states], axis=1)
            output = output.astype(self.last["output"].dtype)
            self.spool.add(f"{name}_last_output", output[:, None], self.row)
        if f"{name}_cell" in self.keys:
            cells = [state.cell.data for state in states if state.cell is not None]
            self.spool.add(f"{name}_last_cell", np.concatenate(cells, axis=1), self.row)
        self.lengths += [self.step] * self.last.batch
        self.row, self.step, self.last = self.row + self.last.batch, 0, None

    def finish(self) -> None:
        if len(set(self.lengths)) > 1:
            self.spool.set(f"{self.layer.id}_lengths", self.lengths)
