"""Spaces, other scripts, and bytes that are no text at all, in every kind of path."""

import json
import sys

import numpy as np
import onnx
import pytest
import soundfile
from PIL import Image

from gatescope.api.samples import sample
from gatescope_app.models.preferences import read_preferences
from tests.support.cli import run_cli
from tests.support.hardship import posix_only, start_gatescope
from tests.support.samples import small_copy
from tests.support.window import banner, recorded

SCRIPTS = "мои 模型 نموذج é 🎛 [a] #1 %s"
LATIN_1 = pytest.param(
    "caf\udce9", marks=pytest.mark.skipif(sys.platform != "linux", reason="others refuse it")
)


@pytest.fixture(params=[SCRIPTS, LATIN_1], ids=["scripts", "undecodable"])
def folder(request, tmp_path):
    (tmp_path / request.param).mkdir()
    return tmp_path / request.param


def traced(model, data, out, *options):
    outcome = run_cli("run", model, "--input", data, "--out", out, "--json", *options)
    assert outcome.json["out"] == str(out)
    with np.load(out) as trace:
        return trace["layer0_output"]


@pytest.mark.parametrize("key", ["lstm_int8", "gru", "rnn"])
def test_models_give_the_same_trace(folder, tmp_path, key):
    plain, named = small_copy(sample(key), tmp_path), small_copy(sample(key), folder, folder.name)
    expected = traced(*plain[:2], tmp_path / "trace.npz")
    found = traced(*named[:2], folder / f"{folder.name}.npz", "--labels", named[2])
    assert np.array_equal(found, expected)
    assert run_cli("info", named[0]).status == 0


def test_a_side_file_is_found(folder, tmp_path):
    model, data, _ = small_copy(sample("gru"), tmp_path)
    expected = traced(model, data, tmp_path / "trace.npz")
    side = f"{SCRIPTS}.data"
    onnx.save(onnx.load(model), model, save_as_external_data=True, location=side, size_threshold=64)
    (tmp_path / side).rename(folder / side)
    moved = model.rename(folder / model.name)
    assert np.array_equal(traced(moved, data, tmp_path / "trace.npz"), expected)


@pytest.mark.parametrize("suffix", [".csv", ".wav", ".png"])
def test_other_kinds_of_input(folder, tmp_path, suffix):
    model, plain = sample("lstm_int8").model, tmp_path / f"input{suffix}"
    values = np.load(sample("lstm_int8").input)[0]
    if suffix == ".csv":
        np.savetxt(plain, values, delimiter=",")
    elif suffix == ".wav":
        soundfile.write(plain, np.sin(np.arange(9000)), 8000)
    else:
        Image.fromarray(np.uint8(255 * values.clip(0, 1))).save(plain)
    expected = traced(model, plain, tmp_path / "trace.npz")
    named = plain.rename(folder / f"{folder.name}{suffix}")
    assert np.array_equal(traced(model, named, tmp_path / "trace.npz"), expected)


def test_every_output_is_written(qapp, folder):
    model, data, _ = small_copy(sample("lstm"), folder, folder.name)
    writes = [("export", "--out", suffix) for suffix in ("tflite", "json", "npz", "csv", "h")]
    writes += [("diagnose", "--html", "html"), ("screenshot", "--out", "png")]
    for command, option, suffix in writes:
        out = folder / f"{folder.name}.{suffix}"
        outcome = run_cli(command, model, "--input", data, option, out)
        assert (outcome.status, out.exists()) == (0, True), outcome.stderr


def test_the_window_saves_remembers_and_reopens(make_window, folder, monkeypatch):
    monkeypatch.setenv("GATESCOPE_CONFIG", str(folder / "config"))
    window, saved = make_window(), folder / f"{folder.name}.gatescope"
    window.files.open_paths(small_copy(sample("lstm_int8"), folder, folder.name))
    window.controller.wait_until_idle()
    window.controller.edit({"layer0.cell_clip": 0.5})
    window.controller.wait_until_idle()
    window.document.keep_recovery_copy()
    assert list((folder / "config").rglob("*.gatescope"))
    window.document.write(saved)
    window.close()
    assert read_preferences().recent[0].path == str(saved)

    again = make_window()
    again.files.open_paths([saved])
    again.controller.wait_until_idle()
    assert not banner(again)
    assert np.array_equal(recorded(again.controller), recorded(window.controller))


@posix_only
def test_a_locale_without_utf8(tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    model, data, _ = small_copy(sample("lstm_int8"), tmp_path, SCRIPTS)
    report = tmp_path / f"{SCRIPTS}.html"
    diagnosing = start_gatescope("diagnose", model, "--input", data, "--html", report, **ascii_only)
    listing = start_gatescope("info", model, "--json", **ascii_only)
    said, errors = diagnosing.communicate()
    assert (diagnosing.returncode, errors, b"Wrote" in said) == (0, b"", True)
    assert "<html" in report.read_text(encoding="utf-8")
    assert json.loads(listing.communicate()[0])["layers"]
