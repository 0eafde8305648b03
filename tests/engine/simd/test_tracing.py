"""The compiler's operations against NumPy, its traps, and its check of bounds."""

import numpy as np
import pytest

from gatescope.errors import UnsupportedError
from gatescope.kernels.floating.entries import KERNELS
from gatescope.layers.build import build_layer
from gatescope.layers.tensor import round_half_away
from gatescope.runtimes import floating
from gatescope.simd import TracingError, Variable, kernel, quotient, span, traced, when
from gatescope.simd import ops as v


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GATESCOPE_CACHE", str(tmp_path))


def run(body, *arguments):
    inner = traced(body)
    return kernel(lambda *given: inner(*given))(*arguments)


def test_float_lanes_match_numpy_and_keep_nan():
    def body(x, out):
        a = v.load(x, 0, 8)
        v.store(out, (0, 0), v.fma(a, 2, 1 - a))
        v.store(out, (1, 0), v.clamp(a, -1.0, 2))
        v.store(out, (2, 0), v.round_away(a))
        v.store(out, (3, 0), v.round_even(a))
        v.store(out, (4, 0), v.select((a > 0) & ~(a == 2.5), v.sqrt(v.absolute(a)), -a))
        v.store(out, (5, 0), a * a * a / 2)

    x = np.array([-2.5, -0.5, 0, 0.25, 1.5, 2.5, 9, np.nan], np.float32)
    out = np.zeros((6, 8), np.float32)
    run(body, x, out)
    chosen = np.where((x > 0) & (x != 2.5), np.sqrt(abs(x)), -x)
    expected = [x + 1, np.clip(x, -1, 2), round_half_away(x), np.rint(x), chosen, x**3 / 2]
    np.testing.assert_array_equal(out, expected)


