"""Gatescope: an oscilloscope for recurrent neural network layers.

The names here are the public API; the modules below this package may change.
"""

from typing import TYPE_CHECKING

from gatescope.api.runner import Runner, prepare
from gatescope.errors import (
    DataError,
    EditError,
    GatescopeError,
    HostError,
    ModelError,
    UnsupportedError,
    WriteError,
)
from gatescope.graph.model import Model
from gatescope.layers import Layer, Saturation
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Trace
from gatescope.loading import load

if TYPE_CHECKING:
    from gatescope.api.session import Session
else:

    def __getattr__(name: str) -> type:
        # On demand, because every child process imports this package, and none needs a session.
        if name != "Session":
            raise AttributeError(f"module 'gatescope' has no attribute '{name}'")
        from gatescope.api.session import Session

        return Session

    def __dir__() -> list[str]:
        return [*globals(), "Session"]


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
    "Session",
    "Trace",
    "UnsupportedError",
    "WriteError",
    "build_layer",
    "load",
    "prepare",
]
