"""Finding the first difference from another arithmetic, a real runtime or a device."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

from gatescope.api.arguments import checked
from gatescope.api.result import Account, JobResult, TextGrid, TextLine, heading, note_lines
from gatescope.api.session import Session
from gatescope.comparison import (
    Comparison,
    Divergence,
    DumpOptions,
    compare_dump,
    compare_native,
    compare_runtimes,
    wording,
)
from gatescope.data import ImportOptions
from gatescope.data.arrays import as_arrays, write_arrays
from gatescope.data.fitting import located
from gatescope.data.options import Decimal, Delimiter
from gatescope.errors import DataError, EditError
from gatescope.layers import Runtime
from gatescope.util.progress import Progress

_OF_TEXT = {"dump_delimiter": Delimiter, "dump_decimal": Decimal, "dump_encoding": str}
_OF_VALUES = {option.name: option.type for option in fields(DumpOptions) if option.name != "text"}


@dataclass(frozen=True, eq=False, repr=False)
class CompareResult(JobResult):
    """Whether two runs agree, and where they first differ."""

    _session: Session
    _label: str
    comparison: Comparison

    @property
    def agree(self) -> bool:
        return self.comparison.agree

    @property
    def first(self) -> Divergence | None:
        return self.comparison.first

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._session.model.notes, *self._session.data.notes, *self.comparison.notes)

    def _data(self) -> dict[str, Any]:
        return {
            "agree": self.agree,
            "verdict": self._headline(),
            **asdict(self.comparison),
            "label": self._label,
            "state": self._session.state,
            "input": self._session.data.name,
            "notes": self.notes,
            "explanations": wording.explanations(self.comparison),
        }

    def _headline(self) -> str:
        return wording.verdict(self.comparison)

    def account(self) -> Account:
        found = self.comparison
        yield heading(self._session, self._label)
        yield from map(TextLine, found.readings)
        yield TextLine(self._headline(), "strong")
        yield from map(TextLine, (*wording.details(found), *wording.explanations(found)))
        for match in found.matches or ():
            options = (f"--{name} {value}" for name, value in asdict(match).items() if value)
            yield TextLine(f"To run it that way, add {' '.join(options)}")
        table = TextGrid(wording.COLUMNS, [wording.table_row(signal) for signal in found.signals])
        yield from (TextLine(), table, TextLine(), TextLine(wording.footnote(found), "muted"))
        yield from note_lines(self.notes)


def compare(
    session: Session,
    against: Runtime | None,
    real: bool,
    dump: object,
    reading: Mapping[str, Any],
    tolerance: float | None,
    progress: Progress,
) -> CompareResult:
    options = _dump_options(reading)
    if [against is not None, bool(real), dump is not None].count(True) != 1:
        raise DataError("compare needs exactly one of --against RUNTIME, --real and --dump FILE")
    if dump is None and options != DumpOptions():
        raise DataError("the options for reading a dump need --dump FILE")
    experiment, settings = session.experiment, session.settings
    if dump is not None:
        with _as_file(dump) as path:
            found = compare_dump(experiment, settings, path, options, tolerance, progress)
    elif against is not None:
        found = compare_runtimes(experiment, settings, against, tolerance, progress)
    else:
        found = compare_native(experiment, settings, tolerance, progress)
    return CompareResult(session, experiment.variant(settings).label, found)


def _dump_options(reading: Mapping[str, Any]) -> DumpOptions:
    kinds = _OF_VALUES | _OF_TEXT
    if unknown := next((name for name in reading if name not in kinds), None):
        raise EditError(unknown, f"there is no such argument; a dump's are {', '.join(kinds)}")
    given = {k: checked(k, v, kinds[k]) for k, v in reading.items() if v is not None}
    if negative := next((k for k in ("layer", "sequence") if given.get(k, 0) < 0), None):
        raise EditError(negative, "must be 0 or more")
    text = {name.removeprefix("dump_"): given.pop(name) for name in _OF_TEXT if name in given}
    return DumpOptions(**given, text=ImportOptions(**text))


@contextmanager
def _as_file(dump: object) -> Iterator[Path]:
    """Arrays go through a file, so that they are read just as a saved dump is."""
    if isinstance(dump, str | PathLike):
        yield Path(dump)
        return
    with located("dump"):
        arrays = as_arrays(dump)
    with tempfile.TemporaryDirectory() as folder:
        yield write_arrays(arrays, Path(folder, "dump"))
