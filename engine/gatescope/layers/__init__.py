"""Immutable descriptions of LSTM, GRU and RNN layers."""

from gatescope.layers.activation import Activation, Function
from gatescope.layers.cell import Cell, Gate, IntegerFormats, State
from gatescope.layers.layer import (
    INTEGER_PRECISIONS,
    RUNTIME_NAMES,
    Layer,
    Origin,
    OutputMap,
    Precision,
    Runtime,
)
from gatescope.layers.plan import Plan, Record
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
    "RUNTIME_NAMES",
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
