"""Recording every signal of a run."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.api.result import Account, JobResult, TextGrid, TextLine, heading, note_lines
from gatescope.api.session import Session
from gatescope.compatibility import static_findings
from gatescope.data.fitting import reading
from gatescope.export.trace_file import write_trace
from gatescope.layers import Array
from gatescope.util.progress import Progress


@dataclass(frozen=True, eq=False, repr=False)
class RunResult(JobResult, Mapping[str, Array]):
    """The arrays of a trace file, by key."""

    label: str
    what_if: bool
    notes: tuple[str, ...]
    _session: Session
    _shapes: Mapping[str, tuple[int, ...]]
    _store: Path | Mapping[str, Array]

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, key: str) -> Array:
        if key not in self:
            raise KeyError(key)
        if not isinstance(self._store, Path):
            return self._store[key]
        with reading(self._store), np.load(self._store) as archive:
            return np.asarray(archive[key])

    def __contains__(self, key: object) -> bool:
        return key in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    @property
    def out(self) -> Path | None:
        return self._store if isinstance(self._store, Path) else None

    def _data(self) -> dict[str, Any]:
        return {
            "out": self.out,
            "label": self.label,
            "what_if": self.what_if,
            "state": self._session.state,
            "input": self._session.data.name,
            "generated": self._session.data.generated,
            "notes": self.notes,
            "arrays": self._shapes,
        }

    def _headline(self) -> str:
        return f"{len(self)} arrays of {self._session.name} | {self.label}"

    def account(self) -> Account:
        yield heading(self._session, self.label)
        yield from note_lines(self.notes)
        if self.out:
            yield TextLine(f"Wrote {len(self)} arrays to {self.out}")
        else:
            yield TextGrid(("key", "shape"), [(k, list(s)) for k, s in self._shapes.items() if s])


def run(
    session: Session, out: Path | None, signals: Sequence[str] | None, progress: Progress
) -> RunResult:
    experiment = session.experiment
    variant = experiment.variant(session.settings)
    defects = (
        f"layer{finding.layer}: {finding.message} {finding.remedy}"
        for finding in static_findings(variant.resolved, experiment.carried_layers)
        if finding.severity != "info"
    )
    notes = (*session.model.notes, *experiment.data.notes, *variant.notes, *defects)
    if out is not None:
        shapes = write_trace(out, experiment, variant, signals, progress)
        return RunResult(variant.label, variant.what_if, notes, session, shapes, out)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.npz")
        shapes = write_trace(path, experiment, variant, signals, progress)
        with np.load(path) as archive:
            return RunResult(variant.label, variant.what_if, notes, session, shapes, dict(archive))
