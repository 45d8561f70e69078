"""Edge cases: rare populations, group effects, outliers, small panels and degenerate counts."""

from functools import partial

import numpy as np
import pytest

import scmend
from benchmarks import scenarios, scores
from scmend._models.thinning import gene_fit
from support import (
    assert_totals_kept,
    fit_and_apply,
    get_structured_mask,
    simulate_null_means,
    to_dense,
)


@pytest.mark.parametrize("n_rare", [25, 50])
@pytest.mark.parametrize(
    ("background", "min_retained"), [("noise", 0.9), ("splat", 0.9), ("kang_ifnb", 0.75)]
)
@pytest.mark.slow
def test_rare_population_retains_marker_counts(request, background, min_retained, n_rare):
    rng = np.random.default_rng(0)
    if background == "noise":
        counts = rng.poisson(simulate_null_means(5000, 1000))
    elif background == "splat":
        counts = scmend.simulate(5000, 1000, depth=2000, de_location=0.7).X
    else:
        counts = request.getfixturevalue("load")(background).X[rng.permutation(13_576)[:5000]]
    counts, cells, markers = scenarios.add_rare_population(counts, n_rare)
    values = fit_and_apply(counts).block(None, markers)
    observed = to_dense(counts[:, markers])
    assert values[cells].sum() >= min_retained * observed[cells].sum()
    np.testing.assert_allclose(values.sum(0), observed.sum(0), rtol=0.02)


@pytest.mark.parametrize("n_rare", [10, 25])
@pytest.mark.slow
def test_rare_population_with_five_markers_retains_their_counts(n_rare):
    """Without ``find_rare_populations``, the retained fraction is below 0.4."""
    background = scmend.simulate(5000, 1000, depth=2000, de_location=0.7).X
    counts, cells, _ = scenarios.add_rare_population(background, n_rare)
    counts = counts[:, :1005]
    assert scmend.pp.impute(counts)[cells, -5:].sum() >= 0.9 * counts[cells, -5:].sum()


@pytest.mark.parametrize(
    ("batch_key", "min_retained"), [(None, 0.6), (["donor", "condition"], 0.8)]
)
def test_cell_type_specific_knockdown_is_retained(load, batch_key, min_retained):
    knockdown = scenarios.simulate_knockdown(load("kang_ifnb"))
    scmend.pp.impute(knockdown.adata, batch_key=batch_key)
    assert (
        knockdown.compute_retained_effect(knockdown.adata.layers["imputed"][:, knockdown.genes])
        >= min_retained
    )


def test_group_totals_are_preserved(load):
    adata = load("kang_ifnb")
    scmend.pp.impute(adata, batch_key=["donor", "condition"])
    membership = np.eye(16)[adata.obs.groupby(["donor", "condition"], observed=True).ngroup()].T
    observed = membership @ adata.X
    imputed = membership.astype("f") @ adata.layers["imputed"]
    assert adata.var["imputed_differs_by_group"][["HLA-DRB5", "ISG15"]].all()
    # Their effects cover nearly all cells that express them.
    columns = adata.var_names.get_indexer(["HLA-DRB5", "ISG15"])
    is_large = observed[:, columns] >= 1000
    np.testing.assert_allclose(
        imputed[:, columns][is_large], observed[:, columns][is_large], rtol=0.05
    )
    # The variance of a group's total is at most the sum of its squared counts.
    z_scores = (imputed - observed) / np.sqrt(membership @ adata.X.power(2) + 1)
    assert np.mean(np.abs(z_scores[observed >= 100]) > 3) < 0.002


def test_results_are_stable_across_seeds(load):
    counts = load("pbmc3k").X
    first, second = (fit_and_apply(counts, rng=seed) for seed in (0, 1))
    assert np.sum(get_structured_mask(first) != get_structured_mask(second)) < 400
    log_values = (result.block(slice(0, 300), scale="log1p").ravel() for result in (first, second))
    assert np.corrcoef(*log_values)[0, 1] > 0.995


@pytest.mark.parametrize("n_markers", [0, 3, 10])
@pytest.mark.parametrize("marker_mean", [5, 30])
@pytest.mark.slow
def test_error_is_reduced_with_few_structured_genes(n_markers, marker_mean):
    rng = np.random.default_rng(0)
    mean = simulate_null_means(2000, 1000)
    is_expressed = np.arange(n_markers) % 2 == rng.integers(3, size=(2000, 1))
    mean[:, :n_markers] = (
        mean[:, -1:] / mean[:, -1].mean() * np.where(is_expressed, marker_mean, 0.2)
    )
    counts = rng.poisson(mean)
    values = scmend.pp.impute(counts)
    assert_totals_kept(values, counts)
    assert scores.compute_log_mse(values, mean) < scores.compute_log_mse(counts, mean) / 10
    if n_markers:
        errors = [
            scores.compute_log_mse(x[:, :n_markers], mean[:, :n_markers]) for x in (values, counts)
        ]
        assert errors[0] < errors[1]


@pytest.mark.parametrize("n_genes", [7, 33, 100, 300])
@pytest.mark.slow
def test_false_positive_rate_in_simulated_panel(n_genes):
    is_structured = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        mean = simulate_null_means(3000, n_genes, seed, log_mean=0.5)
        is_structured += get_structured_mask(
            fit_and_apply(rng.poisson(mean * rng.gamma(5, 0.2, mean.shape)))
        ).tolist()
    assert np.mean(is_structured) <= 0.02


