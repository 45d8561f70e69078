"""Random variates, against their distributions."""

import numpy as np
import pytest
from scipy import stats

from scmend._kernels.random import BinomialTable, sample_gamma, thin_rows
from support import to_csr_block


def sample_thinned_counts(count, keep_probability, n_draws=40_000):
    rows = to_csr_block(np.full((n_draws, 1), count))
    return thin_rows(rows, BinomialTable.from_probability(keep_probability), 7, np.arange(n_draws))


def assert_binomial(thinned, count, keep_probability):
    distribution = stats.binom(count, keep_probability)
    bin_edges = np.unique(
        np.append(distribution.ppf([0.001, *np.linspace(0.02, 0.98, 25), 0.999]), count)
    )
    observed = np.bincount(np.searchsorted(bin_edges, thinned), minlength=len(bin_edges))
    expected = np.diff(distribution.cdf(bin_edges), prepend=0) * len(thinned)
    assert stats.chisquare(observed, expected).pvalue > 1e-4


@pytest.mark.parametrize("keep_probability", [0.02, 0.5, 0.75, 0.99])
@pytest.mark.parametrize("count", [1, 5, 63, 64, 300, 10_000_000])
def test_thinning_is_exactly_binomial(count, keep_probability):
    assert_binomial(sample_thinned_counts(count, keep_probability), count, keep_probability)


def test_thinning_treats_a_fractional_part_as_one_weighted_trial():
    thinned = sample_thinned_counts(1.25, 0.75)
    values, counts = np.unique(thinned, return_counts=True)
    np.testing.assert_array_equal(values, [0, 0.25, 1, 1.25])
    np.testing.assert_allclose(counts / len(thinned), np.array([1, 3, 3, 9]) / 16, atol=0.01)


@pytest.mark.parametrize("keep_probability", [1e-6, 0.1, 0.5, 0.9])
def test_tabulated_draws_equal_inversion_of_the_cdf(keep_probability):
    rows = to_csr_block(np.random.default_rng(0).integers(70, size=(300, 200)))
    table = BinomialTable.from_probability(keep_probability)
    empty_table = table._replace(draws=np.full_like(table.draws, -1))
    actual, expected = (thin_rows(rows, x, 7, np.arange(300)) for x in (table, empty_table))
    np.testing.assert_array_equal(actual, expected)
    assert (table.draws >= 0).mean() > 0.9


def test_gamma_variates_have_their_distribution_and_ignore_their_neighbors():
    shapes = np.tile([0.02, 0.7, 1, 3, 500], 10_000)
    keys = np.random.default_rng(0).integers(2**64, size=len(shapes), dtype=np.uint64)
    draws = sample_gamma(shapes, keys.copy())
    for shape in shapes[:5]:
        assert stats.kstest(draws[shapes == shape], stats.gamma(shape).cdf).pvalue > 1e-3
    np.testing.assert_array_equal(sample_gamma(shapes[::7].copy(), keys[::7].copy()), draws[::7])
