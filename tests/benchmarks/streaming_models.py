"""Streaming models against their runtimes: `python -m tests.benchmarks.streaming_models DIR`.

DIR has a folder for each of `CASES`, with the model and an `input.npz` of some frames, which are
repeated. Each figure is the least of interleaved rounds. CPU time includes the child process.
Exits with 1 on a miss. Needs a POSIX system.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import gatescope
from gatescope.util import child
from tests.benchmarks.diagnosis import measure
from tests.support.stacked import stack

DTLN, FUSED, SILERO, GTCRN = CASES = (
    "dtln_stream_float",
    "dtln_fused_int8",
    "silero_vad_onnx",
    "gtcrn_stream_onnx",
)
RUN_FRAMES = {DTLN: 15_000, SILERO: 5_000, GTCRN: 750}
STACK_INPUT = 200, 200, 32  # sequences, steps, and features or units


def model_file(case):
    return next(path for path in case.iterdir() if path.suffix in (".tflite", ".onnx"))


def frames(case, count):
    given = np.load(case / "input.npz")
    return {name: np.resize(x, (count, *x.shape[1:])) for name, x in given.items()}


def saved_frames(case, count, folder):
    np.savez(path := folder / f"{case.name}.npz", **frames(case, count))
    return path


def litert_loop(path, inputs):
    native = Interpreter(str(path), num_threads=1)
    native.allocate_tensors()
    (x, state), (y, following) = native.get_input_details(), native.get_output_details()

    def loop():
        carried, results = np.zeros(state["shape"], np.float32), []
        for frame in inputs[x["name"]]:
            native.set_tensor(x["index"], frame)
            native.set_tensor(state["index"], carried)
            native.invoke()
            results.append(native.get_tensor(y["index"]))
            carried = native.get_tensor(following["index"])
        return np.stack(results)

    return loop


def onnx_loop(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    states = {
        port.name: np.zeros([n if isinstance(n, int) else 1 for n in port.shape], np.float32)
        for port in session.get_inputs()
        if port.name not in inputs
    }

    def loop():
        carried, results = states, []
        for frame in range(len(next(iter(inputs.values())))):
            y, *following = session.run(
                None, {n: x[frame, ...] for n, x in inputs.items()} | carried
            )
            results.append(y)
            carried = dict(zip(states, following, strict=True))
        return np.stack(results)

    return loop


def frame_loop(case, count):
    path = model_file(case)
    return (litert_loop if path.suffix == ".tflite" else onnx_loop)(path, frames(case, count))


def timed(work):
    """CPU and wall seconds."""

    def now():
        return np.array([time.process_time() + child.call(time.process_time), time.perf_counter()])

    start = now()
    work()
    return now() - start


def diagnosed(path, data):
    """Likewise of a whole process, start-up included."""
    cost = measure(path, data)
    return np.array([cost.cpu, cost.wall])


def row(name, ours, peer, target, rounds):
    """Print the ratio of two measurements, and return whether it meets its target."""
    own, other = np.min([(ours(), peer()) for _ in range(rounds)], axis=0)
    (cpu, wall), seconds = own / other, f"{own[0]:.3f} / {other[0]:.3f} s"
    verdict = "ok" if cpu <= target else "MISSED"
    print(f"{name:58}{cpu:7.2f}{wall:7.2f}{target:7g}  {verdict:7}{seconds}", flush=True)
    return cpu <= target


def run_rows(models, folder, rounds):
    for name, count in RUN_FRAMES.items():
        case, out = models / name, folder / "trace.npz"
        opened, data = gatescope.load(model_file(case)), saved_frames(case, count, folder)

        def run(opened=opened, data=data, out=out):
            return gatescope.Session(opened, data).run(out, signals="model_output0")

        loop = frame_loop(case, count)
        np.testing.assert_allclose(run()["model_output0"], loop(), atol=1e-4, rtol=1e-4)
        title = f"run, {count:,} frames of {name}"
        yield row(title, partial(timed, run), partial(timed, loop), 1.5, rounds + 2)


def diagnosis_rows(models, folder, rounds):
    def of(name, count):
        case = models / name
        return partial(diagnosed, model_file(case), saved_frames(case, count, folder))

    title = "diagnose, 1,250 frames of DTLN, against the fused model"
    yield row(title, of(DTLN, 1250), of(FUSED, 1250), 2, rounds)
    loop = frame_loop(models / GTCRN, 125)

    def one_pass():
        return np.min([timed(loop) for _ in range(3)], axis=0)

    yield row(
        "diagnose, 125 frames of GTCRN, against one pass", of(GTCRN, 125), one_pass, 100, rounds
    )
    data = folder / "sequences.npy"
    np.save(data, np.random.default_rng(0).standard_normal(STACK_INPUT, np.float32))
    twelve, one = (
        partial(diagnosed, stack(layers, STACK_INPUT[2], folder), data) for layers in (12, 1)
    )
    yield row("diagnose, 12 stacked layers, against one", twelve, one, 15, rounds)


def main():
    groups = {"run": run_rows, "diagnose": diagnosis_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", choices=groups)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"{'':58}{'CPU':>7}{'wall':>7}{'target':>7}")
    with tempfile.TemporaryDirectory() as folder:
        chosen = [groups[args.only]] if args.only else groups.values()
        met = [ok for rows in chosen for ok in rows(args.models, Path(folder), args.rounds)]
    sys.exit(int(not all(met)))


if __name__ == "__main__":
    main()
