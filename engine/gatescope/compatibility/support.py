"""Whether each target accepts one layer, and computes it properly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from gatescope.compatibility import rules
from gatescope.compatibility.defect import Backend
from gatescope.compatibility.findings import defects_in, is_one_operator
from gatescope.errors import UnsupportedError
from gatescope.layers import RUNTIME_NAMES, RUNTIMES, TARGETS, Layer, Runtime
from gatescope.quantize.floats import as_float
from gatescope.runtimes import forgets_state, plan_layer
from gatescope.runtimes.fused import foreign_feature, is_fused

#: The defects whose wrong results depend on stale memory or the processor.
_NOT_REPRODUCED = {
    "activation-none-stale",
    "bidirectional-rnn-ignores-aux",
    "bidirectional-rnn-repeats",
    "bidirectional-state-overrun",
    "hybrid-in-micro",
    "hybrid-weight-minus-128",
}


@dataclass(frozen=True)
class Support:
    target: str
    runs: bool
    reason: str  # why not; or, beside a yes, what to bear in mind
    from_source: bool  # the rule was read in the runtime's source, and not seen in a run
    is_wrong: bool = False  # it does not run because the target accepts it and miscomputes it


@dataclass(frozen=True)
class Destination:
    """A place to which a model may be taken: a build of a runtime, or a version or backend."""

    name: str
    backend: Backend
    refusals: Callable[[Layer], rules.Reasons]
    runtime: Runtime | None = None  # whose arithmetic it has, where Gatescope has that
    was_run: Callable[[Layer], bool] = lambda layer: False

    @property
    def family(self) -> Runtime | None:
        return self.runtime and RUNTIMES[self.runtime].family

    @property
    def takes_tflite(self) -> bool:
        """Whether it runs a whole .tflite file, and not just operators that are handed to it."""
        return self.family in _TFLITE_RULES


def _was_run_in_tflite(layer: Layer) -> bool:
    is_step_rnn = layer.kind == "rnn" and layer.origin.single_step
    return not is_step_rnn and not layer.origin.operator.startswith("BIDIRECTIONAL")


def _was_run_in_cpu_ref(layer: Layer) -> bool:
    return (
        layer.kind == "lstm" and layer.origin.single_step and layer.precision in ("float32", "int8")
    )


def _build(runtime: Runtime) -> Destination:
    build = RUNTIMES[runtime]

    def was_run(layer: Layer) -> bool:
        is_unseen = layer.precision == "portable" and runtime == "cmsis-nn-single-rounding"
        return _was_run_in_tflite(layer) and not is_unseen

    return Destination(build.name, runtime, _TFLITE_RULES[build.family], runtime, was_run)


_TFLITE_RULES = {"litert": rules.litert, "tflm": rules.tflm}
DESTINATIONS = (
    _build("litert"),
    _build("tflm"),
    Destination("NNAPI 1.0", "nnapi", rules.nnapi_1_0, "nnapi"),
    Destination("NNAPI 1.2", "nnapi", rules.nnapi_1_2, "nnapi"),
    Destination("NNAPI 1.3", "nnapi", rules.nnapi_1_3, "nnapi"),
    Destination("Arm NN CpuRef", "armnn", rules.cpu_ref, "armnn", _was_run_in_cpu_ref),
    Destination("Arm NN Neon", "neon", rules.neon),
    Destination("Arm NN CL", "cl", rules.cl),
    Destination("ONE cpu", "one", rules.one_cpu),
    Destination("ONE acl", "one_acl", rules.one_acl),
    *(_build(each) for each in TARGETS if RUNTIMES[each].family in _TFLITE_RULES.keys() - {each}),
)


def support_of(layer: Layer, carried: bool = False) -> tuple[Support, ...]:
    """A row for each of `DESTINATIONS`. A layer from another format is judged as if exported.

    `carried` says that its state must last from call to call.
    """
    caveats = []
    if layer.precision == "simulated":
        layer = as_float(layer)
        caveats.append("In float32; the quantization is only simulated.")
    if layer.precision == "portable":
        return tuple(_as_portable(layer, target) for target in DESTINATIONS)
    if not is_one_operator(layer):
        return tuple(_as_separate_operators(layer, target, caveats) for target in DESTINATIONS)
    if not is_fused(layer):
        caveats.append("Once exported as a fused operator.")
    return tuple(_as_one_operator(layer, target, caveats, carried) for target in DESTINATIONS)


def _as_portable(layer: Layer, target: Destination) -> Support:
    if not target.takes_tflite:
        reason = "It has none of the int16 operators of the portable precision."
        return Support(target.name, False, reason, True)
    return Support(target.name, True, "", not target.was_run(layer))


def _as_separate_operators(layer: Layer, target: Destination, caveats: list[str]) -> Support:
    feature = foreign_feature(layer.cells[0]) or "this arithmetic"
    if not target.takes_tflite:
        return Support(target.name, False, f"It has no operator for {feature}.", True)
    if target.family == "tflm" and layer.precision == "hybrid":
        return Support(target.name, False, "It has no hybrid kernels.", True)
    reason = " ".join([*caveats, f"Only as separate operators: no fused one has {feature}."])
    return Support(target.name, True, reason, target.backend != "litert")


def _as_one_operator(
    layer: Layer, target: Destination, caveats: list[str], carried: bool
) -> Support:
    defects, untested = defects_in(layer, target.backend), not target.was_run(layer)
    errors, warnings = (
        [f"It {defect.effect}." for defect in defects if defect.severity == severity]
        for severity in ("error", "warning")
    )
    if refusal := next(chain(target.refusals(layer), _arithmetic_refusals(layer, target)), None):
        # Gatescope also declines to compute what a runtime accepts and then gets wrong.
        is_wrong = any(defect.code in _NOT_REPRODUCED for defect in defects)
        return Support(target.name, False, refusal, untested, is_wrong)
    if carried and target.runtime and forgets_state(layer, target.runtime):
        errors.insert(0, "It forgets the fused LSTM's state at every call.")
    if errors:
        return Support(target.name, False, errors[0], untested, is_wrong=True)
    return Support(target.name, True, " ".join([*caveats, *warnings]), untested)


def _arithmetic_refusals(layer: Layer, target: Destination) -> Iterator[str]:
    if target.runtime is None or target.family is None:
        return
    try:
        plan_layer(layer, target.runtime)
    except UnsupportedError as error:
        said = str(error).removeprefix(f"{layer.id}: ").removeprefix(RUNTIME_NAMES[target.family])
        yield f"It {said.strip().removeprefix('CpuRef ')}."
