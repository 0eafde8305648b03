"""Every acceptance model, through the commands, against its real runtime's values."""

import numpy as np
import pytest

from tests.support.cli import run_cli
from tests.support.shared import read_case, shared_paths

CASES = shared_paths("models/*/") + shared_paths("conformance/litert/*/")


def assert_matches(trace, expected, tolerance):
    assert expected
    for key, wanted in expected.items():
        found = trace[key]
        assert (key, found.shape, found.dtype) == (key, wanted.shape, wanted.dtype)
        exact = wanted.dtype.kind in "iu"
        np.testing.assert_allclose(found, wanted, 0, 0 if exact else tolerance, err_msg=key)


@pytest.mark.parametrize("folder", CASES)
def test_lists_the_layers_and_gives_the_expected_values(folder, tmp_path):
    case = read_case(folder)
    model, out = folder / case["model"], tmp_path / "trace.npz"
    listed = run_cli("info", model, "--json").json["layers"]
    assert [{key: layer[key] for key in case["layers"][0]} for layer in listed] == case["layers"]

    expected = dict(np.load(folder / "expected.npz"))
    micro = {k.removeprefix("tflm_"): expected.pop(k) for k in list(expected) if "tflm_" in k}
    tolerance = 2e-2 if any(layer["precision"] == "hybrid" for layer in listed) else 1e-4
    for options, values in (([], expected), (["--runtime", "tflm"], micro)):
        if values:
            outcome = run_cli("run", model, "--input", folder / "input.npz", "--out", out, *options)
            assert outcome.status == 0, outcome.stderr
            with np.load(out) as trace:
                assert_matches(trace, values, tolerance)


@pytest.mark.parametrize(
    "folder", shared_paths("conformance/litert-arm64/*/") + shared_paths("conformance/cmsis-nn/*/")
)
def test_other_builds_give_their_recorded_codes(folder, tmp_path):
    runtime = folder.parent.name + "-single-rounding" * ("single-rounding" in folder.name)
    state = "carry" if read_case(folder)["streaming"] else "reset"
    given = "--input", folder / "input.npz", "--runtime", runtime, "--state", state
    outcome = run_cli("run", folder / "model.tflite", *given, "--out", tmp_path / "trace.npz")
    assert outcome.status == 0, outcome.stderr
    with np.load(tmp_path / "trace.npz") as trace:
        assert_matches(trace, dict(np.load(folder / "expected.npz")), 0)
