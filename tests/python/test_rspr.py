import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import rspr_reference
from benchmarks import datasets
from benchmarks.scenarios import (
    compute_error_and_retention,
    fit_best_truncated_pca,
    simulate_noisy_blocks,
)
from scmend.pp import rspr


@pytest.fixture(scope="module")
def blocks():
    return simulate_noisy_blocks(0.5)


def test_rspr_reduces_noise_and_retains_small_features(blocks):
    large, small, noisy = blocks
    adata = rspr(anndata.AnnData(noisy), copy=True)
    error, retention = compute_error_and_retention(adata.layers["rspr"], *blocks)
    assert error <= 0.60
    assert retention >= 0.88
    assert adata.uns["rspr"]["sigma"] == pytest.approx(0.5, rel=0.05)
    assert (
        retention
        >= compute_error_and_retention(fit_best_truncated_pca(noisy, large + small), *blocks)[1]
        + 0.5
    )
    assert error < compute_error_and_retention(rspr(noisy, n_repeats=1), *blocks)[0]


def test_rspr_removes_pure_noise():
    assert rspr(np.random.default_rng(0).normal(size=(40, 2000))).std() <= 0.06


@pytest.mark.parametrize("factor", [1e-200, 0.3, 7, 1e200])
def test_rspr_is_scale_equivariant(blocks, factor):
    noisy = blocks[2][:, :500]
    np.testing.assert_allclose(rspr(noisy * factor) / factor, rspr(noisy), atol=1e-9)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(3, 60), st.integers(100, 700), st.sampled_from([0.01, 0.05, 0.3]))
def test_rspr_matches_reference_implementation(n_samples, n_genes, fdr):
    rng = np.random.default_rng(n_genes)
    values = rng.standard_t(3, (n_samples, n_genes)) + np.outer(
        rng.normal(size=n_samples), rng.normal(size=n_genes)
    )
    options = {"subset_size": 150, "n_repeats": 2, "fdr": fdr}
    actual = rspr(values, **options)
    expected = rspr_reference.rspr(values, **options)
    # The two integrate the noise's spectrum differently, so a borderline test may differ.
    assert np.isclose(actual, expected, atol=1e-8).all(0).mean() > 0.99


def test_rspr_is_independent_of_n_jobs_and_container(blocks):
    values = blocks[2][:12, :450]
    expected = rspr(values, n_jobs=1)
    frame = pd.DataFrame(values).rename(index="s{}".format, columns="g{}".format)
    pd.testing.assert_frame_equal(rspr(frame, n_jobs=2), pd.DataFrame(expected, *frame.axes))
    np.testing.assert_array_equal(rspr(sparse.csr_matrix(values)), expected)
    np.testing.assert_array_equal(frame, blocks[2][:12, :450])


def test_rspr_preserves_noise_free_values():
    rng = np.random.default_rng(0)
    for values in (rng.normal(size=(10, 2)) @ rng.normal(size=(2, 300)), np.zeros((10, 300))):
        np.testing.assert_allclose(rspr(values), values, atol=1e-12)


def test_rspr_uses_explicit_sigma(blocks):
    assert rspr(blocks[2], sigma=50, n_repeats=2).std(1).max() < 0.2
    assert compute_error_and_retention(rspr(blocks[2], sigma=0.5), *blocks)[0] < 0.6


@pytest.mark.usefixtures("load")
def test_rspr_removes_noise_added_to_real_data():
    original = datasets.load_table("tables/spellman_cdc15.csv").T
    noisy = original + np.random.default_rng(0).normal(0, original.to_numpy().std(), original.shape)
    assert np.linalg.norm(rspr(noisy) - original) < 0.8 * np.linalg.norm(noisy - original)


@pytest.mark.usefixtures("load")
def test_rspr_matches_reference_on_microarray_data():
    values = datasets.load_table("tables/golub_leukemia.csv").T.to_numpy(float)
    options = {"subset_size": 400, "n_repeats": 1}
    expected = rspr_reference.rspr(values, **options)
    assert np.isclose(rspr(values, **options), expected, atol=1e-8).all(0).mean() > 0.99


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones((300, 10)), {}, "got 300 samples x 10 genes. Transpose"),
        (np.ones((2, 10)), {}, "3 to 2,000 samples"),
        (np.diag([1, np.nan, 1, 1, 1, 1])[:3], {}, "nan in row 1, column 1"),
        (np.ones((3, 9)), {"subset_size": 4}, "subset_size must be an integer >= 5"),
        (np.ones((3, 9)), {"fdr": 0}, "fdr must"),
        (np.ones((3, 9)), {"layer": "x"}, "requires an AnnData"),
        (pd.DataFrame(np.ones((3, 9))).assign(id="x"), {}, "Move labels"),
    ],
)
def test_rspr_rejects_invalid_input(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rspr(values, **options)
