"""Layers in the real LiteRT and TFLite Micro, in this process."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from gatescope.formats.tflite.operands import BASIC_OPERANDS, FORMS
from gatescope.formats.tflite.parse import parse
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.host.litert_interpreters import installed, open_interpreter

needs_tflm = pytest.mark.skipif(not installed("tflm"), reason="tflite-micro is not installed")


@dataclass(frozen=True)
class Result:
    output: np.ndarray  # [batch, time, outputs]
    state: np.ndarray  # [batch, outputs] after the last step, the directions side by side
    cell: np.ndarray | None  # [batch, units], likewise


def as_operator(layer, operator="UNIDIRECTIONAL_SEQUENCE_LSTM", **origin):
    """The layer as LiteRT's fused operator; `origin` may set `time_major` and the like."""
    facts = {"format": "tflite", "runtime": "litert", "single_step": FORMS[operator].single_step}
    return replace(layer, origin=replace(layer.origin, operator=operator, **facts | origin))


def run_layer(layer, x, runtime="litert", aux=None, state=None):
    """Write the layer as its origin describes, and run it on x, [batch, time, features]."""
    return run_bytes(write_layer(layer, *x.shape[:2]), x, runtime, aux, state)


def run_bytes(content, x, runtime="litert", aux=None, state=None):
    """Run a one-layer file, whatever its layout. x has the file's dtype.

    `state` (LiteRT only) lists initial arrays: each direction's output, then its cell.
    """
    file = parse(content)
    main = file.main
    operators = [operator for operator in main.operators if operator.name in FORMS]
    states = [pair for operator in operators for pair in _state_tensors(operator)]
    single_step = FORMS[operators[0].name].single_step
    time_major = single_step or operators[0].option("timeMajor")
    given = [part.swapaxes(0, 1) if time_major else part for part in (x, aux) if part is not None]

    interpreter = open_interpreter(content, file.subgraphs, runtime)
    interpreter.prepare({tensor: main.operands[tensor].shape for tensor in main.inputs})
    if state is None and x.dtype == np.uint8:  # LiteRT clears a uint8 state to code 0, not to zero
        state = [np.full(main.operands[states[0][0]].shape, 128, np.uint8)]
    variables = [tensor for pair in states for tensor in pair]
    for tensor, value in zip(variables, state or (), strict=False):
        interpreter.write(tensor, value)

    def joined(tensors):
        return np.concatenate([interpreter.read(tensor) for tensor in tensors], axis=-1)

    def call(values):
        for tensor, value in zip(main.inputs, values, strict=True):
            interpreter.write(tensor, np.ascontiguousarray(value))
        interpreter.invoke()
        return joined(main.outputs)

    y = np.stack([call(step) for step in zip(*given, strict=True)]) if single_step else call(given)
    cell = joined([pair[1] for pair in states]) if len(states[0]) == 2 else None
    return Result(y.swapaxes(0, 1) if time_major else y, joined([pair[0] for pair in states]), cell)


def _state_tensors(operator):
    if operator.name == "LSTM" and len(operator.inputs) == BASIC_OPERANDS:
        return [(operator.inputs[1], operator.inputs[4])]
    return [
        tuple(operator.inputs[at] for at in (direction.state, direction.cell) if at is not None)
        for direction in FORMS[operator.name].directions
    ]
