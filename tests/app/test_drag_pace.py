import pytest

from gatescope.edits.settings import Settings
from gatescope_app.controllers.drag_pace import PAUSE_MILLISECONDS, DragPace
from gatescope_app.widgets.plot_stack import MapLane
from tests.support.window import open_layer

CLIP = "layer0.cell_clip"


def test_a_drag_delays_calls_but_never_loses_the_last(window):
    controller, calls = open_layer(window), []
    pace = DragPace(window, controller, lambda: calls.append(1))
    controller.edit({CLIP: 1.0}, dragging=True)
    controller.wait_until_idle()
    for _ in range(3):
        pace.call()
    assert len(calls) == 1
    controller.scheduler.advance(PAUSE_MILLISECONDS)
    assert len(calls) == 2
    pace.call()
    controller.end_drag()
    assert len(calls) == 3


@pytest.fixture(params=["gates", "traces"])
def plots(request, window):
    controller = open_layer(window)
    controller.set_settings(Settings(precision="int8"), "Precision")
    controller.show_view(request.param)
    return window.view(request.param).figure


def drag(window, plots, clip):
    window.controller.edit({CLIP: clip}, dragging=True)
    window.controller.wait_until_idle()
    return plots.viewport().grab().toImage()


def redrawn(plots):
    plots.invalidate()
    return plots.viewport().grab().toImage()


def test_plots_follow_every_move_of_a_drag_and_their_margins_catch_up(window, plots):
    inside = plots._plots().adjusted(2, 0, -2, 0)
    first = drag(window, plots, 0.05)
    assert drag(window, plots, 0.5).copy(inside) != first.copy(inside)
    assert drag(window, plots, 0.05).copy(inside) == first.copy(inside)
    assert drag(window, plots, 0.2) != redrawn(plots)
    drag(window, plots, 0.3)
    window.controller.scheduler.advance(PAUSE_MILLISECONDS)
    assert plots.viewport().grab().toImage() == redrawn(plots)


def test_a_drags_frames_keep_the_scale_that_the_margins_show(window, plots):
    def scale():
        cell = plots.all_lanes["cell"]
        return cell.colors if isinstance(cell, MapLane) else cell.value_range

    drag(window, plots, 0.01)
    redrawn(plots)
    shown = scale()
    drag(window, plots, 5.0)
    assert scale() == shown
    window.controller.end_drag()
    plots.settle()
    assert scale() != shown


def test_a_drag_is_announced_at_its_ends_and_around_a_refusal(window):
    controller, heard = open_layer(window), []
    controller.settings_changed.connect(lambda: heard.append(controller.settings.edits[CLIP]))
    for clip in (1, 2, 3, -1, 4, 5, 6):
        controller.edit({CLIP: clip}, dragging=True)
    controller.wait_until_idle()
    controller.end_drag()
    controller.wait_until_idle()
    assert heard == [1, 3, 4, 6]
    assert window.scores.verdict is not None
