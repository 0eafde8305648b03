"""What a user may say about a dump that the file cannot."""

from dataclasses import dataclass, field
from typing import Literal

from gatescope.data.options import ImportOptions

RawType = Literal["int8", "uint8", "int16", "int32", "float16", "float32", "float64"]
Layout = Literal["batch-major", "time-major", "unit-major", "last-step"]
Meaning = Literal["codes", "real"]


@dataclass(frozen=True)
class DumpOptions:
    """How to read a dump.

    None leaves the choice to the file, or to whichever reading resembles the run.
    """

    signal: str | None = None  # as in "cell", "layer1_output" or "model_output0"
    layer: int | None = None
    dtype: RawType | None = None  # also says that the file is raw, whatever its name
    layout: Layout | None = None
    values: Meaning | None = None
    sequence: int = 0  # the sequence of the input at which the dump starts
    text: ImportOptions = field(default_factory=ImportOptions)  # its delimiter and encoding
