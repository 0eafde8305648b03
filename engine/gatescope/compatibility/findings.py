"""Turns the defects that touch a model into findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.compatibility.android_defects import ANDROID_DEFECTS
from gatescope.compatibility.defect import Backend, Defect
from gatescope.compatibility.tflite_defects import TFLITE_DEFECTS
from gatescope.edits.resolve import Resolved
from gatescope.findings import Finding
from gatescope.layers import RUNTIME_NAMES, Layer, Runtime
from gatescope.runtimes.fused import foreign_feature

DEFECTS = (*TFLITE_DEFECTS, *ANDROID_DEFECTS)

BACKEND_NAMES: dict[Backend, str] = {
    "litert": RUNTIME_NAMES["litert"],
    "tflm": RUNTIME_NAMES["tflm"],
    "nnapi": RUNTIME_NAMES["nnapi"],
    "armnn": "Arm NN CpuRef",
    "neon": "Arm NN Neon",
    "cl": "Arm NN CL",
    "one": "ONE cpu",
    "one_acl": "ONE acl",
}
#: Each runtime's backend, then the others to which the same file is often taken.
_FAMILIES: dict[Runtime, tuple[Backend, ...]] = {
    "litert": ("litert", "tflm"),
    "tflm": ("tflm", "litert"),
    "nnapi": ("nnapi", "armnn", "one_acl"),
    "armnn": ("armnn", "neon", "cl", "nnapi"),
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


def static_findings(resolved: Sequence[Resolved]) -> list[Finding]:
    """The defects of each layer's runtime; those of related runtimes come as information."""
    return [finding for part in resolved for finding in _of_layer(part.layer, part.runtime)]


def _of_layer(layer: Layer, runtime: Runtime) -> Iterator[Finding]:
    if layer.own_operators is not None:
        yield from _of_own_operators(layer)
    seen = set()
    for backend in _FAMILIES.get(runtime, ()):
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
