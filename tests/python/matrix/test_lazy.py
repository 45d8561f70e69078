"""The lazy dask layer and the compact form."""

import anndata
import dask.array as da
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given, settings
from hypothesis import strategies as st

import scmend
from scmend._matrix import imputed_dask
from scmend._matrix.disk_readers import _DiskReader
from scmend._models.thinning.prediction import Predictor
from scmend._utils import memory
from support import to_dense

GENES = ["gene250", "gene3", "gene4"]
COLUMNS = [250, 3, 4]


@pytest.fixture(autouse=True)
def _use_small_chunks(monkeypatch):
    monkeypatch.setattr(imputed_dask, "_CELLS_PER_CHUNK", 150)


@pytest.fixture
def compact(adata):
    scmend.pp.impute(adata, lazy=True)
    del adata.layers["imputed"]
    return adata


@pytest.mark.parametrize(
    "options",
    [
        {"estimate": "draw", "batch_key": "cohort"},
        {"estimate": "smooth", "scale": "log1p"},
        {"mask_var": GENES, "scale": "log1p", "target_sum": 1e4},
    ],
    ids=str,
)
@pytest.mark.slow
def test_lazy_and_compact_values_equal_the_dense_ones(adata, options):
    expected = to_dense(scmend.pp.impute(adata, copy=True, **options).layers["imputed"])
    scmend.pp.impute(adata, lazy=True, **options)
    layer = adata.layers.pop("imputed")
    assert isinstance(layer, da.Array)
    assert layer.dtype == np.float32
    np.testing.assert_array_equal(layer.compute(), expected)
    subset = adata[:100:-3, ::-2]
    np.testing.assert_array_equal(
        scmend.get.imputed(subset, subset.var_names), expected[:100:-3, ::-2]
    )


def test_every_container_gives_the_same_lazy_values(adata, imputed, container):
    np.testing.assert_array_equal(scmend.pp.impute(container(adata.X), lazy=True), imputed)


def test_lazy_result_needs_no_memory_for_dense_output(adata, imputed, monkeypatch):
    monkeypatch.setattr(imputed_dask, "_CELLS_PER_CHUNK", 10)
    monkeypatch.setattr(imputed_dask, "_GENES_PER_CHUNK", 10)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10_000)
    scmend.pp.impute(adata, lazy=True)
    np.testing.assert_array_equal(scmend.get.imputed(adata, GENES), imputed[:, COLUMNS])


