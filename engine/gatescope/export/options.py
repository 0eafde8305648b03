"""What to export, and what came of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gatescope.checking.results import Check
from gatescope.layers.metrics import format_db
from gatescope.run.metric import Metric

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
class Loss:
    """How far a file is from its source, on the input that it was given."""

    against: str
    data: str  # as in "all 80 sequences"
    sqnr_db: float  # at the model's outputs; for a file of one layer, with the rest in float
    metric: Metric | None
    layer_sqnr_db: float | None = None  # a file of one layer: at its own output

    @property
    def message(self) -> str:
        outputs = f"output SQNR {format_db(self.sqnr_db)}"
        if self.metric:
            outputs = f"{self.metric.beside()}, {outputs}"
        if self.layer_sqnr_db is not None:
            own = f"SQNR {format_db(self.layer_sqnr_db)} at the file's output"
            outputs = f"{own}. With the rest of the model in float: {outputs}"
        return f"Against {self.against}, on {self.data} of the input: {outputs}."


@dataclass(frozen=True)
class Content:
    """A file that is ready to be written."""

    data: bytes
    summary: str
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    io_changes: tuple[str, ...] = ()
    loss: Loss | None = None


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
    loss: Loss | None = None  # for a .tflite file that is edited or has a reference
