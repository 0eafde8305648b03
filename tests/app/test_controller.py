from dataclasses import replace

import numpy as np
import pytest

from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.findings import Place
from gatescope_app.controllers.controller import Controller
from tests.support.scheduler import ManualScheduler
from tests.support.window import recorded

SOURCES = Sources(recipe=LayerSpec(), signal=Signal("noise", 30, 3))


@pytest.fixture
def controller(qapp):
    controller = Controller(ManualScheduler())
    controller.open(SOURCES)
    controller.wait_until_idle()
    yield controller
    controller.wait_until_idle()


def test_the_preview_is_the_engines_run_of_the_selected_sequence(controller):
    controller.select(sequence=2)
    controller.wait_until_idle()
    experiment = controller.session.experiment
    trace = experiment.run(experiment.variant(controller.settings)).traces[0]
    assert controller.preview.layer.precision == "int8"
    np.testing.assert_array_equal(recorded(controller, "cell"), trace["cell"][2])


def test_a_burst_of_edits_ends_on_the_last(controller):
    for clip in (0.1, 0.2, 0.3):
        controller.edit({"layer0.cell_clip": clip})
    controller.wait_until_idle()
    assert controller.preview.settings.edits == {"layer0.cell_clip": 0.3}


def test_a_drag_is_one_undo_step_and_reuses_the_reference(controller):
    reference, before = controller.preview.recording.reference, recorded(controller)
    for scale in (0.01, 0.02, 0.03):
        controller.edit({"layer0.hidden_scale": scale}, dragging=True)
        controller.wait_until_idle()
    controller.end_drag()
    assert controller.preview.recording.reference is reference
    controller.undo()
    controller.wait_until_idle()
    np.testing.assert_array_equal(recorded(controller), before)
    assert controller.history.undo_title is None
    controller.redo()
    assert controller.settings.edits == {"layer0.hidden_scale": 0.03}


def test_undo_leaves_the_cursor_and_zoom_alone(controller):
    controller.edit({"layer0.cifg": True})
    controller.set_cursor(12)
    controller.set_time_range(10, 20)
    controller.undo()
    controller.wait_until_idle()
    assert (controller.cursor, controller.time_range) == (12, (10, 20))


def test_an_edit_that_only_the_run_can_refuse_is_taken_back(controller, qtbot):
    with qtbot.waitSignal(controller.edit_refused) as refusal:
        controller.edit({"layer0.input_zero_point": 500})
        controller.wait_until_idle()
    assert refusal.args[0] == "layer0.input_zero_point"
    assert controller.settings.edits == {}
    assert controller.history.undo_title is None


def test_a_change_of_input_can_be_undone(controller):
    before = recorded(controller)
    controller.change_sources("Input", signal=Signal("step", 50))
    controller.wait_until_idle()
    assert controller.steps == 50
    controller.undo()
    controller.wait_until_idle()
    np.testing.assert_array_equal(recorded(controller), before)


def test_a_refusing_runtime_leaves_no_old_numbers_on_show(controller):
    controller.set_settings(replace(controller.settings, precision="int16x8", runtime="nnapi"), "")
    controller.wait_until_idle()
    assert controller.preview is None
    assert "NNAPI" in controller.failure


def test_the_selection_stays_within_a_narrowed_signal(controller):
    controller.select(unit=15, sequence=99)
    controller.edit({"layer0.projection": True, "layer0.projection_rank": 4})
    controller.wait_until_idle()
    assert (controller.selection.unit, controller.selection.sequence) == (3, 2)


def test_going_to_a_place_waits_for_its_sequence(controller):
    controller.go_to(Place("error", sequence=1, step=17, unit=5, signal="cell"))
    controller.wait_until_idle()
    assert (controller.preview.sequence, controller.cursor) == (1, 17)
    assert (controller.selection.unit, controller.selection.signal) == (5, "cell")
    assert controller.workspace.view == "error"


def test_the_visible_range_follows_the_cursor_and_stays_in_the_sequence(controller):
    controller.set_time_range(-5, 5)
    assert controller.time_range == (0, 10)
    controller.set_cursor(999)
    assert (controller.cursor, controller.time_range) == (29, (20, 30))


def test_a_cancelled_run_leaves_no_outdated_preview(controller):
    controller.edit({"layer0.cifg": True})
    controller.cancel(controller.main_task)
    controller.wait_until_idle()
    assert controller.preview is None
    controller.run()
    controller.wait_until_idle()
    assert controller.preview.layer.cells[0].cifg


def test_a_long_run_is_shown_while_it_fills(controller, monkeypatch):
    monkeypatch.setattr("gatescope_app.controllers.tasks.PUBLISH_SECONDS", 0)
    shown = []
    controller.preview_changed.connect(lambda: shown.append(controller.preview))
    controller.change_sources("Input", signal=Signal("noise", 40_000))
    controller.wait_until_idle()
    assert shown.count(controller.preview) > 1
    assert controller.preview.recording.filled == controller.steps == 40_000
