"""What a caller asks a session to be, checked, and laid over a saved workspace."""

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
import numpy as np
from msgspec.structs import replace

from gatescope.api.sources import InMemory, Setup, Sources
from gatescope.api.workspace_file import is_workspace, read_workspace, verify_files
from gatescope.data import ImportOptions, Signal
from gatescope.data.arrays import Arrays, as_array, as_arrays
from gatescope.data.fitting import located, reading
from gatescope.data.labels import names_in_json, parse_class_names, read_class_names
from gatescope.data.options import Scaler, SignalShape, flag
from gatescope.data.scaler import as_scaler, parse_scaler, read_scaler
from gatescope.edits.settings import EditValue, Settings, StateMode
from gatescope.errors import EditError
from gatescope.graph.model import Model
from gatescope.layers import Array, Precision, Runtime
from gatescope.loading import model_file
from gatescope.run.experiment import opening_settings

Location = str | PathLike[str]
PrecisionName = Literal["shipped", Precision]
#: One file, arrays, or a file or an array for each of the model's inputs by name.
Input = Path | Arrays | dict[str, Path | Array]

S = TypeVar("S", bound=Setup)
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Arguments:
    """The arguments of `Session`, which are the commands' shared options. None was not given."""

    model: Path | bytes | Model | None = None
    input: Input | None = None
    labels: Path | Array | None = None
    reference: Path | bytes | Model | None = None
    runtime: Runtime | None = None
    precision: PrecisionName | None = None
    state: StateMode | None = None
    generate: SignalShape | None = None
    steps: int | None = None
    edits: Mapping[str, EditValue | None] = field(default_factory=dict)
    assume: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # fields of `ImportOptions`
    text: str | None = None
    targets: Path | Array | None = None
    classes: tuple[str, ...] | None = None

    @property
    def _input_files(self) -> dict[str, Path]:
        named = self.input if isinstance(self.input, dict) else {}
        return {name: value for name, value in named.items() if isinstance(value, Path)}

    @property
    def workspace_path(self) -> Path | None:
        return self.model if isinstance(self.model, Path) and is_workspace(self.model) else None

    @property
    def states_precision(self) -> bool:
        """Whether the precision is the user's choice. A saved workspace's always is."""
        return bool(self.precision or self.workspace_path)

    @property
    def in_memory(self) -> InMemory:
        arrays: object = self.input
        if isinstance(self.input, dict) and (files := self._input_files):
            arrays = {name: v for name, v in self.input.items() if name not in files} or None
        given = self.model, arrays, self.labels, self.reference, self.targets
        held: list[Any] = [None if isinstance(value, Path) else value for value in given]
        return InMemory(*held)

    def setup(self, kind: type[S]) -> S:
        """The model, or the saved workspace, with the other arguments."""
        if path := self.workspace_path:
            return verify_files(self.applied_to(read_workspace(path, kind)), path)
        return self.applied_to(kind(Sources(self.model if isinstance(self.model, Path) else None)))

    def applied_to(self, base: S) -> S:
        """`base` with the arguments other than the model laid over it."""
        sources, settings = base.sources, base.settings
        given = {"data": self.input, "labels": self.labels, "reference": self.reference}
        given["targets"] = self.targets
        if self.targets is not None or "target_column" in self.options:  # they replace saved labels
            sources = replace(sources, labels=None, classes=())
        elif self.labels is not None:
            sources = replace(sources, targets=None)
        paths = {k: v if isinstance(v, Path) else None for k, v in given.items() if v is not None}
        if self.text is not None and (self.input is not None or self.generate or self.steps):
            raise EditError("--text", "cannot be combined with --input, --generate or --steps")
        if self.text is not None or self.input is not None:
            sources = replace(sources, data=None, text=self.text, inputs=self._input_files)
            sources = replace(sources, drawn=None)
        sources = replace(
            sources,
            options=dataclasses.replace(sources.options, **self.options),
            assumptions={**sources.assumptions, **self.assume},
            state=self.state or sources.state,
            classes=sources.classes if self.classes is None else self.classes,
            **paths,
        )
        if self.generate or self.steps is not None:
            if self.input is not None:
                raise EditError("--input", "cannot be combined with --generate or --steps")
            signal = Signal(self.generate or "sine", self.steps)
            sources = replace(sources, data=None, text=None, inputs={}, signal=signal)
            sources = replace(sources, labels=None, targets=None, drawn=None)
        chosen = self.runtime or settings.runtime, self.precision or settings.precision
        settings = Settings(*chosen, settings.edits).edited(self.edits)
        return replace(base, sources=sources, settings=settings)


def with_opening_precision(settings: Settings, model: Model) -> Settings:
    """For looking at rounding error: a float file, which has none, as an int8 what-if."""
    return dataclasses.replace(settings, precision=opening_settings(model).precision)


