"""What a session is made from, and reading it."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from gatescope.api.samples import SampleModel
from gatescope.data import (
    Dataset,
    DrawnInput,
    ImportOptions,
    Signal,
    TypedText,
    default_data,
    generate,
    load_data,
)
from gatescope.data.answers import with_class_names
from gatescope.data.arrays import Arrays, named_arrays, read_npz
from gatescope.data.fitting import assign, calls_for, reading
from gatescope.data.layout import main_port
from gatescope.data.loading import files_by_input, holds_tokens
from gatescope.edits.settings import Settings, StateMode
from gatescope.errors import DataError, GatescopeError, ModelError
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.layers import Array, Kind
from gatescope.layers.build import build_layer
from gatescope.loading import load
from gatescope.util.progress import Progress

_PAIRING, _EMBEDDING, _NONE = "feedback.", "embedding", "none"
_MODEL_FIELDS = ("model", "model_hash", "assumptions", "recipe")
_PATH_FIELDS = ("model", "data", "labels", "targets", "reference")
_TASK_FIELDS = ("labels", "classes", "targets")
_INPUT_FIELDS = ("data", "text", "inputs", "options", "signal", *_TASK_FIELDS)
_INPUT = "input "


class LayerSpec(Struct, frozen=True):
    """The arguments of `build_layer`."""

    kind: Kind = "lstm"
    inputs: int = 4
    units: int = 16
    seed: int = 0
    cifg: bool = False
    peephole: bool = False
    projection: int | None = None
    layer_norm: bool = False
    bidirectional: bool = False
    reset_after: bool = True


class Sources(Struct, frozen=True, omit_defaults=True):
    """Everything that must be read or built to make a session."""

    model: Path | None = None
    model_hash: str = ""  # SHA-256 of the file when it was opened; empty until then
    assumptions: dict[str, str] = field(default_factory=dict)
    recipe: LayerSpec | None = None  # in place of a model file
    data: Path | None = None
    text: str | None = None  # in place of a data file
    inputs: dict[str, Path] = field(default_factory=dict)  # the files of further inputs, by name
    options: ImportOptions = ImportOptions()
    signal: Signal | None = None  # in place of a data file; with neither, `default_data`
    drawn: DrawnInput | None = None  # runs in place of all that input, which still calibrates
    labels: Path | None = None
    classes: tuple[str, ...] = ()  # their names, in the order of the model's outputs
    targets: Path | None = None
    reference: Path | None = None
    state: StateMode | None = None  # None is the model's own default

    @property
    def main_input(self) -> Path | TypedText | None:
        return self.data or (None if self.text is None else TypedText(self.text))

    def files(self) -> dict[str, Path]:
        """Every file that is read, by its role: a field's name, "vocabulary" or "input NAME"."""
        files = {name: getattr(self, name) for name in _PATH_FIELDS}
        files |= {_INPUT + name: path for name, path in self.inputs.items()}
        files["vocabulary"] = self.options.vocabulary
        return {role: path for role, path in files.items() if path is not None}

    def with_file(self, role: str, path: Path | None) -> "Sources":
        """With another file in one of the roles of `files`, or with none."""
        if role == "vocabulary":
            return replace(self, options=dataclasses.replace(self.options, vocabulary=path))
        if role.startswith(_INPUT):
            inputs = self.inputs | {role.removeprefix(_INPUT): path}
            return replace(self, inputs={name: file for name, file in inputs.items() if file})
        return replace(self, **{role: path})

    def on_input_of(self, other: "Sources") -> "Sources":
        """With another's input and task. A vocabulary belongs to its model, so this one's stays."""
        moved = replace(self, **{name: getattr(other, name) for name in (*_INPUT_FIELDS, "drawn")})
        return moved.with_file("vocabulary", self.options.vocabulary or other.options.vocabulary)

    def without_input(self) -> "Sources":
        return self.on_input_of(Sources())

    def without_task(self) -> "Sources":
        return replace(self, labels=None, classes=(), targets=None)

    @classmethod
    def of_sample(cls, sample: SampleModel) -> "Sources":
        return cls(
            model=sample.model,
            data=sample.input,
            options=ImportOptions(vocabulary=sample.vocabulary, whole_text=bool(sample.vocabulary)),
            labels=sample.labels,
            classes=sample.classes,
            reference=sample.reference,
        )


class Setup(Struct, frozen=True):
    """The part of a workspace that decides its numbers. The window adds what it shows."""

    sources: Sources = Sources()
    settings: Settings = Settings()


@dataclass(frozen=True, eq=False)
class InMemory:
    """What a Python caller gave in place of the files of the same name in `Sources`."""

    model: Model | bytes | None = None
    data: Arrays | None = None
    labels: Array | None = None
    reference: Model | bytes | None = None
    targets: Array | None = None


@dataclass(frozen=True, eq=False)
class Loaded:
    """Sources, once read."""

    sources: Sources  # with the model's hash filled in
    in_memory: InMemory
    model: Model
    data: Dataset
    reference: Model | None


