"""A training set's scaler, from a file, from pasted text or from Python."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.data.arrays import read_npz
from gatescope.data.foreign import refuse_foreign
from gatescope.data.numerals import Mark, evident_mark, is_value, parse
from gatescope.data.options import ImportOptions, Scaler
from gatescope.data.rows import SAMPLE_ROWS, read_text, split_rows
from gatescope.errors import DataError
from gatescope.util.text import quoted

MAX_SCALER_BYTES = 2**20

_ROLES = {
    "mean": r"means?|mu|avg|average|cent(er|re)",
    "scale": r"scales?",
    "deviation": r"stds?|sd|sigma|stdd?ev|std[ _]dev|(standard[ _])?deviation",
    "variance": r"var|variance",
    "low": r"data_min|min|minimum",
    "high": r"data_max|max|maximum",
    "names": r"feature_names(_in)?|features|names|columns",
}
_ROLE = re.compile(r"(?:\w+_)??(?:" + "|".join(f"(?P<{r}>{w})" for r, w in _ROLES.items()) + ")")
_FORM = 'give {"mean": [...], "scale": [...]}, or a row or column named for each'
#: A list as Python or C prints it, after its name.
_PRINTED = re.compile(
    r"\b(\w++)(?:\[\w*\])?['\"]?\s*+[:=]?\s*+(?:[\w.]{1,20}\()?[\[{]++([^\[\]{}]*)[\]}]"
)


def read_scaler(path: Path) -> Scaler:
    if (size := path.stat().st_size) > MAX_SCALER_BYTES:
        raise DataError(f"it has {size:,} bytes; the limit for a scaler is {MAX_SCALER_BYTES:,}")
    if path.suffix.lower() == ".npz":
        return as_scaler(read_npz(path))
    if path.suffix.lower() in (".pkl", ".pickle", ".joblib", ".gz", ".save"):
        raise DataError(
            "a pickled scaler is never loaded, as it could run code; save its numbers with "
            "json.dump({'mean': s.mean_.tolist(), 'scale': s.scale_.tolist()}, file)"
        )
    if path.suffix.lower() != ".json":
        refuse_foreign(path)
    return parse_scaler(read_text(path))


def parse_scaler(text: str) -> Scaler:
    """From JSON, from lists as Python or C prints them, or from a small table."""
    if len(text) > MAX_SCALER_BYTES:
        raise DataError(f"a scaler has at most {MAX_SCALER_BYTES:,} characters")
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(text, object_pairs_hook=_without_repeats), dict):
            return as_scaler(content)
    printed = [(name, body) for name, body in _PRINTED.findall(text) if _role(name)]
    if printed:
        lists = [(name, re.findall(r"[^\s,;'\"]+", body)) for name, body in printed]
        return as_scaler(_without_repeats(lists))
    if text.lstrip().startswith("{"):
        raise DataError(f"this is not valid JSON; {_FORM}")
    return as_scaler(_from_table(text))


def as_scaler(value: object) -> Scaler:
    """From a mapping, or from a fitted scikit-learn scaler."""
    if isinstance(value, Scaler):
        return value
    entries = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    if "min_" in entries and "scale_" in entries:  # MinMaxScaler computes x * scale_ + min_
        shift, factor = (_Numbers.of(name, entries[name]).values for name in ("min_", "scale_"))
        if len(shift) != len(factor) or 0 in factor:
            raise DataError("'min_' and 'scale_' must be as long, and no scale may be 0")
        pairs = list(zip(shift, factor, strict=True))
        entries = {"mean": [-s / f for s, f in pairs], "scale": [1 / f for _, f in pairs]}
    found = _without_repeats(
        [(role, v) for k, v in entries.items() if (role := _role(str(k))) and v is not None]
    )
    names = found.pop("names", ())
    if entries.get("with_mean") is False:
        found["mean"] = 0
    if entries.get("with_std") is False:
        found["scale"] = 1
    spread = next((role for role in ("scale", "deviation", "variance") if role in found), None)
    roles = ("mean", spread) if "mean" in found and spread else ("low", "high")
    if not found.keys() >= set(roles):
        raise DataError(f"it lacks a mean or a scale; {_FORM}")
    first, second = (_Numbers.of(role, found[role]) for role in roles)
    mean, scale = first.values, second.ordered_as(first)
    if len(mean) != len(scale) and 1 not in (len(mean), len(scale)):
        raise DataError(f"it has {len(mean)} values of {roles[0]}, but {len(scale)} of {roles[1]}")
    centres, spreads = np.broadcast_arrays(mean, scale)
    if roles[1] == "high":
        spreads = spreads - centres
    elif spread == "variance":
        spreads = np.sqrt(spreads.clip(0))
    is_listed = isinstance(names, list | tuple | np.ndarray) and len(names) == len(centres)
    names = first.names or (tuple(map(str, names)) if is_listed else ())
    return Scaler(tuple(centres.tolist()), tuple(spreads.tolist()), names)


def scaler_text(scaler: Scaler) -> str:
    """Text that `parse_scaler` reads as the same scaler."""
    lists = {"names": scaler.names, "mean": scaler.mean, "scale": scaler.scale}
    lines = (f'"{k}": {json.dumps(v, ensure_ascii=False)}' for k, v in lists.items() if v)
    return "{" + ",\n".join(lines) + "}"


@dataclass(frozen=True)
class _Numbers:
    values: list[float]
    names: tuple[str, ...] = ()  # where they came by feature

    @classmethod
    def of(cls, role: str, given: Any) -> "_Numbers":
        names = tuple(map(str, given)) if isinstance(given, Mapping) else ()
        try:
            cells = np.ravel(np.array(list(given.values()) if names else given, object)).tolist()
        except ValueError as error:
            raise DataError(f"the {role} must be one list of numbers") from error
        texts = [re.sub(r"(?<=[\d.])f$", "", str(cell)) for cell in cells]  # as C writes floats
        mark: Mark = evident_mark(texts) or "point"
        values = []
        for number, text in enumerate(texts, 1):
            value = parse(text, mark)
            if value is None or not math.isfinite(value):
                raise DataError(f"value {number} of the {role} is {quoted(text)}, not a number")
            if "," in text and not evident_mark(texts):
                raise DataError(f"the comma in {quoted(text)} may mark decimals or thousands")
            values.append(value)
        return cls(values, names)

    def ordered_as(self, other: "_Numbers") -> list[float]:
        if not (self.names and other.names):
            return self.values
        if set(self.names) != set(other.names):
            raise DataError("its two lists name different features")
        by_name = dict(zip(self.names, self.values, strict=True))
        return [by_name[name] for name in other.names]


def _role(name: str) -> str | None:
    plain = name.strip("_ '\":=#").lower()
    found = None if plain.startswith(("with_", "n_")) else _ROLE.fullmatch(plain)
    return found.lastgroup if found else None


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in pairs:
        if name in entries:
            raise DataError(f"it gives {quoted(name)} twice; keep the one for the model's input")
        entries[name] = value
    return entries


def _from_table(text: str) -> dict[str, Any]:
    """Rows named as in "mean", columns so named, or two bare rows: the means and the scales."""
    named = re.compile(r"(?m)^ *([A-Za-z_]+) *[:=] *(.*)$").findall(text)
    if lines := [(name, rest) for name, rest in named if _role(name)]:
        rows = split_rows("\n".join(rest for _, rest in lines), ImportOptions()).rows
        return _without_repeats([(n, row.cells) for (n, _), row in zip(lines, rows, strict=False)])
    grid = [row.cells for row in split_rows(text, ImportOptions()).rows]
    if len(grid) == 2 and all(is_value(cell) for cells in grid for cell in cells):
        return {"mean": grid[0], "scale": grid[1]}
    for index, cells in enumerate(grid):
        if sum(map(_is_statistic, cells)) > 1:  # a column for each, so turn them into rows
            body = [row for row in grid[index + 1 :] if any(map(is_value, row))]
            body = [[*row, *[""] * len(cells)] for row in body if row[0].lower() != "total"]
            grid = [list(column) for column in zip(cells, *body, strict=False)]
            break
    titled = [(next(filter(_is_statistic, cells), ""), cells) for cells in grid]
    lists = _without_repeats(
        [(name, cells) for name, cells in titled if name and any(map(is_value, cells))]
    )
    stated = list(lists.values())
    width = max(map(len, stated), default=0)
    places = [k for k in range(width) if any(is_value(c[k]) for c in stated if k < len(c))]

    def chosen(cells: list[str]) -> list[str]:
        return [cells[k] if k < len(cells) else "" for k in places]

    titles = (chosen(cells) for name, cells in titled[:SAMPLE_ROWS] if name not in lists)
    names = next((cells for cells in titles if all(cells) and not any(map(is_value, cells))), ())
    return {name: chosen(cells) for name, cells in lists.items()} | {"names": names}


def _is_statistic(name: str) -> bool:
    return _role(name) not in (None, "names")
