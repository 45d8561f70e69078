"""``scmend.write``."""

import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scmend
from containers import convert_layout
from scmend._io import writing
from scmend._models.thinning.prediction import Predictor
from support import to_dense

parametrize_suffix = pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])


def read_store(path):
    return (anndata.read_zarr if path.suffix == ".zarr" else anndata.read_h5ad)(path)


def read_all_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@parametrize_suffix
@pytest.mark.parametrize(
    "source", ["memory", "backed csr", "backed csc", "backed dense", "lazy csr"]
)
@pytest.mark.parametrize("genes", [None, ["gene9", "gene270"]], ids=["all", "selected"])
@pytest.mark.slow
def test_values_and_annotations_are_written(adata, imputed, tmp_path, suffix, source, genes):
    adata.raw = adata.copy()
    adata.uns["note"] = "kept"
    adata.varm["loadings"] = np.ones((300, 2))
    adata.varp["graph"] = sparse.eye(300, format="csr")
    adata.obsp["graph"] = sparse.eye(400, format="csr")
    data = adata
    if source != "memory":
        adata.X = convert_layout(adata.X, source.split()[1])
        adata.write_h5ad(path := tmp_path / "counts.h5ad")
        is_lazy = source.startswith("lazy")
        data = anndata.experimental.read_lazy(path) if is_lazy else anndata.read_h5ad(path, "r")
    scmend.pp.impute(data, lazy=True)
    scmend.write(tmp_path / f"out{suffix}", data, genes=genes)

    actual, columns = (
        read_store(tmp_path / f"out{suffix}"),
        slice(None) if genes is None else [9, 270],
    )
    np.testing.assert_array_equal(actual.layers["imputed"], imputed[:, columns])
    np.testing.assert_array_equal(to_dense(actual.X), to_dense(adata.X)[:, columns])
    np.testing.assert_array_equal(to_dense(actual.raw.X), to_dense(adata.X))
    expected_obs = adata.obs.assign(imputed_model_id=data.obs["imputed_model_id"].to_numpy())
    pd.testing.assert_frame_equal(actual.obs, expected_obs.astype("category"))
    assert list(actual.var_names) == list(adata.var_names[columns])
    assert actual.varp["graph"].nnz == len(actual.varm["loadings"]) == actual.n_vars
    assert (actual.uns["note"], actual.obsp["graph"].nnz) == ("kept", 400)


@parametrize_suffix
@pytest.mark.slow
def test_compact_form_round_trips(adata, imputed, tmp_path, suffix):
    scmend.pp.impute(adata, lazy=True)
    scmend.write(path := tmp_path / f"out{suffix}", adata, compact=True)
    assert "imputed" in adata.layers
    for reloaded in (read_store(path), anndata.experimental.read_lazy(path)):
        assert "imputed" not in reloaded.layers
        np.testing.assert_array_equal(scmend.get.lazy_layer(reloaded), imputed)
        np.testing.assert_array_equal(scmend.get.imputed(reloaded[9:], "gene5"), imputed[9:, [5]])
    scmend.write(tmp_path / "full.h5ad", read_store(path))
    np.testing.assert_array_equal(read_store(tmp_path / "full.h5ad").layers["imputed"], imputed)


def test_compact_form_rejects_changed_counts(adata, tmp_path):
    scmend.pp.impute(adata, lazy=True)
    adata.X = adata.X.log1p()
    with pytest.raises(scmend.ChangedCountsError):
        scmend.write(tmp_path / "out.h5ad", adata, compact=True)
    assert not read_all_files(tmp_path)


