"""Ten minutes of audio, and a million steps: `python -m tests.benchmarks.long_inputs DIR`.

DIR is as for `streaming_models`. Each case is diagnosed by the command, and opened, scrolled and
diagnosed in the window, at a quarter of its length and in full. Memory is the sum of the peaks of
the process and its children. Exits with 1 on a miss. Needs Linux and a display.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import wave
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks.window_rows import GIGABYTES, HEADING, Row

RATE, SECONDS, STEPS = 16_000, 600, 1_000_000
CASES = "dtln_stream_float", "dtln_fused_int8", "million"
MOST_TIME_RATIO = 1.25  # a step's, against that at a quarter of the length


def saved_audio(folder, seconds):
    """Bursts of a tone in noise."""
    rng, t = np.random.default_rng(0), np.arange(RATE) / RATE
    with wave.open(str(path := folder / "audio.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for _ in range(seconds):
            tone = np.sin(2 * np.pi * rng.uniform(100, 900) * t) * np.sin(np.pi * t) ** 2
            file.writeframes((3000 * tone + rng.normal(0, 300, RATE)).astype("<i2").tobytes())
    return path


def report_costs():
    """In the measured process: its own and its children's gigabytes, and CPU seconds."""
    gigabytes = ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if os.getpid() in (int(stat.parent.name), int(fields[1])):
                peak = stat.with_name("status").read_text().partition("VmHWM:")[2].split()[0]
                gigabytes += int(peak) * 1024 / 1e9
                ticks += int(fields[11]) + int(fields[12])
    print(json.dumps([gigabytes, ticks / os.sysconf("SC_CLK_TCK")]), flush=True)


def front_end(data):
    return {"frame": 512, "frame_hop": 128} if data.suffix == ".wav" else {}


def by_command(model, data):
    import gatescope

    gatescope.Session(model, data, **front_end(data)).diagnose()
    report_costs()


def in_window(model, data):
    from gatescope.api.sources import Sources
    from gatescope.data.options import ImportOptions
    from gatescope_app.views.diagnosis.service import DiagnosisService
    from tests.benchmarks.window_driver import drive, rest

    def scenario(window):
        controller = window.controller
        controller.open(Sources(model=model, data=data, options=ImportOptions(**front_end(data))))
        rest(controller)
        steps = controller.preview.recording.steps
        for start in np.linspace(0, steps - 1000, 8).astype(int).tolist():
            controller.set_time_range(start, start + 1000)
            controller.set_cursor(start + 500)
            controller.wait_until_idle(3600)
        rest(controller)
        assert DiagnosisService.of(controller).diagnosed is not None
        report_costs()

    drive(scenario)


def measured(work, model, data):
    """Gigabytes, and wall and CPU seconds."""
    program = (
        f"import pathlib, sys; from {__spec__.name} import {work.__name__} as work; "
        "work(*map(pathlib.Path, sys.argv[1:]))"
    )
    start, settings = time.perf_counter(), {"GATESCOPE_CONFIG": str(data.with_name("settings"))}
    command = [sys.executable, "-c", program, model, data]
    said = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | settings, check=True)
    gigabytes, cpu = json.loads(said.stdout)
    return gigabytes, np.array([time.perf_counter() - start, cpu])


def rows(name, models, folder, works):
    from tests.benchmarks.streaming import saved_input, saved_model
    from tests.benchmarks.streaming_models import model_file

    if name == "million":
        model, length, save = saved_model(folder), STEPS, partial(saved_input, folder)
    else:
        model, length, save = model_file(models / name), SECONDS, partial(saved_audio, folder)
    for work in works:
        measured(work, model, save(length // 50))  # compiles the kernels, if they are not cached
        _, short = measured(work, model, save(length // 4))
        peak, long = measured(work, model, save(length))
        yield Row(f"{name}, {work.__name__.replace('_', ' ')}", "s", None, *long)
        yield Row("  peak memory", "GB", GIGABYTES, peak)
        yield Row("  time a step, against a quarter", "x", MOST_TIME_RATIO, *long / short / 4)


def main():
    works = {"command": by_command, "window": in_window}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--only", choices=works)
    args, is_missed = parser.parse_args(), False
    chosen = [works[args.only]] if args.only else list(works.values())
    print(HEADING)
    for name in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(name, args.models, Path(folder), chosen):
                print(row.line(), flush=True)
                is_missed |= row.target is not None and row.measured > row.target
    sys.exit(int(is_missed))


if __name__ == "__main__":
    main()
