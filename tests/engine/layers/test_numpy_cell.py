"""The NumPy cell against the float kernels, and the activations against their twin."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.layers import Activation, Function, Layer, Quantization, Tensor, signals_of
from gatescope.layers.build import build_layer
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.runtimes import floating
from tests.support.integer_layers import COMBINATIONS, combination_id
from tests.support.twin import activate


def lstm(projection=False, **options):
    return build_layer("lstm", 3, 6, projection=4 if projection else None, **options).cells[0]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def with_gates(cell, **fields):
    return replace(cell, gates={name: replace(gate, **fields) for name, gate in cell.gates.items()})


FULL = lstm(peephole=True, projection=True, layer_norm=True)
CELLS = {combination_id(options): lstm(**options) for options in COMBINATIONS} | {
    "tied forget gate": replace(
        FULL, gates={name: gate for name, gate in FULL.gates.items() if name != "forget_gate"}
    ),
    "aux": with_gates(FULL, aux_weights=Tensor(noise(6, 2))),
    "gru": build_layer("gru", 3, 6).cells[0],
    "gru, reset before": build_layer("gru", 3, 6, reset_after=False).cells[0],
    "rnn": build_layer("rnn", 3, 6).cells[0],
}


def treated(cell):
    """With every clip, a format for every signal, and one forced unit."""
    names = [*signals_of(cell.kind), *(f"{gate}_raw_sum" for gate in cell.gates)]
    return replace(
        cell,
        cell_clip=0.4,
        projection_clip=0.2,
        sum_clip=1.1,
        simulated={name: Quantization(0.0071 + k / 997, 5) for k, name in enumerate(names)},
        forced={next(iter(cell.gates)): np.float32([0.3, *[np.nan] * 5])},
    )


@pytest.mark.parametrize("change", [replace, treated], ids=["plain", "treated"])
@pytest.mark.parametrize("name", CELLS)
def test_steps_equal_the_kernel(name, change):
    cell = change(CELLS[name])
    x = noise(2, 5, cell.inputs + cell.aux_inputs)
    record = floating.plan(Layer(0, "", (cell,)), cell).run(x, None, 2)
    h, c = np.zeros((2, cell.outputs)), np.zeros((2, cell.units))
    for t in range(5):
        main, aux = np.split(x[:, t], [cell.inputs], axis=1)
        given = {"input": main, "aux": aux, "previous_output": h, "previous_cell": c}
        values = NumpyCell(cell).step(given)
        for signal, tensor in record.signals.items():
            np.testing.assert_allclose(values[signal], tensor.data[:, t], 0, 1e-5, err_msg=signal)
        h, c = values["output"], values.get("cell", c)


def test_a_given_signal_stands_in_for_the_computed_one():
    given = {"input": noise(2, 3), "previous_output": noise(2, 4), "previous_cell": noise(2, 6)}
    values = NumpyCell(FULL).step(given | {"forget_gate": np.full((2, 6), 0.5)})
    np.testing.assert_array_equal(values["cell.kept"], given["previous_cell"] / 2)
    for gate in FULL.gates:
        np.testing.assert_array_equal(
            NumpyCell(FULL).raw_sum(gate, values), values[f"{gate}_raw_sum"]
        )


@pytest.mark.parametrize("function", Function, ids=lambda function: function.name)
def test_activations_and_their_derivatives(function):
    activation, x = Activation(function, 0.25, 0.75), np.arange(-9.013, 9, 0.1)  # misses corners
    np.testing.assert_allclose(activation(x), activate(activation, x), atol=1e-12)
    slope = (activation(x + 1e-6) - activation(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(activation.derivative(x), slope, atol=1e-8)
    extreme = np.float32([-1e30, 0, 1e30])
    for result in activation(extreme), activation.derivative(extreme):
        assert result.dtype == np.float32
        assert np.isfinite(result).all()
