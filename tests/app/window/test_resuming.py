"""Coming back to work: a saved viewpoint, the last work, and a model that was written anew."""

import json
import shutil

import numpy as np
import pytest
from PySide6.QtGui import QImage

from gatescope.api.samples import sample
from gatescope.api.sources import LayerSpec, Sources
from gatescope_app.models.preferences import read_preferences
from gatescope_app.shell.model_watcher import REST_MILLISECONDS
from gatescope_app.views.signals.pin_bar import PinBar
from gatescope_app.widgets import theme
from tests.support.plots import lane, shown, traces
from tests.support.window import answer, banner, choose, drop, open_layer, opened, recorded, wait


@pytest.fixture
def model(tmp_path):
    return shutil.copy(sample("clipped").model, tmp_path / "model.tflite")


def accept_offer(window):
    window.stage.banner.offer.click()
    window.controller.wait_until_idle()


def test_a_workspace_keeps_the_viewpoint(make_window, tmp_path):
    first, path = make_window(), tmp_path / "work.gatescope"
    controller = open_layer(first, steps=80, units=8)
    controller.pins.add(controller.preview)
    pinned = traces(controller)[0].real("cell")[0, :, 0]
    controller.edit({"layer0.cell_clip": 0.1})
    view = shown(first, "traces")
    view.figure.set_shown(lane(view, "candidate"), False)
    view.figure.move_lane(lane(view, "cell"), lane(view, "input"))
    view.figure.scale_lane(lane(view, "cell"), 2)
    controller.set_cursor(70)
    controller.set_second_cursor(33)
    controller.set_time_range(20.5, 50)
    controller.mark(40, "here")
    controller.keep_units([(0, 5)])
    first.document.write(path)

    second = make_window()
    drop(second, path)
    again = second.controller
    assert (again.cursor, again.second_cursor, again.time_range) == (70, 33, (20.5, 50))
    assert (again.marked_steps, again.kept_units) == ({40: "here"}, ((0, 5),))
    heights = [
        [(one.name, one.area.height()) for one in shown(window, "traces").figure.lanes]
        for window in (first, second)
    ]
    assert heights[0] == heights[1]
    curves = {c.name: c.data.values for c in lane(second.view("traces"), "cell").curves}
    assert np.array_equal(curves["run A"], pinned[20:50])
    again.set_cursor(3)
    assert not second.isWindowModified()
    again.mark(3, "new")
    assert second.isWindowModified()


def test_a_viewpoint_that_no_longer_fits_is_limited_or_reported(window, tmp_path):
    path = tmp_path / "work.gatescope"
    open_layer(window)
    window.document.write(path)
    content = json.loads(path.read_text())
    content["workspace"]["viewpoint"] = {
        "cursor": 500,
        "zoom": [400, 900],
        "kept_units": [[0, 99], [7, 1]],
        "arrangements": {"gates": {"order": ["cell", "gone", "cell", "input"]}},
        "pins": [{"settings": {"edits": {"layer9.cifg": True}}, "layer": 9, "letter": "Z"}],
    }
    path.write_text(json.dumps(content))
    drop(window, path)
    assert (window.controller.cursor, window.controller.time_range) == (29, (0, 30))
    assert shown(window, "gates").figure.lanes[0].name == "cell"
    assert window.part(PinBar).remark.text().startswith("Run A is not shown: layer9.cifg")


def test_a_restart_offers_the_last_work_without_discarded_edits(make_window, model):
    first = make_window()
    opened(first, Sources(model)).edit({"layer0.cell_clip": 2.0})
    first.controller.select(unit=7, step=12)
    first.close()
    answer(first, "Discard")

    second = make_window(read_preferences())
    open_layer(second)
    second.offer_earlier_work(with_last=True)
    assert banner(second) == "Last time, you were working on model.tflite."
    accept_offer(second)
    controller = second.controller
    assert (controller.session.model.path, controller.settings.edits) == (model, {})
    assert (controller.selection.unit, controller.cursor, second.document.path) == (7, 12, None)
    second.document.write(model.with_name("work.gatescope"))
    second.close()
    assert read_preferences().last_work == str(model.with_name("work.gatescope"))


def test_a_model_written_anew_is_reloaded_beside_the_old_run(window, model, qtbot):
    controller = opened(window, Sources(model, data=sample("clipped").input))
    controller.select(signal="cell", unit=13, step=50)
    old = recorded(controller, "output")
    shutil.copy(sample("clipped").model, model)
    window.model_watcher.look()
    wait(window, 2 * REST_MILLISECONDS)
    assert not banner(window)  # the same bytes

    shutil.copy(sample("clipped").reference, model.with_suffix(".new")).replace(model)
    qtbot.waitUntil(lambda: wait(window, REST_MILLISECONDS) or bool(banner(window)))
    assert banner(window).startswith("model.tflite has changed on disk")
    accept_offer(window)
    assert (controller.preview.layer.precision, controller.cursor) == ("float32", 50)
    assert np.array_equal(
        controller.pins.ready[0][1].recording.variant.trace(0, 120)["output"][0], old
    )
    view = shown(window, "gates")
    peaks = {c.name: np.abs(c.data.values).max() for c in lane(view, "unit 13").curves}
    assert peaks["run A"] == 10 < peaks["float32"]
    assert "A" in view.prediction.predictions()
    window.document.write(model.with_name("work.gatescope"))
    assert banner(window).startswith("Run A was not saved")


@pytest.mark.parametrize(("units", "view"), [(4, "traces"), (5, "gates")])
def test_a_very_small_layer_opens_on_its_traces(window, units, view):
    window.files.open_sources(Sources(recipe=LayerSpec(units=units)))
    window.controller.wait_until_idle()
    assert window.controller.workspace.view == view


def test_a_picture_for_print_is_light_in_the_dark_theme(window, tmp_path):
    open_layer(window)
    theme.manager().set_mode("dark")
    window.commands["Save Light Picture for Print"].trigger()
    choose(window, tmp_path / "a.png")
    picture = QImage(str(tmp_path / "a.png"))
    assert picture.pixelColor(2, picture.height() // 2).name() == "#ffffff"
    assert theme.current().name == "dark"
