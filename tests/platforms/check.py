"""Gatescope against LiteRT on another platform: `python -m tests.platforms.check RUNTIME FOLDER`.

FOLDER is what `arm64.sh` or `windows.sh` set up. Random layers are computed here and only run
there, in one process. On ARM64, `tune`, `export` and `quantize` then run there, whole. Exits with 1
on any failure.
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import gatescope
from gatescope.formats.tflite.write_layer import write_layer
from tests.support import integer_layers as layers
from tests.support import portable
from tests.support.layers import noise
from tests.support.litert import as_operator, run_bytes

UINT8_LAYERS = 24


def random_cases(count, rng):
    """Layers with their input: every option, layout and batch size, half of them saturating."""
    seeds = rng.integers(1 << 31, size=count + UINT8_LAYERS).tolist()
    for k, seed in enumerate(seeds):
        if k < count:
            options, origin = layers.COMBINATIONS[k % 16], layers.LAYOUTS[k % 3]
            layer = layers.integer_layer(seed, extreme=k // 16 % 2, origin=origin, **options)
            layer = layers.with_coarse_peepholes(layer) if k // 32 % 2 else layer
        else:
            layer = layers.uint8_layer(seed)
        batch = int(rng.integers(1, 5))
        layer = replace(layer, origin=replace(layer.origin, batch=batch))
        yield layer, layers.random_codes(layer, batch, 12, seed)


def portable_cases(rng):
    """Every kind of portable cell with its input, which is wide enough to clamp."""
    for name, (layer, edits) in portable.float_cases(seed=int(rng.integers(1 << 31))).items():
        x = rng.standard_normal((2, 9, layer.inputs), np.float32)
        layer = replace(portable.resolved_portable(layer, x, edits).layer, name=name)
        yield layer, layer.cells[0].formats.input.quantize(2 * x)


def written(layer, x):
    """The function that runs the layer's file, with its arguments."""
    if layer.precision == "portable":
        return portable.run_file, portable.portable_file(layer, *x.shape[:2]), [x]
    return run_bytes, write_layer(layer, *x.shape[:2]), x


def run_there(cases_path):
    """The part that is emulated: replace each file and input by LiteRT's results."""
    results = [run(*given) for run, *given in pickle.loads(cases_path.read_bytes())]
    cases_path.write_bytes(pickle.dumps(results))


def check_layers(python, runtime, count, seed, folder):
    rng, path = np.random.default_rng(seed), folder / "cases"
    cases = [*random_cases(count, rng), *portable_cases(rng)]
    path.write_bytes(pickle.dumps([written(*case) for case in cases]))
    program = f"import sys, pathlib, {__spec__.name} as m; m.run_there(pathlib.Path(sys.argv[1]))"
    subprocess.run([python, "-c", program, path], check=True)

    def is_equal(layer, x, real, runtime):
        trace = layers.traced(layer, x, runtime)
        if layer.precision == "portable":  # each direction's results begin with its sequence
            sequences = real[:: len(real) // len(layer.cells)]
            return np.array_equal(trace["output"], np.concatenate(sequences, 2))
        same_cell = np.array_equal(trace["cell"][:, -1], real.cell)
        return same_cell and np.array_equal(trace["output"], real.output)

    runs = list(zip(cases, pickle.loads(path.read_bytes()), strict=True))
    passed = True
    for precision in ("int8", "uint8", "portable"):
        own = [(layer, x, real) for (layer, x), real in runs if layer.precision == precision]
        wrong = [run[0].name for run in own if not is_equal(*run, runtime)]
        unlike_x86 = sum(not is_equal(*run, "litert") for run in own)
        print(f"{precision}: {len(own) - len(wrong)} of {len(own)} layers are equal", *wrong)
        print(f"  {unlike_x86} of them differ from Linux x86-64")
        passed &= not wrong
    return passed


def check_commands(python, folder):
    """Each command must write its file, and the installed LiteRT must confirm it."""
    layer = gatescope.build_layer("lstm", 3, 16, projection=16, layer_norm=True)
    model, data = folder / "float.tflite", folder / "x.npy"
    model.write_bytes(write_layer(as_operator(layer), 1, 6))
    np.save(data, noise(24, 6, 3))
    commands = [
        ("export", "--precision", "int8"),
        ("tune", "--precision", "int8", "--runtime", "litert-arm64"),
        ("quantize",),
        ("quantize", "--precision", "int8", "--runtime", "litert-arm64"),
    ]
    passed = True
    for number, (command, *options) in enumerate(commands):
        out = folder / f"{number}.tflite"
        words = [command, model, "--input", data, "--out", out, "--json", *options]
        done = subprocess.run([python, "-m", "gatescope_app", *words], capture_output=True)
        result = json.loads(done.stdout) if done.returncode == 0 else {}
        checks = result.get("export", result).get("checks", [])
        print(command, *options, "->", *(c["message"] for c in checks), done.stderr.decode())
        passed &= out.exists() and bool(checks) and all(check["confirmed"] for check in checks)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["litert-arm64", "litert-windows"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=300)
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(1 << 31)))
    parser.add_argument("--no-commands", action="store_true", help="they take some minutes")
    given = parser.parse_args()
    python = given.folder / "python"
    print(f"seed {given.seed}")
    with tempfile.TemporaryDirectory() as folder:
        passed = check_layers(python, given.runtime, given.layers, given.seed, Path(folder))
        if given.runtime == "litert-arm64" and not given.no_commands:
            passed &= check_commands(python, Path(folder))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
