from gatescope.edits.settings import Settings
from gatescope_app.controllers.drag_pace import PAUSE_MILLISECONDS, DragPace
from tests.support.window import open_layer


def test_a_drag_delays_calls_but_never_loses_the_last(window):
    controller, calls = open_layer(window), []
    pace = DragPace(window, controller, lambda: calls.append(1))
    controller.edit({"layer0.cell_clip": 1.0}, dragging=True)
    controller.wait_until_idle()
    for _ in range(3):
        pace.call()
    assert len(calls) == 1
    controller.scheduler.advance(PAUSE_MILLISECONDS)
    assert len(calls) == 2
    pace.call()
    controller.end_drag()
    assert len(calls) == 3


def test_plots_follow_every_move_of_a_drag_and_their_margins_catch_up(window):
    controller = open_layer(window)
    controller.set_settings(Settings(precision="int8"), "Precision")
    controller.show_view("traces")
    plots = window.view("traces").figure

    def pictures():
        controller.wait_until_idle()
        shown = plots.viewport().grab().toImage()
        plots.invalidate()
        return shown, plots.viewport().grab().toImage()

    for clip in (0.5, 0.05):
        controller.edit({"layer0.cell_clip": clip}, dragging=True)
        shown, fresh = pictures()
    inside = plots._plots().adjusted(2, 0, -2, 0)
    assert shown != fresh
    assert shown.copy(inside) == fresh.copy(inside)
    controller.edit({"layer0.cell_clip": 0.2}, dragging=True)
    controller.wait_until_idle()
    controller.scheduler.advance(PAUSE_MILLISECONDS)
    shown, fresh = pictures()
    assert shown == fresh
