"""A problem worth telling the user about."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from gatescope.edits.settings import EditValue

Severity = Literal["info", "warning", "error"]


@dataclass(frozen=True)
class Place:
    """Where in the data a finding is best seen. None leaves that part of the selection alone."""

    view: str
    sequence: int | None = None
    step: int | None = None
    unit: int | None = None
    signal: str | None = None


@dataclass(frozen=True)
class Finding:
    code: str  # stable, in kebab case
    severity: Severity
    layer: int | None  # None for the model as a whole
    message: str  # one plain sentence
    remedy: str
    cost_db: float | None = None  # measured: the output SQNR that it takes away
    place: Place | None = None
    #: Edits for `Settings.edited` that remove the problem.
    fix: Mapping[str, EditValue | None] = field(default_factory=dict)
