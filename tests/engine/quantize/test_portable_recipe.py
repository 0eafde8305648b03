"""Resolving to the portable precision, and what the jobs make of such a layer."""

from pathlib import Path

import numpy as np
import pytest

import gatescope
from gatescope.errors import EditError, UnsupportedError
from gatescope.layers import RUNTIME_NAMES, Activation, Function, Tensor
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.litert import needs_tflm
from tests.support.portable import (
    float_cases,
    noise,
    portable_file,
    resolved_portable,
    with_activations,
)


def sqnr(layer, truth, x):
    ours = LayerRunner(layer, "litert").trace(Feed(Tensor(x))).real("output")
    exact = LayerRunner(truth, "textbook").trace(Feed(Tensor(x))).real("output")
    return 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(ours - exact))


def correlated(seed):
    return noise(24, 30, 2, seed=seed) @ noise(2, 12) + 1 + 0.05 * noise(24, 30, 12, seed=seed + 1)


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_error_feedback_and_second_products_each_gain_on_new_data(kind):
    layer, plain = (
        build_layer(kind, 12, 16),
        {"weight_rounding": "nearest", "bias_correction": False},
    )
    nearest, usual, second = (
        sqnr(resolved_portable(layer, correlated(2), edits).layer, layer, correlated(4))
        for edits in (plain, {}, {"second_products": True})
    )
    assert nearest + 4 < usual < second - 10


def test_the_cell_covers_its_calibrated_range_unless_edited():
    layer, x = build_layer(), 3 * noise(8, 50, 4)
    peak = np.abs(LayerRunner(layer, "textbook").trace(Feed(Tensor(x)))["cell"]).max()
    reach = -resolved_portable(layer, x).layer.cells[0].formats.cell.real_range[0]
    assert reach / 2 < peak <= reach
    edited = resolved_portable(layer, x, {"cell_exponent": -7}).layer
    assert edited.cells[0].formats.cell.scale == 2**-7


def test_a_quantized_layer_keeps_its_codes_or_starts_from_its_reference():
    source, x = build_layer(), noise(8, 30, 4)
    shipped = gatescope.prepare(source, "litert", "int8", calibration=x).layer
    own = resolved_portable(shipped, x).layer
    for name, gate in shipped.cells[0].gates.items():
        kept = own.cells[0].gates[name].recurrent_weights
        np.testing.assert_array_equal(kept.real, gate.recurrent_weights.real)
    finer = resolved_portable(shipped, x, {"second_products": True}, source)
    assert "reference" in " ".join(finer.notes)
    assert sqnr(finer.layer, source, x) > sqnr(own, source, x) + 15


def test_what_the_operators_cannot_compute_is_refused_by_name():
    layer, x = build_layer("gru"), noise(2, 5, 4)
    with pytest.raises(UnsupportedError, match="activation softsign"):
        resolved_portable(with_activations(layer, candidate=Activation(Function.SOFTSIGN)), x)
    with pytest.raises(EditError, match="must be 0 in portable"):
        resolved_portable(layer, x, {"input_zero_point": 3})


@pytest.mark.parametrize("name", ["lstm-everything", "lstm-hard", "gru-hard-relu", "rnn-linear"])
def test_silence_calibrates(name):
    layer, edits = float_cases()[name]
    silence = np.zeros((2, 6, 3), np.float32)
    assert (
        sqnr(resolved_portable(layer, silence, edits).layer, resolved_float(layer, edits), silence)
        > 25
    )


def resolved_float(layer, edits):
    clips = {name: value for name, value in edits.items() if name.endswith("clip")}
    return gatescope.prepare(layer, edits=clips).layer


def session_on(name, steps=20, **arguments):
    """On a file of one portable layer."""
    layer, edits = float_cases()[name]
    content = portable_file(resolved_portable(layer, noise(8, 20, 3), edits).layer, 1, steps)
    return gatescope.Session(content, input=noise(12, steps, 3, seed=5), **arguments)


def test_one_layer_takes_a_precision_of_its_own():
    for precision, dtype in (("int8", np.int8), ("float32", np.float32), ("shipped", np.int16)):
        session = session_on("lstm", precision="hybrid", edits={"layer0.precision": precision})
        assert session.run()["layer0_output"].dtype == dtype


@pytest.mark.parametrize("runtime", ["litert", pytest.param("tflm", marks=needs_tflm)])
@pytest.mark.parametrize("edits", [{}, {"layer0.input_scale": 2**-9}], ids=["shipped", "what-if"])
@pytest.mark.parametrize("name", ["gru", "lstm-both-ways"])
def test_the_real_runtimes_confirm_it(name, edits, runtime):
    verdict = str(session_on(name, runtime=runtime, edits=edits).compare(real=True))
    assert f"Gatescope and {RUNTIME_NAMES[runtime]}" in verdict
    assert "agree exactly" in verdict


@pytest.mark.parametrize(
    ("name", "edits", "cause", "finding"),
    [
        ("gru", {"input_scale": 2**-16}, "input", "data-outside-range"),
        ("lstm", {"cell_exponent": -3}, "cell", "cell-scale-too-coarse"),
        ("lstm-layer-norm", {"cell_exponent": -17}, "cell", "cell-range-too-narrow"),
    ],
)
def test_a_diagnosis_names_the_cause_and_explains_the_error(name, edits, cause, finding):
    edits = {f"layer0.{key}": value for key, value in edits.items()}
    found = session_on(name, edits=edits).diagnose().to_dict()
    assert found["causes"][0]["source"] == cause
    assert abs(found["unexplained"]) < 0.1
    assert finding in [each["code"] for each in found["findings"]]


def test_a_float_model_is_diagnosed_with_its_other_operators_and_reopens(tmp_path):
    samples = Path(__file__).parents[3] / "sample_models"
    x = np.load(samples / "motions.npy")[:3]
    session = gatescope.Session(samples / "motions_gru.onnx", input=x, precision="portable")
    found = session.diagnose().to_dict()
    assert "rest_of_model" in [cause["source"] for cause in found["causes"]]
    assert abs(found["unexplained"]) < 0.2
    session.quantize(tmp_path / "small.tflite")
    reopened = gatescope.Session(tmp_path / "small.tflite", input=x).run()
    np.testing.assert_array_equal(reopened["layer0_candidate"], session.run()["layer0_candidate"])
