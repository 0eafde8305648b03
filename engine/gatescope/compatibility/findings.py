"""Turns the defects that touch a model into findings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gatescope.compatibility.android_defects import ANDROID_DEFECTS
from gatescope.compatibility.defect import Backend, Defect
from gatescope.compatibility.tflite_defects import TFLITE_DEFECTS
from gatescope.edits.resolve import Resolved
from gatescope.findings import Finding
from gatescope.layers import RUNTIME_NAMES, RUNTIMES, Layer, Runtime
from gatescope.layers.runtime import builds_of
from gatescope.runtimes import forgets_state
from gatescope.runtimes.fused import foreign_feature

STATE_FORGOTTEN = "state-forgotten"
DEFECTS = (*TFLITE_DEFECTS, *ANDROID_DEFECTS)

BACKEND_NAMES: dict[Backend, str] = {
    **{runtime: build.name for runtime, build in RUNTIMES.items()},
    "armnn": "Arm NN CpuRef",
    "neon": "Arm NN Neon",
    "cl": "Arm NN CL",
    "one": "ONE cpu",
    "one_acl": "ONE acl",
}
#: By family, the backends to which the same file is often taken.
_RELATED: dict[Runtime, tuple[Backend, ...]] = {
    "litert": ("tflm",),
    "tflm": ("litert",),
    "nnapi": ("armnn", "one_acl"),
    "armnn": ("neon", "cl", "nnapi"),
}


def is_one_operator(layer: Layer) -> bool:
    """Whether a fused operator holds the layer, or would after an export."""
    has_own_arithmetic = (
        layer.precision in ("simulated", "portable") or layer.own_operators is not None
    )
    return not has_own_arithmetic and not any(map(foreign_feature, layer.cells))


def defects_in(layer: Layer, backend: Backend) -> list[Defect]:
    if not is_one_operator(layer):
        return []
    known = (defect for defect in DEFECTS if backend in defect.backends)
    return [defect for defect in known if any(defect.touches(layer, c) for c in layer.cells)]


def static_findings(resolved: Sequence[Resolved], carried: Collection[int] = ()) -> list[Finding]:
    """The defects of each layer's runtime; those of related runtimes come as information.

    `carried` are the layers whose state must last from call to call.
    """
    findings = [finding for part in resolved for finding in _of_layer(part.layer, part.runtime)]
    layers = [part.layer for part in resolved if part.layer.index in carried]
    for chosen in dict.fromkeys(part.runtime for part in resolved):
        for runtime in chosen, *builds_of(RUNTIMES[chosen].family):
            if finding := forgotten_state(layers, runtime):
                finding = finding if runtime == chosen else replace(finding, severity="info")
                return [finding, *findings]
    return findings


def forgotten_state(carried: Sequence[Layer], runtime: Runtime) -> Finding | None:
    """The finding on those of these layers whose state the runtime drops between calls."""
    if not (layers := [layer for layer in carried if forgets_state(layer, runtime)]):
        return None
    return Finding(
        STATE_FORGOTTEN,
        "error",
        layers[0].index,
        f"{RUNTIME_NAMES[runtime]} forgets the state of a fused integer LSTM: every call starts "
        f"{' and '.join(layer.id for layer in layers)} from zero, and this model needs the state "
        "carried from call to call.",
        "Use quantize --streaming: its portable form has the states as inputs and outputs.",
        fix={f"{layer.id}.precision": "portable" for layer in layers},
    )


def _of_layer(layer: Layer, runtime: Runtime) -> Iterator[Finding]:
    if layer.own_operators is not None:
        yield from _of_own_operators(layer)
    seen = set()
    for backend in (runtime, *_RELATED.get(RUNTIMES[runtime].family, ())):
        for defect in defects_in(layer, backend):
            if defect.code not in seen:
                seen.add(defect.code)
                fix = defect.fix(layer.cells[0])
                yield Finding(
                    defect.code,
                    defect.severity if backend == runtime else "info",
                    layer.index,
                    f"{BACKEND_NAMES[backend]} {defect.effect}.",
                    defect.remedy,
                    fix={f"{layer.id}.{name}": value for name, value in fix.items()},
                )


def _of_own_operators(layer: Layer) -> Iterator[Finding]:
    # Imported here because only a model with such a layer has loaded the recogniser.
    from gatescope.recognition.findings import narrow_cell_finding

    if finding := narrow_cell_finding(layer):
        # Any edit turns the separate operators into the fused one.
        yield replace(finding, fix={f"{layer.id}.calibration": "minmax"})
