import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score

import scmend
from benchmarks.scenarios import add_empty_droplets
from benchmarks.scores import log_normalize
from scmend import pl, tl

KEYS = ["one", "two"]


@pytest.fixture
def adata(adata):
    """Adds two labelings, each of which merges two of the three types and has 5% errors."""
    rng = np.random.default_rng(1)
    type_codes = adata.obs["kind"].astype(int).to_numpy()
    for key, distinct_code in zip(KEYS, (0, 2), strict=True):
        is_flipped = rng.random(400) < 0.05
        adata.obs[key] = np.where((type_codes == distinct_code) ^ is_flipped, "T/NK", "rest")
    return adata


def compute_purity(adata, key):
    return pd.crosstab(adata.obs[key], adata.obs["kind"]).max(axis=1).sum() / adata.n_obs


@pytest.mark.parametrize("method", ["refine", "tree"])
def test_consensus_is_purer_than_its_groups(adata, tmp_path, capsys, method):
    tl.consensus_clusters(adata, KEYS, method=method)
    assert compute_purity(adata, "consensus") > 0.99
    assert compute_purity(adata, "consensus_group") < 0.95
    assert "from counts" in capsys.readouterr().err
    adata.write_h5ad(tmp_path / "out.h5ad")
    adata = anndata.read_h5ad(tmp_path / "out.h5ad")
    entry = adata.uns["consensus"]
    expected_table = pd.crosstab(adata.obs["one"], adata.obs["two"]).to_numpy()
    np.testing.assert_array_equal(entry["table"]["counts"], expected_table)
    assert np.mean([int(name.removeprefix("gene")) < 90 for name in entry["genes"]]) > 0.8
    assert set(entry["markers"]["gene"]) == set(entry["genes"])
    if method == "tree":
        assert adata.obsm["consensus_cuts"]["deep_split_1"].equals(adata.obs["consensus"])
    table_axes, marker_axes = pl.consensus(adata, return_fig=True).axes[:2]
    assert [int(text.get_text()) for text in table_axes.texts] == expected_table.ravel().tolist()
    assert marker_axes.images[0].get_array().shape[0] == adata.obs["consensus"].nunique()


@pytest.mark.slow
def test_log_values_in_any_container_match_counts(adata, container, capsys):
    expected = tl.consensus_clusters(adata, KEYS, copy=True).obs["consensus"]
    adata = anndata.AnnData(container(sparse.csr_matrix(log_normalize(adata.X))), adata.obs)
    tl.consensus_clusters(adata, KEYS, n_jobs=1)
    assert adjusted_rand_score(adata.obs["consensus"], expected) > 0.99
    assert "from log-normalized values" in capsys.readouterr().err


@pytest.mark.parametrize(("scale", "base"), [("log1p", np.e), ("log2", 2), ("log10", 10)])
@pytest.mark.parametrize("n_genes", [300, 120])
def test_log_base_is_detected_also_in_a_gene_subset(adata, scale, base, n_genes):
    adata.X = log_normalize(adata.X)
    adata = adata[:, :n_genes].copy()
    expected = tl.consensus_clusters(adata, KEYS, values="log1p", copy=True).uns["consensus"]
    adata.X = adata.X / np.log(base)
    for values in ("auto", scale):
        actual = tl.consensus_clusters(adata, KEYS, values=values, copy=True).uns["consensus"]
        assert actual["params"]["values"] == scale
        np.testing.assert_allclose(
            actual["markers"]["log_fold_change"], expected["markers"]["log_fold_change"], atol=1e-4
        )


@pytest.mark.parametrize("method", ["refine", "tree"])
def test_empty_droplets_do_not_change_the_cells_results(adata, method):
    unfiltered = anndata.AnnData(add_empty_droplets(adata.X, 10_000), var=adata.var)
    unfiltered.obs[KEYS] = adata.obs[KEYS]
    for data in (adata, unfiltered):
        tl.consensus_clusters(data, KEYS, method=method)
    assert unfiltered.obs["consensus"][:400].tolist() == adata.obs["consensus"].tolist()
    actual = unfiltered.obsm["X_consensus"][:400, :2]
    np.testing.assert_allclose(actual, adata.obsm["X_consensus"][:, :2], atol=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"lazy": True}, {"scale": "log1p", "target_sum": 1e4}])
