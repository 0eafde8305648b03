"""Starts the window as the command does, and times it. Run by `tests.benchmarks.window`."""

import sys
import time
from itertools import pairwise

from gatescope_app import cli
from gatescope_app.window import launch
from tests.benchmarks.window_rows import Row

#: For each kind of start: its name, and its targets for first paint, the plots and a stall.
STARTS = {
    "start": ("Start, kernels cached", 1, 2.5, None),
    "first": ("First ever start", 1, 6, 0.25),
    "bare": ("First ever start, with no bytecode either", None, None, None),
}


def main(group, spawned):
    name, paint_target, plot_target, stall_target = STARTS[group]

    def report(what, target):
        Row(f"{name}: {what}", "s", target, time.time() - spawned, time.process_time()).report()

    def watch(window):
        from PySide6.QtCore import QTimer

        report("first paint", paint_target)
        beats = [(time.perf_counter(), time.thread_time())]

        def beat():
            if is_plotted := window.controller.preview is not None:
                window.repaint()
            beats.append((time.perf_counter(), time.thread_time()))
            if is_plotted:
                timer.stop()
                report("plotted sample", plot_target)
                stall = max((b[0] - a[0], b[1] - a[1]) for a, b in pairwise(beats))
                Row("  longest stall of the window meanwhile", "s", stall_target, *stall).report()
                window.close_without_asking()

        timer = QTimer(window, interval=10)
        timer.timeout.connect(beat)
        timer.start()

    def watched_window(open_first):
        window = new_window(open_first)
        window.painted.connect(lambda: watch(window))
        return window

    new_window, launch._new_window = launch._new_window, watched_window
    cli.main([])


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
