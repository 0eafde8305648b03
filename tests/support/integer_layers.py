"""Seeded integer LSTM layers, from well scaled to badly saturated."""

from dataclasses import replace
from itertools import product

import numpy as np

from gatescope.layers import (
    GATES,
    Cell,
    Gate,
    IntegerFormats,
    Layer,
    Origin,
    Quantization,
    Tensor,
    VaryingQuantization,
)
from gatescope.layers.activation import SIGMOID, TANH
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.litert import run_layer

OPTIONS = ("cifg", "peephole", "projection", "layer_norm")
COMBINATIONS = [
    dict(zip(OPTIONS, on, strict=True)) for on in product((False, True), repeat=len(OPTIONS))
]
SEQUENCE = Origin("tflite", "UNIDIRECTIONAL_SEQUENCE_LSTM", "litert", intermediates=5)
ONE_STEP = replace(SEQUENCE, operator="LSTM", single_step=True)
LAYOUTS = (SEQUENCE, replace(SEQUENCE, time_major=True), ONE_STEP)


def combination_id(options):
    return "-".join(name for name, on in options.items() if on) or "plain"


def integer_layer(
    seed,
    *,
    cifg=False,
    peephole=False,
    projection=False,
    layer_norm=False,
    extreme=False,
    precision="int8",
    origin=SEQUENCE,
    inputs=None,
    units=None,
):
    """With `extreme`, scales, biases and zero points make most stages clamp or wrap somewhere."""
    rng = np.random.default_rng(seed)
    inputs, units = inputs or int(rng.integers(1, 24)), units or int(rng.integers(2, 44))
    outputs = int(rng.integers(1, units + 1)) if projection else units
    wide = precision == "int16x8"

    def near(value):
        return value * 2 ** rng.uniform(*((-3, 7) if extreme else (-1, 1)))

    def codes(scale, bits, *shape, bound=None):
        quantization = Quantization(scale, bits=bits)
        bound = min(int(bound or quantization.limits[1]), quantization.limits[1])
        data = rng.integers(-bound - extreme, bound, shape, endpoint=True)
        return Tensor(data.astype(quantization.dtype), quantization)

    def vector(peak):
        if wide:
            return Quantization(peak / 32767, bits=16)
        return Quantization(
            peak / 127, rng.integers(-128, 128) if extreme else rng.integers(-20, 20)
        )

    def bias(scale, count):
        bound = 2 ** rng.integers(8, 32) if extreme else 1 / scale
        return codes(scale, 64 if wide else 32, count, bound=bound)

    x, state = vector(near(2)), vector(1 / near(1))
    hidden = vector(1 / near(1)) if projection or extreme else state

    def gate(name):
        weights = codes(near(inputs**-0.5) / 127, 8, units, inputs)
        gain = codes(near(1.5) / 32767, 16, units) if layer_norm else None
        bias_scale = (
            gain.quantization.scale / 1024 if gain else weights.quantization.scale * x.scale
        )
        has_peephole = peephole and name != "candidate"
        return Gate(
            weights,
            codes(near(outputs**-0.5) / 127, 8, units, outputs),
            bias(bias_scale, units),
            TANH if name == "candidate" else SIGMOID,
            codes(near(0.5) / 32767, 16, units) if has_peephole else None,
            gain,
        )

    sums = {name: Quantization(64 / near(8) / 32767, bits=16) for name in GATES["lstm"]}
    cell_format = Quantization(2.0 ** rng.integers(-15 if extreme else -12, -8), bits=16)
    cell = Cell(
        "lstm",
        {name: gate(name) for name in GATES["lstm"][cifg:]},
        cell_clip=float(rng.choice([0, 0.6, 10])),
        formats=IntegerFormats(x, state, state, cell_format, hidden, sums if layer_norm else {}),
    )
    if projection:
        weights = codes(near(units**-0.5) / 127, 8, outputs, units)
        offsets = bias(weights.quantization.scale * hidden.scale * 8, outputs)
        offsets = Tensor(offsets.data, Quantization(offsets.quantization.scale / 8, bits=32))
        clip = float(rng.choice([0, 0.3, 5]))
        cell = replace(cell, projection=weights, projection_bias=offsets, projection_clip=clip)
    return Layer(0, f"seed {seed}", (cell,), precision, origin)


