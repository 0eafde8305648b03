"""Runs a case of ../shared/faults, and checks each key of its `expect`."""

import re
from contextlib import chdir

import numpy as np
import pytest

from gatescope.formats.tflite.parse import parse
from gatescope.host.litert_interpreters import installed, open_interpreter
from gatescope.util.files import bundled
from tests.support.cli import run_cli
from tests.support.shared import SHARED, read_case

SAMPLES = bundled("sample_models")
_QUALIFIERS = {"exit", "says", "or_says", "any_severity"}


def check_case(folder, scratch):
    case = read_case(folder)
    expect = case["expect"]
    places = {"SAMPLES/": SAMPLES, "MODELS/": SHARED / "models"}
    command = [_placed(word, places, scratch) for word in case["command"]]
    with chdir(folder):
        outcome = run_cli(*command)
    said = outcome.stdout + outcome.stderr
    assert "Traceback" not in said
    # A path would match patterns by accident, since the cases are named after their faults.
    said = said.replace(str(folder), "").replace(str(scratch), "")
    may_stand_in = outcome.status == 2 or folder.parent.name != "readers"
    if "or_says" in expect and may_stand_in and _says(expect["or_says"], said):
        return
    assert outcome.status in np.atleast_1d(expect.get("exit", 0)), said
    assert _says(expect.get("says", ""), said), said
    if outcome.status == 2:
        return
    result = _Result(folder, scratch, outcome, expect)
    for key in expect.keys() - _QUALIFIERS:
        getattr(result, key)(expect[key])


def _placed(word, places, scratch):
    for prefix, place in places.items():
        if word.startswith(prefix):
            return place / word.removeprefix(prefix)
    return scratch / word if word.startswith("OUT") else word


def _says(pattern, said):
    return re.search(pattern, " ".join(said.split()), re.IGNORECASE)


def _arrays(path):
    with np.load(path) as archive:
        return dict(archive)


def _assert_near(found, expected, tolerance):
    assert found.size == expected.size, (found.shape, expected.shape)
    error = np.abs(found.reshape(expected.shape) - expected) / np.maximum(np.abs(expected), 1)
    assert error.max() <= tolerance


class _Result:
    """What a command left behind, with a check for each key of `expect`."""

    def __init__(self, folder, scratch, outcome, expect):
        self._folder, self._scratch, self._outcome, self._expect = folder, scratch, outcome, expect

    @property
    def _report(self):
        return self._outcome.json

    @property
    def _findings(self):
        any_severity = self._expect.get("any_severity")
        findings = self._report["findings"]
        return [f for f in findings if any_severity or f["severity"] in ("warning", "error")]

    def _written_outputs(self, runtime):
        content = (self._scratch / "OUT.tflite").read_bytes()
        file = parse(content)
        port = file.main.operands[file.main.inputs[0]]
        (x,) = _arrays(self._folder / "input.npz").values()
        interpreter = open_interpreter(content, file.subgraphs, runtime)
        interpreter.prepare({file.main.inputs[0]: port.shape})
        outputs = []
        for call in x.reshape(-1, *port.shape):
            interpreter.reset()
            interpreter.write(file.main.inputs[0], port.encoded(call))
            interpreter.invoke()
            outputs.append(np.array(interpreter.read(file.main.outputs[0])))
        return np.stack(outputs)

    def output(self, key):
        trace = _arrays(self._scratch / "OUT.npz")
        own = wanted = key if key not in (True, "any") else "model_output0"
        if key == "any":
            count = sum(bool(re.fullmatch(r"model_output\d+", name)) for name in trace)
            own = f"model_output{count - 1}"
        _assert_near(trace[own], _arrays(self._folder / "expected.npz")[wanted], 2e-4)

    def share_above_half(self, bounds):
        share = (_arrays(self._scratch / "OUT.npz")["model_output0"] > 0.5).mean()
        assert bounds[0] <= share <= bounds[1]

    def writes(self, _):
        assert np.isfinite(self._written_outputs("litert")).all()

    def written_in_tflm(self, _):
        if not installed("tflm"):
            pytest.skip("tflite-micro is not installed")
        expected = _arrays(self._folder / "expected.npz")["model_output0"]
        _assert_near(self._written_outputs("tflm"), expected, 1e-3)

    def sqnr_db(self, bounds):
        assert bounds[0] <= self._report["sqnr_db"] <= bounds[1]

    def finding(self, code):
        assert code in [finding["code"] for finding in self._findings]

    def warns_of_layer(self, layer):
        assert layer in [finding["layer"] for finding in self._findings]

    def unhealthy(self, _):
        assert self._report["health"] != "healthy"

    def top_cause(self, source):
        assert self._report["causes"][0]["source"] == source

    def unexplained_below(self, bound):
        assert self._report["unexplained"] < bound

    def causes_add_up_db(self, margin):
        assert self._report["simulated_db"] == pytest.approx(self._report["sqnr_db"], abs=margin)

    def accuracy(self, allowed):
        assert self._report["accuracy"] in [pytest.approx(value) for value in allowed]

    def reference_accuracy(self, value):
        assert self._report["reference_accuracy"] == pytest.approx(value)

    def reference_rmse(self, value):
        assert self._report["reference_rmse"] == pytest.approx(value, rel=0.02)
