"""Dispersion log-likelihoods, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from scmend._kernels import negative_binomial
from scmend._kernels.simd import SIMD_WIDTH, pad_columns
from support import to_csr_block


@pytest.mark.parametrize("mean", [0.1, 2, 40, 1e5])
@pytest.mark.parametrize("dispersion", [0.02, 0.5, 4])
def test_dispersion_likelihood_matches_scipy(mean, dispersion):
    rng = np.random.default_rng(0)
    mu = (mean * rng.lognormal(0, 0.3, (3200, 1))).astype("f")
    y = rng.poisson(mu * rng.gamma(1 / dispersion, dispersion, mu.shape))
    size = 1 / negative_binomial.DISPERSION_GRID
    expected = stats.nbinom.logpmf(y, size, size / (size + mu)).sum(0)
    nonzero, zero = np.zeros((2, SIMD_WIDTH, SIMD_WIDTH), "f")
    for start in range(0, len(y), 64):
        tile = pad_columns(mu[start : start + 64])
        negative_binomial.add_nonzero_terms(
            tile,
            to_csr_block(y[start : start + 64]),
            negative_binomial.LIKELIHOOD_CONSTANTS,
            nonzero,
        )
        negative_binomial.add_zero_terms(tile, negative_binomial.LIKELIHOOD_CONSTANTS, zero)
    actual = nonzero[0] + zero[:, 0]
    assert actual.argmax() == expected.argmax()
    is_plausible = expected > expected.max() - 5
    np.testing.assert_allclose(
        (actual - actual.max())[is_plausible], (expected - expected.max())[is_plausible], atol=1
    )
