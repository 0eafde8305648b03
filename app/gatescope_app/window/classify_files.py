"""Tells apart files that arrive together, as when they are dropped on the window."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gatescope import data, loading
from gatescope.api.workspace_file import is_workspace
from gatescope.data.foreign import OTHER_SUFFIXES
from gatescope.errors import DataError
from gatescope_app.views.lessons.lesson import is_lesson


@dataclass(frozen=True)
class Files:
    model: Path | None = None  # or a workspace
    reference: Path | None = None
    data: Path | None = None
    labels: Path | None = None
    targets: Path | None = None


def sort_files(paths: Sequence[Path]) -> Files:
    """Of two models, the quantized one is the smaller. Labels and targets say so by name."""
    if any(map(is_lesson, paths)):
        raise DataError("A lesson names its own files, so open it alone.")
    inputs = [path for path in paths if _is_data(path)]
    models = sorted((path for path in paths if path not in inputs), key=_size)
    labels = [path for path in inputs if _answer_words(path)]
    if len(inputs) > 1 and labels == inputs:  # "labelled.csv" beside "labelled_labels.csv"
        labels = [max(inputs, key=_answer_words)]
    inputs = [path for path in inputs if path not in labels]
    if labels and not inputs and models:
        inputs, labels = labels, []
    if len(models) > 2 or len(inputs) > 1 or len(labels) > 1:
        raise DataError(
            "Open one model, one input, and at most a reference model and a file of labels "
            "or targets. "
            "For several input files, open the folder that holds them."
        )
    if len(paths) > 1 and any(map(is_workspace, paths)):
        raise DataError("A workspace names its own files, so open it alone.")
    targets = [path for path in labels if "label" not in path.stem.lower()]
    roles = models, models[1:], inputs, [] if targets else labels, targets
    return Files(*(next(iter(found), None) for found in roles))


def _answer_words(path: Path) -> int:
    return sum(map(path.stem.lower().count, ("label", "target")))


def _is_data(path: Path) -> bool:
    suffix = path.suffix.lower()
    is_named = suffix in data.SUFFIXES or suffix in OTHER_SUFFIXES
    return path.is_dir() or (is_named and suffix not in loading.SUFFIXES)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
