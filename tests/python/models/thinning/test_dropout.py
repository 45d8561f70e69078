"""The dropout correction imputes excess zeros, and applies only to data that have them."""

import anndata
import numpy as np
import pytest
from scipy import sparse, special, stats
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import scmend
from benchmarks import datasets
from benchmarks.scenarios import compute_dropout_errors
from benchmarks.scores import compute_log_mse
from scmend._kernels.dropout import LOG_MEAN_GRID
from scmend._kernels.negative_binomial import DISPERSION_GRID
from scmend._models.thinning.dropout import build_dropout_tables
from support import fit_and_apply


@pytest.fixture(scope="module")
def dropout_adata():
    return scmend.simulate(400, 600, depth=12_000, de_location=0.6, dropout=True)


@pytest.fixture(scope="module")
def result(dropout_adata):
    return fit_and_apply(dropout_adata.X)


@pytest.mark.slow
def test_splat_dropout_is_detected_and_corrected(capsys):
    splat = scmend.simulate(dropout=True)
    scmend.pp.impute(splat)
    values = splat.layers["imputed"]
    findings = splat.uns["imputed"]["fit"]
    overall_error, dropout_error = compute_dropout_errors(values, splat)
    assert overall_error <= 0.165
    assert dropout_error <= 0.33
    clusters = KMeans(5, n_init=10, random_state=0).fit_predict(splat.obsm["X_imputed_latent"])
    assert adjusted_rand_score(splat.obs["group"], clusters) >= 0.98
    assert findings["dropout"]
    assert findings["dropout_slope"] == pytest.approx(-0.5, abs=0.05)
    relative_increase = values.sum(dtype=float) / splat.X.sum() - 1
    assert findings["dropout_rise"] == pytest.approx(relative_increase, abs=0.005)
    assert values.sum(dtype=float) == pytest.approx(splat.layers["true_counts"].sum(), rel=0.03)
    assert f"raises the totals by {findings['dropout_rise']:.0%}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "dropout_probability",
    [lambda rate: np.exp(-0.02 * rate**2), lambda _: 0.15],
    ids=["gaussian", "constant"],
)
@pytest.mark.slow
def test_non_logistic_dropout_is_corrected(dropout_probability):
    splat = scmend.simulate(600, 1000, depth=15_000)
    rate = splat.layers["true_rate"]
    splat.X = sparse.csr_matrix(
        splat.X.toarray()
        * (np.random.default_rng(0).random(rate.shape) > dropout_probability(rate))
    )
    errors = (
        compute_dropout_errors(scmend.pp.impute(splat.X, dropout=x), splat) for x in ("auto", False)
    )
    np.testing.assert_array_less(next(errors), np.array(next(errors)) / 2)


@pytest.mark.slow
def test_low_depth_counts_are_denoised():
    splat = scmend.simulate(600, 1000, depth=1000, de_location=0.6, dropout=True)
    values = scmend.pp.impute(splat.X)
    rate = splat.layers["true_rate"]
    assert compute_log_mse(values, rate) < 0.6 * compute_log_mse(
        scmend.pp.impute(splat.X, dropout=False), rate
    )
    is_detected = splat.X.toarray() > 0
    assert compute_log_mse(values[is_detected], rate[is_detected]) < compute_log_mse(
        splat.X.toarray()[is_detected], rate[is_detected]
    )


@pytest.mark.parametrize("name", [*datasets.UMI_DATASETS, "fish/grun_2i", "deng_smartseq", "splat"])
def test_auto_equals_false_without_dropout(load, name):
    counts = (scmend.simulate() if name == "splat" else load(name)).X
    model = scmend.fit(counts)
    assert model.findings() == {"dropout": False}
    expected = model.codec.to_arrays(scmend.fit(counts, dropout=False))
    np.testing.assert_equal(model.codec.to_arrays(model), expected)


@pytest.mark.parametrize("dropout", ["auto", True])
def test_stage_specific_genes_are_not_imputed_in_other_stages(load, dropout):
    deng = load("deng_smartseq")
    stage = deng.obs["label"].astype(str)
    counts = deng.X.toarray()
    early, late = (stage.str.contains(x).to_numpy() for x in ("zy|2.?cell", "blast"))
    values = scmend.pp.impute(deng.X, dropout=dropout)
    for expressing, silent in ((early, late), (late, early)):
        genes = (np.median(counts[expressing], 0) > 100) & ((counts[silent] == 0).mean(0) > 0.9)
        assert genes.sum() >= 10
        added = (values - counts)[silent][:, genes].mean(0) / counts[expressing][:, genes].mean(0)
        assert np.quantile(added, 0.95) < 0.01


