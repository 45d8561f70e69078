import gc
import os
from contextlib import ExitStack

import anndata
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from scipy import sparse

import scmend
from benchmarks import datasets
from containers import CONTAINERS, store_in_container

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if "load" in item.fixturenames:
        item.add_marker(pytest.mark.data)


@pytest.fixture(autouse=True)
def _unfreeze_objects():
    """Undo the command line's ``gc.freeze``, which hides references from Hypothesis."""
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def load():
    """Return the loader of public data sets. Without the data, skip the test, except in CI."""
    if not datasets.DATA_DIRECTORY.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no data in {datasets.DATA_DIRECTORY}"
        )
    return datasets.load


@pytest.fixture(scope="session")
def _session_adata():
    rng = np.random.default_rng(0)
    cell_type = rng.integers(3, size=400)
    profiles = np.tile(rng.lognormal(-0.5, 1.2, 300), (3, 1))
    profiles[:, :90] *= rng.lognormal(0, 1, (3, 90))
    counts = rng.poisson(profiles[cell_type] * rng.lognormal(0, 0.3, (400, 1)))
    adata = anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    adata.obs["kind"] = cell_type.astype(str)
    # batch_key="auto" ignores this name, so the AnnData and its X give the same default result.
    adata.obs["cohort"] = rng.choice(["a", "b"], 400)
    adata.var_names = [f"gene{index}" for index in range(300)]
    return adata


@pytest.fixture
def adata(_session_adata):
    """Return 400 cells of three types, which differ in the first 90 of 300 genes."""
    return _session_adata.copy()


@pytest.fixture(scope="session")
def _imputed(_session_adata):
    return scmend.pp.impute(_session_adata.X)


@pytest.fixture
def imputed(_imputed):
    """Return the default result for ``adata``, from counts in memory."""
    return _imputed.copy()


@pytest.fixture(
    params=[
        pytest.param(name, marks=() if name in ("h5-csc", "dask-csr") else pytest.mark.slow)
        for name in CONTAINERS
    ]
)
def container(request, tmp_path):
    """Yield a function that stores a CSR matrix in a container that is read in blocks."""
    with ExitStack() as exit_stack:
        yield lambda matrix: store_in_container(matrix, request.param, tmp_path, exit_stack)
