import numpy as np
import pytest

import gatescope
from gatescope.util.files import bundled

SAMPLES = bundled("sample_models")


@pytest.mark.parametrize("name", ["motions_lstm_int8.tflite", "motions_gru.onnx", "motions_rnn.h5"])
def test_bytes_give_what_the_file_gives(name):
    path, x = SAMPLES / name, np.load(SAMPLES / "motions.npy")[:2]
    models = gatescope.load(path), gatescope.load(path.read_bytes())
    assert [model.path for model in models] == [path, None]
    np.testing.assert_array_equal(
        *(gatescope.prepare(m.layers[0]).run(x)["output"] for m in models)
    )


@pytest.mark.parametrize(
    ("given", "message"), [(b"", "empty"), (b"model.tflite", "not a model"), (3, "path or bytes")]
)
def test_what_is_no_model_is_refused(given, message):
    with pytest.raises(gatescope.ModelError, match=message):
        gatescope.load(given)
