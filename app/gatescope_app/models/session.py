"""Reads a workspace's sources. No Qt here: the commands use it too."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict

from gatescope.api.state_inputs import states_given_by
from gatescope.data import Dataset, default_data, generate, load_data
from gatescope.errors import ModelError
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.layers.build import build_layer
from gatescope.loading import load
from gatescope.run.experiment import Experiment
from gatescope.util.progress import Progress, silent
from gatescope_app.models.workspace import Sources, replace


@dataclass(frozen=True, eq=False)
class Session:
    """Sources, once read."""

    sources: Sources  # with the model's hash filled in
    model: Model
    data: Dataset
    reference: Model | None
    experiment: Experiment

    @property
    def name(self) -> str:
        return self.model.name


def open_session(
    sources: Sources, earlier: Session | None = None, progress: Progress = silent
) -> Session:
    """Read the sources, keeping the parts of an `earlier` session whose sources are the same."""

    def kept(*names: str) -> Session | None:
        if earlier and all(getattr(sources, n) == getattr(earlier.sources, n) for n in names):
            return earlier
        return None

    model_fields = ("model", "model_hash", "assumptions", "recipe")
    progress(0.0, "Reading the model")
    if same := kept(*model_fields):
        model = same.model
    else:
        model = open_model(sources)
        sources = replace(sources, model_hash=file_hash(model.path) if model.path else "")
    progress(0.0, "Reading the input")
    if sources.data and not kept("data") and (given := states_given_by(sources.data, model)):
        sources = replace(sources, assumptions=given | sources.assumptions)
        model = open_model(sources)
    same = kept(*model_fields, "data", "options", "signal", "labels")
    data = same.data if same else _open_data(sources, model)
    progress(0.0, "Reading the reference")
    same = kept("reference")
    reference = same.reference if same else load(sources.reference) if sources.reference else None
    experiment = Experiment(model, data, reference, sources.state)
    return Session(sources, model, data, reference, experiment)


def open_model(sources: Sources) -> Model:
    if sources.model is not None:
        return load(sources.model, sources.assumptions)
    if sources.recipe is None:
        raise ModelError("the workspace names no model")
    layers = (build_layer(**asdict(sources.recipe)),)
    return Model(None, "built", layers, Chain(layers))


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from error


def _open_data(sources: Sources, model: Model) -> Dataset:
    if sources.data is not None:
        return load_data(sources.data, model, sources.options, sources.labels)
    return generate(model, sources.signal) if sources.signal else default_data(model)
