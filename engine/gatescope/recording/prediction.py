"""The model's first output along a sequence. For a worker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

import numpy as np

from gatescope.graph.program import Port, Program, Segment, Values
from gatescope.graph.site import LayerResult, Site
from gatescope.layers import Array, State, Tensor
from gatescope.layers.output_map import original_output, original_states
from gatescope.layers.trace import Trace
from gatescope.recording.stimulus import own_row
from gatescope.recording.summary import Pooled
from gatescope.run.division import divided
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

#: "running": the model gives an output at each step or call. "stopped": it reads only its last
#: layer's last step, so each column is its answer had that layer stopped there. "final": neither.
Timing = Literal["running", "stopped", "final"]

_MOST_STOPS, _TRIAL_STOPS = 256, 12
_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Prediction:
    """The model's first output, laid along a layer's steps."""

    outputs: Pooled  # [columns, outputs], as real values
    timing: Timing


def has_head(program: Program) -> bool:
    """Whether the model computes anything from its last layer's output."""
    return bool(program.outputs) and _last_site(program) < len(program.steps) - 1


def predict(
    experiment: Experiment, variant: Variant, sequence: int, steps: int, progress: Progress = silent
) -> Prediction:
    """Run one sequence, and lay the output along an axis of `steps`."""
    rows = experiment.data.rows
    episode, row = divmod(sequence, rows)
    (calls,) = experiment.data.calls_of([episode], experiment.carry)
    program = experiment.program_for(variant.program, calls)
    head = _Head(replace(variant, program=replace(program, resize=None)))
    tapped = variant if experiment.carry else replace(variant, program=head.program)
    truth = experiment.calibrated_on.data.truth  # whose units hold for a drawn input too

    def in_units(values: Array) -> Array:
        return truth.in_units(values) if truth else values

    in_pieces = divided(experiment.subset([episode]), variant)
    if in_pieces.division:
        outputs, timing = _from_pieces(in_pieces, variant, head.port, row, progress)
        return _along(in_units(outputs), steps, timing)
    parts, layer_steps, trace = [], 0, None
    for run in experiment.chunks(
        tapped, [episode], not experiment.carry, progress=progress, results_only=True
    ):
        parts.append(own_row(run.outputs[head.result].real, head.port, row, rows))
        layer_steps, trace = layer_steps + run.feeds[head.layer].steps, run.traces.get(head.layer)
    outputs = in_units(np.concatenate(parts))
    if outputs.ndim > 2 and len(outputs) * outputs.shape[1] == layer_steps > 1:
        return _along(outputs.reshape(layer_steps, -1), steps, "running")
    outputs = outputs.reshape(len(outputs), -1)
    if len(outputs) > 1:
        return _along(outputs, steps, "running")
    if trace is None or not head.reads_last_step_only(trace, progress):
        return _along(outputs, steps, "final")
    span = -(-trace.steps // _MOST_STOPS)
    stops = np.minimum(np.arange(span, trace.steps + span, span), trace.steps) - 1
    answers = in_units(own_row(head.answers(trace, stops, progress), head.port, row, rows))
    stopped = Pooled(answers.reshape(len(stops), -1), 0, steps, span * steps / trace.steps)
    return Prediction(stopped, "stopped")


def _from_pieces(
    sequence: Experiment, variant: Variant, port: Port, row: int, progress: Progress
) -> tuple[Array, Timing]:
    """A long call's output as [columns, values]. If it is too large, neighbours are averaged."""
    columns, left, span, result = [], None, 0, variant.program.results[0]
    for run in sequence.chunks(variant, progress=progress, results_only=True):
        assert run.steps is not None
        if not (output := run.outputs[result].real).size:
            continue
        own = own_row(output, port, row, sequence.data.rows)
        if sequence.division and result in sequence.division.final_outputs:
            return own.reshape(1, -1), "final"
        span = span or math.ceil(own.size / run.done / _VALUES_AT_ONCE)
        by_step = own.reshape(len(run.steps), -1)
        by_step = by_step if left is None else np.concatenate([left, by_step])
        whole, left = np.split(by_step, [len(by_step) // span * span])
        columns.append(whole.reshape(-1, span, whole.shape[1]).mean(axis=1))
    return np.concatenate(columns), "running"


def truth_along(experiment: Experiment, sequence: int, steps: int) -> Pooled | None:
    """A sequence's labels or targets on an axis of `steps`. A single one spans it all."""
    if (truth := experiment.data.truth) is None:
        return None
    answers = truth.of_sequence(sequence)
    return Pooled(answers, 0, steps, steps / len(answers))


def _along(outputs: Array, steps: int, timing: Timing) -> Prediction:
    return Prediction(Pooled(outputs, 0, steps, steps / len(outputs)), timing)


def _last_site(program: Program) -> int:
    return max(k for k, step in enumerate(program.steps) if isinstance(step, Site))


@dataclass(frozen=True, eq=False)
class _TappedSite(Site):
    """A site that keeps the graph's values as they last reached it."""

    seen: dict[str, Array] = field(default_factory=dict)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        self.seen.update(values)
        return super().publish(result, values, calls)


class _Head:
    """What follows the last layer. Once `program` has run, it can run again on other results."""

    def __init__(self, variant: Variant) -> None:
        steps, last = variant.program.steps, _last_site(variant.program)
        self._site = site = cast(Site, steps[last])
        self._segments = cast(Sequence[Segment], steps[last + 1 :])
        self._layer = site.as_seen(variant.layers[site.layer])
        tapped = _TappedSite(site.graph, site.cut)
        self._values, self.layer, self.result = tapped.seen, site.layer, variant.program.results[0]
        self.port = variant.program.outputs[self.result]
        self.program = replace(variant.program, steps=(*steps[:last], tapped, *self._segments))

    def reads_last_step_only(self, trace: Trace, progress: Progress) -> bool:
        """Tried at several stops, since a sure classifier may give one answer to two inputs."""
        if trace.steps == 1 or any(cell.reverse for cell in self._layer.cells):
            return False
        stops = np.unique(np.linspace(0, trace.steps - 1, _TRIAL_STOPS).astype(int))
        held, kept = (self.answers(trace, stops, progress, hold) for hold in (True, False))
        return bool(np.allclose(held, kept, rtol=1e-5, atol=1e-6))

    def answers(self, trace: Trace, stops: Array, progress: Progress, hold: bool = True) -> Array:
        """The output [stops, ...] with each stop as the last step, and with `hold` as all."""
        size = trace["output"].size + sum(values.size for values in self._values.values())
        answers = []
        for batch in np.array_split(
            stops, min(size * len(stops) // _VALUES_AT_ONCE + 1, len(stops))
        ):
            progress(0.0, "Running the rest of the model")
            sources = np.tile(np.arange(trace.steps), (len(batch), 1))
            sources[:, 0 if hold else -1 :] = batch[:, None]
            answers.append(self._run(trace, sources))
        return np.concatenate(answers)

    def _run(self, trace: Trace, sources: Array) -> Array:
        """A call for each row of `sources`, which says which traced step stands at each step."""
        calls, layer = len(sources), self._layer
        index = np.tile(np.arange(trace.batch), calls)[:, None], np.repeat(sources, trace.batch, 0)
        output = trace.signals["output"][index]
        cell = trace.signals["cell"][index] if "cell" in trace else None
        last = Tensor(output.data[:, -1], trace.state[0].output.quantization)
        states = original_states(layer, (State(last, cell and cell[:, -1]),))
        result = LayerResult(original_output(layer, output), states, cell)
        values = {name: np.repeat(array, calls, axis=0) for name, array in self._values.items()}
        values |= self._site.publish(result, values, calls)
        for segment in self._segments:
            values |= segment.run(values, calls, None)
        return Tensor(values[self.port.name], self.port.quantization).real
