"""The integer forms give one set of codes in every runtime, close to the real function."""

import numpy as np
import pytest

from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.integer_draft import IntegerDraft, Spread, covering
from gatescope.formats.tflite.pack import pack
from gatescope.graph.structure import Operand
from gatescope.host.litert_interpreters import installed, open_interpreter
from gatescope.layers.metrics import measure

RNG = np.random.default_rng(0)
#: Rows whose variance differs by a factor of 10,000.
ROWS = (RNG.normal(size=(1, 1, 40, 32)) * np.geomspace(0.02, 2, 40)[:, None]).astype("f4")


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def norm(x, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


FORMS = {
    "logistic": (IntegerDraft.logistic, lambda x: 1 / (1 + np.exp(-x)), 70),
    "tanh": (IntegerDraft.tanh, np.tanh, 65),
    "hard sigmoid": (
        lambda draft, x: draft.hard_sigmoid(x, 0.2, 0.5),
        lambda x: np.clip(0.2 * x + 0.5, 0, 1),
        70,
    ),
    "unlike scales": (
        lambda draft, x: draft.plus(x, draft.constant(0.3), covering(20, draft.format(x))),
        lambda x: x + 0.3,
        55,
    ),
    "curve": (
        lambda draft, x: draft.curve(
            x, elu, np.r_[-(np.linspace(3, 0, 32) ** 2), 8], 31, covering(8)
        ),
        elu,
        55,
    ),
    "layer norm": (
        lambda draft, x: draft.normalized(x, 1e-8, Spread.of(ROWS, 1e-8)),
        lambda x: norm(x, 1e-8),
        45,
    ),
    "layer norm with a large epsilon": (
        lambda draft, x: draft.normalized(x, 1e-3, Spread.of(ROWS, 1e-3)),
        lambda x: norm(x, 1e-3),
        45,
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_accurate_and_the_same_in_both_runtimes(name):
    write, function, least_db = FORMS[name]
    draft, format = IntegerDraft(), covering(np.abs(ROWS).max())
    x = draft.add(Operand.holding(format, "x", ROWS.shape))
    y = write(draft, x)
    graph, results = draft.finish([x], [y]), []
    for target in filter(installed, ("litert", "tflm")):
        interpreter = open_interpreter(pack(TfliteFile((graph,))), [graph], target)
        interpreter.prepare({})
        interpreter.write(x, format.quantize(ROWS))
        interpreter.invoke()
        results.append(interpreter.read(y))
    np.testing.assert_array_equal(results[0], results[-1])
    assert measure(function(ROWS), draft.format(y).dequantize(results[0])).sqnr_db > least_db
