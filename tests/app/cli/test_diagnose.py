from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from gatescope.api.samples import sample, samples
from gatescope.diagnosis import SOURCE_TITLES
from tests.support.cli import run_cli
from tests.support.diagnosis import X, changed, in_int8, lstm
from tests.support.samples import input_flags
from tests.support.shared import read_case, shared_paths
from tests.support.tflite_graphs import classifier, saved

MARKUP = "<script>alert('[red]')</script>"
FIRST_CAUSES = {"clipped": "cell_clip", "miscalibrated": "input"}


def on_sample(key, *options):
    chosen = sample(key)
    options += ("--reference", chosen.reference) if chosen.reference else ()
    return run_cli("diagnose", chosen.model, *input_flags(chosen), *options)


def errors(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]


@pytest.mark.parametrize("key", [entry.key for entry in samples() if not entry.opens_in_float])
def test_only_the_broken_samples_have_errors(key):
    report = on_sample(key, "--json").json
    assert bool(errors(report)) == (key in FIRST_CAUSES)
    assert report["what_if"] == (sample(key).reference is None)
    assert {cause["source"] for cause in report["causes"]} <= SOURCE_TITLES.keys()
    if key in FIRST_CAUSES:
        assert report["causes"][0]["source"] == FIRST_CAUSES[key]


def test_the_melodies_open_in_float_because_their_loudness_does_not_fit_int8():
    report = on_sample("layer_norm_with", "--labels", sample("layer_norm_with").labels, "--json")
    assert (report.json["accuracy"], report.json["causes"][0]["source"]) == (0.67, "input")


@pytest.mark.parametrize("folder", shared_paths("tuning/*0_*/"))
def test_acceptance_cases(folder):
    case = read_case(folder)
    data = folder.parent / "data" / f"{case['task']}_calibration.npy"
    report = run_cli("diagnose", folder / "int8.tflite", "--input", data, "--json").json
    assert bool(errors(report)) == bool(case["top_cause"])
    assert case["top_cause"] in (None, report["causes"][0]["source"])
    assert report["unexplained"] < 0.1


def test_the_verdict_names_the_cause_and_a_fix_that_passes_the_limit():
    outcome = on_sample(
        "miscalibrated", "--labels", sample("miscalibrated").labels, "--min-sqnr", 25
    )
    assert outcome.status == 1
    assert "The largest cause is the input quantization in layer0" in outcome.stdout
    assert "damaged: accuracy 57.8% (reference 98.0%)" in outcome.stdout
    fix = outcome.stdout.partition("Fix: ")[2].splitlines()[0].split()
    assert on_sample("miscalibrated", "--min-sqnr", 25, *fix).status == 0


def test_an_exact_match_is_a_finite_number(tmp_path):
    options = "--precision", "float32", "--json", "--html", tmp_path / "report.html"
    report = on_sample("rnn", "--min-sqnr", 150, *options).json
    assert (report["sqnr_db"], report["passed"], report["what_if"]) == (200, True, False)
    assert "matches its reference exactly" in (tmp_path / "report.html").read_text("utf-8")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text.append(data)


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    layer = changed(in_int8(lstm()), lambda gate, role, tensor: replace(tensor, name=MARKUP))
    model, data = saved(classifier(layer), tmp_path), tmp_path / "a&b.npy"
    np.save(data, X[:, :6])
    assert run_cli("diagnose", model, "--input", data, "--html", tmp_path / "r.html").status == 0
    page = Page(tmp_path / "r.html")
    assert any(MARKUP in text for text in page.text)
    assert "svg" in page.tags
    assert not page.tags & {"script", "link", "img"}
    assert not page.attributes & {"src", "href"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--reference", sample("recall").model), "is not the source of"),
        (("--html", sample("gru").input), "one of the inputs"),
        (("--html", sample("gru").input / "report.html"), "a folder that exists"),
        (("--min-sqnr", "nan"), "finite"),
    ],
)
def test_bad_input_is_refused(options, message):
    outcome = on_sample("gru", *options)
    assert outcome.status == 2
    assert message in outcome.stderr
