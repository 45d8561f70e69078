"""dask.distributed, on a local cluster of separate processes."""

import os

import anndata
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import scmend
from scmend._kernels import posterior
from scmend._matrix.imputed import BlockPredictor

# A killed worker leaves sockets that are closed, with a warning, only when collected.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def _forbid_local_computation(monkeypatch, imputed):  # noqa: ARG001 (computed first)
    """Make the passes over all cells fail in this process; workers import scmend separately."""
    monkeypatch.delattr(posterior, "_compute_margins")
    monkeypatch.delattr(BlockPredictor, "__call__")


@pytest.mark.usefixtures("client", "_forbid_local_computation")
def test_worker_failure_does_not_change_the_result(adata, imputed, tmp_path):
    def read_chunk(chunk, block_id=None):
        with (tmp_path / "reads").open("a") as log:
            log.write(f"{os.getpid()}\n")
        should_exit = block_id[0] == 3 and len((tmp_path / "reads").read_text().split()) > 20
        if should_exit and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)
        return chunk

    chunks = da.from_array(adata.X, (70, -1), asarray=False)
    adata.X = chunks.map_blocks(read_chunk, meta=chunks._meta)
    scmend.pp.impute(adata)
    np.testing.assert_array_equal(adata.layers["imputed"], imputed)
    assert (tmp_path / "killed").exists()
    assert str(os.getpid()) not in (tmp_path / "reads").read_text().split()


@pytest.mark.usefixtures("client", "_forbid_local_computation")
@pytest.mark.parametrize(("layout", "suffix"), [("csr", ".h5ad"), ("csc", ".zarr")])
def test_lazy_anndata_is_imputed_and_written_on_workers(adata, imputed, tmp_path, layout, suffix):
    adata.X = adata.X.asformat(layout)
    adata.write_zarr(tmp_path / "counts.zarr")
    data = anndata.experimental.read_lazy(tmp_path / "counts.zarr")
    data.X = data.X.rechunk((-1, 100) if layout == "csc" else (100, -1))
    scmend.pp.impute(data, lazy=True)
    np.testing.assert_array_equal(scmend.get.imputed(data, "gene3"), imputed[:, [3]])
    scmend.write(path := tmp_path / f"out{suffix}", data)
    actual = anndata.experimental.read_lazy(path).layers["imputed"]
    np.testing.assert_array_equal(actual, imputed)


@pytest.mark.usefixtures("client")
def test_lazy_layer_of_a_backed_file_computes_on_workers(adata, imputed, tmp_path):
    adata.write_h5ad(tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    scmend.pp.impute(backed, lazy=True)
    np.testing.assert_array_equal(backed.layers["imputed"], imputed)


@pytest.mark.usefixtures("client")
def test_not_counts_error_propagates_from_workers(adata):
    adata.X.data[-1] = np.nan
    with pytest.raises(scmend.NotCountsError, match=r"NaN.*row 399"):
        scmend.pp.impute(da.from_array(adata.X, (70, -1), asarray=False))
