"""Immutable descriptions of LSTM, GRU and RNN layers."""

from gatescope.layers.activation import Activation, Function
from gatescope.layers.cell import Cell, Gate, IntegerFormats, State
from gatescope.layers.layer import (
    INTEGER_PRECISIONS,
    Layer,
    Origin,
    OutputMap,
    Precision,
)
from gatescope.layers.plan import Plan, Record
from gatescope.layers.runtime import RUNTIME_NAMES, RUNTIMES, TARGETS, Runtime
from gatescope.layers.signals import GATES, Kind, Saturation, raw_sum_of, signals_of, sum_of
from gatescope.layers.tensor import (
    AnyQuantization,
    Array,
    Quantization,
    Tensor,
    VaryingQuantization,
)

__all__ = [
    "GATES",
    "INTEGER_PRECISIONS",
    "RUNTIMES",
    "RUNTIME_NAMES",
    "TARGETS",
    "Activation",
    "AnyQuantization",
    "Array",
    "Cell",
    "Function",
    "Gate",
    "IntegerFormats",
    "Kind",
    "Layer",
    "Origin",
    "OutputMap",
    "Plan",
    "Precision",
    "Quantization",
    "Record",
    "Runtime",
    "Saturation",
    "State",
    "Tensor",
    "VaryingQuantization",
    "raw_sum_of",
    "signals_of",
    "sum_of",
]