def test_integer_lanes_widen_shift_gather_and_reduce():
    def body(a, b, table, out):
        sums = Variable(v.broadcast(0, np.int32, 8))
        for row in span(0, a.shape[0]):
            sums.value += v.pair_products(v.load(a, (row, 0), 16), v.load(b, (row, 0), 16))
        v.store(out, (0, 0), sums.value)
        v.store(out, (1, 0), (sums.value.astype(np.int64) << 20) >> 3)
        v.store(out, (2, 0), v.gather(table, (sums.value & 7) + v.lane_numbers(np.int32, 8)))
        return v.select(v.any_lane(sums.value < 0), v.total(sums.value), 0)

    rng = np.random.default_rng(0)
    a, b = rng.integers(-30000, 30000, (2, 16), np.int16), rng.integers(-128, 128, (2, 16), np.int8)
    table, out = rng.integers(-99, 99, 16, np.int16), np.zeros((3, 8), np.int64)
    sums = (a.astype(np.int64) * b).reshape(2, 8, 2).sum((0, 2))
    assert run(body, a, b, table, out) == sums.sum()
    np.testing.assert_array_equal(out, [sums, sums << 17, table[(sums & 7) + np.arange(8)]])


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_integer_division_is_pythons(dtype):
    def results(a, b):
        return [a // b, a % b, a // 4, a % 4, a // 3, a % 3, 100 // b, 100 % b]

    def body(first, second, out):
        a, b = v.load(first, 0, 8), v.load(second, 0, 8)
        for row, result in enumerate([*results(a, b), quotient(a, b)]):
            v.store(out, (row, 0), result)

    a, b = np.array([[7, -7, 7, -7, 6, -6, 0, -1], [2, 2, -2, -2, -3, 3, -5, 9]]).astype(dtype)
    out = np.zeros((9, 8), dtype)
    run(body, a, b, out)
    np.testing.assert_array_equal(out, [*results(a, b), np.trunc(a / b)])


def assigned_under_when(x):
    y = x[0]
    with when(y > 0):
        y = y + 1
    x[0] = y


def summed_without_a_variable(x):
    total = x[0]
    for k in span(1, 4):
        total = total + x[k]
    return total


def view_kept_after_its_loop(x):
    for k in span(0, 4):
        rest = x.after(k)
    rest[0] = 1


def variable_made_too_late(x):
    with when(x[0] > 0):
        y = Variable(x[1])
    return y.value


def broken_off(x):
    for k in span(0, 4):
        x[k] = 0
        break


def returned_from_a_loop(x):
    def first():
        for k in span(0, 4):
            return x[k]

    with when(x[0] > 0):
        first()


def continued_under_when(x):
    for k in span(0, 4):
        with when(x[k] > 0):
            continue
        x[k] = 0


def branched_with_if(x):
    if x[0] > 0:
        x[0] = 0


def when_of_a_vector(x):
    with when(v.load(x, 0, 4) > 0):
        x[0] = 0


TRAPS = {
    assigned_under_when: r"inside the `when` at test_tracing.py:\d+ is used outside",
    summed_without_a_variable: r"inside the `span` at test_tracing.py:\d+ is used outside",
    view_kept_after_its_loop: "used outside",
    variable_made_too_late: "used outside",
    broken_off: r"the `span` at test_tracing.py:\d+ was left early",
    returned_from_a_loop: "`span` at .* was left early",
    continued_under_when: "`when` at .* is left by return, break or continue",
    branched_with_if: "Python's if",
    when_of_a_vector: "needs one run-time flag",
    lambda x: range(x.shape[0]): "loop with `span`",
    lambda x: sum(x): "loop with `span`",
    lambda x: x.shape[0] / 2: "divide integers with `//`",
    lambda x: x[0] % 2: "are for integers",
    lambda x: v.load(x, 0, 4): "returns a scalar or nothing",
}


@pytest.mark.parametrize("body", TRAPS, ids=lambda body: body.__name__)
def test_a_trap_is_named(body):
    with pytest.raises(TracingError, match=TRAPS[body]):
        run(body, np.ones(4, np.float32))


def test_traced_code_refuses_to_run_outside_a_kernel():
    x = np.ones(4, np.float32)
    for call in (lambda: v.load(x, 0, 4), lambda: list(span(0, 4)), lambda: traced(len)(x)):
        with pytest.raises(TracingError, match="only while a kernel compiles"):
            call()


def test_a_disabled_compiler_is_named(monkeypatch):
    layer = build_layer()
    plan = floating.plan(layer, layer.cells[0])
    monkeypatch.setattr(plan, "_kernel", KERNELS["float_lstm"].py_func)  # as Numba leaves it then
    monkeypatch.setattr("numba.core.config.DISABLE_JIT", 1)
    with pytest.raises(UnsupportedError, match="NUMBA_DISABLE_JIT"):
        plan.run(np.zeros((1, 1, 4), np.float32), None, 1)


ACCESSES = {
    "read": (1, lambda x, k: x[k]),
    "write": (1, lambda x, k: x.__setitem__(k, 1)),
    "load": (4, lambda x, k: v.total(v.load(x, k, 4))),
    "store in a view": (4, lambda x, k: v.store(x.after(k), 0, v.broadcast(1, np.float32, 4))),
    "gather": (4, lambda x, k: v.total(v.gather(x, v.lane_numbers(np.int64, 4) + k))),
}


@pytest.mark.parametrize(("width", "access"), ACCESSES.values(), ids=ACCESSES)
def test_checked_bounds_catch_one_element_too_far(width, access, monkeypatch):
    monkeypatch.setattr("gatescope.simd.tracing.CHECKS_BOUNDS", True)
    inner = traced(access)
    compiled = kernel(lambda x, k: inner(x, k))
    room = np.zeros(24, np.float32)
    for inside in (0, 8 - width):
        compiled(room[8:16], inside)
    for outside in (-1, 9 - width):
        with pytest.raises(IndexError, match=r"outside its array, at test_tracing.py:\d+"):
            compiled(room[8:16], outside)
    assert not room[:8].any()
    assert not room[16:].any()


def test_checked_bounds_cover_alignment_and_ordinary_numba(monkeypatch):
    monkeypatch.setattr("gatescope.simd.tracing.CHECKS_BOUNDS", True)
    x = np.zeros(16, np.float32)
    odd = 1 if x.ctypes.data % 16 == 0 else 0
    with pytest.raises(IndexError, match="not aligned"):
        run(lambda x, k: v.stream(x, k, v.broadcast(1, np.float32, 4)), x, odd)
    with pytest.raises(IndexError):
        kernel(lambda x: x[8])(x[:8])
