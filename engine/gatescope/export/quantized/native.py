"""A quantized file in the real runtimes: its outputs, and the arena that it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.checking.files import NativeRun
from gatescope.errors import HostError
from gatescope.formats.tflite.file import TfliteFile
from gatescope.graph.program import Feedback, Values, calls_in
from gatescope.host import litert
from gatescope.host.litert_interpreters import Target, fits_arena
from gatescope.layers import Array, Tensor
from gatescope.loading.tflite.native import run_whole
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util import child
from gatescope.util.progress import Progress, checkpoint

_ARENA_STEP = 16  # TFLite Micro's alignment
_LARGEST_ARENA = 1 << 30


@dataclass(frozen=True, eq=False)
class QuantizedFile:
    """A `ModelFile`. Its ports are known by their places, so its layers need no recognising."""

    content: bytes
    file: TfliteFile
    runtime: Target
    variant: Variant
    inputs: Sequence[int]  # the tensor for each of the variant's ports
    outputs: Sequence[int]
    states: Sequence[tuple[int, int, Feedback]]  # each with its source and its target
    one_step: bool  # it takes the variant's calls one step at a time

    def runs(self, experiment: Experiment, progress: Progress) -> Iterator[NativeRun]:
        for group in experiment.data.groups:
            alone = experiment.carry or not self.one_step
            for calls in [group] if alone else _each_call(group):
                progress(0.0, "Running the written file")
                outputs = self._outputs(experiment, calls)
                tensors = {f"model_output{j}": y for j, y in enumerate(outputs)}
                yield NativeRun(1 if experiment.carry else calls_in(calls), tensors)

    def trip(self, experiment: Experiment, calls: Values) -> litert.Trip:
        """The file's calls for these of the model's."""
        main, given = self.file.main, {}
        ports = zip(
            self.inputs, self.variant.program.inputs, experiment.model.graph.inputs, strict=True
        )
        for tensor, port, shipped in ports:
            x = port.encoded(np.asarray(calls[shipped.name]), shipped)
            if x.shape[1:] != main.operands[tensor].shape and port.time_axis is not None:
                x = np.moveaxis(x, port.time_axis + 1, 1)
            given[tensor] = x.reshape(-1, *main.operands[tensor].shape)
        count = max(map(len, given.values()))
        given |= {target: feedback.initial[None] for _, target, feedback in self.states}
        carries = experiment.carry or self.one_step
        return litert.Trip(
            count,
            {tensor: np.broadcast_to(x, (count, *x.shape[1:])) for tensor, x in given.items()},
            main.outputs,
            tuple(k for k, operand in enumerate(main.operands) if operand.variable),
            {} if carries else None,
            {target: (source, feedback) for source, target, feedback in self.states if carries},
        )

    def run(self, trip: litert.Trip) -> dict[int, Array]:
        reply = child.call(run_whole, self.content, self.file.subgraphs, self.runtime, trip)
        return dict(zip(trip.fetch, reply.fetched, strict=True))

    def _outputs(self, experiment: Experiment, calls: Values) -> list[Tensor]:
        main, results = self.file.main, self.run(self.trip(experiment, calls))
        outputs = [results[tensor] for tensor in self.outputs]
        if self.one_step:
            alone = experiment.on_part(replace(experiment.data, groups=[calls], truth=None))
            whole = next(alone.chunks(self.variant)).outputs
            outputs = [_over_time(y, like.shape) for y, like in zip(outputs, whole, strict=True)]
        pairs = zip(outputs, self.outputs, strict=True)
        return [Tensor(y, main.operands[tensor].format) for y, tensor in pairs]


def _each_call(group: Values) -> list[Values]:
    return [{name: x[k : k + 1] for name, x in group.items()} for k in range(calls_in(group))]


def _over_time(steps: Array, shape: tuple[int, ...]) -> Array:
    """One call's output from those of its steps: joined where it has a time axis, else the last."""
    grown = [axis for axis in range(1, len(shape)) if shape[axis] != steps.shape[axis]]
    return np.concatenate(list(steps[:, None]), grown[0]) if grown else steps[-1:]


def smallest_arena(content: bytes) -> int | None:
    """Found by trying, since planning needs more for a moment than the runtime reports."""

    def fits(size: int) -> bool:
        checkpoint()
        try:
            return child.call(fits_arena, content, size)
        except HostError:
            return False

    low, high = 0, 1 << 12
    while not fits(high):
        low, high = high, 2 * high
        if high > _LARGEST_ARENA:
            return None
    while high - low > _ARENA_STEP:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high
