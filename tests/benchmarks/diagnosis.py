"""How `gatescope diagnose` scales with its data: `python -m tests.benchmarks.diagnosis`.

Each figure is of a whole process, start-up included. By default the model is the clipped sample;
`MODEL INPUT.npy` names another. Exits with 1 on a miss. Needs a POSIX system.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gatescope.api.samples import sample

SEQUENCES = (200, 2_000, 20_000)
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 12.0, 1.5  # for ten times the data


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(model: Path, data: Path) -> Cost:
    program = "from gatescope_app.cli import main; main()"
    command = [sys.executable, "-c", program, "diagnose", model, "--input", data, "--json"]
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("the diagnosis failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)


def main() -> None:
    clipped = sample("clipped")
    model, source = map(Path, sys.argv[1:]) if sys.argv[1:] else (clipped.model, clipped.input)
    x, costs = np.load(source), []
    measure(model, source)  # compiles the kernels, if they are not cached
    with tempfile.TemporaryDirectory() as folder:
        for count in SEQUENCES:
            data = Path(folder) / "input.npy"
            np.save(data, np.resize(x, (count, *x.shape[1:])))
            costs.append(cost := measure(model, data))
            print(f"{count:>6,} sequences: {cost.wall:5.1f} s, {cost.cpu:5.1f} s of CPU, ", end="")
            print(f"{cost.megabytes:.0f} MB")
    _, time_ratio, memory_ratio = (np.array(costs[1:]) / costs[:-1]).max(axis=0)
    print(f"Ten times the data: at most {time_ratio:.1f}x the CPU, {memory_ratio:.2f}x the memory")
    sys.exit(int(time_ratio > MOST_TIME_RATIO or memory_ratio > MOST_MEMORY_RATIO))


if __name__ == "__main__":
    main()
