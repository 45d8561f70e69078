"""The regression, the tests and the shrinkage, against SciPy and known truth."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from scmend._models.thinning.loadings import LatentDistribution, fit_loadings
from scmend._models.thinning.score_test import ScoreTest, reject_by_fdr, whiten
from scmend._models.thinning.shrinkage import estimate_reliability, shrink_counts
from scmend._utils.context import open_context
from support import simulate_null_means


def test_fit_loadings_finds_the_posterior_mode():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(300, 3)) * [2, 1, 0.5]
    exposure = rng.lognormal(0, 0.3, 300)
    counts = rng.poisson(exposure[:, None] * np.exp(latent @ rng.normal(0, 0.3, (3, 12)) - 1))
    prior = np.diag([0.1, 0.2, 0.05])
    distribution = LatentDistribution.from_cells(latent, exposure, np.arange(300), prior)
    with open_context("", n_jobs=1) as context:
        fit = fit_loadings(counts.T @ latent, counts.sum(0), np.ones(12), distribution, context)
    for y, actual in zip(counts.T, fit.coefficients @ distribution.transform.T, strict=True):

        def compute_loss(loadings, y=y):
            log_likelihood = y @ special.log_softmax(latent @ loadings + np.log(exposure))
            return loadings @ np.linalg.solve(prior, loadings) / 2 - log_likelihood

        np.testing.assert_allclose(
            actual, optimize.minimize(compute_loss, np.zeros(3)).x, atol=0.01
        )


@pytest.mark.parametrize(
    ("level", "dispersion"), [(-3, 0.01), (-1, 2), (3, 0.2)], ids=["sparse", "bursty", "deep"]
)
@pytest.mark.slow
def test_score_test_holds_its_level_on_an_axis_of_rare_cells(level, dispersion):
    rng = np.random.default_rng(1)
    mean = simulate_null_means(1000, 4000, log_mean=level)
    counts = rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, mean.shape))
    counts = counts[:, counts.any(0)]
    library_size = mean[:, 0]
    total = counts.sum(0).astype("d")
    residuals = counts - np.outer(library_size / library_size.sum(), total)
    excess_variance = ((residuals**2).sum(0) - total).clip(0)
    values = np.random.default_rng(2).normal(size=(1000, 6))
    values[:8, 0] += 50
    covariates = whiten(values, library_size).covariates
    test = ScoreTest(covariates, library_size, np.eye(6))
    p_values = test.compute_p_values(counts.T @ covariates, total, excess_variance)
    assert 0.002 < np.mean(p_values < 0.01) < 0.018


def test_reject_by_fdr_is_benjamini_hochberg_with_a_bound():
    p_values = np.random.default_rng(0).random(500) ** 4
    expected = stats.false_discovery_control(p_values) <= 0.05
    np.testing.assert_array_equal(reject_by_fdr(p_values, 1), expected)
    np.testing.assert_array_equal(reject_by_fdr(p_values, 0.001), p_values <= 0.001)


def test_shrinkage_ignores_chance_and_follows_clear_changes():
    expected = np.full((20, 1000), 200.0)
    true_factors = np.ones((20, 1000))
    true_factors[3, :20] = 0.25
    observed = np.random.default_rng(0).poisson(expected * true_factors).astype("d")
    fitted = shrink_counts(observed, expected, estimate_reliability(observed, expected))
    np.testing.assert_allclose(fitted.sum(0), observed.sum(0), rtol=1e-6)
    errors = [np.abs(x[true_factors == 1] / 200 - 1).mean() for x in (observed, fitted)]
    assert errors[1] < errors[0] / 3
    assert fitted[3, :20].mean() / 200 == pytest.approx(0.25, abs=0.02)
