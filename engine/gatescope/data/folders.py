"""A folder of files as one data set. The names of its sub-folders are labels."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from gatescope.data.limits import MAX_FILES, check_size
from gatescope.data.options import ImportOptions
from gatescope.data.readers import SUFFIXES, read_file, reading
from gatescope.data.source import RawInput
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.util.text import counted

_NOT_DATA = re.compile(r"readme|licen[cs]e|(.*[_-])?labels", re.IGNORECASE)


def data_files(folder: Path) -> tuple[list[Path], int]:
    """The files of the folder's commonest kind, 2 before 10, and how many others there are."""
    entries = list(islice(folder.rglob("*"), MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise DataError(f"the folder holds more than the limit of {MAX_FILES:,} files")
    visible = [
        path
        for path in sorted(entries, key=_natural_order)
        if path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    kinds = {
        path: SUFFIXES[path.suffix.lower()]
        for path in visible
        if path.suffix.lower() in SUFFIXES and not _NOT_DATA.fullmatch(path.stem)
    }
    if not kinds:
        raise DataError(f"the folder holds no data files ({', '.join(SUFFIXES)})")
    ((commonest, count),) = Counter(kinds.values()).most_common(1)
    return [path for path, kind in kinds.items() if kind == commonest], len(visible) - count


def _natural_order(path: Path) -> list[list[str | int]]:
    return [
        [int(run) if k % 2 else run for k, run in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.parts
    ]


def read_folder(folder: Path, model: Model, options: ImportOptions) -> RawInput:
    paths, others = data_files(folder)
    names = [path.relative_to(folder) for path in paths]
    by_folder = all(len(name.parts) > 1 for name in names) and len({n.parent for n in names}) > 1
    whole = RawInput([], [f"Read {counted(len(paths), 'file')} in order of name."])
    if others:
        whole.notes.append(f"Skipped {counted(others, 'file')} of another kind.")
    size = 0
    for path, name in zip(paths, names, strict=True):
        with reading(name):
            part = read_file(path, model, options)
        size += sum(block.values.size for block in part.blocks)
        check_size([size])
        for block in part.blocks:
            own = block.labels is not None or not by_folder
            classes = np.full(len(block.values), name.parent.name)
            whole.blocks.append(block if own else block.labelled(classes))
        whole.files += [name.as_posix()] * part.sequences
        whole.notes += [note for note in part.notes if note not in whole.notes[:20]]
        whole.divided |= part.divided
    if by_folder:
        whole.notes.insert(1, "The names of the sub-folders are the labels.")
    del whole.notes[20:]
    return whole
