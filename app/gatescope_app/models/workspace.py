"""What the user has open, as a small immutable value. Change one with `replace`."""

from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from gatescope.api.samples import Sample
from gatescope.data import ImportOptions, Signal
from gatescope.edits.settings import Settings, StateMode
from gatescope.layers import Kind

__all__ = ["Recipe", "Selection", "Sources", "Workspace", "replace"]


class Recipe(Struct, frozen=True):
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
    """Everything that must be read or built to make an `Experiment`."""

    model: Path | None = None
    model_hash: str = ""  # SHA-256 of the file when it was opened; empty until then
    assumptions: dict[str, str] = field(default_factory=dict)
    recipe: Recipe | None = None  # in place of a model file
    data: Path | None = None
    options: ImportOptions = ImportOptions()
    signal: Signal | None = None  # in place of a data file; with neither, `default_data`
    labels: Path | None = None
    classes: tuple[str, ...] = ()  # the labels' names, where they are known
    reference: Path | None = None
    state: StateMode | None = None  # None is the model's own default

    @classmethod
    def of_sample(cls, sample: Sample) -> "Sources":
        return cls(
            model=sample.model,
            data=sample.input,
            labels=sample.labels,
            classes=sample.classes,
            reference=sample.reference,
        )


class Selection(Struct, frozen=True):
    layer: int = 0
    sequence: int = 0
    row: int = 0  # where a layer sees several rows for each sequence
    unit: int = 0  # within the width of `signal`; other signals may be narrower
    signal: str = "output"

    @property
    def place(self) -> tuple[int, int, int]:
        """The part whose change takes a new run."""
        return self.layer, self.sequence, self.row


class Workspace(Struct, frozen=True):
    sources: Sources = Sources()
    settings: Settings = Settings()
    selection: Selection = Selection()
    view: str = "gates"
