"""Will it run there? "Yes" means that the target accepts the layer and computes it properly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gatescope.compatibility import rules
from gatescope.compatibility.defect import Backend
from gatescope.compatibility.findings import defects_in, is_one_operator
from gatescope.errors import UnsupportedError
from gatescope.layers import RUNTIME_NAMES, Layer, Runtime
from gatescope.quantize.floats import as_float
from gatescope.runtimes import plan_layer
from gatescope.runtimes.fused import foreign_feature, is_fused


@dataclass(frozen=True)
class Support:
    target: str
    runs: bool
    reason: str  # why not; or, beside a yes, what to bear in mind
    from_source: bool  # the rule was read in the runtime's source, and not seen in a run


@dataclass(frozen=True)
class _Target:
    name: str
    backend: Backend
    refusals: Callable[[Layer], rules.Reasons]
    runtime: Runtime | None = None  # whose arithmetic knows further refusals
    was_run: Callable[[Layer], bool] = lambda layer: False


def _was_run_in_tflite(layer: Layer) -> bool:
    is_step_rnn = layer.kind == "rnn" and layer.origin.single_step
    return not is_step_rnn and not layer.origin.operator.startswith("BIDIRECTIONAL")


def _was_run_in_cpu_ref(layer: Layer) -> bool:
    return (
        layer.kind == "lstm" and layer.origin.single_step and layer.precision in ("float32", "int8")
    )


_TARGETS = (
    _Target("LiteRT", "litert", rules.litert, "litert", _was_run_in_tflite),
    _Target("TFLite Micro", "tflm", rules.tflm, "tflm", _was_run_in_tflite),
    _Target("NNAPI 1.0", "nnapi", rules.nnapi_1_0, "nnapi"),
    _Target("NNAPI 1.2", "nnapi", rules.nnapi_1_2, "nnapi"),
    _Target("NNAPI 1.3", "nnapi", rules.nnapi_1_3, "nnapi"),
    _Target("Arm NN CpuRef", "armnn", rules.cpu_ref, "armnn", _was_run_in_cpu_ref),
    _Target("Arm NN Neon", "neon", rules.neon),
    _Target("Arm NN CL", "cl", rules.cl),
    _Target("ONE cpu", "one", rules.one_cpu),
    _Target("ONE acl", "one_acl", rules.one_acl),
)


def support_of(layer: Layer) -> tuple[Support, ...]:
    """A row for each target. A layer from another format is judged as it would be exported."""
    caveats = []
    if layer.precision == "simulated":
        layer = as_float(layer)
        caveats.append("In float32; the quantization is only simulated.")
    if layer.precision == "portable":
        return tuple(map(_as_portable, _TARGETS))
    if not is_one_operator(layer):
        return tuple(_as_separate_operators(layer, target, caveats) for target in _TARGETS)
    if not is_fused(layer):
        caveats.append("Once exported as a fused operator.")
    return tuple(_as_one_operator(layer, target, caveats) for target in _TARGETS)


def _as_portable(target: _Target) -> Support:
    if target.backend in ("litert", "tflm"):
        return Support(target.name, True, "As built-in int16 operators.", False)
    return Support(target.name, False, "It has no recurrent operator for this arithmetic.", True)


def _as_separate_operators(layer: Layer, target: _Target, caveats: list[str]) -> Support:
    feature = foreign_feature(layer.cells[0]) or "this arithmetic"
    if target.backend not in ("litert", "tflm"):
        return Support(target.name, False, f"It has no operator for {feature}.", True)
    if target.backend == "tflm" and layer.precision == "hybrid":
        return Support(target.name, False, "It has no hybrid kernels.", True)
    reason = " ".join([*caveats, f"Only as separate operators: no fused one has {feature}."])
    return Support(target.name, True, reason, target.backend == "tflm")


def _as_one_operator(layer: Layer, target: _Target, caveats: list[str]) -> Support:
    defects = defects_in(layer, target.backend)

    def refusals() -> Iterator[str]:
        yield from target.refusals(layer)
        yield from _arithmetic_refusals(layer, target.runtime)
        yield from (f"It {defect.effect}." for defect in defects if defect.severity == "error")

    refusal = next(refusals(), None)
    warnings = [f"It {defect.effect}." for defect in defects if defect.severity == "warning"]
    reason = refusal or " ".join([*caveats, *warnings])
    return Support(target.name, refusal is None, reason, not target.was_run(layer))


def _arithmetic_refusals(layer: Layer, runtime: Runtime | None) -> Iterator[str]:
    if runtime is None:
        return
    try:
        plan_layer(layer, runtime)
    except UnsupportedError as error:
        said = str(error).removeprefix(f"{layer.id}: ").removeprefix(RUNTIME_NAMES[runtime])
        yield f"It {said.strip().removeprefix('CpuRef ')}."
