"""Tells apart files that arrive together, as when they are dropped on the window."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gatescope import data, loading
from gatescope.api.workspace_file import is_workspace
from gatescope.data.foreign import OTHER_SUFFIXES
from gatescope.errors import DataError
from gatescope_app.views.lessons.lesson import is_lesson

_SCALER = re.compile(r"scaler|mean.?(and.?)?(std|var|scale)|norm(ali[sz]ation)?.?stats", re.I)
_VOCABULARY = re.compile(r"vocab|tokeni[sz]er|word.?index", re.I)
_SIDE_SUFFIXES = (".json", ".txt", ".csv", ".tsv", ".npz", ".pkl", ".pickle", ".joblib")


@dataclass(frozen=True)
class Files:
    model: Path | None = None  # or a workspace
    reference: Path | None = None
    data: Path | None = None
    labels: Path | None = None
    targets: Path | None = None
    scaler: Path | None = None
    vocabulary: Path | None = None


def sort_files(paths: Sequence[Path]) -> Files:
    """Of two models, the quantized one is the smaller. Other roles go by the name."""
    if any(map(is_lesson, paths)):
        raise DataError("A lesson names its own files, so open it alone.")
    scaler, vocabulary = _named(paths, _SCALER), _named(paths, _VOCABULARY)
    rest = [path for path in paths if path not in (scaler, vocabulary)]
    inputs = [path for path in rest if _is_data(path)]
    models = sorted((path for path in rest if path not in inputs), key=_size)
    labels = [path for path in inputs if _answer_words(path)]
    if len(inputs) > 1 and labels == inputs:  # "labelled.csv" beside "labelled_labels.csv"
        labels = [max(inputs, key=_answer_words)]
    inputs = [path for path in inputs if path not in labels]
    if labels and not inputs and models:
        inputs, labels = labels, []
    if len(models) > 2 or len(inputs) > 1 or len(labels) > 1:
        raise DataError(
            "Open one model, one input, and at most a reference model, a file of labels "
            "or targets, a scaler and a vocabulary. "
            "For several input files, open the folder that holds them."
        )
    if len(paths) > 1 and any(map(is_workspace, paths)):
        raise DataError("A workspace names its own files, so open it alone.")
    targets = [path for path in labels if "label" not in path.stem.lower()]
    roles = models, models[1:], inputs, [] if targets else labels, targets
    chosen = (next(iter(found), None) for found in roles)
    return replace(Files(*chosen), scaler=scaler, vocabulary=vocabulary)


def _named(paths: Sequence[Path], words: re.Pattern[str]) -> Path | None:
    possible = (p for p in paths if p.suffix.lower() in _SIDE_SUFFIXES and not _answer_words(p))
    return next((path for path in possible if words.search(path.stem)), None)


def _answer_words(path: Path) -> int:
    return sum(map(path.stem.lower().count, ("label", "target")))


def _is_data(path: Path) -> bool:
    suffix = path.suffix.lower()
    is_named = suffix in data.SUFFIXES or suffix in OTHER_SUFFIXES
    return path.is_dir() or (is_named and suffix not in loading.SUFFIXES)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
