import warnings

import numpy as np
import pytest

import gatescope
from gatescope.layers.metrics import measure
from gatescope.util.files import bundled
from tests.support.layers import noise

X = noise(2, 20, 4)


@pytest.fixture(scope="module")
def int8_layer():
    return gatescope.prepare(gatescope.build_layer(), None, "int8", calibration=X).layer


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
@pytest.mark.parametrize(
    "settings", [{}, {"precision": "float32"}, {"edits": {"input_scale": 0.04}}], ids=str
)
def test_integers_are_the_files_codes_under_any_settings(int8_layer, settings, dtype):
    shipped = gatescope.prepare(int8_layer).run(X)
    trace = gatescope.prepare(int8_layer, **settings).run(shipped["input"].astype(dtype))
    assert measure(shipped.real("output"), trace.real("output")).sqnr_db > 25


def test_wrong_arguments_are_named(int8_layer):
    runner = gatescope.prepare(int8_layer)
    for mistake, complaint in (
        (lambda: runner.run(np.full(X.shape, 200)), "codes from -128 to 127"),
        (lambda: runner.run(X, out=X), "earlier trace"),
        (lambda: gatescope.prepare([int8_layer]), "takes a layer"),
        (lambda: gatescope.prepare(int8_layer, edits=["cifg=true"]), "names to values"),
    ):
        with pytest.raises(gatescope.GatescopeError, match=complaint):
            mistake()


def test_a_step_warns_if_it_is_all_that_calibration_sees():
    layer = gatescope.build_layer()
    with pytest.warns(UserWarning, match="one step.*calibration="):
        gatescope.prepare(layer, precision="int8").step(X[:, 0])
    already_run = gatescope.prepare(layer, precision="int8")
    first = already_run.run(X)["output"][:, :1]
    with warnings.catch_warnings(action="error"):
        gatescope.prepare(layer).step(X[:, 0])
        for runner in (already_run, gatescope.prepare(layer, precision="int8", calibration=X)):
            np.testing.assert_array_equal(runner.step(X[:, 0])["output"], first)


def test_what_a_notebook_prints_is_a_few_lines():
    model = gatescope.load(bundled("sample_models") / "motions_lstm_int8.tflite")
    runner = gatescope.prepare(model.layers[0], "tflm")
    for value in (model, model.layers[0], runner, runner.run(noise(1, 5, model.layers[0].inputs))):
        assert "LSTM" in repr(value)
        assert len(repr(value)) < 300
    assert "int8" in repr(gatescope.prepare(gatescope.build_layer(), precision="int8"))
