"""Input data: files, generated signals, and fitting both to a model's inputs."""

from gatescope.data.dataset import Dataset
from gatescope.data.drawn import DrawnInput
from gatescope.data.fitting import fit
from gatescope.data.generated import default_data, generate
from gatescope.data.loading import load_data
from gatescope.data.options import SIGNAL_SHAPES, ImportOptions, Signal
from gatescope.data.previews import ImportPreview, preview
from gatescope.data.readers import SUFFIXES
from gatescope.data.text import TypedText

__all__ = [
    "SIGNAL_SHAPES",
    "SUFFIXES",
    "Dataset",
    "DrawnInput",
    "ImportOptions",
    "ImportPreview",
    "Signal",
    "TypedText",
    "default_data",
    "fit",
    "generate",
    "load_data",
    "preview",
]
