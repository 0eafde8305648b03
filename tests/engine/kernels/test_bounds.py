"""With GATESCOPE_CHECK_BOUNDS=1, the real kernels catch an array that is too short."""

import os

import numpy as np
import pytest

from gatescope.layers.build import build_layer
from gatescope.runtimes import plan_layer
from tests.support.integer_layers import integer_layer

pytestmark = pytest.mark.skipif(
    os.environ.get("GATESCOPE_CHECK_BOUNDS") != "1", reason="needs GATESCOPE_CHECK_BOUNDS=1"
)


def test_the_float_kernel():
    (plan,) = plan_layer(build_layer(inputs=4), "textbook")
    plan.run(np.zeros((1, 2, 4), np.float32), None, 1)
    with pytest.raises(IndexError, match=r"outside its array, at arithmetic.py:\d+"):
        plan.run(np.zeros((1, 2, 3), np.float32), None, 1)


def test_the_integer_kernel():
    (plan,) = plan_layer(integer_layer(0, inputs=4), "litert")
    plan.run(np.zeros((1, 2, 4), np.int8), None, 1)
    with pytest.raises(IndexError, match=r"outside its array, at product.py:\d+"):
        plan.run(np.zeros((1, 2, 2), np.int8), None, 1)
