"""Files of portable layers reopen as such, and run with LiteRT's codes."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.parse import parse
from gatescope.layers import Tensor, signals_of
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.quantize.floats import as_float
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.damage import assert_survives_damage
from tests.support.portable import float_cases, noise, portable_file, resolved_portable, run_file
from tests.support.shared import shared_paths

CASES = float_cases()


def portable(name):
    layer, edits = CASES[name]
    return resolved_portable(layer, noise(16, 20, layer.inputs), edits).layer


def reopened(content):
    model = gatescope.load(content)
    assert [layer.precision for layer in model.layers] == ["portable"], model.notes
    return model


def assert_runs_as_litert(content, model, calls=6):
    """Over several calls, with each state fed back that the model pairs with an output."""
    rng, file = np.random.default_rng(0), parse(content)
    ports = {file.main.key(tensor): file.main.operands[tensor] for tensor in file.main.inputs}
    inputs = {
        port.name: rng.random((calls, *port.shape)) < 0.6
        if port.dtype == bool
        else rng.integers(-9000, 9000, (calls, *port.shape)).astype(port.dtype)
        for port in model.graph.inputs
    }
    values = {name: np.zeros(port.shape, port.dtype) for name, port in ports.items()}
    expected = []
    for k in range(calls):
        values |= {name: x[k] for name, x in inputs.items()}
        outputs = dict(zip(file.main.outputs, run_file(content, values.values()), strict=True))
        expected.append(list(outputs.values()))
        for pair in model.graph.pairs:
            values[file.main.key(pair.target)] = outputs[pair.source]
    state = "carry" if model.graph.pairs else "reset"
    run = gatescope.Session(model, input=inputs, state=state).run()
    for j, codes in enumerate(zip(*expected, strict=True)):
        np.testing.assert_array_equal(run[f"model_output{j}"].ravel(), np.ravel(codes))


@pytest.mark.parametrize("steps", [7, 1])
@pytest.mark.parametrize("name", [name for name in CASES if name != "lstm-both-ways"])
def test_every_cell_reopens_with_its_signals(name, steps):
    layer = portable(name)
    content = portable_file(layer, 1, steps, stateful=steps == 1, sequence=steps > 1)
    (found,) = reopened(content).layers
    ours, theirs = layer.cells[0], found.cells[0]
    assert theirs.gates.keys() == ours.gates.keys()
    for fact in ("peephole", "layer_norm", "outputs"):
        assert getattr(theirs, fact) == getattr(ours, fact)
    for clip in ("cell_clip", "projection_clip", "sum_clip"):
        assert getattr(theirs, clip) == pytest.approx(getattr(ours, clip), rel=1e-3)
    assert replace(theirs.formats, step=None) == replace(ours.formats, step=None)
    assert theirs.step.second_products == ours.step.second_products
    assert theirs.reverse == (ours.reverse and steps > 1)
    feed = Feed(Tensor(noise(2, steps, 3)))
    written, read = (LayerRunner(each, "litert").trace(feed) for each in (layer, found))
    for signal in signals_of(layer.kind):
        np.testing.assert_array_equal(read[signal], written[signal], signal)


@pytest.mark.parametrize(
    ("name", "rows", "steps", "masked_output", "options"),
    [
        ("lstm-both-ways", 2, 6, "zero", {}),
        ("lstm-both-ways", 1, 6, "zero", {"masked": True}),
        ("lstm-both-ways", 1, 6, "held", {"masked": True, "sequence": False}),
        ("lstm-everything", 3, 5, "held", {"masked": True, "stateful": True}),
        ("gru", 1, 2, "zero", {"stateful": True}),
        ("gru", 1, 6, "held", {"masked": True}),
        ("gru", 1, 1, "held", {"masked": True, "stateful": True}),
        ("lstm", 1, 1, "zero", {"masked": True, "stateful": True}),
        ("lstm-odd-scales", 2, 1, "zero", {"stateful": True}),
        ("lstm-odd-scales", 2, 4, "zero", {}),
    ],
)
def test_a_reopened_file_gives_litert_codes(name, rows, steps, masked_output, options):
    layer = replace(portable(name), masked_output=masked_output)
    content = portable_file(layer, rows, steps, **options)
    assert_runs_as_litert(content, reopened(content))


@pytest.mark.parametrize("path", shared_paths("quantize/examples/*.tflite"))
def test_files_from_another_program(path):
    """Their GRUs hold 1 - z, and one has FULLY_CONNECTED on two axes."""
    model = reopened(path.read_bytes())
    assert_runs_as_litert(path.read_bytes(), model)
    (layer,) = model.layers
    assert layer.cells[0].step.second_products == ("second" in path.name)
    feed = Feed(Tensor(noise(2, 9, layer.inputs)))
    ours = LayerRunner(layer, "litert").trace(feed)
    truth = LayerRunner(as_float(layer), "textbook").trace(feed)
    for gate in layer.cells[0].gates:
        np.testing.assert_allclose(ours.real(gate), truth.real(gate), atol=0.02)
    codes = feed.input.encoded(layer.cells[0].formats.input)
    rewritten = run_file(portable_file(layer, 2, 9), [codes])
    np.testing.assert_array_equal(rewritten[0], ours["output"])


def test_a_curve_that_is_no_inverse_root_is_no_layer_norm():
    file = parse(portable_file(portable("lstm-layer-norm"), 1, 5))
    body = file.subgraphs[2]
    operands = [
        replace(each, data=-each.data)
        if each.shape == (1, 1, 1, 32) and each.type == "INT8"
        else each
        for each in body.operands
    ]
    altered = replace(
        file, subgraphs=(*file.subgraphs[:2], replace(body, operands=tuple(operands)))
    )
    with pytest.raises(gatescope.ModelError, match="no recurrent layer"):
        gatescope.load(pack(altered))


def test_a_gru_file_is_small():
    layer = resolved_portable(build_layer("gru", 2, 24), noise(8, 32, 2)).layer
    assert len(portable_file(layer, 1, 32, sequence=False)) < 12_500


def test_damaged_files_run_or_are_refused(tmp_path):
    path = tmp_path / "portable.tflite"
    path.write_bytes(portable_file(portable("lstm-everything"), 1, 3))
    assert_survives_damage(path, count=24)
