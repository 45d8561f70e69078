"""SIMD intrinsics, against NumPy."""

import numpy as np

from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, load, store, where_positive


def test_where_positive_matches_numpy_and_broadcasts_scalars():
    @jit_kernel
    def select_values(inputs, out):
        condition = load(inputs, 0, 0)
        a = load(inputs, 1, 0)
        b = load(inputs, 2, 0)
        store(out, 0, 0, where_positive(condition, a, b))
        store(out, 1, 0, where_positive(condition, 2.5, 0))
        store(out, 2, 0, where_positive(-1.0, a, b))

    inputs = np.random.default_rng(0).normal(size=(3, SIMD_WIDTH)).astype(np.float32)
    condition, a, b = inputs
    condition[:6] = 0.0, -0.0, np.nan, np.inf, -np.inf, 1e-30
    # The operand that is not selected must not affect the result.
    a[0] = np.nan
    b[3] = np.inf
    actual = np.empty_like(inputs)
    select_values(inputs, actual)
    expected = [np.where(condition > 0, a, b), np.where(condition > 0, 2.5, 0), b]
    np.testing.assert_array_equal(actual, expected)
