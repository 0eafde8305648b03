"""Portable layers, and files of them, as the real runtimes run them."""

from dataclasses import replace

import numpy as np

from gatescope.edits.keys import checked_edits
from gatescope.edits.resolve import resolve
from gatescope.edits.settings import Settings
from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.integer_draft import IntegerDraft
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.parse import parse
from gatescope.formats.tflite.write_portable import write_direction
from gatescope.graph.structure import Operand
from gatescope.host.litert_interpreters import open_interpreter
from gatescope.layers import Activation, Function, Tensor
from gatescope.layers.activation import IDENTITY, RELU
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.quantize.calibration import Calibration, CalibrationData

HARD_SIGMOID = Activation(Function.HARD_SIGMOID, 0.2, 0.5)


def with_cells(layer, **changes):
    return replace(layer, cells=tuple(replace(cell, **changes) for cell in layer.cells))


def with_activations(layer, gates=None, candidate=None):
    def changed(cell):
        chosen = {name: gates if name.endswith("_gate") else candidate for name in cell.gates}
        new = {n: replace(g, activation=chosen[n] or g.activation) for n, g in cell.gates.items()}
        return replace(cell, gates=new, cell_activation=candidate or cell.cell_activation)

    return replace(layer, cells=tuple(map(changed, layer.cells)))


def _tied_forget(layer):
    gates = {name: gate for name, gate in layer.cells[0].gates.items() if name != "forget_gate"}
    return with_cells(layer, gates=gates)


def float_cases(inputs=3, units=11, seed=0):
    """By name: a float layer of every kind, option and activation, and its edits."""

    def built(kind="lstm", **options):
        return build_layer(kind, inputs, units, seed=seed, **options)

    everything = built(cifg=True, peephole=True, projection=5, layer_norm=True)
    return {
        "lstm": (built(), {}),
        "lstm-both-ways": (built(bidirectional=True), {"cell_exponent": -11}),
        "lstm-cifg": (built(cifg=True), {"cell_exponent": -16}),
        "lstm-tied-forget": (_tied_forget(built()), {}),
        "lstm-peephole": (built(peephole=True), {"cell_clip": 0.5}),
        "lstm-projection": (built(projection=5), {"projection_clip": 0.25}),
        "lstm-layer-norm": (built(layer_norm=True), {}),
        "lstm-everything": (everything, {"second_products": True, "cell_clip": 0.75}),
        "lstm-sum-clip": (with_cells(built(), sum_clip=1.0), {}),
        "lstm-hard": (with_activations(built(), HARD_SIGMOID), {}),
        "lstm-relu": (with_activations(built(), candidate=RELU), {}),
        "lstm-odd-scales": (built(), {"input_scale": 1.3e-4, "hidden_scale": 2.9e-5}),
        "gru": (built("gru"), {}),
        "gru-before": (built("gru", reset_after=False), {}),
        "gru-second": (built("gru"), {"second_products": True}),
        "gru-backward": (with_cells(built("gru"), reverse=True), {}),
        "gru-hard-relu": (with_activations(built("gru"), HARD_SIGMOID, RELU), {}),
        "gru-odd-scales": (built("gru"), {"output_scale": 3.7e-5}),
        "rnn": (built("rnn"), {}),
        "rnn-relu": (with_activations(built("rnn"), candidate=RELU), {}),
        "rnn-linear": (with_activations(built("rnn"), candidate=IDENTITY), {}),
    }


def resolved_portable(layer, x, edits=None, source=None):
    """The layer calibrated on x, [batch, time, features]. The edits lack the "layer0." prefix."""
    calibration = Calibration(lambda: CalibrationData([Feed(Tensor(x))], True), source)
    named = checked_edits({f"layer0.{k}": v for k, v in (edits or {}).items()}, [layer])
    return resolve(layer, Settings(precision="portable", edits=named), calibration)


def portable_file(layer, rows, steps, masked=False, stateful=False, sequence=True):
    """Takes x, any mask and any states. Gives each direction's sequence, output and cell."""
    draft, subgraphs, formats = IntegerDraft(), [], layer.cells[0].formats

    def port(name, format, *shape):
        inputs.append(draft.add(Operand.holding(format, name, (rows, *shape))))
        return draft.reshaped(inputs[-1], (1, rows, *(1, *shape)[-2:]))

    inputs, outputs, mask = [], [], None
    x = port("x", formats.input, steps, layer.inputs)
    if masked:
        inputs.append(draft.add(Operand("mask", "BOOL", (rows, steps))))
        mask = draft.reshaped(inputs[-1], (1, rows, steps, 1))
    for k, cell in enumerate(layer.cells):
        h = port(f"h{k}", cell.formats.state, cell.outputs) if stateful else None
        c = None
        if stateful and cell.kind == "lstm":
            c = port(f"c{k}", cell.formats.cell, cell.units)
        written = write_direction(draft, subgraphs, layer, k, x, h, c, mask, sequence=sequence)
        if sequence:
            outputs.append(draft.reshaped(written.sequence, (rows, steps, cell.outputs)))
        outputs += [draft.reshaped(t, (rows, draft.shape(t)[3])) for t in written[1:] if t]
    return pack(TfliteFile((draft.finish(inputs, outputs), *subgraphs)))


def run_file(content, inputs, runtime="litert"):
    file = parse(content)
    interpreter = open_interpreter(content, file.subgraphs, runtime)
    interpreter.prepare({})
    for tensor, value in zip(file.main.inputs, inputs, strict=True):
        interpreter.write(tensor, np.ascontiguousarray(value))
    interpreter.invoke()
    return [interpreter.read(tensor) for tensor in file.main.outputs]


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(0, 1, shape).astype(np.float32)