def test_imputed_values_change_components_but_not_markers(adata, imputed, options):
    expected = tl.consensus_clusters(adata, KEYS, copy=True).uns["consensus"]
    scmend.pp.impute(adata, **options)
    tl.consensus_clusters(adata, KEYS, imputed="imputed", method="tree")
    pd.testing.assert_frame_equal(adata.uns["consensus"]["markers"], expected["markers"])
    log_values = log_normalize(imputed, adata.var_names.get_indexer(expected["genes"]))
    first_component = np.linalg.svd(log_values - log_values.mean(0), full_matrices=False)[0][:, 0]
    assert abs(np.corrcoef(first_component, adata.obsm["X_consensus"][:, 0])[0, 1]) > 0.99999
    with pytest.raises(ValueError, match="holds imputed values"):
        tl.consensus_clusters(adata, KEYS, layer="imputed")
    adata.X = adata.layers["imputed"] = np.asarray(adata.layers["imputed"])
    with pytest.raises(ValueError, match="a copy of the imputed"):
        tl.consensus_clusters(adata, KEYS)


def test_compact_result_finds_counts_in_another_layer(adata):
    scmend.pp.impute(adata, lazy=True)
    expected = tl.consensus_clusters(adata, "kind", imputed="imputed", copy=True)
    del adata.layers["imputed"]
    adata.layers["counts"] = adata.X
    adata.X = adata.X.log1p()
    tl.consensus_clusters(adata, "kind", imputed="imputed")
    assert adata.obs["consensus"].equals(expected.obs["consensus"])


def test_refinement_converges_to_a_fixed_point_of_lda(adata):
    tl.consensus_clusters(adata, ["one", "cohort"])
    points = adata.obsm["X_consensus"]
    clusters = adata.obs["consensus"]
    predicted = LinearDiscriminantAnalysis().fit(points, clusters).predict(points)
    assert (predicted == clusters).mean() > 0.995
    assert (clusters.astype(str) != adata.obs["consensus_group"].astype(str)).mean() > 0.1


def test_missing_and_singleton_labels_are_reassigned(adata):
    adata.obs["manual"] = adata.obs["kind"].mask(np.arange(400) % 4 == 0)
    adata.obs.loc[adata.obs_names[1], "manual"] = "singleton"
    tl.consensus_clusters(adata, "manual")
    assert compute_purity(adata, "consensus") > 0.99
    assert adata.obs["consensus"].notna().all()


def test_groups_without_markers_are_returned_with_a_warning(adata, capsys):
    adata.obs["constant"] = pd.Series("a", adata.obs_names).mask(np.arange(400) < 3)
    tl.consensus_clusters(adata, "constant")
    assert adata.obs["consensus"].value_counts().to_dict() == {"a": 397, "unknown": 3}
    assert "clusters are the groups" in capsys.readouterr().err
    assert "consensus_cuts" not in adata.obsm
    assert pl.consensus(adata, return_fig=True).axes[0].texts[0].get_text() == "397"


def test_min_size_above_cell_count_attaches_all_cells(adata, capsys):
    tl.consensus_clusters(adata, ["cohort", *KEYS], min_size=500, method="tree")
    assert adata.obs["consensus_attached"].all()
    assert "400 unassigned cells" in capsys.readouterr().err


def test_transposed_input_is_rejected(adata):
    adata.obs_names = [f"cell{index}" for index in range(400)]
    adata.var["module"] = np.arange(300) % 3
    with pytest.raises(ValueError, match="barcodes"):
        tl.consensus_clusters(adata.T, "module")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": ["one", "too"]}, "Did you mean 'two'"),
        ({"keys": ["one", "empty"]}, "'empty' must have 1 to"),
        ({"keys": []}, "at least one"),
        ({"key_added": "one"}, "overwrite the input"),
        ({"layer": "scaled"}, "negative values"),
        ({"values": "log1p"}, "requires log-transformed values"),
        ({"imputed": "imputed"}, "no imputation"),
        ({"deep_split": 5}, "from 0 to 4"),
        ({"deep_split": 2}, "only applies"),
    ],
)
def test_invalid_arguments_leave_adata_unchanged(adata, options, message):
    adata.obs["empty"] = np.nan
    adata.layers["scaled"] = adata.X.toarray() - 1
    expected = repr(adata)
    with pytest.raises((ValueError, KeyError), match=message):
        tl.consensus_clusters(adata, **{"keys": "one", **options})
    assert repr(adata) == expected
