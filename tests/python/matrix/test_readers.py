"""Readers of on-disk and dask matrices give the same results as in-memory counts."""

import tempfile
import tracemalloc

import anndata
import dask.array as da
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import scmend
from containers import convert_layout
from scmend._matrix import as_count_matrix
from scmend._utils.errors import Message
from support import csr_block_to_dense, to_dense


def test_containers_give_bit_identical_results(adata, imputed, container):
    np.testing.assert_array_equal(scmend.pp.impute(container(adata.X)), imputed)


def test_block_with_unsorted_indices_matches_the_full_result(adata, imputed, container):
    result = scmend.fit(adata.X).apply(container(adata.X))
    rng = np.random.default_rng(0)
    for n_cells, n_genes in [(1, 1), (3, 600), (500, 7), (0, 5), (5, 0), (150, 150)]:
        cells = rng.integers(400, size=n_cells)
        genes = rng.integers(300, size=n_genes)
        np.testing.assert_allclose(result.block(cells, genes), imputed[cells][:, genes], rtol=1e-5)


@settings(max_examples=8)
@given(st.integers(1, 700), st.integers(1, 400), st.floats(0, 0.6), st.integers(0, 99))
def test_read_matches_scipy_row_indexing(container, n_cells, n_genes, density, seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random(n_cells, n_genes, density, "csr", np.float32, rng)
    matrix_reader = as_count_matrix(container(matrix)).reader
    for size in (1, 4, n_cells):
        cells = np.sort(rng.integers(n_cells, size=size))
        np.testing.assert_array_equal(
            csr_block_to_dense(matrix_reader.read(cells), n_genes), to_dense(matrix[cells])
        )


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
@pytest.mark.parametrize("reader", ["backed", "lazy h5ad", "lazy zarr"])
@pytest.mark.slow
def test_objects_on_disk_give_the_same_result(adata, tmp_path, reader, layout):
    adata.X = convert_layout(adata.X, layout)
    adata.var["feature_types"] = "Gene Expression"
    adata.var.loc["gene7", "feature_types"] = "Antibody Capture"
    path = tmp_path / ("counts.zarr" if "zarr" in reader else "counts.h5ad")
    adata.write_zarr(path) if "zarr" in reader else adata.write_h5ad(path)
    read = anndata.experimental.read_lazy if "lazy" in reader else anndata.read_h5ad
    stored = read(path) if "lazy" in reader else read(path, backed="r")
    for options in ({}, {"lazy": True}, {"mask_var": ["gene1", "gene200"]}):
        for data in (adata, stored):
            scmend.pp.impute(data, batch_key="cohort", **options)
        np.testing.assert_array_equal(
            *(to_dense(data.layers["imputed"]) for data in (stored, adata))
        )
        assert list(stored.obsm) == list(adata.obsm)
    np.testing.assert_array_equal(stored.var["imputed_filled"], adata.var["imputed_filled"])


def test_backed_copy_or_view_raises(adata, tmp_path):
    adata.write_h5ad(tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    for data, copy in ((backed, True), (backed[:50], False)):
        with pytest.raises(ValueError, match="to_memory"):
            scmend.pp.impute(data, copy=copy)


def test_negative_value_raises_in_every_container(adata, container):
    adata.X.data[adata.X.indptr[333]] = -2
    with pytest.raises(scmend.NotCountsError, match=r"negative.*row 333"):
        scmend.pp.impute(container(adata.X))


@pytest.fixture
def stored(adata):
    with h5py.File("unsaved", "w", driver="core", backing_store=False) as file:
        adata.X.indices = adata.X.indices.astype(np.int64)
        anndata.io.write_elem(file, "X", adata.X)
        yield file["X"]


@pytest.mark.parametrize(
    ("array", "value"), [("indices", 300), ("indices", -1), ("indices", 2**32), ("indptr", 10**9)]
)
def test_corrupt_sparse_matrix_raises(stored, array, value):
    stored[array][stored["indptr"][1] if array == "indices" else 5] = value
    pattern = "corrupt.*" + array.replace("indices", "ind(ex|ices)")
    with pytest.raises(ValueError, match=pattern) as raised:
        scmend.pp.impute(anndata.io.sparse_dataset(stored))
    assert isinstance(raised.value.args[0], Message)


def test_unsorted_indices_on_disk_do_not_change_the_result(stored, imputed):
    first_row = slice(0, stored["indptr"][1])
    for name in ("indices", "data"):
        stored[name][first_row] = stored[name][first_row][::-1]
    np.testing.assert_array_equal(scmend.pp.impute(anndata.io.sparse_dataset(stored)), imputed)


def test_read_supports_offsets_beyond_int32(adata, tmp_path):
    """The chunks of the first rows are never allocated, so the file is small."""
    n_before = 2**31 // 300 + 1
    matrix = adata.X
    offset = 300 * n_before
    with h5py.File(tmp_path / "large.h5", "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": (n_before + 400, 300)})
        group["indptr"] = np.append(np.arange(n_before) * 300, matrix.indptr + np.int64(offset))
        for name in ("indices", "data"):
            values = getattr(matrix, name)
            group.create_dataset(name, (offset + matrix.nnz,), values.dtype, chunks=True)
            group[name][offset:] = values
        matrix_reader = as_count_matrix(anndata.io.sparse_dataset(group)).reader
        cells = np.array([0, 1, 250, 399])
        assert matrix_reader.n_stored > 2**31
        actual = csr_block_to_dense(matrix_reader.read(n_before + cells), 300)
    np.testing.assert_array_equal(actual, to_dense(matrix[cells]))


@pytest.mark.slow
def test_backed_counts_are_not_loaded_into_memory(adata, tmp_path):
    model = scmend.fit(adata)
    counts = sparse.vstack([adata.X] * 250)
    anndata.AnnData(counts).write_h5ad(tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    model.apply(adata.X)
    tracemalloc.start()
    model.apply(backed.X, n_jobs=2).block(None, [3, 4], n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (counts.data.nbytes + counts.indices.nbytes) / 2


def test_gene_major_reader_removes_its_temporary_file(adata, tmp_path, monkeypatch):
    adata.X = adata.X.tocsc()
    adata.write_h5ad(tmp_path / "counts.h5ad")
    (temporary_directory := tmp_path / "temporary_directory").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    matrix_reader = as_count_matrix(
        anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r").X
    ).reader
    matrix_reader.read_genes(np.arange(3))
    assert not list(temporary_directory.iterdir())
    matrix_reader.read(np.arange(3))
    assert list(temporary_directory.iterdir())
    del matrix_reader
    assert not list(temporary_directory.iterdir())


def test_unknown_dask_chunk_sizes_raise(adata):
    array = da.from_array(to_dense(adata.X), (100, -1))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        scmend.pp.impute(array[array.sum(1) > 0])
