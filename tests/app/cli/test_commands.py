import os
import subprocess
import sys

import numpy as np
import pytest

from gatescope.api.samples import sample, samples
from tests.support.cli import run_cli
from tests.support.samples import input_array, input_flags

FLOAT, INT8 = sample("lstm"), sample("lstm_int8")


@pytest.mark.parametrize("files", samples(), ids=lambda files: files.key)
def test_every_sample_is_described_and_runs(files, tmp_path):
    assert "layer0" in run_cli("info", files.model).stdout
    out = tmp_path / "trace.npz"
    summary = run_cli("run", files.model, *input_flags(files), "--out", out, "--json").json
    assert not summary["what_if"]
    assert np.load(out)["layer0_output"].shape[:2] == input_array(files).shape[:2]


def test_edits_are_marked_and_explained(tmp_path):
    arguments = INT8.model, "--input", INT8.input, "--set", "layer0.cifg=true"
    outcome = run_cli("run", *arguments, "--out", tmp_path / "trace.npz")
    assert "what-if" in outcome.stdout
    assert "i = 1 − f" in outcome.stdout
    (layer,) = run_cli("info", *arguments, "--json").json["layers"]
    assert (layer["what_if"], layer["options"]["cifg"]) == (True, True)


def test_run_names_a_defect_that_it_reproduces(tmp_path):
    arguments = "run", INT8.model, "--out", tmp_path / "trace.npz"
    assert "cell scale" in run_cli(*arguments, "--set", "layer0.cell_exponent=-7").stdout
    assert "cell scale" not in run_cli(*arguments).stdout


def test_without_input_a_generated_signal_is_labelled(tmp_path):
    outcome = run_cli("run", FLOAT.model, "--generate", "impulse", "--out", tmp_path / "trace.npz")
    assert "generated" in outcome.stdout.lower()
    assert np.load(tmp_path / "trace.npz")["generated_input"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--set", "layer0.cifg"], "needs a value"),
        (["--set", "layer0.cell_clip=-2"], "layer0.cell_clip"),
        (["--input", "missing.npy"], "missing.npy"),
        (["--input", sample("four_options").input], "vowels.npy"),
        (["--reference", sample("gru").model], "is not the source"),
        (["--assume", "layout=x"], "nothing is assumed"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, complaint, tmp_path):
    outcome = run_cli("run", FLOAT.model, *arguments, "--out", tmp_path / "trace.npz", "--json")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert complaint in outcome.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
        (b"<!DOCTYPE html>", "not that of a .tflite"),
        (FLOAT.model.read_bytes()[:500], "truncated"),
    ],
    ids=["empty", "lfs", "html", "truncated"],
)
def test_a_bad_model_file_is_named_with_the_cause(content, complaint, tmp_path):
    (tmp_path / "[bold]bad.tflite").write_bytes(content)
    outcome = run_cli("info", tmp_path / "[bold]bad.tflite")
    assert outcome.status == 2
    assert "[bold]bad.tflite" in outcome.stderr
    assert complaint in outcome.stderr


def test_a_model_named_as_another_format_is_refused_with_the_name_it_needs(tmp_path):
    for name in ("model.onnx", "model.bin"):
        (tmp_path / name).write_bytes(FLOAT.model.read_bytes())
    outcome = run_cli("info", tmp_path / "model.onnx")
    assert (outcome.status, "end in .tflite" in outcome.stderr) == (2, True)
    assert run_cli("info", tmp_path / "model.bin", "--json").json["format"] == "tflite"


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_application_starts_no_blas_threads():
    script = "import os, gatescope_app.cli, numpy; print(len(os.listdir('/proc/self/task')))"
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"1\n"
