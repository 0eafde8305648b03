import math

import numpy as np
import pytest

from gatescope.layers.metrics import ErrorStats, energies, format_db, measure


def test_errors_pool_by_energy():
    loud, quiet = np.full(4, 10.0), np.full(4, 0.1)
    pooled = sum((measure(x, x + 0.1) for x in (loud, quiet)), ErrorStats())
    assert pooled.sqnr_db == pytest.approx(10 * math.log10(100.01 / 0.02))
    assert (pooled.rms, pooled.max_error, pooled.count) == pytest.approx((0.1, 0.1, 8))


def test_no_error_is_exact_and_nan_is_the_worst():
    x = np.ones(3)
    assert format_db(measure(x, x).sqnr_db) == "exact"
    broken = measure(x, np.array([1, np.nan, 1]))
    assert (broken.sqnr_db, broken.max_error) == (-math.inf, math.inf)


def test_energies_keep_the_axes_asked_for():
    x = np.arange(6.0).reshape(2, 3)
    reference, error = energies(x, x + 2, keep=-1)
    assert (reference.tolist(), error.tolist()) == ([9, 17, 29], [8, 8, 8])
