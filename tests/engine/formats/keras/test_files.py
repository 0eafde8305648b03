"""Bare weights, files that reach outside themselves, limits and damage."""

import json
import zipfile

import h5py
import numpy as np
import pytest

import gatescope
from gatescope.errors import ModelError
from gatescope.util import child
from tests.support.damage import assert_survives_damage
from tests.support.keras_files import (
    bidirectional,
    container,
    function,
    functional,
    input_layer,
    layer,
    recurrent,
    save_h5,
    save_keras,
    steps_of,
    weights_file,
    wrapper,
)
from tests.support.onnx_models import assert_same, noise, own_outputs

LSTM, GRU = recurrent("LSTM", return_sequences=True), recurrent("GRU", 4, 2, reset_after=True)
LAYERS = input_layer(6, 3), LSTM, GRU, layer("Dense", noise(2, 2), noise(2))
KERNEL = "model_weights/lstm/lstm/cell/w0"


@pytest.mark.parametrize("layout", ["by class", "by name"])
def test_bare_weights_open_with_assumptions(layout, tmp_path):
    path, x = save_h5(tmp_path, *LAYERS, whole=False), noise(2, 6, 3)
    if layout == "by class":
        path.write_bytes(weights_file(container(*LAYERS)))
    opened = gatescope.load(path)
    assert "only weights" in opened.notes[0]
    assert_same(own_outputs(opened, {"input": x}), [steps_of(GRU, steps_of(LSTM, x)[0])[0]])
    changed = gatescope.load(path, {"activation": "relu", "wiring": "separate"})
    assert (str(changed.layers[0].cells[0].cell_activation), len(changed.graph.inputs)) == (
        "relu",
        2,
    )


def test_bare_directions_make_one_layer(tmp_path):
    path = tmp_path / "model.weights.h5"
    path.write_bytes(weights_file(container(bidirectional(LSTM, recurrent("LSTM", seed=4)))))
    (only,) = gatescope.load(path).layers
    assert [cell.reverse for cell in only.cells] == [False, True]


def test_a_subclassed_model_opens_as_bare_weights(tmp_path):
    opened = gatescope.load(save_keras(tmp_path, wrapper("Forecaster", {"encoder": LSTM})))
    assert [own.name for own in opened.layers] == ["encoder"]
    assert "(Forecaster), so the recurrent layers take direct input" in opened.notes[0]


def external_link(file, other):
    file[KERNEL] = h5py.ExternalLink(other, KERNEL)


def external_storage(file, other):
    file.create_dataset(KERNEL, (3, 16), "f4", external=[(other, 0, 192)])


def virtual_dataset(file, other):
    layout = h5py.VirtualLayout((3, 16), "f4")
    layout[:] = h5py.VirtualSource(other, KERNEL, (3, 16))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (external_link, "another file"),
        (external_storage, "another file"),
        (virtual_dataset, "another file"),
        (lambda file, _: file.create_dataset(KERNEL, (2**20, 2**20), "f4"), "the limit is"),
        (lambda file, _: file.create_dataset(KERNEL, (3, 15), "f4"), r"lstm/kernel.*\[3, 15\]"),
        (lambda file, _: file.create_dataset(KERNEL, data=np.full((3, 16), np.inf)), "infinity"),
        (lambda file, _: None, "listed but missing"),
    ],
)
def test_a_bad_kernel_is_refused(replace, message, tmp_path):
    other = save_h5(tmp_path, *LAYERS).rename(tmp_path / "other.h5")
    path = save_h5(tmp_path, *LAYERS)
    with h5py.File(path, "r+") as file:
        del file[KERNEL]
        replace(file, str(other))
    with pytest.raises(ModelError, match=message):
        gatescope.load(path)


