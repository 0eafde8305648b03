import numpy as np
import pytest
from onnx.helper import make_node

import gatescope
from tests.support.onnx_models import assert_same, classifier, noise, real_outputs, run_model

X = {"x": 4 * noise(2, 6, 3)}
MIX = noise(3, 3, seed=2)


def reference_of(proto):
    (output,) = run_model(gatescope.load(proto.SerializeToString()), X, reference=True).outputs
    return [output.real.reshape(2, -1)]


@pytest.mark.parametrize(
    ("zero", "scale", "low", "high"),
    [(-128, 0.01, 0, 1e9), (-128, 6 / 255, 0, 6), (-100, 0.01, -1e9, 1e9)],
)
def test_the_reference_keeps_an_activation_that_was_folded_into_a_range(zero, scale, low, high):
    product = make_node("MatMul", ["x", "mix"], ["mixed"])
    rounded = [
        make_node("QuantizeLinear", ["mixed", "scale", "zero"], ["codes"]),
        make_node("DequantizeLinear", ["codes", "scale", "zero"], ["z"]),
    ]
    shipped = classifier(
        before=[product, *rounded], x="z", mix=MIX, scale=np.float32(scale), zero=np.int8(zero)
    )
    clip = make_node("Clip", ["mixed", "low", "high"], ["z"])
    source = classifier(
        before=[product, clip], x="z", mix=MIX, low=np.float32(low), high=np.float32(high)
    )
    assert_same(reference_of(shipped), real_outputs(source, X))


def test_a_product_with_an_integer_bias_stays_as_it_is():
    before = [
        make_node("DynamicQuantizeLinear", ["x"], ["codes", "scale", "zero"]),
        make_node("MatMulInteger", ["codes", "mix", "zero"], ["sums"]),
        make_node("Add", ["sums", "offset"], ["biased"]),
        make_node("Cast", ["biased"], ["real"], to=1),
        make_node("Mul", ["real", "scale"], ["z"]),
    ]
    shipped = classifier(before=before, x="z", mix=np.eye(3, dtype=np.uint8), offset=np.int32(5))
    assert_same(reference_of(shipped), real_outputs(shipped, X))
