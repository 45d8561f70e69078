"""``scale="log1p"`` uses the size factors of a normalized X."""

import anndata
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import scmend
from scmend._cli import main
from scmend._matrix import recover_size_factors
from support import to_dense

TRANSFORMS = [np.log1p, lambda x: np.log2(1 + x), lambda x: np.log10(1 + x), np.asarray]
CONTAINERS = [np.asarray, sparse.csr_matrix, sparse.csc_array, da.from_array]


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(TRANSFORMS), st.sampled_from(CONTAINERS))
def test_known_factors_are_recovered_and_one_changed_entry_is_detected(seed, transform, convert):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(1.5, (300, 20))
    factors = rng.lognormal(0, 1, 300)
    counts[rng.integers(299)] = 0
    counts[-1, 0] = 3
    normalized = transform(counts / factors[:, None]).astype(np.float32)
    expected = np.where(counts.any(1), factors, 1)
    np.testing.assert_allclose(recover_size_factors(counts, convert(normalized)), expected, 1e-5)
    normalized[-1, 0] *= 1.1
    assert recover_size_factors(counts, convert(normalized)) is None
    assert recover_size_factors(counts, convert(normalized), np.arange(20) > 0) is not None


@pytest.fixture
def normalized(adata):
    """Return a gene subset of a log-normalized object, and its true size factors."""
    adata.layers["counts"] = adata.X.copy()
    size_factors = to_dense(adata.X).sum(1, keepdims=True) / 1e4
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata[:, :120].copy(), size_factors


@pytest.mark.parametrize("options", [{}, {"lazy": True}, {"mask_var": ["gene3", "gene7"]}], ids=str)
@pytest.mark.slow
def test_the_output_has_the_scale_of_x(normalized, options):
    adata, size_factors = normalized
    expected = np.log1p(scmend.pp.impute(adata.layers["counts"]) / size_factors)
    scmend.pp.impute(adata, scale="log1p", **options)
    expected = np.where(adata.var["imputed_filled"], expected, to_dense(adata.X))
    np.testing.assert_allclose(scmend.get.imputed(adata, adata.var_names), expected, rtol=1e-5)
    adata.obsm["X_umap"] = adata.obsm["X_imputed_latent"]
    figure = scmend.pl.compare(adata[:, :50].copy(), "gene3", return_fig=True)
    for ax, values in zip(figure.axes, (to_dense(adata.X), expected), strict=False):
        np.testing.assert_allclose(ax.collections[0].get_array(), values[:, 3], rtol=1e-5)


def test_the_command_and_its_compact_form_keep_the_scale(normalized, tmp_path):
    adata, size_factors = normalized
    expected = np.log1p(scmend.pp.impute(adata.layers["counts"]) / size_factors)
    adata.write_h5ad(source := tmp_path / "in.h5ad")
    output = tmp_path / "out.h5ad"
    with pytest.raises(SystemExit):
        main(["impute", str(source), "-o", str(output), "--scale", "log1p", "--compact"])
    subset = anndata.read_h5ad(output)[::-3, 10:40].copy()
    subset.X = None
    np.testing.assert_allclose(scmend.get.lazy_layer(subset), expected[::-3, 10:40], rtol=1e-5)
    del subset.obs["imputed_size_factor"]
    with pytest.raises(KeyError, match="imputed_size_factor"):
        scmend.get.imputed(subset, "gene10")


def test_the_stored_target_sum_is_that_of_x(adata):
    adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    scmend.pp.impute(adata, scale="log1p")
    assert adata.uns["imputed"]["params"]["target_sum"] == 1e4


def test_stored_target_sum_excludes_empty_droplets(adata):
    droplets = sparse.csr_matrix(np.eye(300, dtype=np.float32)[np.arange(2000) % 300])
    counts = sparse.vstack([adata.X, droplets], "csr")
    # The cells are normalized to 1,000 counts, and the droplets keep their total of 1.
    size_factors = np.append(to_dense(adata.X).sum(1) / 1000, np.ones(2000))
    unfiltered = anndata.AnnData(np.log1p(to_dense(counts) / size_factors[:, None]))
    unfiltered.layers["counts"] = counts
    scmend.pp.impute(unfiltered, scale="log1p")
    parameters = unfiltered.uns["imputed"]["params"]
    assert (parameters["size_factors"], parameters["target_sum"]) == ("X", 1000)


@pytest.mark.parametrize("case", ["target_sum", "scaled", "counts"])
@pytest.mark.slow
def test_library_sizes_are_used_otherwise(normalized, case):
    adata, _ = normalized
    scmend.pp.impute(adata, scale="log1p")
    counts = adata.layers["counts"]
    target_sum = 500 if case == "target_sum" else None
    if case != "target_sum":
        adata.X = counts.copy() if case == "counts" else sc.pp.scale(to_dense(adata.X))
    scmend.pp.impute(adata, layer="counts", scale="log1p", target_sum=target_sum)
    expected = scmend.pp.impute(counts, scale="log1p", target_sum=target_sum)
    np.testing.assert_array_equal(adata.layers["imputed"], expected)
    assert "imputed_size_factor" not in adata.obs


def test_a_normalized_x_that_passes_for_counts_is_not_imputed():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(6, 0.7, (200, 12))).astype(np.float32)
    size_factors = rng.lognormal(0, 0.3, 200)
    adata = anndata.AnnData(counts / size_factors[:, None])
    assert scmend.pp.impute(adata, copy=True) is not None
    adata.layers["counts"] = counts
    scmend.pp.impute(adata, scale="log1p")
    assert adata.uns["imputed"]["params"]["layer"] == "counts"
    np.testing.assert_allclose(adata.obs["imputed_size_factor"], size_factors, rtol=1e-5)


def test_compare_normalizes_to_the_library_size_of_cells_among_empty_droplets(adata):
    library_sizes = to_dense(adata.X).sum(1)
    droplets = sparse.csr_matrix(np.eye(300, dtype=np.float32)[np.arange(2000) % 300])
    unfiltered = anndata.AnnData(sparse.vstack([adata.X, droplets], "csr"), var=adata.var)
    scmend.pp.impute(unfiltered)
    figure = scmend.pl.compare(unfiltered, "gene3", basis="imputed_latent", return_fig=True)
    expected = np.log1p(to_dense(adata.X)[:, 3] / library_sizes * np.median(library_sizes))
    np.testing.assert_allclose(figure.axes[0].collections[0].get_array()[:400], expected, 1e-5)
