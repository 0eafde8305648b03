"""Files from real converters that have no fused operator, with their runtimes' values."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.cli import run_cli
from tests.support.shared import SHARED, needs_shared, read_case, shared_paths

TOLERANCES = {"float32": 1e-4, "hybrid": 2e-2, "int8": 0, "int16x8": 0}


def is_decomposed(folder):
    return read_case(folder)["form"] == "decomposed"


@pytest.mark.parametrize("folder", shared_paths("models/*/", is_decomposed))
def test_decomposed_cases_match_their_runtime(folder, tmp_path):
    case = read_case(folder)
    model, out = folder / case["model"], tmp_path / "trace.npz"
    listed = run_cli("info", model, "--json").json["layers"]
    for layer, facts in zip(listed, case["layers"], strict=True):
        assert {name: layer[name] for name in facts} == facts
    assert run_cli("run", model, "--input", folder / "input.npz", "--out", out).status == 0
    trace, tolerance = dict(np.load(out)), TOLERANCES[case["layers"][0]["precision"]]
    for key, wanted in dict(np.load(folder / "expected.npz")).items():
        assert (trace[key].dtype, trace[key].shape) == (wanted.dtype, wanted.shape), key
        np.testing.assert_allclose(trace[key], wanted, rtol=0, atol=tolerance, err_msg=key)


@needs_shared
def test_opening_a_model_needs_no_numba():
    path = SHARED / "models" / "made_keras3_unrolled_int8" / "model.tflite"
    script = "import sys, gatescope; gatescope.load(sys.argv[1]); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 0
