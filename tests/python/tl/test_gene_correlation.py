import anndata
import numpy as np
import pytest

import scmend
from benchmarks import scenarios, uncertainty
from scmend.tl import gene_correlation
from support import simulate_null_means


@pytest.mark.slow
@pytest.mark.parametrize("level", [-1.0, 0.5])
def test_gene_correlation_halves_the_error_of_counts_and_imputed_values(level):
    adata = scenarios.simulate_gradients(level=level)
    counts_error, imputed_error, posterior_error = scenarios.compute_correlation_errors(
        adata, adata.layers["truth"], np.arange(150)
    )
    assert posterior_error <= min(counts_error, imputed_error) / 2


def test_gene_correlation_is_zero_for_noise_and_nan_for_empty_genes():
    counts = np.random.default_rng(0).poisson(simulate_null_means(600, 120, log_mean=0))
    counts[:, 3] = 0
    genes = ["5", "3", *map(str, range(10, 60))]
    actual = gene_correlation(anndata.AnnData(counts), genes, scale="counts")
    assert list(actual.index) == list(actual.columns) == genes
    assert actual["3"].isna().all()
    np.testing.assert_allclose(actual.drop(index="3", columns="3"), np.eye(51), atol=0.05)


@pytest.mark.slow
def test_gene_correlation_rejects_a_model_without_a_posterior(adata):
    model = scmend.fit(adata, method="deepimpute", max_epochs=1)
    with pytest.raises(ValueError, match="has no posterior distribution"):
        gene_correlation(adata, "gene5", model=model)


def test_gene_correlation_memory_error_names_both_axes_genes(adata, monkeypatch):
    monkeypatch.setattr("scmend._utils.memory.get_available_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="300 genes x 300 genes"):
        gene_correlation(adata, adata.var_names)


def test_gene_correlation_finds_pairs_that_share_nothing_with_other_genes():
    assert uncertainty.compute_pair_correlation(scmend.simulate(1000, 300, depth=2000)) >= 0.8


def test_gene_correlation_of_a_pair_does_not_depend_on_the_other_genes(adata):
    genes = adata.var_names[np.argsort(-adata.X.getnnz(axis=0))[:20]]
    everything = gene_correlation(adata, genes)
    np.testing.assert_allclose(everything, everything.T, atol=1e-12)
    pair = genes[[7, 3]]
    np.testing.assert_allclose(gene_correlation(adata, pair), everything.loc[pair, pair], atol=1e-9)


@pytest.mark.slow
def test_gene_correlation_does_not_link_lineage_genes_within_the_lineage(load):
    adata = load("zheng_sorted")
    is_t_cell = (adata.obs["label_coarse"] == "T cell").to_numpy()
    assert uncertainty.compute_false_correlation_rate(adata, is_t_cell) <= 0.01