@pytest.mark.parametrize(
    ("model", "version", "message"),
    [
        (container(*LAYERS), "1.2.2", "saved by Keras 1.2.2"),
        (layer("Forecaster"), "3.10.0", "no recurrent layer.*inside .forecaster."),
        (container(input_layer(2), LAYERS[-1]), "3.10.0", "no recurrent layer"),
        (container(LAYERS[0], recurrent("GRU", activation="gelu")), "3.10.0", "'gelu'"),
        (container(LAYERS[0], recurrent("GRU", zoneout=0.1)), "3.10.0", "zoneout=0.1"),
        (container(LAYERS[0], recurrent("GRU", go_backwards="no")), "3.10.0", "go_backwards='no'"),
    ],
)
def test_models_that_cannot_be_shown_say_why(model, version, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        gatescope.load(save_keras(tmp_path, model, version))


def test_an_archive_without_weights(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("metadata.json", "{}")
    with pytest.raises(ModelError, match=r"lacks model\.weights\.h5"):
        gatescope.load(tmp_path / "model.keras")


def test_damage_to_an_h5_file_ends_in_a_result_or_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "TIMEOUT_SECONDS", 10.0)  # some damage makes HDF5 loop for ever
    assert_survives_damage(save_h5(tmp_path, *LAYERS))


def test_damage_to_an_archive_ends_in_a_result_or_a_message(tmp_path):
    assert_survives_damage(save_keras(tmp_path, container(*LAYERS)))


def test_bare_weights_are_carried_only_at_one_step_a_call(tmp_path):
    opened, x = gatescope.load(save_h5(tmp_path, LSTM, whole=False)), noise(2, 6, 3)
    assert_same(own_outputs(opened, {"input": x}), [steps_of(LSTM, x)[0]])
    (found,) = own_outputs(opened, {"input": x[0].reshape(6, 1, 1, 3)})
    assert_same([found[:, 0]], steps_of(LSTM, x[:1])[0])


def test_a_bare_cell_with_further_weights_is_not_taken_for_a_plain_one(tmp_path):
    normed = LSTM._replace(weights=LSTM.weights | {"cell/norm/vars/0": noise(16)})
    (tmp_path / "m.weights.h5").write_bytes(weights_file(container(normed)))
    with pytest.raises(ModelError, match="it has 4 weight arrays"):
        gatescope.load(tmp_path / "m.weights.h5")


def shards_of(model):
    """By name: one shard for each array, and their list."""
    files, places = {}, {}
    for k, (path, array) in enumerate(model.weights.items()):
        name = f"model_{k:05}.weights.h5"
        files[name] = weights_file(model._replace(weights={path: array}))
        places.setdefault("/" + path.rpartition("/")[0], []).append(name)
    index = {"metadata": {"total_size": 1}, "weight_map": places}
    return files | {"model.weights.json": json.dumps(index).encode()}


def test_an_archive_with_sharded_weights(tmp_path):
    model, x = container(*LAYERS[:2]), noise(2, 6, 3)
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(model.entry))
        archive.writestr("metadata.json", '{"keras_version": "3.10.0"}')
        for name, content in shards_of(model).items():
            archive.writestr(name, content)
    found = own_outputs(gatescope.load(tmp_path / "model.keras"), {"x": x})
    assert_same(found, [steps_of(LSTM, x)[0]])


@pytest.mark.parametrize("opened", ["model.weights.json", "model_00000.weights.h5"])
def test_shards_beside_their_list_open_together(opened, tmp_path):
    for name, content in shards_of(container(LSTM)).items():
        (tmp_path / name).write_bytes(content)
    x = noise(2, 6, 3)
    assert_same(
        own_outputs(gatescope.load(tmp_path / opened), {"input": x}), [steps_of(LSTM, x)[0]]
    )
    (tmp_path / "model_00002.weights.h5").unlink()
    with pytest.raises(ModelError, match=r"model_00002.* is missing"):
        gatescope.load(tmp_path / opened)
    (tmp_path / "model.weights.json").write_text('{"weight_map": {"a": "../m_00000.weights.h5"}}')
    with pytest.raises(ModelError, match="not the name of a shard beside it"):
        gatescope.load(tmp_path / opened)


@pytest.mark.parametrize(
    ("opened", "advice"),
    [("", "--saved-model"), ("saved_model.pb", "--saved-model"), ("frozen.pb", "--graphdef")],
)
def test_tensorflows_own_formats_are_named_with_their_conversion(opened, advice, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x02\x0a\x00")
    (tmp_path / "frozen.pb").write_bytes(b"\x0a\x03\x0a\x01x")
    with pytest.raises(ModelError, match=f"TensorFlow.*tf2onnx.convert {advice}"):
        gatescope.load(tmp_path / opened)


def places_in(value):
    """Every (container, key) within a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def test_a_value_of_the_wrong_type_ends_in_a_result_or_a_message(tmp_path):
    x = input_layer(6, 3)
    conv = layer("Conv1D", noise(2, 3, 3), kernel_size=[2], use_bias=False, padding="same").on(x)
    both = bidirectional(LSTM, LSTM, merge_mode="sum").on(conv, training=False)
    model = functional(x, conv, both, function("Max", axis=1).on(both))
    model = model._replace(config=json.loads(json.dumps(model.config)))
    wrong, refused = [None, "text", 1.5, -7, [], [[1, "a"]], {"a": 1}, True], 0
    for k, (holder, key) in enumerate(list(places_in(model.config))):
        right, holder[key] = holder[key], wrong[k % len(wrong)]
        try:
            assert gatescope.load(save_keras(tmp_path, model)).layers
        except ModelError:
            refused += 1
        holder[key] = right
    assert refused > 10
