import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from scmend.pp import mask_counts, split_counts
from support import get_layer_names, to_dense


@settings(max_examples=25)
@given(
    st.integers(1, 300),
    st.integers(1, 40),
    st.sampled_from([np.asarray, sparse.csc_matrix, sparse.csr_array, pd.DataFrame]),
    st.sampled_from([0.3, 5, 1e4]),
)
def test_split_and_mask_outputs_sum_to_the_counts(n_cells, n_genes, matrix_type, mean):
    counts = np.random.default_rng(n_cells).poisson(mean, (n_cells, n_genes))
    for split in (
        split_counts(matrix_type(counts), keep=0.3),
        mask_counts(matrix_type(counts), n_per_cell=2),
    ):
        assert [sparse.issparse(x) for x in split] == [sparse.issparse(matrix_type(counts))] * 2
        train, test = map(to_dense, split)
        np.testing.assert_array_equal(train + test, counts)
        assert min(train.min(), test.min()) >= 0
    assert not (train * test).any()
    np.testing.assert_array_equal((test > 0).sum(1), 2 * ((counts > 0).sum(1) >= 10))


def test_split_counts_yields_independent_poisson_counts():
    train, test = split_counts(np.random.default_rng(0).poisson(6, (400, 500)), keep=0.25)
    assert [train.mean(), train.var(), test.var()] == pytest.approx([1.5, 1.5, 4.5], rel=0.02)
    assert abs(np.corrcoef(train.ravel(), test.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("method", ["paper", "uniform"])
def test_mask_counts_samples_entries_by_their_weight(method):
    gene_counts = np.array([1, 1, 2, 3, 6, 20, 0])
    counts = np.tile(gene_counts, (20_000, 1))
    counts[0, -1] = 1
    pooled = np.concatenate([np.log(gene_counts.clip(1)), (counts == 0).mean(0)])
    weight = stats.logistic.pdf(np.log(gene_counts[:-1]), *stats.logistic.fit(pooled))
    weight = weight if method == "paper" else np.ones(6)
    n_masked = (mask_counts(counts, method=method, n_per_cell=1)[1] > 0).sum(0)[:-1]
    assert stats.chisquare(n_masked, weight / weight.sum() * n_masked.sum()).pvalue > 0.01


@pytest.mark.slow
def test_layers_depend_only_on_the_seed_and_antibodies_are_not_masked(adata, container):
    adata.var["feature_types"] = ["Antibody Capture"] * 100 + ["Gene Expression"] * 200
    expected = split_counts(container(adata.X), n_jobs=1)[0]
    split_counts(adata)
    mask_counts(adata)
    assert not (adata.layers["train"] != expected).nnz
    assert (split_counts(adata.X, rng=1)[0] != expected).nnz
    assert adata.layers["hidden"][:, 100:].nnz == adata.layers["hidden"].nnz > 3000


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (split_counts, {"keep": 1}, "keep must"),
        (split_counts, {"keys_added": "ab"}, "two different names"),
        (split_counts, {"keys_added": ("a", "counts")}, "overwrite the counts"),
        (mask_counts, {"method": "papr"}, "Did you mean 'paper'"),
        (mask_counts, {"layer": "logs"}, "not like counts"),
    ],
)
def test_invalid_arguments_add_no_layers(adata, function, options, message):
    adata.layers.update(counts=adata.X, logs=adata.X.log1p())
    with pytest.raises(ValueError, match=message):
        function(adata, **options)
    assert get_layer_names(adata) == {"counts", "logs"}