def test_lazy_layer_is_isolated_from_changes_to_x(adata, imputed):
    scmend.pp.impute(adata, lazy=True)
    adata.X.data[:] = 7
    np.testing.assert_array_equal(adata.layers["imputed"], imputed)
    np.testing.assert_array_equal(scmend.get.imputed(adata[5:], GENES), imputed[5:, COLUMNS])


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_lazy_layer_reopens_file_and_detects_changed_counts(adata, imputed, tmp_path, layout):
    adata.X = adata.X.asformat(layout)
    path = tmp_path / "counts.h5ad"
    adata.write_h5ad(path)
    backed = anndata.read_h5ad(path, backed="r")
    scmend.pp.impute(backed, lazy=True)
    backed.file.close()
    with h5py.File(path, "r+") as file:
        file["uns/note"] = 1
    np.testing.assert_array_equal(backed.layers["imputed"], imputed)
    with h5py.File(path, "r+") as file:
        file["X/data"][0] += 1
    with pytest.raises(scmend.ChangedCountsError):
        backed.layers["imputed"].compute()
    with pytest.raises(scmend.ChangedCountsError):
        scmend.get.imputed(backed, backed.var_names)
    adata[:100].copy().write_h5ad(path)
    with pytest.raises(scmend.ChangedCountsError, match="another matrix"):
        backed.layers["imputed"].compute()


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_gene_subset_reads_and_computes_only_those_genes(adata, tmp_path, monkeypatch, layout):
    adata.X = adata.X.asformat(layout)
    adata.write_h5ad(tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    scmend.pp.impute(backed, lazy=True)
    computed = []
    rows_read = []
    predict = Predictor.__call__
    read = _DiskReader.read
    monkeypatch.setattr(
        Predictor, "__call__", lambda *a: (computed.append(a[-1].size), predict(*a))
    )
    monkeypatch.setattr(_DiskReader, "read", lambda *a: rows_read.append(len(a[1])) or read(*a))
    scmend.get.imputed(backed, GENES)
    assert (sum(computed), sum(rows_read)) == (400 * 3, 400 if layout == "csr" else 3)
    computed.clear()
    backed.layers["imputed"][:, [3, 4]].compute()
    assert sum(computed) == 400 * 64


@pytest.mark.parametrize("options", [{}, {"lazy": True}, {"mask_var": GENES}], ids=str)
def test_get_imputed_returns_labeled_dataframe(adata, imputed, options):
    scmend.pp.impute(adata, key_added="mine", **options)
    expected = pd.DataFrame(imputed[:, COLUMNS], adata.obs_names, GENES)
    pd.testing.assert_frame_equal(scmend.get.imputed(adata, GENES, key="mine"), expected)
    pd.testing.assert_frame_equal(
        scmend.get.imputed(adata, "gene3", key="mine"), expected[["gene3"]]
    )
    masked = scmend.get.imputed(adata, adata.var_names.isin(GENES), key="mine")
    pd.testing.assert_frame_equal(masked, expected[["gene3", "gene4", "gene250"]])
    with pytest.raises(KeyError, match="Unknown genes: 'CD4'"):
        scmend.get.imputed(adata, ["gene3", "CD4"], key="mine")
    with pytest.raises(KeyError, match="lazy=True"):
        scmend.get.imputed(adata, GENES)


def test_get_imputed_reads_transformed_layer(adata, imputed):
    scmend.pp.impute(adata, lazy=True)
    sc.pp.log1p(adata, use="layers.imputed")
    np.testing.assert_allclose(
        scmend.get.imputed(adata, GENES), np.log1p(imputed[:, COLUMNS]), 1e-6
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("plot", ["umap", "violin", "dotplot", "heatmap", "matrixplot"])
@pytest.mark.slow
def test_scanpy_plots_of_lazy_and_dense_layers_are_identical(adata, plot):
    plt.switch_backend("agg")
    adata.obsm["X_umap"] = np.random.default_rng(0).random((400, 2))
    images = []
    options = {"umap": {"color": GENES}, "violin": {"keys": GENES, "stripplot": False}}.get(
        plot, {"var_names": GENES}
    ) | ({} if plot == "umap" else {"groupby": "kind"})
    for is_lazy in (False, True):
        scmend.pp.impute(adata, lazy=is_lazy)
        getattr(sc.pl, plot)(adata, layer="imputed", show=False, **options)
        plt.gcf().canvas.draw()
        images.append(np.array(plt.gcf().canvas.buffer_rgba()))
        plt.close("all")
    np.testing.assert_array_equal(*images)


@settings(max_examples=15)
@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_compact_subset_matches_dense_subset(compact, imputed, seed, subsets_cells, subsets_genes):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(400)[: rng.integers(1, 400) if subsets_cells else None]
    genes = rng.permutation(300)[: rng.integers(1, 300) if subsets_genes else None]
    subset = compact[cells][:, genes].copy()
    expected = imputed[cells][:, genes]
    np.testing.assert_array_equal(scmend.get.imputed(subset, subset.var_names), expected)
    np.testing.assert_array_equal(scmend.get.lazy_layer(subset), expected)


def increment_count(adata):
    adata.X.data[-1] += 1


def zero_count(adata):
    adata.X.data[17] = 0


def reverse_cells(adata):
    adata.X = adata.X[::-1]


def double_counts(adata):
    adata.X = adata.X * 2


@pytest.mark.parametrize(
    "change", [increment_count, zero_count, reverse_cells, double_counts, sc.pp.log1p]
)
@pytest.mark.parametrize("subset", [np.s_[:, :], np.s_[50:, :], np.s_[:, 50:]], ids=str)
@pytest.mark.slow
def test_compact_form_detects_changed_counts(compact, subset, change):
    changed = compact[subset].copy()
    change(changed)
    for read in (
        lambda: scmend.get.imputed(changed, "gene99"),
        lambda: scmend.get.lazy_layer(changed),
    ):
        with pytest.raises(scmend.ChangedCountsError, match="impute again"):
            read()


@pytest.mark.parametrize(
    ("change", "subset"),
    [
        (reverse_cells, np.s_[50:, 50:]),
        (double_counts, np.s_[50:, 50:]),
        (sc.pp.log1p, np.s_[:3, :20]),
    ],
)
def test_compact_subset_of_both_axes_detects_global_changes(compact, subset, change):
    changed = compact[subset].copy()
    change(changed)
    with pytest.raises(scmend.ChangedCountsError):
        scmend.get.lazy_layer(changed)


def test_compact_form_finds_counts_in_layer_of_other_dtype(compact, imputed):
    compact.layers["counts"] = to_dense(compact.X).astype(np.int32)
    sc.pp.log1p(compact)
    np.testing.assert_array_equal(scmend.get.imputed(compact, GENES), imputed[:, COLUMNS])


def test_records_reject_concatenated_results_without_an_identifier(adata):
    parts = [scmend.pp.impute(adata[k::2], lazy=True, copy=True) for k in (0, 1)]
    concatenated = anndata.concat(parts, merge="first", uns_merge="first")
    # Version 0.1.0 stored no identifier.
    del concatenated.layers["imputed"], concatenated.obs["imputed_model_id"]
    with pytest.raises(ValueError, match="imputed separately"):
        scmend.get.imputed(concatenated, GENES)


def test_dense_result_replaces_compact_form(compact):
    scmend.pp.impute(compact, estimate="smooth", rng=1)
    expected = compact.layers.pop("imputed")[:, COLUMNS]
    np.testing.assert_array_equal(scmend.get.imputed(compact, GENES), expected)
