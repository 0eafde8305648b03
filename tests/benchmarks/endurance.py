"""Resident memory over 100 model loads, and how soon a long calibration stops. Linux only.

python -m tests.benchmarks.endurance [loads] [cancel]
"""

import os
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from PySide6.QtCore import QEvent

from gatescope.api.samples import samples
from gatescope.api.session import open_session
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import Settings
from gatescope.util import child
from gatescope.util.progress import stoppable
from gatescope_app.window.heap import release_memory, share_one_heap
from gatescope_app.window.launch import collect_garbage_on_ui_thread, start_qt
from gatescope_app.window.main import MainWindow


def report(name, value, unit, target=None):
    verdict = f"{target:>8g} {unit}  {'ok' if value <= target else 'MISSED'}" if target else ""
    print(f"{name:62}{value:8.3g} {unit}{verdict}", flush=True)


def megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def loads():
    share_one_heap()
    app, window = start_qt(offscreen=True), MainWindow()
    window.install_features()
    window.show()
    sizes, models = [], samples()
    with collect_garbage_on_ui_thread():
        for load in range(100):
            window.controller.open(Sources.of_sample(models[load % len(models)]))
            window.controller.wait_until_idle()
            app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            release_memory()  # as the program does after each load
            sizes.append((megabytes(os.getpid()), megabytes(child.start())))
        window.close_without_asking()
        window.controller.wait_until_idle()
    for name, series in zip(("window", "child"), zip(*sizes, strict=True), strict=True):
        early, late = median(series[20:36]), median(series[84:])
        report(f"Resident memory of the {name} after 100 loads", late, "MB")
        report("  growth from loads 21-36 to loads 85-100", 100 * (late / early - 1), "%", 5)


def cancel():
    """The longest work between two chances to stop, in CPU time."""
    for steps, units in ((1000, 16), (1_000_000, 16), (1_000_000, 256)):
        sources = Sources(
            recipe=LayerSpec(inputs=40, units=units), signal=Signal("noise", steps, 1)
        )
        experiment = open_session(sources).experiment
        times = [time.thread_time()]
        with stoppable(lambda times=times: times.append(time.thread_time())):
            experiment.resolved(Settings(precision="int8"))
        times.append(time.thread_time())
        if steps > 1000:  # the short one loads the kernels
            longest = max(b - a for a, b in pairwise(times))
            report(f"Cancel calibration, {steps:,} x {units}: longest wait", longest, "s", 0.2)


if __name__ == "__main__":
    for group in sys.argv[1:] or ("loads", "cancel"):
        {"loads": loads, "cancel": cancel}[group]()
