"""Bare weights, files that reach outside themselves, limits and damage."""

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
