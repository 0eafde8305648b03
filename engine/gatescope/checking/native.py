"""The one check of a file against its native runtime: LiteRT, TFLite Micro or ONNX Runtime.

`tally_model` and `tally_layer` count every difference, which is what a comparison reports.
`check_model` and `check_layer` judge that count, before a file is saved.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gatescope.checking.files import LayerFile, ModelFile, NativeRun, one_format
from gatescope.checking.lines import SignalBlock, signal_blocks
from gatescope.checking.results import Check
from gatescope.checking.tally import Tally, Theirs
from gatescope.checking.tolerance import float_tolerance, judge, tipping_code
from gatescope.errors import HostError, UnsupportedError, WriteError
from gatescope.layers import RUNTIME_NAMES, Layer, Runtime, Tensor
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.stream import CallSpan
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

_SAMPLE, _CARRIED_SAMPLE = Budget(episodes=32), Budget(episodes=2, calls=256)


def tally_model(
    tally: Tally,
    file: ModelFile,
    experiment: Experiment,
    progress: Progress = silent,
    layers: bool = True,
    watch: Callable[[NativeRun], None] = lambda run: None,
) -> None:
    """Count the differences on all the data: in the outputs, and with `layers` at their edges."""
    done, name = 0, RUNTIME_NAMES[file.runtime]

    def report(_: float, activity: str) -> None:
        progress(done / experiment.episodes, activity)

    for run in file.runs(experiment, report):
        watch(run)
        part = experiment.subset(range(done, done + run.episodes))
        calls, first_sequence = part.count_calls(), done * experiment.data.rows
        for block in signal_blocks(part, file.variant, first_sequence, report, layers):
            for signal in block.signals:
                if (native := run.tensors.get(block.key(signal))) is not None:
                    tally.add(block, signal, Theirs(_at(block, signal, native, calls, name)))
        done += run.episodes


def tally_layer(tally: Tally, file: LayerFile, feed: Feed, place: SignalBlock) -> None:
    """Count the differences in a layer's output, for calls that are rows of `feed` and `place`."""
    ours, native = file.expected(feed), file.run(feed)
    if ours.data.size != native.data.size:
        raise _other_size(RUNTIME_NAMES[file.runtime], place.key("output"), native, ours.data.size)
    tally.add(place.holding({"output": ours}), "output", Theirs(native.reshaped(*ours.shape)))


def check_model(file: ModelFile, experiment: Experiment, progress: Progress = silent) -> Check:
    """Check a whole file on a sample. Raises `WriteError` unless it computes what is shown."""
    sample = Sample.of(experiment, _CARRIED_SAMPLE if experiment.carry else _SAMPLE).experiment
    variant, tally = file.variant, Tally(float_tolerance(file.variant.layers, None))

    differing: list[str] = []

    def check_codes(run: NativeRun) -> None:
        differing.extend(_layers_with_other_codes(run, variant, sample))

    with _running(file.runtime):
        tally_model(tally, file, sample, progress, layers=False, watch=check_codes)
    code = tipping_code(variant, file.runtime)
    return judge(tally.totals, tally.peak, file.runtime, sample.count_calls(), code, differing)


def check_layer(file: LayerFile, feed: Feed) -> Check:
    """Check a layer's file on one call. Raises `WriteError` unless it computes what is shown."""
    layer = file.runner.layer
    span, tally = CallSpan(1, feed.batch, feed.steps, False), Tally(float_tolerance([layer], None))
    place = SignalBlock(layer.id, 0, {}, span, 0, 0, np.zeros(1, int), 1, runner=file.runner)
    with _running(file.runtime):
        tally_layer(tally, file, feed, place)
    code = 0.0 if layer.precision == "hybrid" else None
    return judge(tally.totals, tally.peak, file.runtime, feed.steps if file.by_step else 1, code)


@contextmanager
def _running(runtime: Runtime) -> Iterator[None]:
    try:
        yield
    except HostError as error:
        name = RUNTIME_NAMES[runtime]
        raise WriteError(f"{name} cannot run the written file: {error}") from error


def _at(block: SignalBlock, signal: str, native: Tensor, calls: int, runtime: str) -> Tensor:
    """A block's part of what a runtime gave for so many calls."""
    span, width = block.calls, block.signals[signal].shape[2]
    if native.data.size != (size := calls * span.rows * span.steps * width):
        raise _other_size(runtime, block.key(signal), native, size)
    lines = block.lines
    if block.runner and span.carried:
        call, row, step = block.coordinates
        lines = (row * calls + block.first_call + call) * span.steps + step
    return one_format(native.reshaped(-1, width)[lines])


def _other_size(runtime: str, key: str, native: Tensor, size: int) -> UnsupportedError:
    return UnsupportedError(
        f"{runtime} gives {native.data.size:,} values of {key}, and Gatescope {size:,}"
    )


def _layers_with_other_codes(run: NativeRun, variant: Variant, sample: Experiment) -> Iterator[str]:
    """Each integer layer must give the runtime's very codes, given the runtime's own input."""
    for runner in variant.runners:
        layer = runner.layer
        x, native = (run.tensors.get(f"{layer.id}_{edge}") for edge in ("input", "output"))
        if x is None or native is None or not _is_replayable(layer):
            continue
        feed = Feed(x, call_rows=layer.origin.batch or sample.data.rows)
        if not np.array_equal(runner.trace(feed).real("output"), native.real):
            yield layer.id


def _is_replayable(layer: Layer) -> bool:
    """Whether the layer's input alone decides its codes, however calls are joined."""
    is_fused_integer = layer.precision in ("int8", "int16x8") and layer.own_operators is None
    return is_fused_integer and not any(cell.reverse for cell in layer.cells)
