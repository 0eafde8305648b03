"""A million steps of 256 units in the window. Run by `tests.benchmarks.window`."""

import resource
import time
from itertools import pairwise

from tests.benchmarks.window_driver import (
    clocks,
    drive,
    rest,
    since,
    start_run,
    wait_for,
)
from tests.benchmarks.window_rows import GIGABYTES, Row, gigabytes


def time_filling(window, steps):
    """Wall and CPU seconds a step, and the longest wait for the plots to show more."""
    controller, start, shown = window.controller, clocks(), []

    def note():
        if controller.preview and controller.preview.recording.steps == steps:
            shown.append(time.perf_counter())

    controller.preview_changed.connect(note)
    start_run(window, steps, 256)
    wait_for(lambda: shown)
    Row(f"{steps:,} x 256, float and int8: first picture", "s", None, *since(start)).report()
    start, recording = clocks(), controller.preview.recording
    remaining = steps - recording.filled
    wait_for(lambda: recording.complete)
    seconds = [part / remaining for part in since(start)]
    controller.preview_changed.disconnect(note)
    rest(controller)
    return seconds, max(b - a for a, b in pairwise(shown))


def report_memory(controller, when):
    """The peak since the start, once a thousand steps have been replayed too."""
    rest(controller)
    controller.set_time_range(500_000, 501_000)
    controller.set_cursor(500_500)
    rest(controller)
    controller.zoom_to_fit()
    peak = gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    Row(f"  peak memory {when}", "GB", GIGABYTES, peak).report()


def time_cancelling(controller):
    before = controller.preview
    controller.run()
    wait_for(lambda: controller.preview is not before)
    start = clocks()
    controller.cancel(controller.main_task)
    wait_for(lambda: not controller.previews.busy)
    Row("  cancel", "s", 0.2, *since(start)).report()


def million(window):
    controller = window.controller
    long, pause = time_filling(window, 1_000_000)
    Row("  time a step", "us", None, *(1e6 * part for part in long)).report()
    Row("  longest wait for the plots to fill further", "s", 1, pause).report()
    report_memory(controller, "with the panels and the diagnosis")
    controller.show_view("error")
    report_memory(controller, "with the Error view too")
    controller.show_view("gates")
    controller.pins.add(controller.preview)
    controller.edit({"layer0.input_scale": 0.02})
    report_memory(controller, "with a pinned run and an edit")
    time_cancelling(controller)
    short, _ = time_filling(window, 100_000)
    ratios = (a / b for a, b in zip(long, short, strict=True))
    Row("  time a step at 1,000,000, against that here", "x", 1.25, *ratios).report()


if __name__ == "__main__":
    drive(million)