def test_backed_object_replaces_its_file_only_unsliced(adata, imputed, tmp_path):
    adata.write_h5ad(path := tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(path, backed="r")
    scmend.pp.impute(backed, lazy=True)
    with pytest.raises(ValueError, match="reads its counts from"):
        scmend.write(path, backed, genes=["gene1"])
    scmend.write(path, backed, compact=True)
    np.testing.assert_array_equal(scmend.get.lazy_layer(read_store(path)), imputed)


@parametrize_suffix
@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("stage", ["computing", "renaming"])
@pytest.mark.slow
def test_failed_write_changes_no_file(adata, tmp_path, monkeypatch, suffix, exists, error, stage):
    scmend.pp.impute(adata, lazy=True)
    if exists:
        scmend.write(tmp_path / f"out{suffix}", adata, genes=["gene1"])
    before = read_all_files(tmp_path)

    def raise_error(*_):
        raise error

    def replace(source, target, original=Path.replace):
        return raise_error() if target.name.startswith("out") else original(source, target)

    if stage == "computing":
        monkeypatch.setattr(Predictor, "__call__", raise_error)
    else:
        monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(error):
        scmend.write(tmp_path / f"out{suffix}", adata, n_jobs=1)
    assert read_all_files(tmp_path) == before


def test_invalid_paths_raise(adata, tmp_path, monkeypatch):
    scmend.pp.impute(adata, lazy=True)
    (tmp_path / "thesis.zarr").mkdir()
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for name, error, message in [
        ("out.csv", ValueError, "must end in"),
        ("thesis.zarr", FileExistsError, "will not be replaced"),
        ("nowhere/out.h5ad", FileNotFoundError, "directory .* does not exist"),
        ("out.h5ad", OSError, "compact=True"),
    ]:
        with pytest.raises(error, match=message):
            scmend.write(tmp_path / name, adata)


@pytest.mark.slow
def test_layer_is_streamed(adata, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_COMPUTE_BATCH_SIZE", 2**20)
    large = anndata.AnnData(sparse.vstack([adata.X] * 250))
    scmend.pp.impute(large, model=scmend.fit(adata.X), lazy=True)
    tracemalloc.start()
    scmend.write(tmp_path / "out.h5ad", large, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.layers["imputed"].nbytes / 2
    actual = read_store(tmp_path / "out.h5ad").layers["imputed"]
    np.testing.assert_array_equal(actual, large.layers["imputed"].compute())


@parametrize_suffix
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.slow
def test_lazy_object_cannot_replace_its_source(adata, tmp_path, suffix, lazy):
    path = tmp_path / f"counts{suffix}"
    adata.write_zarr(path) if suffix == ".zarr" else adata.write_h5ad(path)
    before, data = read_all_files(tmp_path), anndata.experimental.read_lazy(path)
    scmend.pp.impute(data, lazy=lazy)
    for subset in (data, data[:50]):
        with pytest.raises(ValueError, match="reads its counts from"):
            scmend.write(path, subset)
    assert read_all_files(tmp_path) == before
    for n_cells in (400, 50):
        scmend.write(tmp_path / f"out{suffix}", data[:n_cells])
        assert read_store(tmp_path / f"out{suffix}").n_obs == n_cells


def test_compact_form_rejects_a_changed_layer(adata, tmp_path):
    scmend.pp.impute(adata, lazy=True)
    scmend.write(tmp_path / "out.h5ad", adata[::2, 5:], compact=True)
    adata.layers["imputed"] = np.log1p(adata.layers["imputed"])
    with pytest.raises(ValueError, match="layer has changed"):
        scmend.write(tmp_path / "out.h5ad", adata, compact=True)


@parametrize_suffix
@pytest.mark.parametrize("source", ["memory", "lazy.h5ad", "lazy.zarr"])
@pytest.mark.slow
def test_strings_and_nested_tables_are_preserved(adata, tmp_path, suffix, source):
    adata.obs["missing"] = np.array(["a", np.nan, None, "b"] * 100, object)
    adata.obs["nullable"] = pd.array(["a", None] * 200, "string")
    adata.uns = {
        "colors": ["#1f77b4", "#ff7f0e"],
        "ranks": {"pts": pd.DataFrame({"x": [0.5]}, ["g"])},
    }
    if source != "memory":
        (adata.write_zarr if "zarr" in source else adata.write_h5ad)(tmp_path / source)
        adata = anndata.experimental.read_lazy(tmp_path / source)
    scmend.pp.impute(adata, lazy=True)
    scmend.write(tmp_path / f"out{suffix}", adata)
    actual = read_store(tmp_path / f"out{suffix}")
    assert list(actual.obs[["missing", "nullable"]].isna().sum()) == [200, 200]
    assert list(actual.uns["colors"]) == ["#1f77b4", "#ff7f0e"]
    assert actual.uns["ranks"]["pts"].loc["g", "x"] == 0.5


def test_view_of_backed_object_is_streamed(adata, imputed, tmp_path, monkeypatch):
    adata.write_h5ad(tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    scmend.pp.impute(backed, lazy=True)
    del backed.layers["imputed"]
    view, get_full_matrix = backed[np.arange(400) % 3 > 0], anndata.AnnData.X.fget
    with monkeypatch.context() as patch:
        patch.setattr(
            anndata.AnnData, "X", property(lambda a: None if a.is_view else get_full_matrix(a))
        )
        scmend.write(tmp_path / "out.h5ad", view)
    expected = imputed[np.arange(400) % 3 > 0]
    np.testing.assert_array_equal(read_store(tmp_path / "out.h5ad").layers["imputed"], expected)


@pytest.mark.slow
def test_repeated_writes_in_a_new_process(tmp_path):
    program = (
        "import scmend; adata = scmend.simulate(30, 20); scmend.pp.impute(adata, lazy=True)\n"
        "for name in ('a.h5ad', 'b.h5ad'): scmend.write(name, adata)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert anndata.read_h5ad(tmp_path / "b.h5ad").layers["imputed"].shape == (30, 20)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_lazy_embeddings_and_graphs_are_written(adata, tmp_path, suffix):
    values = np.random.default_rng(0).random((adata.n_obs, adata.n_obs))
    adata.layers["imputed"] = np.ones(adata.shape)
    adata.obsm["embedding"] = da.from_array(values[:, :5], 150)
    adata.obsp["graph"] = da.from_array(values, 150)
    scmend.write(path := tmp_path / f"out.{suffix}", adata)
    actual = getattr(anndata, f"read_{suffix}")(path)
    np.testing.assert_array_equal(actual.obsm["embedding"], values[:, :5])
    np.testing.assert_array_equal(actual.obsp["graph"], values)