@pytest.mark.parametrize("n_genes", [33, 100, 300])
def test_false_positive_rate_in_real_panel(load, n_genes):
    counts = load("pbmc3k").X
    is_structured = []
    expressed = np.argsort(counts.getnnz(axis=0))[-600:]
    for seed in range(6):
        genes = np.random.default_rng(seed).choice(expressed, n_genes * 2 // 3, replace=False)
        panel, nulls = scenarios.add_null_genes(counts[:, genes], n_genes - len(genes), seed)
        is_structured += get_structured_mask(fit_and_apply(panel))[nulls].tolist()
    assert np.mean(is_structured) <= 0.05


def test_large_read_counts_are_nearly_unchanged(load):
    counts = to_dense(load("deng_smartseq").X)
    values = scmend.pp.impute(counts)
    assert_totals_kept(values, counts)
    assert np.median(np.abs(values[counts > 50] / counts[counts > 50] - 1)) < 0.02


def test_raking_non_convergence_is_reported(adata, monkeypatch, capsys):
    scmend.pp.impute(adata, key_added="converged")
    assert "totals_converged" not in adata.uns["converged"]["fit"]
    assert "converge," not in capsys.readouterr().err
    monkeypatch.setattr(
        gene_fit, "rake_margins", partial(gene_fit.rake_margins, tol=1e-9, max_iter=1)
    )
    scmend.pp.impute(adata)
    assert adata.uns["imputed"]["fit"]["totals_converged"] is False
    assert "gene totals did not converge," in capsys.readouterr().err


@pytest.mark.parametrize(("n_outliers", "gene"), [(1, 0), (1, 250), (3, 250)])
@pytest.mark.slow
def test_outliers_are_preserved_and_do_not_affect_other_cells(adata, n_outliers, gene):
    clean = to_dense(adata.X)
    contaminated = clean.copy()
    contaminated[:n_outliers, gene] = 1e6
    before = scmend.pp.impute(clean)
    after = scmend.pp.impute(contaminated)
    assert_totals_kept(after, contaminated)
    assert after[0, gene] == pytest.approx(1e6, rel=1e-3)
    assert (
        scores.compute_log_mse(after[3:], before[3:])
        < scores.compute_log_mse(clean[3:], before[3:]) / 50
    )


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_score_test_detects_differential_genes(seed):
    adata = scmend.simulate(rng=seed)
    scmend.pp.impute(adata)
    assert adata.var["imputed_structured"][scenarios.find_detectable_genes(adata)].mean() >= 0.9


@pytest.mark.parametrize("shape", [(10, 3), (50, 40), (1, 5), (5, 1)])
def test_identical_cells_are_unchanged(shape):
    counts = np.tile(np.arange(1, shape[1] + 1), (shape[0], 1))
    np.testing.assert_allclose(scmend.pp.impute(counts), counts, rtol=0.005)


def test_single_marker_is_retained():
    rng = np.random.default_rng(0)
    mean = simulate_null_means(2000, 1000)
    is_expressed = rng.random(2000) < 0.1
    mean[:, 0] = np.where(is_expressed, 20, 0.02)
    counts = rng.poisson(mean)
    result = fit_and_apply(counts)
    assert result.block(is_expressed, [0]).sum() > 0.9 * counts[is_expressed, 0].sum()
    assert compute_tied_zero_fraction(result, counts) > 0.95


def compute_tied_zero_fraction(result, counts):
    """Return the fraction of the genes with zeros in which 99% of the zeros get one value."""
    values = result.block(scale="log1p")
    tied = []
    for column, observed in zip(values.T, to_dense(counts).T, strict=True):
        if len(zeros := column[observed == 0]):
            tied.append(np.mean(zeros == np.median(zeros)) > 0.99)
    return np.mean(tied)


def test_group_effect_preserves_ties_of_other_genes():
    rng = np.random.default_rng(0)
    group = np.arange(600) < 300
    mean = np.tile(rng.gamma(1, 1, 500), (600, 1))
    mean[:, 0] = 3 * group
    counts = rng.poisson(mean)
    result = fit_and_apply(counts, group)
    assert_totals_kept(result.block(), counts)
    assert not result.block(~group, [0]).any()
    assert compute_tied_zero_fraction(result, counts) > 0.97


@pytest.mark.parametrize("name", ["kang_ifnb", "han_bladder", "pancreas_endocrine", "malt_citeseq"])
def test_small_grouped_sample_preserves_totals_and_ties(load, name):
    adata = load(name)
    adata = adata[np.random.default_rng(0).choice(adata.n_obs, 500, replace=False)]
    result = fit_and_apply(adata.X, adata.obs.get("label"))
    assert_totals_kept(result.block(), adata.X)
    assert (
        compute_tied_zero_fraction(result, adata.X) >= np.mean(~get_structured_mask(result)) > 0.4
    )


def test_singleton_group_preserves_totals(adata):
    adata.obs["donor"] = ["alone", *adata.obs["kind"][1:]]
    scmend.pp.impute(adata, batch_key="donor")
    assert_totals_kept(adata.layers["imputed"], adata.X)
