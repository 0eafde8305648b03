"""The known faults in ../shared/faults give the right result."""

import numpy as np
import pytest

from tests.support.cli import run_cli
from tests.support.faults import SAMPLES, check_case
from tests.support.shared import shared_paths

#: Its expected output needs the four values that were cut from its 100th and last row.
SHORT_CAPTURE = "capture_cut_mid_line"


@pytest.mark.parametrize("folder", shared_paths("faults/*/*/", lambda p: p.name != SHORT_CAPTURE))
def test_a_known_fault_is_gone(folder, tmp_path):
    check_case(folder, tmp_path)


@pytest.mark.parametrize("folder", shared_paths(f"faults/data/{SHORT_CAPTURE}/"))
def test_a_capture_that_its_cut_line_leaves_too_short_says_so(folder, tmp_path):
    assert np.loadtxt(folder / "input.csv", delimiter=",", skiprows=1, usecols=0).shape == (100,)
    model, trace = SAMPLES / "motions_lstm.tflite", tmp_path / "trace.npz"
    outcome = run_cli("run", model, "--input", folder / "input.csv", "--out", trace)
    assert outcome.status == 2
    assert "99 steps, but 100 are needed" in outcome.stderr
    assert "line 101, which is cut short" in outcome.stderr
