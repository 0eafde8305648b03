"""A fault in a reader is never blamed on the user's file."""

import pytest

import gatescope
from gatescope.api.samples import sample
from tests.support.damage import assert_survives_damage


def broken(*args, **kwargs):
    raise NameError("a planted defect")


@pytest.mark.parametrize(
    ("key", "part"),
    [
        ("lstm_int8", "gatescope.formats.tflite.parse._check_counts"),
        ("lstm_int8", "gatescope.loading.tflite.fused_cuts"),
        ("gru", "gatescope.formats.onnx.file.attributes"),
        ("gru", "gatescope.loading.onnx.fused_cuts"),
    ],
)
def test_the_damage_check_notices_a_broken_reader(key, part, monkeypatch, tmp_path):
    path = tmp_path / sample(key).model.name
    path.write_bytes(sample(key).model.read_bytes())
    monkeypatch.setattr(part, broken)
    with pytest.raises(NameError):
        gatescope.load(path)
    with pytest.raises(NameError):
        assert_survives_damage(path)
