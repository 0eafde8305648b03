"""A folder of files as one data set. The names of its sub-folders are labels."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from gatescope.data.fitting import reading
from gatescope.data.foreign import RAW_SUFFIXES, refuse_foreign
from gatescope.data.known_models import rate_of
from gatescope.data.limits import MAX_FILES, check_size
from gatescope.data.options import ImportOptions
from gatescope.data.readers import SUFFIXES, FileReader
from gatescope.data.source import RawInput
from gatescope.errors import DataError
from gatescope.util.text import counted, natural_order

_NOT_DATA = re.compile(r"readme|licen[cs]e|vocab(ulary)?|(.*[_-])?labels", re.IGNORECASE)
_MOST_NOTES = 20


def data_files(folder: Path, options: ImportOptions) -> tuple[list[Path], int]:
    """The files of the folder's commonest kind, 2 before 10, and how many others there are."""
    entries = list(islice(_entries(folder), MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise DataError(f"the folder holds more than the limit of {MAX_FILES:,} files")
    visible = [
        path
        for path in sorted(entries, key=lambda entry: list(map(natural_order, entry.parts)))
        if path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    known = SUFFIXES if options.raw_dtype == "none" else dict.fromkeys(RAW_SUFFIXES, "raw")
    kinds = {
        path: known[path.suffix.lower()]
        for path in visible
        if path.suffix.lower() in known and not _NOT_DATA.fullmatch(path.stem)
    }
    if not kinds:
        for path in visible[:1]:
            with reading(path.relative_to(folder)):
                refuse_foreign(path)
        raise DataError(
            f"the folder holds no data files ({', '.join(known)}); bare values need --raw-dtype"
        )
    ((commonest, count),) = Counter(kinds.values()).most_common(1)
    return [path for path, kind in kinds.items() if kind == commonest], len(visible) - count


def _entries(folder: Path) -> Iterator[Path]:
    """Everything below the folder. Links are followed, except those that lead back up."""
    for place, folders, files in os.walk(folder, followlinks=True):
        here = Path(place)
        yield from (here / name for name in (*folders, *files))
        if any((here / name).is_symlink() for name in folders):
            above = [
                path.resolve() for path in (here, *here.parents) if path.is_relative_to(folder)
            ]
            targets = {name: (here / name).resolve() for name in folders}
            folders[:] = [
                n for n in folders if not any(a.is_relative_to(targets[n]) for a in above)
            ]


def at_one_rate(paths: Sequence[Path], reader: FileReader) -> tuple[FileReader, list[str]]:
    """A model has one front end, so recordings of several rates all get the commonest."""
    is_audio = SUFFIXES.get(paths[0].suffix.lower()) == "audio"
    if not is_audio or reader.options.sample_rate or rate_of(reader.model):
        return reader, []
    from gatescope.data.audio import sample_rate

    rates = Counter(filter(None, map(sample_rate, paths)))
    if len(rates) < 2:
        return reader, []
    rate = max(sorted(rates), key=rates.__getitem__)
    note = (
        f"The files differ in their sample rate, and were brought to the commonest, {rate:,} Hz; "
        "give the model's rate with --sample-rate."
    )
    return replace(reader, options=replace(reader.options, sample_rate=rate)), [note]


def read_folder(folder: Path, reader: FileReader) -> RawInput:
    paths, others = data_files(folder, reader.options)
    names = [path.relative_to(folder) for path in paths]
    by_folder = all(len(name.parts) > 1 for name in names) and len({n.parent for n in names}) > 1
    whole = RawInput([], [f"Read {counted(len(paths), 'file')} in order of name."])
    if others:
        whole.notes.append(f"Skipped {counted(others, 'file')} of another kind.")
    reader, on_rates = at_one_rate(paths, reader)
    whole.notes += on_rates
    size, remarks = 0, Counter[str]()
    for path, name in zip(paths, names, strict=True):
        with reading(name):
            part = reader.read(path, in_folder=True)
        size += sum(block.values.size for block in part.blocks)
        check_size([size])
        for block in part.blocks:
            own = block.answers is not None or not by_folder
            classes = np.full(len(block.values), name.parent.name)
            whole.blocks.append(block if own else block.labelled(classes))
        whole.files += [name.as_posix()] * part.sequences
        remarks.update(dict.fromkeys(part.notes, 1))
        whole.divided |= part.divided
        if path is paths[0]:
            whole.axes, whole.front_end = part.axes, part.front_end
            whole.is_text, whole.is_table, whole.padding = part.is_text, part.is_table, part.padding
        if part.axes.step_seconds != whole.axes.step_seconds:
            whole.axes = replace(whole.axes, step_seconds=None)
    if by_folder:
        whole.notes.insert(1, "The names of the sub-folders are the labels.")
    for note, count in islice(remarks.items(), _MOST_NOTES - len(whole.notes)):
        is_general = count == len(paths)
        whole.notes.append(note if is_general else f"In {count:,} of {len(paths):,} files: {note}")
    return whole
