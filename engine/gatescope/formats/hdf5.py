"""Reads the HDF5 part of a Keras file. The parser is native code, so it runs in the child process.

This lies outside `keras` so that the child need not import that package, and ONNX with it.
"""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.errors import HostError, ModelError
from gatescope.formats.limits import check_shape, check_unpacked
from gatescope.layers import Array
from gatescope.util import child

#: The attributes that Keras writes; long lists continue under the same name with a number.
ATTRIBUTES = ("model_config", "keras_version", "layer_names", "weight_names")
TRAINING_STATE = ("optimizer", "metrics")


@dataclass
class Contents:
    arrays: dict[str, Array] = field(default_factory=dict)  # by path
    #: By the path of their group ("" is the root) and their name.
    texts: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def listed(self, group: str, name: str) -> list[str]:
        """An attribute's entries, joined again if Keras had to split them."""
        entries = list(self.texts.get((group, name), []))
        chunk = 0
        while (group, f"{name}{chunk}") in self.texts:
            entries += self.texts[group, f"{name}{chunk}"]
            chunk += 1
        return entries


def read_hdf5(file: Path | bytes, member: str | None = None) -> Contents:
    """The file itself, or that member if it is an archive."""
    try:
        return child.call(_read, file.resolve() if isinstance(file, Path) else file, member)
    except HostError as error:
        raise ModelError(f"the file is damaged or truncated (HDF5: {error})") from error


def _read(given: Path | bytes, member: str | None) -> Contents:
    import h5py

    source = given if isinstance(given, Path) else io.BytesIO(given)
    if member is not None:
        with zipfile.ZipFile(source) as archive:
            source = io.BytesIO(archive.read(member))
    contents = Contents()
    with h5py.File(source, "r", locking=False) as file:
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)  # lists links without following them
        datasets = {}
        _collect_texts(file, "", contents)
        for name, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                raise ModelError(f"'{name}' links to another file, which is not read")
            if isinstance(link, h5py.SoftLink) or name.startswith(TRAINING_STATE):
                continue
            if isinstance(entry := file[name], h5py.Dataset):
                datasets[name] = entry
            else:
                _collect_texts(entry, name, contents)
        _check(datasets)
        for name, dataset in datasets.items():
            if dataset.dtype.kind in "fiub" and dataset.shape is not None:
                contents.arrays[name] = np.asarray(dataset[()])
    return contents


def _check(datasets: dict[str, Any]) -> None:
    for name, dataset in datasets.items():
        if dataset.external or dataset.is_virtual:
            raise ModelError(f"'{name}' is stored in another file, which is not read")
        check_shape(name, dataset.shape or ())
    check_unpacked(sum(dataset.nbytes for dataset in datasets.values()))


def _collect_texts(group: Any, path: str, contents: Contents) -> None:
    for name in group.attrs:
        if name.startswith(ATTRIBUTES):
            entries = np.atleast_1d(np.asarray(group.attrs[name], object))
            contents.texts[path, name] = [
                entry.decode() if isinstance(entry, bytes) else str(entry) for entry in entries
            ]
