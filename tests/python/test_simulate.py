"""The simulator, against the Splat model's definition and its published summary statistics."""

import numpy as np
import pytest
from scipy import special

import scmend
from support import to_dense


@pytest.fixture(scope="module")
def splat():
    return scmend.simulate(dropout=True)


@pytest.mark.slow
def test_defaults_match_the_deepimpute_simulation(splat):
    assert splat.shape == (2000, 4000)
    assert 0.27 < np.mean(to_dense(splat.layers["true_counts"]) == 0) < 0.31
    assert 0.56 < np.mean(to_dense(splat.X) == 0) < 0.60
    assert np.median(to_dense(splat.X).sum(1)) == pytest.approx(48_000, rel=0.05)
    proportions = splat.obs["group"].value_counts(normalize=True, sort=False)
    np.testing.assert_allclose(proportions, [0.1, 0.1, 0.2, 0.2, 0.4], atol=0.03)
    assert np.mean(splat.varm["de_factors"].to_numpy() != 1) == pytest.approx(0.1, abs=0.01)


def test_layers_follow_the_gamma_poisson_dropout_hierarchy(splat):
    mean, rate = (splat.layers[key].astype("d") for key in ("true_mean", "true_rate"))
    counts = to_dense(splat.layers["true_counts"])
    observed = to_dense(splat.X)
    is_high = mean > 5
    relative = (rate[is_high] / mean[is_high] - 1) / (0.1 + mean[is_high] ** -0.5)
    assert (relative.mean(), relative.var()) == pytest.approx((0, 60 / 58), abs=0.02)
    assert np.var((counts[is_high] - rate[is_high]) / np.sqrt(rate[is_high])) == pytest.approx(
        1, abs=0.02
    )
    assert ((observed == counts) | (observed == 0)).all()
    probability = special.expit(-0.5 * (np.log(rate[counts > 0]) - 1))
    assert np.mean(observed[counts > 0] == 0) == pytest.approx(probability.mean(), abs=0.002)


def test_true_counts_do_not_depend_on_dropout():
    without_dropout, with_dropout = (
        scmend.simulate(50, 40, dropout=dropout, rng=3) for dropout in (False, True)
    )
    np.testing.assert_array_equal(
        to_dense(without_dropout.X), to_dense(with_dropout.layers["true_counts"])
    )


@pytest.mark.parametrize(
    "option",
    [
        {"n_cells": 0},
        {"group_shares": [0.5]},
        {"depth": -1},
        {"n_genes": 2.5},
        {"de_location": np.nan},
    ],
)
def test_simulate_rejects_invalid_parameters(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        scmend.simulate(**option)
