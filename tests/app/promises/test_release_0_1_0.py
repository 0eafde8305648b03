"""What was written for release 0.1.0, or saved by it, keeps working.

That release itself wrote the files in `release_0_1_0`. They are never to be written again.
"""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import gatescope
from gatescope.util.files import bundled
from gatescope_app.views.lessons.lesson_file import read_lesson
from gatescope_app.views.lessons.player import Player
from tests.support import surface
from tests.support.cli import run_cli

SAVED = Path(__file__).with_name("release_0_1_0")
NAMES, FLAGS, JSON_KEYS = (
    json.loads((SAVED / f"{name}.json").read_text()) for name in ("names", "flags", "json_keys")
)


def assert_still_takes(now, then):
    """Arguments keep their names, places and defaults, and new ones are optional."""
    positional = [argument for argument in then if argument[1] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional
    defaults = {name: default for name, _, default in now}
    assert {name: default for name, _, default in then}.items() <= defaults.items()
    added = [argument for argument in now if argument[0] not in [name for name, *_ in then]]
    assert all(default or kind.startswith("VAR") for _, kind, default in added)


@pytest.mark.parametrize("name", NAMES)
def test_public_names_keep_their_attributes_and_arguments(name):
    now, then = surface.names()[name], NAMES[name]
    if isinstance(then, list):
        assert_still_takes(now, then)
        return
    assert then.keys() <= now.keys()
    for method, arguments in then.items():
        if arguments:
            assert_still_takes(now[method], arguments)
    if name.endswith("Error"):
        assert issubclass(getattr(gatescope, name), gatescope.GatescopeError)


@pytest.mark.parametrize("command", FLAGS)
def test_commands_keep_their_flags_and_choices(command):
    assert set(FLAGS[command].split()) <= surface.flags(command)


@pytest.mark.parametrize("line", JSON_KEYS, ids=lambda line: line.split()[0])
def test_json_keeps_its_keys(line, tmp_path):
    folders = {"samples": bundled("sample_models"), "saved": SAVED, "out": tmp_path}
    outcome = run_cli(*(word.format(**folders) for word in line.split()), "--json")
    assert outcome.status == JSON_KEYS[line]["status"]
    assert set(JSON_KEYS[line]["keys"].split()) <= surface.json_keys(outcome.json)


@pytest.mark.parametrize(
    ("saved", "trace"),
    [
        ("sample.gatescope", "sample_trace.npz"),
        ("built.gatescope", "built_trace.npz"),
        ("operator.json", "operator_trace.npz"),
    ],
)
def test_a_saved_file_gives_the_trace_that_it_gave(saved, trace, tmp_path):
    assert run_cli("run", SAVED / saved, "--out", tmp_path / trace).status == 0
    with np.load(SAVED / trace) as then, np.load(tmp_path / trace) as now:
        for key in then.keys() - {"format_version"}:
            assert (now[key].dtype, now[key].shape) == (then[key].dtype, then[key].shape), key
            rounding = 1e-5 if then[key].dtype.kind == "f" else 0
            np.testing.assert_allclose(now[key], then[key], rounding, err_msg=key)


def test_a_trace_file_is_read_as_a_dump():
    dump = "--dump", SAVED / "sample_trace.npz"
    assert run_cli("compare", SAVED / "sample.gatescope", *dump, "--json").json["agree"]


def test_a_workspace_opens_whole_in_the_window(window):
    window.document.open(SAVED / "sample.gatescope")
    controller = window.controller
    controller.wait_until_idle()
    selection, session = controller.selection, controller.session
    assert (selection.sequence, selection.unit, selection.signal) == (1, 3, "cell")
    assert controller.workspace.view == "error"
    assert controller.settings.runtime == "tflm"
    assert controller.settings.edits == {"layer0.cell_clip": 2.0}
    assert session.sources.classes == ("a", "b")
    assert session.reference.name == "turnstile_lstm.tflite"
    assert session.data.labels.tolist() == np.load(SAVED / "labels.npy").tolist()


def test_a_lesson_plays(window):
    lesson = read_lesson(SAVED / "5-saturation.toml").lesson
    table = tomllib.loads((SAVED / "5-saturation.toml").read_text(encoding="utf-8"))
    assert len(lesson.steps) == len(table["steps"])
    for number in range(len(lesson.steps)):
        window.part(Player).go_to(lesson, number)
        window.controller.wait_until_idle()
        saved = table["scene"] | table["steps"][number]["scene"]
        assert window.controller.preview.settings.edits == saved.get("edits", {})
        assert window.controller.selection.unit == saved["unit"]
        assert window.controller.cursor == saved["step"]
        assert len(window.controller.pins.ready) == ("pin" in saved)


def test_a_lesson_can_still_name_every_command(window):
    names = json.loads((SAVED / "commands.json").read_text(encoding="utf-8"))
    assert "Next Step" in names
    assert set(names) <= set(window.commands)