def checked(name: str, value: T, kind: Any) -> T:
    """A Python caller's value, if it is None or of this type. NumPy's scalars count as Python's."""
    try:
        plain: T = msgspec.convert(_plain(value), kind | None)
    except msgspec.ValidationError as error:
        parts = (kind, *get_args(kind))
        choices = [c for part in parts if get_origin(part) is Literal for c in get_args(part)]
        if choices:
            reason = f"must be one of {', '.join(choices)}; not {value!r:.60}"
            raise EditError(name, reason) from error
        raise EditError(name, f"{value!r:.60} is not valid. {error}") from error
    return plain


def checked_path(name: str, value: Location) -> Path:
    if not isinstance(value, str | PathLike):
        raise EditError(name, f"must be a path, not {type(value).__name__}")
    return Path(value)


def checked_model(name: str, value: object) -> Path | bytes | Model:
    if isinstance(value, Model):
        return value
    return model_file(value, f"{name}: must be a path, bytes or a Model")


def checked_input(value: object) -> Input:
    def is_path(entry: object) -> bool:
        return isinstance(entry, str | PathLike)

    with located("input"):
        if isinstance(value, Mapping) and any(map(is_path, value.values())):
            return {str(k): Path(v) if is_path(v) else as_array(v) for k, v in value.items()}
        return Path(value) if isinstance(value, str | PathLike) else as_arrays(value)


def checked_scaler(value: object, name: str = "scaler") -> Scaler:
    """From a file, from the text of one, from a dict or from a fitted scikit-learn scaler."""
    is_typed = isinstance(value, str) and set(value) & set("{[\n") and not os.access(value, os.F_OK)
    if isinstance(value, str | PathLike) and not is_typed:
        with reading(Path(value)):
            return read_scaler(Path(value))
    with located(flag(name)):
        return parse_scaler(value) if isinstance(value, str) else as_scaler(value)


def checked_answers(name: str, value: object) -> Path | Array:
    """Labels or targets. Sequences of different lengths give theirs one after the other."""
    if isinstance(value, str | PathLike):
        return Path(value)
    with located(name):
        if isinstance(value, list | tuple) and all(isinstance(v, list | np.ndarray) for v in value):
            parts = [as_array(part) for part in value]
            if len({part.shape[1:] for part in parts}) == 1 < len({part.shape for part in parts}):
                value = np.concatenate([np.atleast_1d(part) for part in parts])
        answers = as_array(value)
        # pandas keeps text as objects
        return as_array(answers.tolist()) if answers.dtype.hasobject else answers


def checked_classes(value: object) -> tuple[str, ...]:
    """From a list, from one text with commas, from a file, or from names beside their numbers."""
    if isinstance(value, Mapping):
        with located("classes"):
            return names_in_json(
                json.dumps({str(k): _plain(v) for k, v in value.items()}, default=str)
            )
    is_text = isinstance(value, str) and "," in value and not os.access(value, os.F_OK)
    if isinstance(value, str | PathLike) and not is_text:
        with reading(f"--classes {value}"):
            return read_class_names(Path(value))
    return parse_class_names(value) if isinstance(value, str) else checked_names("classes", value)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of `ImportOptions`. Columns may also be numbers, or one text with commas."""
    kinds = {option.name: option.type for option in dataclasses.fields(ImportOptions)}
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := next((name for name in options if name not in kinds), None):
        own = (argument.name for argument in dataclasses.fields(Arguments))
        near = get_close_matches(unknown, {*own, *kinds} - {"options"}, 1, cutoff=0.8)
        hint = f"did you mean {near[0]}?" if near else f"the input's are {', '.join(kinds)}"
        raise EditError(unknown, f"there is no such argument; {hint}")
    if "columns" in given:
        given["columns"] = checked_names("columns", given["columns"])
    if isinstance(given.get("target_column"), int | list | tuple):
        wanted = np.atleast_1d(np.array(given["target_column"], object)).tolist()
        given["target_column"] = ",".join(checked_names("target_column", wanted))
    special: dict[str, Any] = {}
    for name in given.keys() & {"scaler", "target_scaler"}:
        special[name] = checked_scaler(given.pop(name), name)
    if "vocabulary" in given:
        special["vocabulary"] = checked_path("vocabulary", given.pop("vocabulary"))
    given |= {name: str(value) for name, value in given.items() if name.endswith("_token")}
    return {name: checked(name, value, kinds[name]) for name, value in given.items()} | special


def checked_names(name: str, value: object) -> tuple[str, ...]:
    """From a list, or from one text with commas."""
    parts: Any = value.split(",") if isinstance(value, str) else value
    return tuple(str(part).strip() for part in checked(name, parts, list[str | int]))


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
