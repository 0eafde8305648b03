import json

import numpy as np
import pytest

import gatescope
from gatescope.data import default_data
from gatescope.edits.settings import Settings
from gatescope.export.operator_layer import operator_layer
from gatescope.run.experiment import Experiment
from tests.support.cli import run_cli
from tests.support.layers import chain_experiment, noise
from tests.support.shared import shared_paths

X = noise(2, 9, 4).astype(np.float16).astype(np.float32)
ALL_OPTIONS = {"cifg": True, "peephole": True, "projection": 5, "layer_norm": True}


def assert_outputs_match(path, tmp_path, *options):
    case = json.loads(path.read_text())
    outcome = run_cli("run", path, "--out", tmp_path / "trace.npz", *options)
    assert outcome.status == 0, outcome.stderr
    with np.load(tmp_path / "trace.npz") as trace:
        for j, wanted in enumerate(case["outputs"]):
            found = trace[f"model_output{j}"]
            assert list(found.shape) == wanted["shape"]
            if wanted["data"] is not None:
                values = np.array(wanted["data"], found.dtype).reshape(found.shape)
                tolerance = case["tolerance"] if found.dtype.kind == "f" else {"rtol": 0}
                np.testing.assert_allclose(found.astype(float), values.astype(float), **tolerance)


@pytest.mark.parametrize("path", shared_paths("conformance/*/*.json"))
def test_conformance_cases_pass_and_quantized_ones_exactly(path, tmp_path):
    assert_outputs_match(path, tmp_path, "--runtime", path.parent.name)


def saved(tmp_path, layer, precision="shipped", runtime=None):
    experiment, settings = chain_experiment(X, layer), Settings(runtime, precision)
    path = tmp_path / "layer.json"
    path.write_bytes(operator_layer(experiment, settings, 0, 1).data)
    return path, experiment.run(experiment.variant(settings), [1]).traces[0]


@pytest.mark.parametrize(
    ("options", "precision", "runtime"),
    [
        ({}, "float32", None),
        (ALL_OPTIONS, "float16", "nnapi"),
        (ALL_OPTIONS | {"bidirectional": True}, "float32", "nnapi"),
        ({"kind": "rnn"}, "float32", "nnapi"),
        ({"kind": "rnn", "bidirectional": True}, "float32", None),
        ({"peephole": True}, "hybrid", "litert"),
        ({}, "int16x8", "tflm"),
        *((ALL_OPTIONS, "int8", runtime) for runtime in ("litert", "nnapi", "armnn")),
    ],
)
def test_a_saved_layer_reopens_to_the_same_trace(tmp_path, options, precision, runtime):
    path, trace = saved(tmp_path, gatescope.build_layer(**options), precision, runtime)
    model = gatescope.load(path)
    experiment = Experiment(model, default_data(model))
    reopened = experiment.run(experiment.variant(Settings())).traces[0]
    assert model.layers[0].precision == precision
    for name in trace:
        np.testing.assert_array_equal(reopened[name], trace[name], err_msg=name)
    assert_outputs_match(path, tmp_path)


def test_a_gru_has_no_operation(tmp_path):
    with pytest.raises(gatescope.UnsupportedError, match="no operation for a GRU"):
        saved(tmp_path, gatescope.build_layer("gru"))


def test_the_scratch_buffer_holds_the_gates(tmp_path):
    path, trace = saved(tmp_path, gatescope.build_layer())
    case = json.loads(path.read_text())
    case["inputs"] = case["inputs"][:23]
    case["inputs"][0]["shape"] = [9, 1, 4]
    path.write_text(json.dumps(case | {"op": "LSTM", "steps": 9, "outputs": case["outputs"] * 4}))
    run_cli("run", path, "--out", tmp_path / "trace.npz")
    gates = [trace[name][0] for name in ("input_gate", "candidate", "forget_gate", "output_gate")]
    scratch = np.load(tmp_path / "trace.npz")["model_output0"]
    np.testing.assert_allclose(scratch[:, 0], np.hstack(gates), atol=1e-6)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_toggles_and_precisions_work_on_an_operator(tmp_path, precision):
    path, _ = saved(tmp_path, gatescope.build_layer(layer_norm=True), precision, "nnapi")
    for option in ("--set=layer0.projection=true", "--precision=float32", "--precision=int8"):
        summary = run_cli("run", path, option, "--out", tmp_path / "trace.npz", "--json").json
        assert 16 in summary["arrays"]["model_output0"]


def change(index, **fields):
    def apply(case):
        case["inputs"][index] = case["inputs"][index] | fields if fields else None

    return apply


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (change(2), "required operand 'input_to_forget_weights'"),
        (change(5), "'recurrent_to_input_weights' is missing, though"),
        (change(10), "forget gate peephole tensor is missing"),
        (change(13, type="TENSOR_FLOAT16"), "'forget_gate_bias' is TENSOR_FLOAT16"),
        (change(13, shape=[15]), "'forget_gate_bias' has the shape .15. but 16 values"),
        (change(13, shape=[2**40]), "limit"),
        (change(13, data=["x"] * 16), "flat list of numbers"),
        (change(18, shape=[2, 8]), r"'output_state_in' has the shape \[2, 8\]"),
        (change(20, data=[5]), "'activation' is 5"),
        (change(21, data=[-1]), "cell clip is -1"),
        (lambda case: case["inputs"].pop(), "takes 28 inputs, not 27"),
        (lambda case: case.update(outputs=[]), "1 or 3 outputs"),
        (lambda case: case.update(op="CONV_2D"), "not an operator description"),
        (lambda case: case.update(version=2, op="NEW"), "format version 2"),
    ],
)
def test_a_broken_rule_names_the_operand(tmp_path, damage, complaint):
    path, _ = saved(tmp_path, gatescope.build_layer(peephole=True))
    case = json.loads(path.read_text())
    damage(case)
    path.write_text(json.dumps(case))
    with pytest.raises(gatescope.ModelError, match=complaint):
        gatescope.load(path)


def test_truncation_and_corruption_end_in_a_result_or_a_clear_error(tmp_path):
    path, _ = saved(tmp_path, gatescope.build_layer(units=2, layer_norm=True), "int8", "nnapi")
    original, rng = path.read_bytes(), np.random.default_rng(0)
    statuses = set()
    for place in rng.integers(len(original), size=40):
        rest = (
            b""
            if place % 4 == 0
            else rng.choice(list(b'079-,"')).item().to_bytes() + original[place + 1 :]
        )
        path.write_bytes(original[:place] + rest)
        statuses.add(run_cli("run", path, "--out", tmp_path / "trace.npz").status)
    assert statuses == {0, 2}
