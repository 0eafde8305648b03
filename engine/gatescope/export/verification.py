"""Runs a written file in the real runtime, and sets the result against Gatescope's own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gatescope.edits.settings import Settings
from gatescope.errors import HostError, UnsupportedError, WriteError
from gatescope.export.options import Check
from gatescope.host.litert_interpreters import Target, installed
from gatescope.layers import INTEGER_PRECISIONS, RUNTIME_NAMES, Array, Layer, Runtime, Tensor
from gatescope.layers.metrics import absolute_error, format_db, measure
from gatescope.layers.trace import Feed
from gatescope.loading.tflite import read
from gatescope.loading.tflite.real import RealRun, run_real
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.variant import Variant
from gatescope.runtimes import plan_layer
from gatescope.util.progress import Progress

#: Float sums may be taken in any order. Relative to the largest value, or to 1.
FLOAT_TOLERANCE = 1e-4
#: Where rounding follows float arithmetic, or another runtime's operators, a last digit can tip a
#: code over, and later operators spread that. Integer layers must still match exactly.
MIN_ROUNDED_SQNR_DB = 30.0
_SAMPLE, _CARRIED_SAMPLE = Budget(episodes=32), Budget(episodes=2, calls=256)


def check_model(
    content: bytes, experiment: Experiment, settings: Settings, target: Target, progress: Progress
) -> Check:
    """Raises `WriteError` unless the file computes what the settings show in `target`."""
    variant = _variant_in(experiment, settings, target)
    budget = _CARRIED_SAMPLE if experiment.carry else _SAMPLE
    sample, model = Sample.of(experiment, budget).experiment, experiment.model
    assume = {each.key: each.value for each in model.assumptions}
    ports = model.graph.inputs
    try:
        real = list(run_real(content, sample.data, sample.carry, target, ports, assume, progress))
    except HostError as error:
        raise WriteError(f"{RUNTIME_NAMES[target]} cannot run the written file: {error}") from error
    for run in real:
        _check_integer_layers(run, variant, target, sample.data.rows)
    shown = list(sample.chunks(variant))
    places = {port.name: j for j, port in enumerate(variant.program.outputs)}
    names = [output.name for output in real[0].outputs]
    expected = [_flat(run.outputs[places[name]] for run in shown) for name in names]
    found = [_flat(run.outputs[j] for run in real) for j in range(len(names))]
    calls = sum(len(run.outputs[0].data) for run in real)
    rounds = target == "tflm" or not _is_all_integer(variant)
    scales = [port.quantization.scale for port in variant.program.outputs if port.quantization]
    code = max(scales, default=0.0) if rounds and _has_codes(variant) else None
    return compared(expected, found, target, calls, code)


def check_in_micro_too(
    content: bytes, experiment: Experiment, settings: Settings, progress: Progress
) -> tuple[list[Check], list[str]]:
    """A file for LiteRT need not run in TFLite Micro, but its user will want to know."""
    if not installed("tflm"):
        return [], []
    layers = read(content, {}).layers
    try:
        if any(layer.origin.spelled_out for layer in layers):
            return [], []
        for layer in layers:
            plan_layer(layer, "tflm")
        return [check_model(content, experiment, settings, "tflm", progress)], []
    except (UnsupportedError, WriteError) as error:
        return [], [f"The file was not confirmed for TFLite Micro: {error}."]


def compared(
    expected: Sequence[Array],
    found: Sequence[Array],
    runtime: Runtime,
    calls: int,
    code: float | None = None,
) -> Check:
    """Set real values against each other.

    `code` allows for values that tipped over: it is the outputs' scale, or 0 if they are float.
    """
    name, count = RUNTIME_NAMES[runtime], f"{calls} call{'s' * (calls != 1)}"
    if [part.size for part in expected] != [part.size for part in found]:
        raise WriteError(f"in {name}, the written file's outputs have other shapes than shown")
    shown, real = (np.concatenate([part.ravel() for part in side]) for side in (expected, found))
    error = float(absolute_error(shown, real).max(initial=0))
    if error == 0:
        return Check(runtime, calls, 0.0, f"{name} gives identical outputs on {count}.")
    sqnr = measure(shown, real).sqnr_db
    if error <= FLOAT_TOLERANCE * max(1.0, float(np.abs(shown).max())):
        return Check(runtime, calls, error, f"{name} agrees within {error:.1g} on {count}.")
    if code is not None and (sqnr >= MIN_ROUNDED_SQNR_DB or error < 1.5 * code):
        message = (
            f"{name} agrees to {format_db(sqnr)} (at most {error:.2g}) on {count}; a few values "
            "round to the next code."
        )
        return Check(runtime, calls, error, message)
    raise WriteError(
        f"in {name}, the written file differs from what Gatescope shows by up to {error:.3g} "
        f"({format_db(sqnr)})"
    )


def _variant_in(experiment: Experiment, settings: Settings, target: Target) -> Variant:
    """The variant in the target's arithmetic. Layers that stay spelled out have only their own."""
    stays = any(part.layer.own_operators for part in experiment.resolved(settings))
    return experiment.variant(replace(settings, runtime=None if stays else target))


def _check_integer_layers(run: RealRun, variant: Variant, target: Target, rows: int) -> None:
    """Each integer layer must give the runtime's very codes, given the runtime's own input."""
    for k, runner in enumerate(variant.runners):
        layer, x, real = runner.layer, run.layer_inputs.get(k), run.layer_outputs.get(k)
        if x is None or real is None or not _is_replayable(layer):
            continue
        call_rows = layer.origin.batch or rows
        own = runner.trace(Feed(x, call_rows=call_rows)).signals["output"]
        if not np.array_equal(own.real, real.real):
            raise WriteError(
                f"{RUNTIME_NAMES[target]} computes other codes for {layer.id} than Gatescope shows"
            )


def _is_replayable(layer: Layer) -> bool:
    """Whether the layer's input alone decides its codes, however calls are joined."""
    is_fused_integer = layer.precision in ("int8", "int16x8") and layer.own_operators is None
    return is_fused_integer and not any(cell.reverse for cell in layer.cells)


def _has_codes(variant: Variant) -> bool:
    quantized = (*INTEGER_PRECISIONS, "hybrid")
    ports = (*variant.program.inputs, *variant.program.outputs)
    return any(layer.precision in quantized for layer in variant.layers) or any(
        port.quantization for port in ports
    )


def _is_all_integer(variant: Variant) -> bool:
    ports = (*variant.program.inputs, *variant.program.outputs)
    return all(port.quantization for port in ports) and all(
        layer.precision in INTEGER_PRECISIONS and not layer.output_maps for layer in variant.layers
    )


def _flat(tensors: Iterable[Tensor]) -> Array:
    return np.concatenate([tensor.real.ravel() for tensor in tensors])
