"""Gatescope: an oscilloscope for recurrent neural network layers.

The names here are the public API; the modules below this package may change.
"""

from gatescope.api.runner import Runner, prepare
from gatescope.errors import (
    DataError,
    EditError,
    GatescopeError,
    HostError,
    ModelError,
    UnsupportedError,
)
from gatescope.graph.model import Model
from gatescope.layers import Layer, Saturation
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Trace
from gatescope.loading import load

__all__ = [
    "DataError",
    "EditError",
    "GatescopeError",
    "HostError",
    "Layer",
    "Model",
    "ModelError",
    "Runner",
    "Saturation",
    "Trace",
    "UnsupportedError",
    "build_layer",
    "load",
    "prepare",
]
