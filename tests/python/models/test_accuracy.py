"""Accuracy on public data, with default settings. docs/benchmarks/ defines the scores."""

import numpy as np
import pytest
import scanpy as sc

import scmend
from benchmarks import datasets, scenarios, scores
from support import assert_totals_kept, fit_and_apply

# The higher of 1.15 x the best peer's recalibrated gain and 0.98 x a reference fit's.
MIN_HELD_OUT_GAIN = {
    "pbmc3k": 0.2029,
    "kang_ifnb": 0.3509,
    "zheng_sorted": 0.1206,
    "malt_citeseq": 0.1892,
    "han_bladder": 0.2568,
    "pancreas_endocrine": 0.1637,
    "mixology_rnamix": 0.0119,
}


@pytest.mark.parametrize("name", [*datasets.UMI_DATASETS, "deng_smartseq"])
def test_impute_preserves_totals_on_public_data(load, name):
    adata = load(name)
    sc.pp.impute(adata)
    assert_totals_kept(adata.layers["imputed"], adata.X)


@pytest.mark.parametrize("name", datasets.UMI_DATASETS)
def test_held_out_gain_meets_target(load, name):
    split = scores.split_molecules(load(name))
    assert (
        scores.compute_held_out_gain(scmend.pp.impute(split.train), split)
        >= MIN_HELD_OUT_GAIN[name]
    )


def test_rna_mixture_error_meets_target(load):
    adata = load("mixology_rnamix")
    split = scores.split_molecules(adata)
    assert (
        scores.compute_mixture_error(scmend.pp.impute(split.train), split, adata.obs["label"])
        <= 0.125
    )


def test_protein_correlation_meets_target(load):
    adata = load("malt_citeseq")
    split = scores.split_molecules(adata)
    values = scmend.pp.impute(split.train)
    assert scores.compute_protein_correlation(values, split.genes, adata.obsm["protein"]) >= 0.72


@pytest.mark.filterwarnings("ignore:::scanpy")
@pytest.mark.parametrize("groups", [None, "random", "cell types"])
def test_null_genes_gain_no_signal(load, groups):
    adata = load("pbmc3k")
    counts, nulls = scenarios.add_null_genes(adata.X[:, adata.X.getnnz(axis=0) > 0])
    labels = adata.obs["label"].to_numpy(str)
    if groups == "random":
        labels = np.random.default_rng(0).choice(list("abcdef"), len(labels))
    result = fit_and_apply(counts, labels if groups else None)
    matrices = counts, result.block(), result.block(estimate="draw")

    raw, posterior, draw = (scores.compute_false_positive_rates(x, nulls, labels) for x in matrices)
    assert posterior.markers <= 0.02
    assert posterior.correlated <= 0.001
    assert posterior.called <= raw.called + 0.02
    assert draw.called <= 0.05

    raw, posterior, draw = (
        scores.compute_scanpy_false_positive_rates(x, nulls, labels) for x in matrices
    )
    assert posterior[1] <= 0.02
    assert posterior[0] <= raw[0] + 0.02
    assert draw[0] <= 0.05
