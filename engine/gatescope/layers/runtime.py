"""The table of runtimes: whose arithmetic Gatescope can compute, and what users call it."""

from dataclasses import dataclass
from typing import Literal

#: "textbook" is float arithmetic with no runtime's quirks: references, Keras and PyTorch.
Runtime = Literal[
    "litert",
    "litert-arm64",
    "litert-windows",
    "tflm",
    "cmsis-nn",
    "cmsis-nn-single-rounding",
    "nnapi",
    "armnn",
    "onnxruntime",
    "textbook",
]
Device = Literal["Phone", "Microcontroller", "Desktop"]


@dataclass(frozen=True)
class Build:
    """One build of a runtime."""

    name: str  # as a sentence names it
    family: Runtime  # the build whose files and operators it shares
    device: Device | None = None  # the user's word for the target; None if it cannot be chosen
    label: str = ""  # tells it from the device's other builds
    platform: tuple[str, str] | None = None  # the system and machine on which pip installs it
    forgets_state: bool = False  # its fused integer LSTM starts every call from zero


RUNTIMES: dict[Runtime, Build] = {
    "litert-arm64": Build(
        "LiteRT on ARM64", "litert", "Phone", "LiteRT, ARM64", ("Linux", "aarch64")
    ),
    "nnapi": Build("NNAPI", "nnapi", "Phone", "Android NNAPI"),
    "armnn": Build("Arm NN", "armnn", "Phone", "Arm NN CpuRef"),
    "cmsis-nn": Build("CMSIS-NN", "tflm", "Microcontroller", "CMSIS-NN", forgets_state=True),
    "cmsis-nn-single-rounding": Build(
        "CMSIS-NN with single rounding",
        "tflm",
        "Microcontroller",
        "CMSIS-NN, single rounding",
        forgets_state=True,
    ),
    "tflm": Build(
        "TFLite Micro", "tflm", "Microcontroller", "TFLite Micro, reference", ("Linux", "x86_64")
    ),
    "litert": Build("LiteRT", "litert", "Desktop", "LiteRT, Linux x86-64", ("Linux", "x86_64")),
    "litert-windows": Build(
        "LiteRT on Windows", "litert", "Desktop", "LiteRT, Windows", ("Windows", "AMD64")
    ),
    "onnxruntime": Build("ONNX Runtime", "onnxruntime"),
    "textbook": Build("textbook", "textbook", label="Textbook float"),
}
RUNTIME_NAMES = {runtime: build.name for runtime, build in RUNTIMES.items()}
#: The runtimes that can be chosen. Each device's usual build comes first.
TARGETS = tuple(runtime for runtime, build in RUNTIMES.items() if build.device)


def builds_of(family: Runtime) -> tuple[Runtime, ...]:
    return tuple(runtime for runtime in TARGETS if RUNTIMES[runtime].family == family)
