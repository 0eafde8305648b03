"""What to export, and what came of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gatescope.checking.results import Check

ExportKind = Literal["model", "layer", "onnx", "operator", "npz", "csv", "header"]

#: Each kind's file name ending and description.
KINDS: dict[ExportKind, tuple[str, str]] = {
    "model": (".tflite", "The whole model, with the edits"),
    "layer": (".tflite", "One layer as a .tflite model"),
    "onnx": (".onnx", "One float layer as an ONNX model"),
    "operator": (".json", "One layer as an operator description"),
    "npz": (".npz", "Golden vectors for NumPy"),
    "csv": (".csv", "Golden vectors as a table"),
    "header": (".h", "Golden vectors as a C header"),
}


@dataclass(frozen=True)
class ExportOptions:
    """What to export. The file name's ending chooses the kind."""

    #: One layer alone. Without it, a .tflite model is written whole, vectors cover every layer,
    #: and anything else takes the first layer that it can hold.
    layer: int | None = None
    sequence: int = 0  # golden vectors: the sequence whose call they record
    lock_io: bool = False  # keep the quantization of the model's inputs and outputs
    fuse: bool = True  # replace LSTM loops and unrolled LSTMs even where they are unedited
    overwrite_source: bool = False


@dataclass(frozen=True)
class Content:
    """A file that is ready to be written."""

    data: bytes
    summary: str
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    io_changes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ExportReport:
    """What was written, and how it was checked."""

    path: Path
    kind: ExportKind
    size: int
    summary: str
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    #: A sentence for each input or output whose quantization changed. Firmware depends on these.
    io_changes: tuple[str, ...]
