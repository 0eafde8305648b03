"""Which build of LiteRT or TFLite Micro this machine has."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

from gatescope.layers import RUNTIMES, Runtime
from gatescope.layers.runtime import builds_of

#: Each runtime's package, and the version whose integer results Gatescope matches.
_PACKAGES = {
    "litert": ("ai-edge-litert", "2.4.1"),
    "tflm": ("tflite-micro", "0.dev20261023182759"),
    "onnxruntime": ("onnxruntime", None),  # it is only ever held to a tolerance
}


@dataclass(frozen=True)
class InstalledBuild:
    runtime: Runtime  # whose arithmetic it has; where it is unknown, the likeliest
    version: str
    machine: str  # as in "Darwin arm64"
    is_known: bool

    @property
    def name(self) -> str:
        return f"{RUNTIMES[RUNTIMES[self.runtime].family].name} {self.version}"

    @property
    def doubt(self) -> str:
        """Why a difference from an unknown build proves no fault."""
        return (
            f"Gatescope does not know the arithmetic of {self.name} on {self.machine}, and "
            f"compared it with {RUNTIMES[self.runtime].label}."
        )


def installed_build(runtime: Runtime) -> InstalledBuild:
    """The installed member of a runtime's family."""
    family = RUNTIMES[runtime].family
    package, matched = _PACKAGES[family]
    system, machine, found = platform.system(), platform.machine(), version(package)
    by_platform = {RUNTIMES[each].platform: each for each in builds_of(family)}
    exact = by_platform.get((system, machine))
    likeliest = by_platform.get(("Linux", "aarch64")) if machine.lower() == "arm64" else None
    is_known = matched is None or (exact is not None and found == matched)
    return InstalledBuild(exact or likeliest or family, found, f"{system} {machine}", is_known)
