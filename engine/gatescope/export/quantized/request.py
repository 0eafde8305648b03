"""What can be asked of `quantize`, and what it answers. Nothing here loads a runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gatescope.checking.results import Check
from gatescope.edits.settings import EditValue
from gatescope.graph.structure import Graph
from gatescope.run.metric import Metric
from gatescope.run.scoring import Score

WholePrecision = Literal["portable", "int8"]
PortType = Literal["int16", "int8", "float32"]

C_SUFFIXES = (".cc", ".cpp")


@dataclass(frozen=True)
class QuantizeRequest:
    precision: WholePrecision = "portable"
    min_sqnr: float | None = None  # dB that the held-out data should reach
    streaming: bool = False
    io: PortType | None = None  # by default the precision's own
    keep_float: bool = False


@dataclass(frozen=True)
class SizePoint:
    """One file on the way from the smallest to the most accurate."""

    added: str  # what it has that the one before lacks
    size: int
    sqnr_db: float
    judged_on: str  # as in "50 held-out sequences"
    metric: Metric | None = None


@dataclass(frozen=True)
class PortFormat:
    """real = scale * (code - zero_point); both are None for a port that holds no codes."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int | None
    fed_from: str | None = None  # for a state input: the output to copy into it after each call

    @classmethod
    def of(cls, graph: Graph, tensor: int, source: int | None = None) -> "PortFormat":
        operand, format = graph.operands[tensor], graph.operands[tensor].format
        return cls(
            operand.name,
            operand.type.lower(),
            operand.shape,
            format.scale if format else None,
            format.zero_point if format else None,
            None if source is None else graph.operands[source].name,
        )


@dataclass(frozen=True, eq=False)
class QuantizeReport:
    """A written file, and how it does."""

    paths: tuple[Path, ...]
    size: int  # of the model itself, also within a C array
    request: QuantizeRequest
    layers: tuple[str, ...]  # each layer's title and precision
    edits: Mapping[str, EditValue]  # with which `--precision` shows this file's layers
    score: Score
    is_held_out: bool
    operators: tuple[str, ...]
    macs_per_step: int
    arena_bytes: int | None
    inputs: tuple[PortFormat, ...]
    outputs: tuple[PortFormat, ...]
    checks: tuple[Check, ...]
    points: tuple[SizePoint, ...]
    notes: tuple[str, ...]

    @property
    def reaches_target(self) -> bool:
        return self.request.min_sqnr is None or self.score.sqnr_db >= self.request.min_sqnr
