"""h5ad and h5mu files from other writers."""

import anndata
import h5py
import hdf5plugin
import mudata
import numpy as np
import pandas as pd
import pytest

import scmend
from scmend import _io
from scmend._io import stores
from support import to_dense


def assert_same_counts(actual, expected):
    assert list(actual.obs_names) == list(expected.obs_names)
    assert list(actual.var_names) == list(expected.var_names)
    np.testing.assert_array_equal(to_dense(actual.X[:]), to_dense(expected.X))


def test_zstd_compression_null_raw_and_mudataseurat_encoding(adata, tmp_path):
    adata.write_h5ad(path := tmp_path / "a.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    with h5py.File(path, "r+") as file:
        file.attrs["encoding-type"] = "AnnData"
        anndata.io.write_elem(file, "raw", None)
    actual = _io.read_count_file(path).adata
    assert_same_counts(actual, adata)
    assert actual.raw is None


def test_seuratdisk_data_frames_keep_their_names(adata, tmp_path):
    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:
        for group in (file, file.create_group("raw")):
            anndata.io.write_elem(group, "X", adata.X)
        for name in ("obs", "var", "raw/var"):
            file[f"{name}/_index"] = list(adata.obs_names if name == "obs" else adata.var_names)
            file[name].attrs["_index"] = "_index"
        file["obs/ident"] = np.arange(400) % 2
        file["obs/__categories/ident"] = ["B", "T"]
    actual = _io.read_count_file(path).adata
    assert_same_counts(actual, adata)
    assert list(actual.raw.var_names) == list(adata.var_names)
    assert list(actual.obs["ident"][:2]) == ["B", "T"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("max_in_memory_size", [10**9, 0])
def test_h5mu_gives_the_rna_modality(adata, max_in_memory_size, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_MAX_IN_MEMORY_SIZE", max_in_memory_size)
    proteins = anndata.AnnData(np.ones((400, 2)), var=pd.DataFrame(index=["CD3", "CD4"]))
    mdata = mudata.MuData({"prot": proteins, "RNA": adata})
    mdata.obs["site"] = np.arange(400)
    mdata.write(path := tmp_path / "a.h5mu")
    actual = _io.read_count_file(path).adata
    assert_same_counts(actual, adata)
    assert list(actual.obs["site"]) == list(range(400))
    assert isinstance(actual.X, anndata.abc.CSRDataset) == (max_in_memory_size == 0)


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("is_sparse", [False, True])
def test_old_backed_file_can_be_written(adata, imputed, is_sparse, tmp_path):
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        if is_sparse:
            for name in ("data", "indices", "indptr"):
                file[f"X/{name}"] = getattr(adata.X, name)
            file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=adata.shape)
        else:
            file["X"] = adata.X.toarray()
        for name, index in (("obs", adata.obs_names), ("var", adata.var_names)):
            file[name] = np.array([(label,) for label in index], [("index", "S9")])
    backed = anndata.read_h5ad(path, backed="r")
    scmend.pp.impute(backed, lazy=True)
    scmend.write(tmp_path / "new.h5ad", backed)
    actual = anndata.read_h5ad(tmp_path / "new.h5ad")
    assert_same_counts(actual, adata)
    np.testing.assert_array_equal(actual.layers["imputed"], imputed)
