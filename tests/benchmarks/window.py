"""The window's speed and memory, and those of `gatescope run`, each beside its target.

    xvfb-run -s "-screen 0 1920x1200x24" python -m tests.benchmarks.window [GROUP ...]

Every group runs the real program in processes of its own: on the display if there is one, else
offscreen. The verdict is on wall time, so the machine should be idle; CPU time, over all threads,
stands beside it. The limits on stalls, waits and the ratio of time a step put figures to
"responsive", "fills in" and "linear".
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from tests.benchmarks.window_rows import HEADING, Row

#: The module that measures each group.
GROUPS = {
    "start": "window_start",
    "first": "window_start",
    "bare": "window_start",
    "drag": "window_frames",
    "pan": "window_frames",
    "cursor": "window_frames",
    "memory": "window_frames",
    "million": "window_million",
    "stream": "streaming",
}
STARTS = 5


def measure(group):
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "GATESCOPE_CONFIG": folder, "QT_QPA_PLATFORM": platform()}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy has its bytecode
        if group in ("first", "bare"):
            environment["GATESCOPE_CACHE"] = folder
        if group == "bare":
            environment["PYTHONPYCACHEPREFIX"] = folder
        module = f"tests.benchmarks.{GROUPS[group]}"
        command = [sys.executable, "-m", module, group, str(time.time())]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode or "Traceback" in done.stderr:
        sys.exit(f"{group} failed:\n{done.stderr}")
    return [Row(*json.loads(line)) for line in done.stdout.splitlines() if line.startswith("[")]


def measure_starts():
    measure("start")  # fills the caches of kernels and bytecode
    return [
        rows[0]._replace(
            measured=median(row.measured for row in rows), cpu=median(row.cpu for row in rows)
        )
        for rows in zip(*(measure("start") for _ in range(STARTS)), strict=True)
    ]


def platform():
    """Qt's own choice is the empty string."""
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    return os.environ.get("QT_QPA_PLATFORM", "" if has_display else "offscreen")


def main(groups):
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"no such group: {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    print(f"Qt platform: {platform() or 'the display'}\n{HEADING}")
    for group in groups or GROUPS:
        for row in measure_starts() if group == "start" else measure(group):
            print(row.line(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
