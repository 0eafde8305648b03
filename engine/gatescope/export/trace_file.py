"""Streams every signal of a run to an .npz file."""

import tempfile
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from gatescope.errors import DataError
from gatescope.export.npz_stream import Spool
from gatescope.graph.site import LayerResult, Site
from gatescope.host.execution import Run
from gatescope.layers import Array, Layer, Quantization, State, Tensor, signals_of
from gatescope.layers.signals import event_slots
from gatescope.layers.trace import Trace
from gatescope.run.experiment import Experiment
from gatescope.run.stream import CallSpan, Chunk, stream
from gatescope.run.variant import Variant
from gatescope.runtimes.blocks import Block, Walk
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
        layers = [_LayerWriter(spool, variant, layer, keys) for layer in variant.layers]
        outputs = _OutputWriter(spool, experiment, keys)
        until = None if experiment.carry else _last_needed(variant, keys)
        running = portion(progress, 0.0, 0.7)
        traced = any(key.startswith("layer") for key in keys)
        lean = outputs.wanted <= {*variant.program.results}
        for chunk in stream(
            experiment, variant, traced=traced, until=until, progress=running, results_only=lean
        ):
            for writer in layers:
                writer.add(chunk, outputs if writer.layer.index == until else None)
            outputs.add(chunk.run.outputs)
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
        return last.layer if isinstance(last, Site) and not last.needs_cell else None
    selected = {key.partition("_")[0] for key in keys}
    layers = [step.layer for step in steps if isinstance(step, Site)]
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
    def wanted(self) -> set[int]:
        return set(self._ends)

    def add(self, outputs: Sequence[Tensor]) -> None:
        for j in self._ends if outputs else ():
            self._ends[j] = self._place(j, outputs[j])

    def add_block(self, run: Run, block: Block, is_last: bool) -> None:
        """The outputs for a block of the final layer. Those without a time axis come last."""
        assert run.finish is not None
        output, start, state = block.trace.signals["output"], block.start, block.final_state
        outputs = run.finish(LayerResult(output, state))
        if start == 0:
            shorter = outputs if is_last else run.finish(LayerResult(output[:, :1], state))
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


class _LayerWriter:
    """Places one layer's blocks: carried calls along time, the rest along batch."""

    def __init__(self, spool: Spool, variant: Variant, layer: Layer, keys: set[str]) -> None:
        self.layer = layer
        self._spool, self._variant, self._keys = spool, variant, keys
        self._lengths: list[int] = []
        self._open_rows: tuple[CallSpan, dict[str, Array]] | None = None  # with their last states

    def add(self, chunk: Chunk, outputs: _OutputWriter | None) -> None:
        """With `outputs`, the run has stopped at this layer, which is to complete them."""
        outputs, k = outputs if outputs and outputs.wanted else None, self.layer.index
        if not (outputs or any(key.startswith(f"{self.layer.id}_") for key in self._keys)):
            return
        span = chunk.spans[k]
        if span.first_step == 0:
            self._close_rows()
        if span.carried and not span.joined:
            self._add_backward_calls(chunk, span)
            return
        for (block,) in chunk.blocks(k, self._variant):
            self._add_signals(block.trace, span.first_row, block.start)
            if outputs:
                outputs.add_block(chunk.run, block, block.stop == span.steps)
        self._open_rows = span, self._last_states(block.trace, block.final_state)

    def finish(self) -> None:
        self._close_rows()
        if len(set(self._lengths)) > 1:
            self._spool.set(f"{self.layer.id}_lengths", self._lengths)

    def _add_backward_calls(self, chunk: Chunk, span: CallSpan) -> None:
        """Blocks have such carried calls as rows; the file, like a run's own trace, end to end."""
        if (trace := chunk.run.traces.get(self.layer.index)) is not None:
            self._add_signals(trace, span.first_row, span.first_step)
            self._open_rows = span, self._last_states(trace, trace.state)
            return
        for call in range(span.count):
            feed = chunk.run.feeds[self.layer.index].rows(call * span.rows, (call + 1) * span.rows)
            for block in Walk(self._variant.runners[self.layer.index]).blocks(feed, chunk.progress):
                step = span.first_step + call * span.steps + block.start
                self._add_signals(block.trace, span.first_row, step)
        self._open_rows = span, self._last_states(block.trace, block.final_state)

    def _add_signals(self, trace: Trace, *origin: int) -> None:
        for name, tensor in trace.signals.items():
            if (key := f"{self.layer.id}_{name}") in self._keys:
                _add_tensor(self._spool, key, tensor, *origin)
                if name == "input" or name in event_slots(trace.kind):
                    self._spool.add(f"{key}_saturation", trace.events(name), *origin)

    def _last_states(self, trace: Trace, states: Sequence[State]) -> dict[str, Array]:
        name, last = self.layer.id, {}
        if f"{name}_output" in self._keys:
            output = np.concatenate([state.output.data for state in states], axis=1)
            last[f"{name}_last_output"] = output.astype(trace["output"].dtype)[:, None]
        if f"{name}_cell" in self._keys:
            cells = [state.cell.data for state in states if state.cell is not None]
            last[f"{name}_last_cell"] = np.concatenate(cells, axis=1)
        return last

    def _close_rows(self) -> None:
        """Write what is known only once no later call continues the rows."""
        if self._open_rows is None:
            return
        span, states = self._open_rows
        for key, values in states.items():
            self._spool.add(key, values, span.first_row)
        if span.carried:
            self._lengths += [span.first_step + span.count * span.steps] * span.rows
        else:
            self._lengths += [span.steps] * span.rows * span.count
