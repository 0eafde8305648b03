"""GATESCOPE_SEEDS="1 2 3" tries other sequences. A seed that fails does so every time."""

import os

import pytest

from gatescope_app.shell.view import View
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.widgets import theme
from tests.support.freshness import assert_fresh, parts_of, shown_data
from tests.support.monkey import Monkey
from tests.support.window import open_layer

SEEDS = [int(seed) for seed in os.environ.get("GATESCOPE_SEEDS", "0").split()]


@pytest.mark.parametrize("seed", SEEDS)
def test_2000_random_actions_leave_no_exception_hang_or_stale_view(make_window, tmp_path, seed):
    monkey = Monkey(make_window, tmp_path, seed)
    monkey.run(2000)
    assert monkey.compared == set(parts_of(monkey.window))
    commands = {name for name, action in monkey.window.commands.items() if action.menu() is None}
    assert len(commands & monkey.triggered) > 0.9 * len(commands)


def test_a_seed_replays(make_window, tmp_path, monkeypatch):
    runs = []
    for name in "ab":
        folder = tmp_path / name / "files"  # the log may hold its name
        folder.mkdir(parents=True)
        monkeypatch.setenv("GATESCOPE_CONFIG", str(tmp_path / name / "config"))
        monkey = Monkey(make_window, folder, seed=1)
        monkey.run(120)
        window = monkey.window
        runs.append((monkey.log, window.controller.scheduler.now(), shown_data(window.tabs)))
        window.close_without_asking()
        theme.manager().set_mode("light")
    assert runs[0] == runs[1]


def test_every_part_is_caught_when_it_stops_following_the_model(window, monkeypatch):
    controller, parts = open_layer(window, steps=12, units=4), parts_of(window)
    assert sorted(assert_fresh(window)) == sorted(parts)
    views = {name: window.view(name) for name in window.view_names}
    views |= {f"{name} panel": window.dock_view(name) for name in window.docks}
    for view in views.values():
        for deaf in (view, *view.findChildren(View)):
            monkeypatch.setattr(deaf, "_View__catch_up", lambda: None)
    monkeypatch.setattr(window.status.sqnr, "present", lambda *_: None)
    monkeypatch.setattr(window.transport.unit, "present", lambda *_: None)
    controller.edit({"layer0.cifg": True, "layer0.cell_clip": 0.01})
    controller.select(unit=2)
    DiagnosisService.of(controller).run()
    with pytest.raises(AssertionError, match="was stale") as caught:
        assert_fresh(window)
    assert [part for part in parts if f"{part} was stale" not in str(caught.value)] == []


def test_a_result_whose_key_forgets_the_settings_is_caught(window):
    controller = open_layer(window)
    assert_fresh(window, ["ranges"])
    ranges = window.view("ranges")
    ranges.of_layer = lambda value, work, part: value.request("any settings", work)
    controller.edit({"layer0.input_scale": 0.1})
    assert_fresh(window, ["ranges"])
    controller.edit({"layer0.input_scale": 0.2})
    with pytest.raises(AssertionError, match=r"^ranges was stale"):
        assert_fresh(window, ["ranges"])
