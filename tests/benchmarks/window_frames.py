"""Times drags, pans and cursor moves, from the event to the pixels on the display.

Run by `tests.benchmarks.window`. The panels are as a new user finds them, unless a row says not.
"""

import sys
from statistics import median, quantiles

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.benchmarks.window_driver import clocks, drive, finish_run, rest, since, wait_for
from tests.benchmarks.window_rows import Row
from tests.support.plots import scroll
from tests.support.window import field

ROUNDS = 60
LEFT = Qt.MouseButton.LeftButton


def time_frames(name, target, act):
    """Each `act(round)` follows the last one's paint at once, as in a quick gesture."""
    times = []
    for number in range(ROUNDS):
        start = clocks()
        act(number)
        QApplication.sync()  # paints, and waits for the display
        times.append([1e3 * part for part in since(start)])
    wall, cpu = zip(*times, strict=True)
    Row(name, "ms", target, median(wall), median(cpu), quantiles(wall, n=10)[-1]).report()


def drag(window):
    controller = finish_run(window, 1000, 128)
    slider = field(window, "layer0.input_scale").slider
    first = slider.value() - ROUNDS

    def edit(number):
        before = controller.preview
        slider.setValue(first + number)
        wait_for(lambda: controller.preview is not before)

    slider.setSliderDown(True)
    time_frames("Drag a scale: edit to new picture, 1,000 x 128", 16, edit)
    slider.setSliderDown(False)


def pan(window):
    controller = finish_run(window, 100_000, 256)
    for name in ("gates", "traces"):
        controller.show_view(name)
        pan_view(controller, window.view(name), name.capitalize())


def pan_view(controller, view, name):
    plots, grip = view.figure.viewport(), QPoint(700, 300)
    for span in (80_000, 20_000, 500):
        controller.set_time_range(1000, 1000 + span)
        rest(controller)
        QTest.mousePress(plots, LEFT, pos=grip)
        time_frames(
            f"{name}: pan {span:,} steps of 100,000 x 256",
            16,
            lambda k: QTest.mouseMove(plots, grip - QPoint(8 + 3 * k, 0)),
        )
        QTest.mouseRelease(plots, LEFT, pos=grip)
    controller.zoom_to_fit()
    rest(controller)
    time_frames(
        f"{name}: zoom in and out of 100,000 x 256",
        16,
        lambda k: scroll(view, grip, 1 if k < ROUNDS // 2 else -1),
    )


def cursor(window):
    controller = finish_run(window, 1000, 128)

    def move(number):
        controller.set_cursor(100 + 7 * number)
        wait_for(lambda: not controller.previews.busy)  # for the diagram's numbers

    time_frames("Move the cursor, with the diagram", 16, move)
    window.docks["arithmetic"].raise_()
    rest(controller)
    time_frames("Move the cursor, with the diagram and inspector", 16, move)
    window.docks["findings"].raise_()
    window.docks["cell"].hide()
    rest(controller)
    time_frames("Move the cursor, with neither", 2, move)


def memory(window):
    controller = finish_run(window, 1000, 128)
    controller.show_view("memory")
    rest(controller)
    gradients = window.view("memory").source.gradients

    def move(number):
        controller.set_cursor(998 - number)  # where the most steps lie behind it
        wait_for(lambda: gradients.is_complete)

    def edit(number):
        before = gradients.value
        controller.edit({"layer0.forget_gate_bias_shift": 0.02 * (number + 1)}, dragging=True)
        wait_for(lambda: gradients.value is not before)

    time_frames("Memory: move the cursor, 1,000 x 128", 50, move)
    time_frames("Memory: drag the forget bias, edit to new curves", None, edit)
    controller.end_drag()


if __name__ == "__main__":
    drive({"drag": drag, "pan": pan, "cursor": cursor, "memory": memory}[sys.argv[1]])
