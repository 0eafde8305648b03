"""Raw files through the commands, Python and saved workspaces."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gatescope
from gatescope.api.sources import Setup
from gatescope.api.workspace_file import read_workspace, write_workspace
from gatescope.export.quantized.c_front_end import front_end_lines
from gatescope.util.files import bundled
from tests.support.cli import run_cli
from tests.support.ports import with_second_input

SAMPLES = bundled("sample_models")
SAVED = Path(__file__).with_name("workspaces")
MFCC = "--audio mfcc --preset librosa --sample-rate 16000 --duration 0.4 --frame-hop 160"
KEYWORDS = [
    *(SAMPLES / "keywords_lstm.onnx", "--input", SAMPLES / "keywords"),
    *f"{MFCC} --fft-size 512 --mel-bands 40".split(),
    *("--scaler", SAMPLES / "keywords_scaler.json"),
]
SENTENCE = "The room was lovely, but the food was not good."
REVIEWS = [SAMPLES / "reviews_lstm.onnx", "--text", SENTENCE]
REVIEWS += ["--vocabulary", SAMPLES / "reviews_vocabulary.txt"]
#: As the training script prints them: from PyTorch, on features that Gatescope had no part in.
FIRST_LOGITS = {"keywords": [4.95715, -1.49136, -2.29716], "reviews": [3.75116, -4.43494]}


def first_logits(folder, *words):
    outcome = run_cli("run", *words, "--signals", "model_output0", "--out", folder / "trace.npz")
    assert outcome.status == 0, outcome.stderr
    with np.load(folder / "trace.npz") as trace:
        return trace["model_output0"][0]


@pytest.mark.parametrize(("name", "words"), [("keywords", KEYWORDS), ("reviews", REVIEWS)])
def test_raw_files_and_their_saved_workspace_give_what_training_gave(name, words, tmp_path):
    """The workspaces were saved at version 2, and are never to be written again."""
    assert json.loads((SAVED / f"{name}.gatescope").read_text("utf-8"))["version"] == 2
    for given in (words, [SAVED / f"{name}.gatescope"]):
        np.testing.assert_allclose(first_logits(tmp_path, *given), FIRST_LOGITS[name], atol=1e-3)


def test_a_workspace_of_version_1_has_no_front_end_and_is_saved_as_version_2(tmp_path):
    old = Path(__file__).parents[1] / "promises" / "release_0_1_0" / "sample.gatescope"
    workspace = read_workspace(old, Setup)
    assert workspace.sources.options.given("audio", "text", "scaling") == {"gain": 0.5}
    write_workspace(workspace, tmp_path / "new.gatescope")
    assert json.loads((tmp_path / "new.gatescope").read_text())["version"] == 2
    assert read_workspace(tmp_path / "new.gatescope", Setup) == workspace


def test_a_lost_vocabulary_is_named(tmp_path):
    words = Path(shutil.copy(SAMPLES / "reviews_vocabulary.txt", tmp_path))
    session = gatescope.Session(REVIEWS[0], text=SENTENCE, vocabulary=words)
    with pytest.raises(gatescope.WriteError, match="one of the inputs"):
        session.destination(words)
    write_workspace(Setup(session.sources), tmp_path / "w.gatescope")
    words.unlink()
    assert "its vocabulary is no longer at" in run_cli("info", tmp_path / "w.gatescope").stderr


def test_quantize_writes_the_front_end_into_the_header(tmp_path):
    outcome = run_cli("quantize", *KEYWORDS, "--out", tmp_path / "kw.cc")
    assert outcome.status == 0, outcome.stderr
    header = (tmp_path / "kw.h").read_text()
    for line in ("SAMPLE_RATE 16000", 'MEL_SCALE "slaney"', "TOP_DB 80.0f", "MEAN_SIZE 13"):
        assert f"#define KW_FRONT_END_{line}\n" in header
    first = json.loads((SAMPLES / "keywords_scaler.json").read_text())["mean"][0]
    assert f"kw_front_end_mean[13] = {{\n    {first}f," in (tmp_path / "kw.cc").read_text()


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_tokens_stay_text_in_c(tmp_path):
    tokens = ['"; exit(1); //', "*/", "??/", "\\", "é7", "\n"]
    header, source = front_end_lines("m", {"pad_token": -1, "vocabulary": tokens})
    main = "int main(void) { for (int k = 0; k < M_FRONT_END_VOCABULARY_SIZE; k++) "
    main += "puts(m_front_end_vocabulary[k]); return 1 + M_FRONT_END_PAD_TOKEN; }"
    (tmp_path / "m.c").write_text("\n".join(["#include <stdio.h>", *header, *source, main, ""]))
    subprocess.check_call(["cc", "-std=c99", "-Wall", "-Werror", "m.c", "-o", "m"], cwd=tmp_path)
    assert subprocess.check_output([tmp_path / "m"]).decode() == "\n".join(tokens) + "\n"


def test_each_input_takes_a_file_by_name_or_in_order(tmp_path):
    path = with_second_input(tmp_path / "two.onnx")
    x, shift = np.load(SAMPLES / "motions.npy")[0], [1, 9, 3, 2]
    np.savetxt(main := tmp_path / "x=1.csv", x, delimiter=",")
    (other := tmp_path / "shift.csv").write_text("a,b,c,d\n1,9,3,2\n")
    expected = first_logits(tmp_path, SAMPLES / "motions_gru.onnx", "--input", main) + shift
    for first, second in (
        (main, other),
        (f"shift={other}", main),
        (f"2={other}", f"motions={main}"),
    ):
        found = first_logits(tmp_path, path, "--input", first, "--input", second)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    for given in ({"motions": x, "shift": other}, {"motions": main, "shift": [shift]}):
        found = gatescope.Session(path, given).run()["model_output0"][0]
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert "--input shift=FILE" in run_cli("info", path, "--input", main).stderr
    assert "--input motions=FILE" in run_cli("info", path, "--input", f"shift={other}").stderr


def test_the_help_starts_with_five_options(monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    text = run_cli("diagnose", "--help").stdout
    first = text.partition("Start with these")[2].partition("The task")[0]
    flags = [line.split()[1] for line in first.splitlines() if line[1:].lstrip().startswith("--")]
    assert flags == ["--input", "--labels", "--reference", "--precision", "--runtime"]