def read_sources(
    sources: Sources, in_memory: InMemory, earlier: Loaded | None, progress: Progress
) -> Loaded:
    """Read the sources, keeping the parts of `earlier` whose sources are the same."""

    def kept(*names: str) -> Loaded | None:
        if earlier and all(getattr(sources, n) == getattr(earlier.sources, n) for n in names):
            return earlier
        return None

    progress(0.0, "Reading the model")
    if same := kept(*_MODEL_FIELDS):
        model = same.model
    else:
        model = _read_model(sources, in_memory)
        sources = replace(sources, model_hash=file_hash(sources.model) if sources.model else "")

    progress(0.0, "Reading the input")
    sources = _with_inputs_named(sources, model, in_memory)
    given = sources.main_input or in_memory.data
    if given is not None and not kept("data") and (states := _states_given_by(given, model)):
        sources = replace(sources, assumptions=states | sources.assumptions)
        model = _read_model(sources, in_memory)
    is_same_input = kept(*_MODEL_FIELDS, "data", "text", "options")
    if not is_same_input and not _states_embedding(sources, in_memory):
        model = model_for_input(model, given, sources.options)
    if same := kept(*_MODEL_FIELDS, *_INPUT_FIELDS):
        data = same.data
    elif given is not None:
        labels, targets = sources.labels or in_memory.labels, sources.targets or in_memory.targets
        options, inputs = sources.options, sources.inputs
        data = load_data(given, model, options, labels, inputs, targets, sources.classes)
    else:
        data = generate(model, sources.signal) if sources.signal else default_data(model)
        data = with_class_names(data, model, sources.classes)
        if sources.options != ImportOptions():
            note = "The options for reading input were not used, as no input was given."
            data = dataclasses.replace(data, notes=(*data.notes, note))

    progress(0.0, "Reading the reference")
    same = kept("reference")
    reference = same.reference if same else sources.reference or in_memory.reference
    if isinstance(reference, Path | bytes):
        reference = load(reference)
    return Loaded(sources, in_memory, model, data, reference)


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from error


def assumed(model: Model) -> dict[str, str]:
    """The assumptions that `load` takes to give this model again."""
    return {assumption.key: assumption.value for assumption in model.assumptions}


def model_for_input(
    model: Model, data: Path | TypedText | Arrays | None, options: ImportOptions
) -> Model:
    """Text and token ids go through a PyTorch file's Embedding. Anything else goes straight in."""
    choices = next((a.choices for a in model.assumptions if a.key == _EMBEDDING), None)
    if choices is None:
        return model
    direct = _assuming(model, {_EMBEDDING: _NONE})
    if data is None:
        return direct
    embedded = model if direct is not model else _assuming(model, {_EMBEDDING: choices[1]})
    return embedded if holds_tokens(data, direct, embedded, options) else direct


def _with_inputs_named(sources: Sources, model: Model, in_memory: InMemory) -> Sources:
    """The files of `inputs` under their inputs' own names, with the main one's as `data`."""
    if not sources.inputs:
        return sources
    inputs, main = files_by_input(sources.inputs, model), main_port(model).name
    if in_memory.data is None and main in inputs:
        sources = replace(sources, data=inputs.pop(main), text=None)
    elif in_memory.data is None and sources.main_input is None:
        raise DataError(f"there is no data for input '{main}'; give it with --input {main}=FILE")
    return replace(sources, inputs=inputs)


def _read_model(sources: Sources, in_memory: InMemory) -> Model:
    given = sources.model or in_memory.model
    if isinstance(given, Model):
        return _assuming(given, sources.assumptions)
    if given is not None:
        return load(given, sources.assumptions)
    if sources.recipe is None:
        raise ModelError("the workspace names no model")
    layers = (build_layer(**asdict(sources.recipe)),)
    return Model(None, "built", layers, Chain(layers))


def _assuming(model: Model, changes: Mapping[str, str]) -> Model:
    if changes.items() <= assumed(model).items():
        return model
    if model.file is None:
        raise ModelError("nothing is assumed about a model that was not read from a file")
    return load(model.file, assumed(model) | dict(changes))


def _states_embedding(sources: Sources, in_memory: InMemory) -> bool:
    own = assumed(in_memory.model) if isinstance(in_memory.model, Model) else {}
    return _EMBEDDING in sources.assumptions or own.get(_EMBEDDING, _NONE) != _NONE


def _states_given_by(data: Path | TypedText | Arrays, model: Model) -> dict[str, str]:
    """The assumptions that stop feeding back the states which the input gives for every call."""
    paired = [k for k, v in assumed(model).items() if k.startswith(_PAIRING) and v != _NONE]
    if isinstance(data, TypedText):
        return {}
    if not paired or (isinstance(data, Path) and data.suffix.lower() != ".npz"):
        return {}
    try:
        with reading(data if isinstance(data, Path) else "input"):
            arrays = read_npz(data) if isinstance(data, Path) else named_arrays(data)
        unpaired = {key: _NONE for key in paired if key.removeprefix(_PAIRING) in arrays}
        if not unpaired:
            return {}
        plain = _assuming(model, unpaired)
        calls = calls_for(assign(arrays, plain)[0], plain).values()
    except GatescopeError:
        return {}  # reading the data for real reports the problem
    return unpaired if len({sum(map(len, each.groups)) for each in calls}) == 1 else {}
