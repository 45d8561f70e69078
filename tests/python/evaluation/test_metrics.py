import numpy as np
import pytest
import scanpy as sc
from scipy import sparse

from benchmarks import scores
from scmend._evaluation import metrics
from support import fit_and_apply


def test_metrics_match_the_independent_benchmark_scores(adata):
    split = scores.split_molecules(adata)
    estimate = fit_and_apply(split.train).block() ** 1.2
    no_masking = sparse.coo_matrix(split.train.shape)
    gain, uncalibrated_gain = metrics.compute_held_out_gains(
        estimate, split.train, split.test.tocoo(), no_masking
    )
    assert gain == pytest.approx(scores.compute_recalibrated_gain(estimate, split), rel=1e-4)
    assert uncalibrated_gain == pytest.approx(
        scores.compute_held_out_gain(estimate, split), rel=1e-4
    )

    genes = slice(40, 140)
    log_values = scores.log_normalize(estimate, genes).round(4)
    expected = scores.compute_false_positive_rates(estimate, genes, adata.obs["kind"].to_numpy())
    assert metrics.compute_false_correlation_rate(log_values) == pytest.approx(
        expected.correlated, abs=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_imputed", [False, True])
def test_false_marker_rate_matches_scanpy(adata, imputed, is_imputed):
    adata.X = imputed if is_imputed else adata.X.toarray()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    adata.obs["kind"] = adata.obs["kind"].astype("category")
    sc.tl.rank_genes_groups(adata, "kind", method="wilcoxon")
    called = sc.get.rank_genes_groups_df(adata, None, pval_cutoff=0.05)
    n_markers = called["names"][called["logfoldchanges"].abs() > 0.25].nunique()
    assert 50 < n_markers < 250
    codes = adata.obs["kind"].cat.codes.to_numpy()
    assert metrics.compute_false_marker_rate(adata.X, codes) == n_markers / adata.n_vars


def test_leakage_is_the_estimate_over_the_true_rate_where_markers_are_off():
    rng = np.random.default_rng(0)
    labels = np.arange(2000) % 2
    is_off = labels[:, None] == np.arange(100) % 2
    rates = np.where(is_off, 0.2, 10)
    train = sparse.csr_matrix(rng.poisson(rates), dtype=np.float32)
    held_out = sparse.coo_matrix(rng.poisson(rates / 9), dtype=np.float32)
    assert metrics.compute_leakage(7 * rates, train, held_out, labels) == pytest.approx(1, abs=0.06)
    leaky = np.where(is_off, 0.4, 9.8)
    assert metrics.compute_leakage(leaky, train, held_out, labels) == pytest.approx(2, abs=0.12)
    assert np.isnan(metrics.compute_leakage(rates, train, held_out, np.arange(2000) // 1000))


def test_masked_errors_use_only_the_masked_entries():
    masked = sparse.coo_matrix(np.expm1([[1.0, 0], [0, 3.0]]))
    estimate = np.expm1([[2.0, 9], [9, 6.0]])
    assert metrics.compute_masked_errors(estimate, masked) == pytest.approx((5, 1))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_held_out_gains_ignore_the_estimate_at_masked_entries(convert):
    rng = np.random.default_rng(0)
    rates = rng.gamma(2, size=(60, 40)).astype(np.float32)
    is_masked = (rng.random(rates.shape) < 0.2) & (np.arange(60) % 3 == 0)[:, None]
    train = sparse.csr_matrix(rng.poisson(9 * rates) * ~is_masked, dtype=np.float32)
    held_out = sparse.coo_matrix(rng.poisson(rates) * ~is_masked, dtype=np.float32)
    masked = sparse.coo_matrix(is_masked, dtype=np.float32)
    expected = metrics.compute_held_out_gains(rates * ~is_masked, train, held_out, masked)
    estimate = np.where(is_masked, np.float32(1e12), rates)
    actual = metrics.compute_held_out_gains(convert(estimate), train, held_out, masked)
    assert actual == pytest.approx(expected, rel=1e-4)
    assert min(actual) > 0.1
    assert (estimate[is_masked] == 1e12).all()