def test_tables_agree_with_direct_sums():
    coefficients = np.array([0.4, -0.6])
    dispersion_index = 7
    true_mean = 9.0
    true_counts = np.arange(2000)
    size = 1 / DISPERSION_GRID[dispersion_index]
    pmf = stats.nbinom.pmf(true_counts, size, size / (size + true_mean))
    dropout_probability = np.where(
        true_counts > 0,
        special.expit(coefficients[0] + coefficients[1] * np.log(true_counts.clip(1))),
        1,
    )
    observed_mean = pmf @ (true_counts * (1 - dropout_probability))
    zero_probability = pmf @ dropout_probability
    actual = {
        k: np.interp(np.log(observed_mean), LOG_MEAN_GRID, v[dispersion_index])
        for k, v in build_dropout_tables(coefficients)._asdict().items()
    }
    assert actual["mean_ratio"] == pytest.approx(true_mean / observed_mean, rel=2e-3)
    assert actual["log_zero_probability"] == pytest.approx(np.log(zero_probability), rel=2e-3)
    rate = (
        (pmf * dropout_probability)
        @ (size + true_counts)
        * true_mean
        / (size + true_mean)
        / zero_probability
    )
    assert actual["rate_given_zero"] == pytest.approx(rate / observed_mean, rel=2e-3)


@pytest.mark.parametrize("estimate", ["posterior", "smooth", "draw"])
@pytest.mark.slow
def test_output_is_consistent_across_blocks_scales_and_reload(
    dropout_adata, result, estimate, tmp_path
):
    full = result.block(estimate=estimate)
    assert (
        compute_log_mse(full, dropout_adata.layers["true_rate"])
        < compute_log_mse(dropout_adata.X, dropout_adata.layers["true_rate"]) / 2
    )
    cells = [399, 3, 200]
    genes = [599, 17, 18, 17]
    np.testing.assert_array_equal(
        result.block(cells, genes, estimate=estimate), full[cells][:, genes]
    )
    log_values = result.block(estimate=estimate, scale="log1p", target_sum=1e4)
    np.testing.assert_allclose(
        log_values, np.log1p(full * 1e4 / result.library_size[:, None]), rtol=1e-5, atol=1e-30
    )
    result.model.save(tmp_path / "model.npz")
    reloaded = scmend.load(tmp_path / "model.npz").apply(dropout_adata.X)
    np.testing.assert_array_equal(reloaded.block(estimate=estimate), full)


@pytest.mark.slow
def test_nonzero_counts_and_empty_rows_and_columns_are_unchanged(dropout_adata):
    counts = dropout_adata.X.toarray()
    counts[5] = 0
    counts[:, 7] = 0
    counts[9, 9] = 1e6
    values = scmend.pp.impute(counts)
    np.testing.assert_array_equal(values[counts > 0], counts[counts > 0])
    assert not values[5].any()
    assert not values[:, 7].any()
    assert values.sum() > 1.1 * dropout_adata.X.sum() + 1e6


@pytest.mark.slow
def test_gene_subset_round_trips_through_compact_form(dropout_adata, tmp_path):
    model = scmend.fit(dropout_adata)
    subset = dropout_adata[:, :60:-1].copy()
    scmend.pp.impute(subset, model=model, lazy=True)
    values = subset.layers["imputed"].compute()
    assert (
        compute_dropout_errors(values, subset)[0] < compute_dropout_errors(subset.X, subset)[0] / 4
    )
    scmend.write(tmp_path / "part.h5ad", subset, compact=True)
    actual = scmend.get.imputed(
        anndata.read_h5ad(tmp_path / "part.h5ad")[::2], subset.var_names[:9]
    )
    np.testing.assert_array_equal(actual, values[::2, :9])


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (12, 2), (40, 30)])
def test_forced_correction_handles_tiny_matrices(shape):
    counts = np.random.default_rng(0).poisson(3, shape) + np.eye(*shape)
    values = scmend.pp.impute(counts, dropout=True)
    assert values.sum() == pytest.approx(counts.sum(), rel=0.25)


def test_invalid_dropout_raises(adata):
    with pytest.raises(ValueError, match="Unknown dropout 'yes'"):
        scmend.pp.impute(adata, dropout="yes")