def uint8_layer(seed):
    rng = np.random.default_rng(seed)
    inputs, units = rng.integers(1, 40, 2)
    weights = Quantization(2 ** rng.uniform(-10, -4), rng.integers(90, 170), signed=False)
    vector = Quantization(1 / 128, 128, signed=False)
    biases = Quantization(weights.scale / 128, bits=32)

    def gate(name):
        w, r = (rng.integers(0, 256, (units, width), np.uint8) for width in (inputs, units))
        bias = Tensor(rng.integers(-20000, 20000, units, np.int32), biases)
        activation = TANH if name == "candidate" else SIGMOID
        return Gate(Tensor(w, weights), Tensor(r, weights), bias, activation)

    formats = IntegerFormats(vector, vector, vector, Quantization(2.0**-11, bits=16))
    cell = Cell("lstm", {name: gate(name) for name in GATES["lstm"]}, formats=formats)
    return Layer(0, f"seed {seed}", (cell,), "uint8", replace(ONE_STEP, intermediates=0))


def random_codes(layer, batch=3, steps=7, seed=0):
    quantization = layer.cells[0].formats.input
    shape = (batch, steps, layer.inputs)
    rng = np.random.default_rng(seed)
    return rng.integers(*quantization.limits, shape, quantization.dtype, endpoint=True)


def with_cell(layer, **changes):
    return replace(layer, cells=(replace(layer.cells[0], **changes),))


def with_formats(layer, **changes):
    return with_cell(layer, formats=replace(layer.cells[0].formats, **changes))


def with_gates(layer, change):
    """`change` maps a gate's name and the gate to the fields to replace."""
    gates = layer.cells[0].gates.items()
    return with_cell(layer, gates={name: replace(g, **change(name, g)) for name, g in gates})


def with_coarse_peepholes(layer):
    """Any peepholes get weights whose products often lie on a tie."""
    coarse = Tensor(np.arange(layer.units, dtype=np.int16) % 5 - 2, Quantization(0.125, bits=16))
    return with_gates(layer, lambda name, gate: {"peephole": gate.peephole and coarse})


def with_activation(layer, activation):
    def change(name, gate):
        return {"activation": activation} if name == "candidate" else {}

    return with_cell(with_gates(layer, change), cell_activation=activation)


def feed_of(layer, x, state=None):
    return Feed(Tensor(x, layer.cells[0].formats.input), state)


def traced(layer, x, runtime="litert", state=None):
    return LayerRunner(layer, runtime).trace(feed_of(layer, x, state))


def with_matrices(layer, change):
    """`change` maps each input and recurrent matrix to its new quantization."""

    def matrices(name, gate):
        tensors = {role: getattr(gate, role) for role in ("input_weights", "recurrent_weights")}
        return {role: Tensor(old.data, change(old)) for role, old in tensors.items()}

    return with_gates(layer, matrices)


def per_channel(tensor):
    scales = np.full((len(tensor.data), 1), tensor.quantization.scale, np.float32)
    return VaryingQuantization(scales, np.zeros(scales.shape, np.int32))


def off_centre(tensor):
    return replace(tensor.quantization, zero_point=9)


def with_cell_exponent(layer, exponent):
    return with_formats(layer, cell=Quantization(2.0**exponent, bits=16))


def matches_real(layer, runtime="litert", x=None):
    """Asserts that outputs and last cell equal the real runtime's, and returns the trace."""
    x = random_codes(layer) if x is None else x
    trace, real = traced(layer, x, runtime), run_layer(layer, x, runtime)
    np.testing.assert_array_equal(trace["output"], real.output, layer.name, strict=True)
    np.testing.assert_array_equal(trace["cell"][:, -1], real.cell, layer.name, strict=True)
    return trace
