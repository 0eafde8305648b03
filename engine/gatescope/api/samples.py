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
    group: str  # its heading in the Samples menu
    model: Path
    input: Path  # an array, or a folder of texts
    vocabulary: Path | None  # for text
    labels: Path
    reference: Path | None  # the float source of a quantized model
    classes: tuple[str, ...]  # the name of each label
    opens_in_float: bool  # and not as an int8 what-if


@cache
def samples() -> tuple[SampleModel, ...]:
    folder = bundled("sample_models")
    manifest = tomllib.loads((folder / "samples.toml").read_text(encoding="utf-8"))

    def read(key: str, entry: dict[str, str]) -> SampleModel:
        task = manifest["tasks"][entry["task"]]
        return SampleModel(
            key,
            entry["title"],
            entry["description"],
            entry["group"],
            model=folder / entry["model"],
            input=folder / task.get("input", f"{entry['task']}.npy"),
            vocabulary=folder / task["vocabulary"] if "vocabulary" in task else None,
            labels=folder / f"{entry['task']}_labels.npy",
            reference=folder / entry["reference"] if "reference" in entry else None,
            classes=tuple(task["classes"]),
            opens_in_float=task.get("opens_in_float", False),
        )

    return tuple(read(key, entry) for key, entry in manifest["samples"].items())


def default_sample() -> SampleModel:
    return samples()[0]


def sample(key: str) -> SampleModel:
    known = {entry.key: entry for entry in samples()}
    if key not in known:
        raise ModelError(f"there is no sample '{key}'; there are {', '.join(known)}")
    return known[key]
