"""The kernels beside LiteRT and ONNX Runtime: `python -m tests.benchmarks.kernels`.

Gatescope records every signal; the peers return only the output. Each figure is the least CPU
time of interleaved rounds on one thread, without loading or packing. Exits with 1 on a miss.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from rich.console import Console
from rich.table import Table

from gatescope import prepare
from gatescope.formats.onnx.writer import layer_model
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.layers import GATES, Tensor
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.litert import as_operator
from tests.support.portable import portable_file

#: Inputs, units and batch.
SIZES = [(28, 20, 1), (40, 128, 1), (128, 256, 1), (256, 512, 1), (40, 128, 32)]
TURN_SECONDS = 0.01
SINGLE_CALL_TARGET = 1.5


@dataclass(frozen=True)
class Target:
    """`subject` must run at least this many times as fast as the fastest of `peers`."""

    subject: str
    peers: tuple[str, ...]
    at_batch_one: float
    batched: float


TARGETS = [
    Target("float", ("LiteRT float", "ONNX Runtime"), 1.25, 1),
    Target("GRU", ("ONNX Runtime GRU",), 1, 1),
    Target("GRU, ONNX order", ("ONNX Runtime GRU",), 1, 1),
    Target("int8", ("LiteRT int8",), 10, 10),
    Target("int8 as TFLite Micro", ("int8",), 0.5, 0.5),
    Target("int8 as NNAPI", ("int8",), 0.5, 0.5),
    Target("int8 as CMSIS-NN", ("int8",), 0.5, 0.5),
    Target("int8 as CMSIS-NN, single rounding", ("int8",), 0.5, 0.5),
    # These builds differ only in the options.
    Target("int8 as ARM64, all options", ("int8, all options",), 0.5, 0.5),
    Target("int8 as Windows, all options", ("int8, all options",), 0.5, 0.5),
    Target("portable LSTM, single rounding", ("portable LSTM",), 0.5, 0.5),
    # The options add stages, but must not lead to a slower kernel.
    Target("float, all options", ("float",), 0.5, 0.5),
    Target("int8, all options", ("int8",), 0.5, 0.5),
    Target("portable LSTM", ("LiteRT portable LSTM",), 5, 5),
    Target("portable GRU", ("LiteRT portable GRU",), 5, 5),
    Target("portable RNN", ("LiteRT portable RNN",), 5, 5),
]


def gatescope(layer, runtime, x):
    runner = LayerRunner(layer, runtime)
    feed = Feed(Tensor(x, runner.plans[0].input_format))
    trace = runner.trace(feed)
    return lambda: runner.trace(feed, trace)["output"]


def litert(layer, x):
    model = write_layer(as_operator(layer, time_major=True), *x.shape[:2])
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(source["index"], np.ascontiguousarray(x.swapaxes(0, 1)))

    def run():
        interpreter.reset_all_variables()
        interpreter.invoke()
        return interpreter.tensor(result["index"])().copy().swapaxes(0, 1)

    return run


def litert_loop(layer, x):
    """The file gives the last state only. Filling a sequence would slow LiteRT with its length."""
    content = portable_file(layer, *x.shape[:2], sequence=False)
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    result = interpreter.get_output_details()[0]["index"]

    def run():
        interpreter.invoke()
        return interpreter.get_tensor(result)[:, None]

    return run


def onnx_runtime(layer, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(layer_model(layer, time_major=True), options)
    feeds = {"input": np.ascontiguousarray(x.swapaxes(0, 1))}
    return lambda: session.run(None, feeds)[0][:, 0].swapaxes(0, 1)


def contestants(inputs, units, x) -> dict[str, Callable[[], Callable[[], np.ndarray]]]:
    """How to set up each run."""
    lstm, gru = (build_layer(kind, inputs, units) for kind in ("lstm", "gru"))
    options = {"cifg": True, "peephole": True, "projection": units // 2, "layer_norm": True}
    full = build_layer("lstm", inputs, units, **options)

    @cache
    def int8(layer):
        quantized = prepare(layer, "litert", "int8", calibration=x).layer
        return quantized, quantized.cells[0].formats.input.quantize(x)

    @cache
    def portable(kind):
        layer = prepare(build_layer(kind, inputs, units), "litert", "portable", calibration=x).layer
        return layer, layer.cells[0].formats.input.quantize(x)

    def on_portable_kernel(kind, runtime="litert"):
        layer, codes = portable(kind)
        return gatescope(layer, runtime, codes)

    def integer(layer, runtime):
        quantized, codes = int8(layer)
        return gatescope(quantized, runtime, codes)

    return {
        "LiteRT float": lambda: litert(lstm, x),
        "ONNX Runtime": lambda: onnx_runtime(lstm, x),
        "float": lambda: gatescope(lstm, "textbook", x),
        "float, all options": lambda: gatescope(full, "textbook", x),
        "ONNX Runtime GRU": lambda: onnx_runtime(gru, x),
        "GRU": lambda: gatescope(gru, "textbook", x),
        "GRU, ONNX order": lambda: gatescope(gru, "onnxruntime", x),
        "LiteRT int8": lambda: litert(*int8(lstm)),
        "int8": lambda: integer(lstm, "litert"),
        "int8 as TFLite Micro": lambda: integer(lstm, "tflm"),
        "int8 as NNAPI": lambda: integer(lstm, "nnapi"),
        "int8 as CMSIS-NN": lambda: integer(lstm, "cmsis-nn"),
        "int8 as CMSIS-NN, single rounding": lambda: integer(lstm, "cmsis-nn-single-rounding"),
        "int8 as ARM64, all options": lambda: integer(full, "litert-arm64"),
        "int8 as Windows, all options": lambda: integer(full, "litert-windows"),
        "portable LSTM, single rounding": lambda: on_portable_kernel(
            "lstm", "cmsis-nn-single-rounding"
        ),
        "int8, all options": lambda: integer(full, "litert"),
        **{f"portable {k.upper()}": lambda k=k: on_portable_kernel(k) for k in GATES},
        **{f"LiteRT portable {k.upper()}": lambda k=k: litert_loop(*portable(k)) for k in GATES},
    }


def turn(run):
    """The CPU time of each call. Short runs repeat: the first mostly waits on cold caches."""
    spent = 0.0
    while spent < TURN_SECONDS:
        start = time.thread_time()
        run()
        yield (seconds := time.thread_time() - start)
        spent += seconds


def measure(size, steps, rounds, targets):
    """Microseconds a step for everything that the targets name."""
    inputs, units, batch = size
    x = np.random.default_rng(0).standard_normal((batch, steps, inputs), np.float32)
    wanted = {name for target in targets for name in (target.subject, *target.peers)}
    runs = {name: make() for name, make in contestants(inputs, units, x).items() if name in wanted}
    for target in targets:
        for peer in target.peers:
            if peer.startswith(("LiteRT", "ONNX Runtime")):
                ours, theirs = runs[target.subject](), runs[peer]()
                np.testing.assert_allclose(ours[:, -theirs.shape[1] :], theirs, 0, 1e-4)
    best = dict.fromkeys(runs, np.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            best[name] = min(best[name], *turn(run))
    return {name: 1e6 * seconds / steps for name, seconds in best.items()}


def single_calls(steps, rounds):
    """Print `Runner.run`'s speed on the smallest layer, with the peers' calls in between."""
    inputs, units, batch = SIZES[0]
    x = np.random.default_rng(0).standard_normal((batch, steps, inputs), np.float32)
    layer = build_layer("lstm", inputs, units)
    runner = prepare(layer)
    trace = runner.run(x)
    runs = {
        "Runner.run": lambda: runner.run(x),
        "LiteRT": litert(layer, x),
        "Runner.run with out=": lambda: runner.run(x, trace),
        "ONNX Runtime": onnx_runtime(layer, x),
    }
    best = dict.fromkeys(runs, np.inf)
    for _ in range(10 * rounds):
        for name, run in runs.items():
            best[name] = min(best[name], next(turn(run)))
    peer = min(best.pop("LiteRT"), best.pop("ONNX Runtime"))
    for name, seconds in best.items():
        ratio = f"{peer / seconds:.2f} ({SINGLE_CALL_TARGET:g})"
        print(f"One call of {name}: {1e6 * seconds:.0f} µs; against the fastest peer {ratio}")
    return peer / max(best.values()) >= SINGLE_CALL_TARGET


def report(times, targets):
    """Print the times and the ratios. True if every target is met."""
    headings = [f"{i}, {n}" + (f", batch {b}" if b > 1 else "") for i, n, b in SIZES]
    table = Table("Inputs, units", *headings, title="Microseconds a step")
    for name in times[0]:
        table.add_row(name, *(f"{column[name]:.2f}" for column in times))
    ratios, all_met = Table("Inputs, units", *headings, title="Speed ratio (target)"), True
    for target in targets:
        cells = []
        for (_, _, batch), column in zip(SIZES, times, strict=True):
            ratio = min(column[peer] for peer in target.peers) / column[target.subject]
            goal = target.at_batch_one if batch == 1 else target.batched
            all_met &= ratio >= goal
            cells.append(f"{ratio:.2f} ({goal:g})" + ("" if ratio >= goal else " MISSED"))
        against = target.peers[0] if len(target.peers) == 1 else "the fastest peer"
        ratios.add_row(f"{target.subject} against {against}", *cells)
    Console(width=130).print(table, ratios)
    return all_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument(
        "--only", nargs="+", choices=["float", "GRU", "int8", "portable"], default=[""]
    )
    arguments = parser.parse_args()
    targets = [target for target in TARGETS if target.subject.startswith(tuple(arguments.only))]
    times = [measure(size, arguments.steps, arguments.rounds, targets) for size in SIZES]
    all_met = report(times, targets)
    return 0 if single_calls(arguments.steps, arguments.rounds) and all_met else 1


if __name__ == "__main__":
    sys.exit(main())
