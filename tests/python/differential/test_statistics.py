"""The regression, the moderation and the FDR procedure, against independent references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from scmend._differential.cell_test import GeneTests
from scmend._differential.glm import BlockedRegression, compute_deviances
from scmend._differential.moderation import compute_moderated_scores, moderate_variances
from scmend._differential.normalization import estimate_log_offset
from scmend._differential.prior import ChangePrior, adjust_by_fdr


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
@settings(max_examples=30)
def test_adjusted_p_values_match_scipy(p_values):
    expected = stats.false_discovery_control(p_values)
    np.testing.assert_allclose(adjust_by_fdr(np.array(p_values)), expected, atol=1e-300)


def test_blocked_regression_matches_dense_maximum_likelihood():
    rng = np.random.default_rng(0)
    blocks = np.repeat(np.arange(5), 2)
    matrix = np.column_stack([np.tile([0.0, 1.0], 5), rng.normal(size=10)])
    sizes = rng.uniform(0.5, 2, (10, 1))
    counts = rng.poisson(40 * sizes * rng.gamma(5, 0.2, (10, 1))).astype(float)
    dispersions = rng.uniform(0.05, 0.3, (10, 1))
    dense = np.column_stack([matrix, np.eye(5)[blocks]])

    def compute_log_likelihood(means):
        return stats.nbinom.logpmf(counts, 1 / dispersions, 1 / (1 + dispersions * means)).sum()

    expected = optimize.minimize(
        lambda x: -compute_log_likelihood(sizes * np.exp(dense @ x)[:, None]), [0, 0] + [3] * 5
    )
    regression = BlockedRegression(blocks, matrix)
    fit = regression.fit(counts, sizes, dispersions)
    np.testing.assert_allclose(fit.coefficients.ravel(), expected.x[:2], atol=1e-3)
    expected_deviance = 2 * (compute_log_likelihood(counts) + expected.fun)
    assert compute_deviances(counts, fit.means, dispersions) == pytest.approx(
        expected_deviance, 1e-3
    )

    weights = rng.uniform(5, 20, (10, 1))
    contrasts = np.linalg.solve(dense.T @ (weights * dense), dense.T)
    influence = regression.compute_influence(weights)
    np.testing.assert_allclose(influence.contrasts.ravel(), contrasts[0], atol=1e-5)
    leverages = np.diag(weights * dense @ contrasts)
    np.testing.assert_allclose(influence.leverages.ravel(), leverages, atol=1e-3)


def test_moderated_scores_match_moderated_t_under_inverse_gamma_prior():
    rng = np.random.default_rng(0)
    prior_df = 6
    df = 4
    variances = prior_df / rng.chisquare(prior_df, 5000)
    squares = variances * rng.chisquare(df, 5000)
    statistics = rng.normal(0, np.sqrt(variances))
    grid = np.geomspace(0.05, 50, 14)[:, None]
    scores = compute_moderated_scores(statistics, grid, moderate_variances(squares, df, grid))
    t_scores = np.abs(statistics) / np.sqrt((prior_df + squares) / (prior_df + df))
    expected = stats.norm.isf(stats.t.sf(t_scores, prior_df + df))
    assert np.quantile(np.abs(scores - expected), 0.99) < 0.1


def test_log_offset_ignores_changed_genes():
    log_ratios = np.random.default_rng(0).normal(0.3, 0.1, 1000)
    log_ratios[:200] += 1
    assert estimate_log_offset(log_ratios, np.full(1000, 0.01)) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("is_informative", [True, False])
def test_weights_control_errors_and_posterior_is_calibrated(is_informative):
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 0.6, 10_000) * (rng.random(10_000) < 0.2)
    errors = rng.uniform(0.1, 0.6, 10_000)
    scores = rng.normal(truth / errors)
    tests = GeneTests(scores, 2 * special.ndtr(-np.abs(scores)), scores * errors, errors, errors)
    predictor = rng.normal(truth if is_informative else np.zeros_like(truth), 0.2)
    prior = ChangePrior.from_tests(tests, predictor[:, None])
    is_rejected = prior.adjust_p_values(tests) <= 0.05
    assert np.mean(truth[is_rejected] == 0) < 0.06
    gain = is_rejected.sum() / (adjust_by_fdr(tests.p_values) <= 0.05).sum()
    assert gain > (1.25 if is_informative else 0.95)
    means, deviations = prior.shrink_changes(tests)
    assert np.mean((means - truth) ** 2) == pytest.approx(np.mean(deviations**2), rel=0.15)
