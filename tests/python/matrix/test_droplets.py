"""Unfiltered matrices, in which most barcodes are empty droplets."""

import anndata
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import scmend
from benchmarks import scenarios, scores
from scmend._matrix import find_cell_indices
from support import fit_and_apply

CELLS = slice(0, 400)


@pytest.fixture(scope="module")
def unfiltered(_session_adata):
    """Under 1% of the rows are cells. Most counts are ambient, with a profile of their own."""
    return scenarios.add_empty_droplets(_session_adata.X, 80_000, profile=np.arange(300.0))


@given(st.integers(60, 5000), st.floats(1, 1e5), st.floats(0, 1.1), st.integers(0, 3))
def test_find_cell_indices_keeps_filtered_data(cell_count, median, sigma, outlier_count):
    sizes = np.random.default_rng(0).lognormal(np.log(median), sigma, cell_count).round()
    sizes[:outlier_count] = 1e7
    np.testing.assert_array_equal(find_cell_indices(sizes), np.flatnonzero(sizes))


@pytest.mark.parametrize("cell_count", [100, 3000])
@pytest.mark.parametrize("ambient_count", [0, 80_000])
@pytest.mark.slow
def test_find_cell_indices_with_millions_of_droplets(cell_count, ambient_count):
    rng = np.random.default_rng(0)
    cells = rng.lognormal(np.log(3000), 0.4, cell_count)
    cells[:3] = 1e7
    sizes = np.concatenate([cells, rng.poisson(100, ambient_count), rng.geometric(0.4, 3_000_000)])
    np.testing.assert_array_equal(find_cell_indices(sizes), np.arange(cell_count))


def test_droplets_change_neither_values_nor_target_sum(adata, unfiltered):
    expected = fit_and_apply(adata.X)
    actual = fit_and_apply(unfiltered)
    assert actual.median_library_size == np.median(scores.sum_axis(adata.X, 1))
    np.testing.assert_allclose(
        actual.block(CELLS, scale="log1p"), expected.block(scale="log1p"), rtol=1e-4
    )
    droplets = slice(400, 1400)
    np.testing.assert_allclose(
        actual.block(droplets).sum(1), scores.sum_axis(unfiltered[droplets], 1), rtol=1e-5
    )


@pytest.mark.slow
def test_droplets_keep_held_out_gain(load):
    split = scores.split_molecules(load("pbmc3k"))
    cells = slice(0, split.train.shape[0])
    expected, actual = (
        scores.compute_held_out_gain(fit_and_apply(counts).block(cells), split)
        for counts in (split.train, scenarios.add_empty_droplets(split.train, 20_000))
    )
    assert actual > 0.99 * expected


def test_droplets_with_groups_in_any_container(adata, unfiltered, container):
    counts = unfiltered[:1400][::-1]
    groups = np.concatenate([adata.obs["kind"], ["0", "no cells"] * 500])[::-1]
    expected = scmend.fit(counts[1000:], groups=groups[1000:])
    assert scmend.fit(container(counts), groups=groups).to_bytes() == expected.to_bytes()


@pytest.mark.slow
def test_deepimpute_trains_on_cells_only(adata, unfiltered):
    options = {"method": "deepimpute", "max_epochs": 2}
    expected, actual = (scmend.fit(counts, **options) for counts in (adata.X, unfiltered[:2000]))
    assert actual.to_bytes() == expected.to_bytes()


@pytest.mark.slow
def test_evaluate_and_gene_correlation_ignore_droplets(adata, unfiltered):
    filtered = anndata.AnnData(adata.X)
    raw = anndata.AnnData(unfiltered)
    expected, actual = (scmend.tl.evaluate(x).drop(columns="seconds") for x in (filtered, raw))
    np.testing.assert_array_equal(actual, expected)
    expected, actual = (scmend.tl.gene_correlation(x, ["0", "1", "2"]) for x in (filtered, raw))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("droplet_count", [0, 1])
def test_check_counts_inspects_cells_among_droplets(adata, droplet_count):
    """Every evenly spaced row is a droplet with ``droplet_count`` counts."""
    droplets = sparse.csr_matrix(np.eye(1, 300) * droplet_count)[np.zeros(100_000, int)]
    logs = sparse.vstack([droplets[:1], adata.X[:300], droplets], "csr").log1p()
    with pytest.raises(scmend.NotCountsError, match="log-transformed"):
        scmend.fit(logs)
