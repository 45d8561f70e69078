import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scmend
from benchmarks import fish, scenarios, uncertainty
from scmend.get import expression_probability, posterior_interval, posterior_sd

GENES = ["gene9", "gene2", "gene9", "gene40"]


@pytest.fixture
def imputed():
    adata = scmend.simulate(150, 60, depth=600, de_location=1)
    scmend.pp.impute(adata)
    return adata


def get_reference_distribution(adata):
    mean = scmend.get.imputed(adata, GENES).to_numpy(float)
    variance = posterior_sd(adata, GENES).to_numpy(float) ** 2
    return stats.gamma(mean**2 / variance, scale=variance / mean)


def test_summaries_describe_one_gamma_around_the_imputed_value(imputed):
    expected = get_reference_distribution(imputed)
    lower, upper = posterior_interval(imputed, GENES, level=0.8)
    assert list(lower.columns) == GENES
    assert lower.index.equals(imputed.obs_names)
    np.testing.assert_allclose(lower, expected.ppf(0.1), rtol=1e-4, atol=1e-30)
    np.testing.assert_allclose(upper, expected.ppf(0.9), rtol=1e-4)
    np.testing.assert_allclose(expression_probability(imputed, GENES, 2), expected.sf(2), atol=1e-5)


def test_summaries_follow_the_log_scale_of_the_result(imputed):
    expected = get_reference_distribution(imputed)
    multipliers = 1000 / np.asarray(imputed.X.sum(1))
    scmend.pp.impute(imputed, scale="log1p", target_sum=1000, estimate="smooth", mask_var=GENES[:1])
    upper = posterior_interval(imputed, GENES)[1]
    np.testing.assert_allclose(upper, np.log1p(expected.ppf(0.95) * multipliers), rtol=1e-4)
    probability = expected.sf(np.expm1(1.5) / multipliers)
    np.testing.assert_allclose(expression_probability(imputed, GENES, 1.5), probability, atol=1e-5)
    draws = np.log1p(expected.rvs((2000, *upper.shape), random_state=0) * multipliers)
    np.testing.assert_allclose(posterior_sd(imputed, GENES), draws.std(0), rtol=0.1, atol=0.01)


@pytest.mark.parametrize("sparse_format", ["csr", "csc"])
def test_summaries_survive_a_compact_file_and_subsetting(imputed, tmp_path, sparse_format):
    expected = posterior_sd(imputed, GENES)
    imputed.X = imputed.X.asformat(sparse_format)
    scmend.write(path := tmp_path / "compact.h5ad", imputed, compact=True)
    restored = anndata.read_h5ad(path)
    assert "imputed" not in restored.layers
    pd.testing.assert_frame_equal(posterior_sd(restored[::-2, :50], GENES), expected[::-2])
    backed = anndata.read_h5ad(path, backed="r")
    pd.testing.assert_frame_equal(posterior_sd(backed, GENES), expected)
    backed.file.close()


def test_concatenation_keeps_one_result_and_rejects_two(imputed):
    def concatenate(*parts):
        return anndata.concat(parts, merge="first", uns_merge="first")

    rejoined = concatenate(imputed[:70], imputed[70:])
    pd.testing.assert_frame_equal(posterior_sd(rejoined, GENES), posterior_sd(imputed, GENES))
    parts = [scmend.pp.impute(part, copy=True) for part in (imputed[:70], imputed[70:])]
    mixed = concatenate(*parts)
    with pytest.raises(ValueError, match="imputed separately"):
        posterior_sd(mixed, GENES)
    scmend.pp.impute(mixed)
    pd.testing.assert_frame_equal(posterior_sd(mixed, GENES), posterior_sd(imputed, GENES))


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_separately_imputed_objects_can_be_concatenated(imputed, adata, join, tmp_path):
    other = scmend.pp.impute(adata, copy=True)
    assert other.obsm["imputed_cells"].shape[1] != imputed.obsm["imputed_cells"].shape[1]
    combined = anndata.concat([imputed, other, adata], join=join, index_unique="-")
    combined.obs = combined.obs[[]]
    combined.write_h5ad(tmp_path / "combined.h5ad")
    assert anndata.read_h5ad(tmp_path / "combined.h5ad").n_obs == 950


def test_an_empty_gene_is_certain_and_an_antibody_is_nan():
    counts = np.random.default_rng(0).poisson(2, (50, 40))
    counts[:, 3] = 0
    adata = anndata.AnnData(counts)
    adata.var["feature_types"] = ["Antibody Capture"] + ["Gene Expression"] * 39
    scmend.pp.impute(adata)
    for table in (posterior_sd(adata, ["0", "3"]), expression_probability(adata, ["0", "3"], 0)):
        assert table["0"].isna().all()
        assert (table["3"] == 0).all()


def test_invalid_arguments_and_changed_counts_raise(imputed):
    with pytest.raises(ValueError, match="level must be a number above 0 and below 1; got 90"):
        posterior_interval(imputed, GENES, 90)
    with pytest.raises(ValueError, match="threshold must be a number >= 0"):
        expression_probability(imputed, GENES, -1)
    with pytest.raises(KeyError, match="no imputation 'other'"):
        posterior_sd(imputed, GENES, key="other")
    imputed.X = imputed.X * 2
    with pytest.raises(scmend.ChangedCountsError):
        posterior_sd(imputed, GENES)


@pytest.mark.slow
@pytest.mark.parametrize(
    "simulate",
    [
        lambda: scmend.simulate(2000, 2000, de_location=0.8, depth=2000),
        lambda: scmend.simulate(2000, 2000, de_location=0.8, dropout=True),
        lambda: scenarios.simulate_gradients(1000, 500, level=0.5, seed=1),
    ],
    ids=["splat", "dropout", "gradients"],
)
def test_intervals_cover_true_rates_in_each_third_of_the_genes(simulate):
    assert uncertainty.compute_rate_coverage(simulate()) == pytest.approx([0.9] * 4, abs=0.03)


@pytest.mark.slow
def test_predictive_intervals_cover_held_out_counts(load):
    coverage = uncertainty.compute_held_out_coverage(load("pancreas_endocrine"))
    assert coverage == pytest.approx([0.9] * 4, abs=0.03)


@pytest.mark.usefixtures("load")
def test_draws_rank_gini_coefficients_as_smfish_does():
    *_, row = fish.compare_with_fish(uncertainty.generate_draws)
    scores = dict(zip(fish.COLUMNS, row, strict=True))
    assert float(scores["Gini r"]) >= 0.8
    assert float(scores["Gini MSE"]) <= 0.012
