"""``tl.compare_groups`` and ``pl.volcano``, on counts with known differences."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scmend
from scmend._matrix import CountMatrix
from scmend.tl import compare_groups

CHANGED = [f"gene{index}" for index in range(30)]


def simulate_study(*, is_paired=False, donor_sd=0.15, age_slope=0.0):
    """Return 8 donors of 60 cells. Treatment multiplies the first 30 of 300 genes by 4."""
    rng = np.random.default_rng(0)
    donors = np.repeat(np.arange(8), 60)
    is_treated = np.arange(480) % 2 == 1 if is_paired else donors >= 4
    ages = np.array([20, 25, 35, 45, 55, 65, 75, 80])[donors]
    rates = rng.lognormal(0.5, 0.7, 300) * rng.lognormal(0, donor_sd, (8, 300))[donors]
    rates[is_treated, :30] *= 4
    rates[:, 30:70] *= np.exp(age_slope * (ages[:, None] - 50))
    counts = rng.poisson(rates * rng.lognormal(0, 0.3, (480, 1)))
    adata = anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    adata.var_names = [f"gene{index}" for index in range(300)]
    adata.obs["donor"] = donors
    adata.obs["age"] = ages
    adata.obs["arm"] = np.where(is_treated, "treated", "control")
    return adata


def count_discoveries(table):
    is_true = table["names"][table["pvals_adj"] <= 0.05].isin(CHANGED)
    return is_true.sum(), (~is_true).sum()


@pytest.mark.parametrize(
    ("study", "options"),
    [
        ({}, {}),
        ({"is_paired": True, "donor_sd": 1.0}, {}),
        ({"age_slope": 0.04, "donor_sd": 0.05}, {"covariates": "age"}),
        ({"is_paired": True}, {"sample_key": None}),
    ],
    ids=["unpaired", "paired", "covariate", "cells"],
)
def test_planted_changes_are_recovered(study, options):
    table = compare_groups(simulate_study(**study), "arm", reference="control", **options)
    n_true, n_false = count_discoveries(table)
    assert n_true == 30
    assert n_false <= 4
    is_changed = table["names"].isin(CHANGED)
    assert table["logfoldchanges"][is_changed].mean() == pytest.approx(2, abs=0.1)
    errors = (table["logfoldchanges"] - 2 * is_changed) / table["logfoldchanges_se"]
    assert (errors.abs() < 2).mean() > 0.9
    assert table["scores"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("study", "options"),
    [({}, {"sample_key": None}), ({"age_slope": 0.04, "donor_sd": 0.05}, {})],
    ids=["donors", "covariate"],
)
def test_ignoring_the_design_gives_false_genes(study, options):
    table = compare_groups(simulate_study(**study), "arm", reference="control", **options)
    assert count_discoveries(table)[1] > 10


def test_libraries_of_one_donor_are_not_replicates():
    adata = simulate_study()
    expected = compare_groups(adata, "arm")
    adata.obs["library"] = np.arange(480) // 20
    adata.obs["batch"] = np.arange(480) % 2
    pd.testing.assert_frame_equal(compare_groups(adata, "arm"), expected, atol=1e-6)


def test_one_extreme_cell_is_not_a_discovery():
    adata = simulate_study()
    counts = adata.X.toarray()
    counts[:, -1] = 0
    counts[-1, -1] = 500
    adata.X = counts
    for sample_key in ("donor", None):
        table = compare_groups(adata, "arm", reference="control", sample_key=sample_key)
        assert table.set_index("names").loc["gene299", "pvals"] > 0.1


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"batch": lambda obs: obs["arm"]}, {}, "'batch' is confounded"),
        ({"site": lambda obs: obs["arm"]}, {"covariates": ["site"]}, "confounded with 'site'"),
        ({"donor": lambda obs: obs["donor"].clip(3)}, {}, "no replicates"),
    ],
)
def test_untestable_design_names_cause_and_remedy(columns, options, cause):
    adata = simulate_study()
    adata.obs = adata.obs.assign(**columns)
    with pytest.raises(ValueError, match=f"{cause}.*sample_key=None"):
        compare_groups(adata, "arm", **options)
    assert not adata.uns


def test_condition_without_samples_has_no_replicates(adata):
    adata.obs["condition"] = adata.obs["cohort"]
    with pytest.raises(ValueError, match=r"no replicates.*sample_key=None"):
        compare_groups(adata, "condition")


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"within": "knd"}, KeyError, "Did you mean 'kind'"),
        ({"sample_key": ["donor"]}, KeyError, "sample_key column 'donor'"),
        ({"within": "kind"}, ValueError, "both 'kind'"),
        ({"groups": ["7"]}, ValueError, "Unknown group '7'"),
        ({"reference": "7"}, ValueError, "Unknown reference '7'"),
        ({"groups": "1", "reference": "1"}, ValueError, "other than reference"),
        ({"covariates": "cohort"}, ValueError, "require samples"),
        ({"key_added": "rank_genes_groups"}, ValueError, "scanpy's own"),
        ({"key_added": "notes"}, ValueError, "has its own 'notes'"),
        ({"layer": "logs"}, scmend.NotCountsError, "not like counts"),
    ],
)
def test_invalid_arguments_raise(adata, options, error, text):
    adata.uns["notes"] = {"params": 1}
    adata.layers["logs"] = adata.X.log1p()
    with pytest.raises(error, match=text):
        compare_groups(adata, "kind", **options)


def test_within_equals_subsets_and_skips_untestable_strata(capsys):
    adata = simulate_study(is_paired=True)
    adata.obs["site"] = ["z"] * 4 + [None] * 2 + ["x", "x", "y", "y"] * 118 + ["x"] * 2
    table = compare_groups(adata, "arm", reference="control", within="site")
    log = capsys.readouterr().err
    assert "left out 2 cells" in log
    assert "skipped 'treated' in 'z': the group has 2 cells" in log
    assert adata.uns["compare_groups"]["names"].dtype.names == ("x: treated", "y: treated")
    subset = adata[adata.obs["site"] == "y"]
    expected = compare_groups(subset, "arm", reference="control", key_added=None)
    actual = table[table["within"] == "y"].drop(columns="within").reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("sample_key", ["donor", None])
@pytest.mark.parametrize("n_genes", [2, 3, 40])
def test_small_panels_and_unexpressed_genes(sample_key, n_genes):
    adata = simulate_study(is_paired=True)[:, -n_genes:].copy()
    adata.X = adata.X.toarray() * (np.arange(n_genes) > 0)
    table = compare_groups(adata, "arm", reference="control", sample_key=sample_key)
    assert table["pvals_adj"].between(0.05, 1).all()
    assert list(table["names"][table["logfoldchanges"].isna()]) == [adata.var_names[0]]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_stored_result_is_saved_and_read_by_scanpy(adata, tmp_path):
    adata.obs["kind"] = adata.obs["kind"].replace("0", "T/NK").astype("category")
    compare_groups(adata, "cohort")
    table = compare_groups(adata, "kind")
    adata.write_h5ad(tmp_path / "result.h5ad")
    adata = anndata.read_h5ad(tmp_path / "result.h5ad")
    actual = sc.get.rank_genes_groups_df(adata, None, key="compare_groups")
    pd.testing.assert_frame_equal(actual, table[actual.columns], check_dtype=False)
    plt.switch_backend("agg")
    axes = sc.pl.rank_genes_groups(adata, key="compare_groups", n_genes=1, show=False)
    assert axes[0].texts[0].get_text() == table["names"][0]
    plt.close("all")


def test_result_is_independent_of_container_and_threads(adata, container):
    expected = compare_groups(adata, "kind", n_jobs=1)
    stored = anndata.AnnData(obs=adata.obs, var=adata.var, layers={"counts": container(adata.X)})
    pd.testing.assert_frame_equal(compare_groups(stored, "kind", n_jobs=2), expected)


@pytest.mark.parametrize(("sample_key", "expected_scans"), [("donor", 2), (None, 2.25)])
def test_scan_count(monkeypatch, sample_key, expected_scans):
    row_counts = []
    map_blocks = CountMatrix.map_blocks

    def record_rows(counts, *arguments, cells=None):
        row_counts.append(counts.shape[0] if cells is None else len(cells))
        return map_blocks(counts, *arguments, cells=cells)

    monkeypatch.setattr(CountMatrix, "map_blocks", record_rows)
    monkeypatch.setattr("scmend._differential.prediction._MAX_CELL_COUNT", 120)
    table = compare_groups(
        simulate_study(is_paired=True), "arm", groups="treated", sample_key=sample_key
    )
    assert sum(row_counts) == expected_scans * 480
    assert count_discoveries(table)[0] == 30


def test_count_splitting_removes_markers_of_noise_clusters():
    counts = np.random.default_rng(0).poisson(2, (600, 100))
    adata = anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    scmend.pp.split_counts(adata)
    logs = adata.layers["train"].log1p().toarray()
    component = np.linalg.svd(logs - logs.mean(0), full_matrices=False)[0][:, 0]
    adata.obs["cluster"] = component > 0
    assert (compare_groups(adata, "cluster", layer="train")["pvals_adj"] < 0.05).sum() > 20
    assert (compare_groups(adata, "cluster", layer="test")["pvals_adj"] < 0.05).sum() == 0


def test_volcano_plots_each_comparison_and_labels_top_genes():
    table = compare_groups(simulate_study(), "arm")
    figure = scmend.pl.volcano(table, n_genes=1, return_fig=True)
    assert [axes.get_title() for axes in figure.axes] == ["control", "treated"]
    treated = table[table["group"] == "treated"]
    expected = np.column_stack([treated["logfoldchanges"], -np.log10(treated["pvals_adj"])])
    np.testing.assert_allclose(figure.axes[1].collections[0].get_offsets(), expected)
    assert figure.axes[1].texts[-1].get_text() in CHANGED
    assert figure.axes[0].get_xlim() == figure.axes[1].get_xlim()
    assert figure.axes[1].get_ylim()[0] < expected[:, 1].min()
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), -np.log10(0.05))
    with pytest.raises(TypeError, match="compare_groups returns; got list"):
        scmend.pl.volcano([])


def test_volcano_reads_a_saved_object(tmp_path):
    adata = simulate_study()
    with pytest.raises(KeyError, match="no comparison for key='compare_groups'"):
        scmend.pl.volcano(adata)
    adata.obs["half"] = np.where(np.arange(adata.n_obs) % 4 < 2, "b", "a")
    table = compare_groups(adata, "arm", reference="control", within="half", key_added="tests")
    adata.write_h5ad(tmp_path / "saved.h5ad")
    saved = anndata.read_h5ad(tmp_path / "saved.h5ad")
    actual = scmend.pl.volcano(saved, key="tests", return_fig=True).axes
    expected = scmend.pl.volcano(table, return_fig=True).axes
    assert [axes.get_title() for axes in actual] == ["a: treated", "b: treated"]
    for first, second in zip(actual, expected, strict=True):
        assert list(map(str, first.texts)) == list(map(str, second.texts))
        np.testing.assert_array_equal(
            *(axes.collections[0].get_offsets() for axes in (first, second))
        )


def test_volcano_labels_large_changes_before_slightly_smaller_p_values():
    columns = {
        "names": ["abundant", "induced"],
        "logfoldchanges": [0.5, 8],
        "pvals_adj": [1e-7, 1e-6],
    }
    figure = scmend.pl.volcano(pd.DataFrame(columns).assign(group="a"), n_genes=1, return_fig=True)
    assert [text.get_text() for text in figure.axes[0].texts] == ["induced"]


@pytest.mark.parametrize("scale", ["counts", "log1p"])
def test_an_imputed_layer_is_rejected(adata, scale):
    scmend.pp.impute(adata, scale=scale)
    with pytest.raises(scmend.NotCountsError, match=r"holds imputed values.*Pass the raw counts"):
        compare_groups(adata, "kind", use="layers.imputed")
