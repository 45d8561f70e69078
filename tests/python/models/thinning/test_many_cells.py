"""The invariants hold for data so large that stages are fitted to samples of the cells."""

import anndata
import numpy as np
import pytest
from scipy import sparse

import scmend
from benchmarks import scores
from support import assert_totals_kept

pytestmark = pytest.mark.slow
N_CELLS = 60_000
MARKERS = slice(580, 599)
ALLELE = 599


@pytest.fixture(scope="module")
def atlas():
    """Return counts and true rates of 3 donors and 8 types; type 0 has 0.1% of the cells."""
    rng = np.random.default_rng(0)
    cell_type = np.sort(rng.choice(8, N_CELLS, p=[0.001, 0.019, *[0.98 / 6] * 6]))
    donor = np.arange(N_CELLS) % 3
    pseudotime = rng.normal(size=(N_CELLS, 1))
    profiles = np.tile(rng.lognormal(-1.5, 1.5, 600), (8, 1))
    profiles[:, :300] *= rng.lognormal(0, 0.6, (8, 300))
    profiles[:, 580:] = 0.005
    profiles[0, MARKERS] = 2
    rates = profiles[cell_type] * rng.lognormal(0, 0.3, (N_CELLS, 1))
    rates[:, 200:400] *= np.exp(pseudotime * rng.normal(0, 0.3, 200))
    rates[:, ALLELE] = donor == 1
    counts = sparse.csr_matrix(rng.poisson(rates), dtype=np.float32)
    return anndata.AnnData(counts, obs={"cell_type": cell_type, "donor": donor}), rates


@pytest.fixture(scope="module")
def values(atlas):
    return scmend.pp.impute(atlas[0], batch_key="donor", copy=True).layers["imputed"]


def test_totals_are_preserved(atlas, values):
    adata, _ = atlas
    assert_totals_kept(values, adata.X)
    assert values[adata.obs["donor"] != 1, ALLELE].sum() < 1e-3 * values[:, ALLELE].sum()


def test_error_is_reduced(atlas, values):
    adata, rates = atlas
    assert scores.compute_log_mse(values, rates) < scores.compute_log_mse(adata.X, rates) / 20


def test_rare_population_retains_marker_counts(atlas, values):
    is_rare = (atlas[0].obs["cell_type"] == 0).to_numpy()
    assert values[is_rare, MARKERS].sum() > 0.85 * atlas[0].X[is_rare][:, MARKERS].sum()


def test_backed_input_is_bit_identical(atlas, values, tmp_path):
    atlas[0].write_h5ad(tmp_path / "atlas.h5ad")
    backed = anndata.read_h5ad(tmp_path / "atlas.h5ad", backed="r")
    scmend.pp.impute(backed, batch_key="donor", lazy=True, n_jobs=3)
    np.testing.assert_array_equal(backed.layers["imputed"], values)
