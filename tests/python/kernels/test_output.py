"""Output transformations, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import stats

from scmend._kernels import output
from support import to_csr_block


def test_log1p_inplace_is_accurate_over_the_float32_range():
    values = np.append(0, np.geomspace(1e-30, 1e30, 2000)).astype("f").reshape(3, -1)
    expected = np.log2(np.e) * np.log1p(values.astype("d"))
    output.log1p_inplace(values, np.log2(np.e))
    np.testing.assert_allclose(values, expected, rtol=5e-7)


@pytest.mark.parametrize(("dispersion", "count"), [(8.0, 0), (0.5, 0), (0.5, 3), (0.01, 40)])
def test_sample_posterior_follows_the_gamma_distribution(dispersion, count):
    n_cells = 20_000
    prior_mean = 2.0
    values = np.full((n_cells, 1), prior_mean, "f")
    rows = to_csr_block(np.full((n_cells, 1), count))
    genes = np.full(1, 100, "f"), np.full(1, dispersion, "f"), np.full(1, 0.5)
    output.sample_posterior(
        values, rows, *genes, np.full(n_cells, 4.0), 3, np.arange(n_cells), np.arange(1)
    )
    distribution = stats.gamma(1 / dispersion + count, scale=1 / (1 / dispersion / prior_mean + 1))
    assert stats.kstest(values[:, 0], distribution.cdf).pvalue > 1e-3
