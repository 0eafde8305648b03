"""The trained models that ship with the program, as `sample_models/samples.toml` lists them."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gatescope.errors import ModelError
from gatescope.util.files import bundled


@dataclass(frozen=True)
class SampleModel:
    key: str
    title: str
    description: str
    model: Path
    input: Path
    labels: Path
    reference: Path | None  # the float source of a quantized model
    classes: tuple[str, ...]  # the name of each label


@cache
def samples() -> tuple[SampleModel, ...]:
    folder = bundled("sample_models")
    manifest = tomllib.loads((folder / "samples.toml").read_text(encoding="utf-8"))
    return tuple(
        SampleModel(
            key,
            entry["title"],
            entry["description"],
            model=folder / entry["model"],
            input=folder / f"{entry['task']}.npy",
            labels=folder / f"{entry['task']}_labels.npy",
            reference=folder / entry["reference"] if "reference" in entry else None,
            classes=tuple(manifest["tasks"][entry["task"]]["classes"]),
        )
        for key, entry in manifest["samples"].items()
    )


def default_sample() -> SampleModel:
    return samples()[0]


def sample(key: str) -> SampleModel:
    known = {entry.key: entry for entry in samples()}
    if key not in known:
        raise ModelError(f"there is no sample '{key}'; there are {', '.join(known)}")
    return known[key]
