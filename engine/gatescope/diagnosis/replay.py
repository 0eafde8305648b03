"""Runs several arithmetics of one layer side by side on recorded inputs, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.host.execution import Run, is_one_sequence
from gatescope.layers.trace import Trace
from gatescope.runtimes.layer_runner import LayerRunner, States
from gatescope.util.progress import Progress

_BLOCK_VALUES = 1 << 19  # of one signal


def _needs_whole_calls(runner: LayerRunner) -> bool:
    """An unrolled layer cannot resume, and ONNX Runtime scales a hybrid input by the call."""
    layer = runner.layer
    is_unrolled = layer.own_operators is not None and not layer.origin.single_step
    return is_unrolled or (layer.precision, runner.runtime) == ("hybrid", "onnxruntime")


class Replay:
    """Takes the chunks of `Experiment.chunks` in order. Each runner carries its own state."""

    def __init__(self, layer: int, runners: Sequence[LayerRunner]) -> None:
        self._layer, self._runners = layer, runners
        self._states: list[States] = []
        self._elapsed = 0

    def blocks(self, runs: Sequence[Run], progress: Progress) -> Iterator[tuple[int, list[Trace]]]:
        """Each block's first step and traces. Every runner takes its input from its own run."""
        feeds, first = [run.feeds[self._layer] for run in runs], self._runners[0]
        if runs[0].first_call and self._layer in runs[0].along_time and is_one_sequence(first):
            feeds = [replace(f, state=state) for f, state in zip(feeds, self._states, strict=True)]
        else:
            self._elapsed = 0
        width = feeds[0].batch * max(first.layer.units, first.layer.outputs)
        whole = any(map(_needs_whole_calls, self._runners))
        steps = feeds[0].steps if whole else max(_BLOCK_VALUES // width, 1)
        passes = (r.blocks(f, steps, progress) for r, f in zip(self._runners, feeds, strict=True))
        for blocks in zip(*passes, strict=True):
            progress(blocks[0].start / feeds[0].steps, "Running")
            self._states = [block.trace.state for block in blocks]
            yield self._elapsed + blocks[0].start, [block.trace for block in blocks]
        self._elapsed += feeds[0].steps
