import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.labels import measure_unknown_fractions, split_cells
from benchmarks.scenarios import add_empty_droplets
from benchmarks.scores import log_normalize
from scmend import tl


@pytest.fixture
def profiles(adata):
    normalized = pd.DataFrame(np.expm1(log_normalize(adata.X)), columns=adata.var_names)
    return np.log1p(normalized.groupby(adata.obs["kind"].to_numpy()).mean()).T


def test_scores_match_the_published_formula(adata, profiles):
    tl.project_reference(adata, profiles[::-1][:250], n_markers=None)
    genes = adata.var_names.get_indexer(adata.uns["reference"]["genes"])
    assert set(genes) == {gene for gene in range(50, 300) if adata.X[:, gene].nnz >= 4}
    r = np.corrcoef(log_normalize(adata.X, genes), profiles.iloc[genes].T)[:400, 400:]
    np.testing.assert_allclose(adata.obs["reference_correlation"], r.max(1), atol=1e-5)
    expected_scores = stats.zscore(np.sign(r) * r**4, axis=1, ddof=1)
    np.testing.assert_allclose(adata.obsm["X_reference"], expected_scores, atol=2e-3)


def test_cells_get_their_type_and_corrupted_cells_are_unknown(adata, profiles):
    reference = adata.copy()
    counts = adata.X.toarray()
    counts[0] = 0
    counts[1] = 3
    counts[2:20] = counts[2:20, ::-1]
    adata.X = counts
    table_scores = tl.project_reference(adata, profiles, copy=True).obsm["X_reference"]
    tl.project_reference(adata, reference, reference_key="kind")
    np.testing.assert_allclose(adata.obsm["X_reference"], table_scores, atol=1e-2)
    assert not adata.obsm["X_reference"][:2].any()
    assert (adata.obs["reference"][:20] == "unknown").mean() >= 0.9
    intact = adata.obs[20:]
    assert (intact["reference"].astype(str) == intact["kind"]).mean() > 0.98
    table = pd.crosstab(intact["reference_cluster"], intact["kind"])
    assert table.max(axis=1).sum() / len(intact) > 0.98


def test_empty_droplets_are_unknown_and_do_not_change_the_cells_labels(adata):
    unfiltered = anndata.AnnData(add_empty_droplets(adata.X, 10_000), var=adata.var)
    expected = tl.project_reference(adata, adata, reference_key="kind", copy=True)
    tl.project_reference(unfiltered, adata, reference_key="kind")
    assert list(unfiltered.uns["reference"]["genes"]) == list(expected.uns["reference"]["genes"])
    assert unfiltered.obs["reference"][:400].tolist() == expected.obs["reference"].tolist()
    assert (unfiltered.obs["reference"][400:] == "unknown").all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference_name", "query_name", "lineage"),
    [
        ("pbmc3k", "pbmc3k", "B"),
        ("pbmc3k", "pbmc3k", "T and NK"),
        ("zheng_sorted", "zheng_sorted", "Myeloid"),
        ("kang_ifnb", "pbmc3k", "B"),
        ("zheng_sorted", "pbmc3k", "B"),
    ],
)
def test_absent_lineage_is_unknown(load, reference_name, query_name, lineage):
    reference, _ = split_cells(load(reference_name))
    _, query = split_cells(load(query_name))
    absent_fraction, _, max_present_fraction = measure_unknown_fractions(reference, query, lineage)
    assert absent_fraction >= 0.7
    assert max_present_fraction <= 0.1


def test_min_correlation_disables_the_calibration(adata):
    query = adata.copy()
    query.X = query.X.toarray()
    query.X[:100, :90] = query.X[:100, 89::-1]
    calibrated = tl.project_reference(query, adata, reference_key="kind", copy=True)
    assert (calibrated.obs["reference"][:100] == "unknown").mean() >= 0.7
    tl.project_reference(query, adata, reference_key="kind", min_correlation=-1)
    assert "unknown" not in query.obs["reference"].cat.categories


@pytest.mark.parametrize("n_query_cells", [10, 200])
def test_calibration_accepts_singleton_types_and_duplicate_genes(adata, n_query_cells):
    counts = adata[:200].to_df().iloc[:, np.r_[299:-1:-1, 0:5]]
    labels = adata.obs["kind"][:200].astype(object)
    labels.iloc[:2] = "singleton", None
    with pytest.warns(UserWarning, match="not unique"):
        reference = anndata.AnnData(counts, pd.DataFrame({"kind": labels}))
    query = adata[200 : 200 + n_query_cells].copy()
    tl.project_reference(query, reference, reference_key="kind")
    assert (query.obs["reference"].astype(str) == query.obs["kind"]).mean() >= 0.8


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda x: x.rename(index=str.upper), "The reference has 'GENE0'.* the cells have 'gene0'"),
        (lambda x: x.T, "genes as rows"),
        (lambda x: x.iloc[:, :2], "3 to 1,000 types"),
        (np.expm1, "must hold log-transformed"),
        (lambda x: x.mask(x > 5), "got nan"),
        (lambda x: x.reset_index(), "Make the gene names its index"),
        (anndata.AnnData, "with a reference_key"),
    ],
)
def test_invalid_reference_is_rejected(adata, profiles, corrupt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tl.project_reference(adata, corrupt(profiles))
