"""Per-gene statistics, against NumPy."""

import numpy as np

from scmend._kernels import moments
from support import to_csr_block


def test_update_largest_values_matches_sort():
    x = np.random.default_rng(0).poisson(1, (9, 200))
    largest = np.zeros((200, 4), "f")
    for block in np.split(x, 3):
        moments.update_largest_values(to_csr_block(block), largest)
    np.testing.assert_array_equal(largest, np.sort(x.T)[:, -4:])


def test_add_factorial_moments_matches_numpy():
    rng = np.random.default_rng(0)
    counts = rng.poisson(1, (30, 20))
    library_size = rng.uniform(10, 50, 30)
    labels = rng.integers(3, size=30)
    sums = np.zeros((3, 40), "f")
    moments.add_factorial_moments(to_csr_block(counts), library_size, labels, sums)
    indicators = np.eye(3)[labels].T
    np.testing.assert_array_equal(sums[:, ::2], indicators @ counts)
    pairs = counts * (counts - 1) / library_size[:, None]
    np.testing.assert_allclose(sums[:, 1::2], indicators @ pairs, rtol=1e-5)


def test_compute_log_moments_matches_numpy():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 2, 37), (30, 37)) * rng.choice([0.5, 1], 37)
    scales = rng.uniform(0.2, 5, (30, 1))
    logs = np.log1p(counts * scales)
    increments = logs - np.log1p(np.maximum(counts - 1, 0) * scales)
    expected = np.stack([counts > 0, logs, logs**2, counts * increments**2, counts * increments])
    actual = moments.compute_log_moments(to_csr_block(counts), scales.ravel(), 37)
    np.testing.assert_allclose(actual, expected.sum(1).T, rtol=1e-4)
