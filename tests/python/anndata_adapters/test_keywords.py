"""scanpy's keywords ``use``, ``out``, ``mask`` and ``batch`` equal the documented names."""

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata.acc import A
from scipy import sparse, stats

import scmend
from scmend import get, pl, pp, tl
from support import get_layer_names, to_dense


@pytest.fixture
def adata(adata):
    """Return an object whose X, ``layers["counts"]`` and ``layers["spliced"]`` all differ."""
    adata.layers["counts"] = adata.X[::-1]
    adata.layers["spliced"] = adata.X[:, ::-1]
    adata.var["selected"] = np.arange(adata.n_vars) % 7 == 0
    adata.obs["partial"] = adata.obs["kind"].iloc[::3]
    adata.obsm["X_genes"] = adata.X[:, :5].toarray()
    adata.obsp["chain"] = sparse.eye(adata.n_obs, k=1, format="csr")
    adata.uns["graph"] = {"connectivities_key": "chain"}
    return adata


def list_keys(adata):
    return [set(getattr(adata, name)) for name in ("layers", "obs", "var", "obsm", "varm", "uns")]


def assert_same_fields(actual, expected):
    assert list_keys(actual) == list_keys(expected)
    pd.testing.assert_frame_equal(actual.obs, expected.obs)
    for attribute in ("layers", "obsm"):
        for name, values in getattr(expected, attribute).items():
            np.testing.assert_array_equal(
                to_dense(getattr(actual, attribute)[name]), to_dense(values)
            )


#: A function with its other arguments, options in scanpy's spelling, and the same in ours.
WRITERS = [
    pytest.param(
        pp.impute,
        {"use": "layers.spliced", "out": "layers.a", "batch": "obs.cohort", "mask": "var.selected"},
        {"layer": "spliced", "key_added": "a", "batch_key": "cohort", "mask_var": "selected"},
        id="impute-strings",
    ),
    pytest.param(
        pp.impute,
        {
            "use": A.layers["spliced"],
            "out": A.layers["a"],
            "batch": [A.obs["cohort"], "obs.kind"],
            "mask": A.var["selected"],
        },
        {
            "layer": "spliced",
            "key_added": "a",
            "batch_key": ["cohort", "kind"],
            "mask_var": "selected",
        },
        id="impute-accessors",
    ),
    pytest.param(
        pp.split_counts,
        {"use": "layers.spliced", "out": ("layers.a", A.layers["b"])},
        {"layer": "spliced", "keys_added": ("a", "b")},
        id="split_counts",
    ),
    pytest.param(
        pp.mask_counts,
        {"use": "layers.spliced", "out": ("layers.a", "layers.b")},
        {"layer": "spliced", "keys_added": ("a", "b")},
        id="mask_counts",
    ),
    pytest.param(
        lambda adata, **options: tl.consensus_clusters(adata, A.obs["kind"], **options),
        {"use": "layers.spliced", "out": "obs.a"},
        {"layer": "spliced", "key_added": "a"},
        id="consensus_clusters",
    ),
    pytest.param(
        lambda adata, **options: tl.project_reference(
            adata, adata[::-1].copy(), reference_key=A.obs["kind"], **options
        ),
        {"use": "layers.spliced", "out": A.obs["a"]},
        {"layer": "spliced", "key_added": "a"},
        id="project_reference",
    ),
    pytest.param(
        lambda adata, **options: tl.spread_labels(adata, A.obs["partial"], **options),
        {"use": "obsp.chain", "out": "obs.a"},
        {"neighbors_key": "graph", "key_added": "a"},
        id="spread_labels",
    ),
    pytest.param(
        tl.cluster_fit,
        {"use": "obsm.X_genes", "out": "obsm.X_a"},
        {"use_rep": "X_genes", "key_added": "a"},
        id="cluster_fit",
        marks=pytest.mark.slow,
    ),
]


@pytest.mark.parametrize(("function", "scanpy_options", "options"), WRITERS)
def test_both_spellings_write_the_same_fields(adata, function, scanpy_options, options):
    expected = adata.copy()
    function(expected, **options)
    keys = list_keys(adata)
    returned = function(adata, **scanpy_options | {"out": True})
    assert list_keys(adata) == keys

    function(adata, **scanpy_options)
    assert_same_fields(adata, expected)
    if isinstance(returned, pd.DataFrame):
        np.testing.assert_array_equal(returned.iloc[:, 0], adata.obs["a"])
    else:
        returned = returned[0] if isinstance(returned, tuple) else returned
        stored = adata.layers.get("a", adata.obsm.get("X_a"))
        np.testing.assert_array_equal(to_dense(returned), to_dense(stored))


@pytest.mark.parametrize(
    "function", [pp.rspr, pytest.param(pp.fill_missing, marks=pytest.mark.slow)]
)
def test_real_valued_input_is_read_from_use(function):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 20))
    if function is pp.fill_missing:
        values[0, 0] = np.nan
    adata = anndata.AnnData(rng.normal(size=values.shape), layers={"log2": values})
    expected = function(values)
    np.testing.assert_array_equal(function(adata, use="layers.log2", out=True), expected)
    assert get_layer_names(adata) == {"log2"}
    function(adata, use="layers.log2", out="layers.a")
    np.testing.assert_array_equal(adata.layers["a"], expected)


def test_functions_that_only_read_take_use_and_batch(adata):
    scanpy_options = {"use": "layers.spliced", "batch": "obs.cohort"}
    options = {"layer": "spliced", "batch_key": "cohort"}
    assert scmend.fit(adata, **scanpy_options).to_bytes() == scmend.fit(adata, **options).to_bytes()
    pd.testing.assert_frame_equal(
        tl.gene_correlation(adata, "var.selected", **scanpy_options),
        tl.gene_correlation(adata, adata.var["selected"], **options),
    )


@pytest.mark.slow
def test_report_and_evaluate_take_use_and_batch(adata, tmp_path):
    expected = tl.evaluate(adata, layer="spliced", batch_key="cohort").drop(columns="seconds")
    options = {"use": "layers.spliced", "batch": "obs.cohort"}
    for actual in (
        tl.evaluate(adata, **options),
        scmend.report(adata, tmp_path / "report.html", **options),
    ):
        pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_use_selects_an_imputation(adata):
    pp.impute(adata, key_added="a")
    for read in (
        lambda **options: get.imputed(adata, A.var["selected"], **options),
        lambda **options: get.lazy_layer(adata, **options).compute(),
        lambda **options: get.posterior_sd(adata, "gene1", **options),
        lambda **options: get.posterior_interval(adata, "gene1", **options),
        lambda **options: get.expression_probability(adata, "gene1", 1, **options),
        lambda **options: tl.audit(adata, A.obs["kind"], sample_key="obs.cohort", **options),
        lambda **options: pl.fit(adata, return_fig=True, **options).axes[0].get_xlim(),
        lambda **options: (
            pl.compare(adata, "gene1", basis=A.obsm["X_genes"], return_fig=True, **options)
            .axes[1]
            .collections[0]
            .get_array()
        ),
    ):
        np.testing.assert_array_equal(read(use="layers.a"), read(key="a"))


def test_use_x_never_falls_back_to_the_counts_layer(adata, tmp_path):
    tl.consensus_clusters(adata, "kind", use="X")
    assert "layer" not in adata.uns["consensus"]["params"]
    pp.split_counts(adata, use=A.X)
    assert (adata.layers["train"] + adata.layers["test"] != adata.X).nnz == 0
    tl.compare_groups(adata, "cohort", use="X")
    adata.write_h5ad(tmp_path / "stored.h5ad")

    adata.X = adata.X.log1p()
    with pytest.raises(scmend.NotCountsError, match=r"Counts were seen in layers\['counts'\]"):
        pp.impute(adata, use="X")


def test_batch_none_uses_no_groups(adata):
    adata.obs["donor"] = adata.obs["cohort"]
    pp.impute(adata, batch=None)
    assert "batch_key" not in adata.uns["imputed"]["params"]


def test_a_key_that_looks_like_an_accessor_keeps_its_meaning(adata):
    adata.obs["obs.kind"] = adata.obs["cohort"]
    assert set(tl.compare_groups(adata, "obs.kind")["group"]) == {"a", "b"}


def test_compare_groups_adjusts_over_the_masked_genes(adata):
    expected = tl.compare_groups(adata, "kind", groups="0", out=True).set_index("names")
    assert "compare_groups" not in adata.uns
    actual = tl.compare_groups(adata, A.obs["kind"], groups="0", mask="var.selected")
    assert set(actual["names"]) == set(adata.var_names[adata.var["selected"]])
    actual = actual.set_index("names").dropna()
    columns = ["scores", "pvals", "logfoldchanges"]
    pd.testing.assert_frame_equal(actual[columns], expected.loc[actual.index, columns])
    np.testing.assert_allclose(actual["pvals_adj"], stats.false_discovery_control(actual["pvals"]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"use": "layers.counts", "layer": "counts"}, TypeError, "either use or layer, not both"),
        ({"out": "layers.a", "key_added": "a"}, TypeError, "either out or key_added"),
        ({"out": True, "key_added": "a"}, TypeError, "either out or key_added"),
        ({"batch": None, "batch_key": "cohort"}, TypeError, "either batch or batch_key"),
        (
            {"mask": np.ones(300, bool), "mask_var": "selected"},
            TypeError,
            "either mask or mask_var",
        ),
        ({"use": "counts"}, TypeError, r"use must refer to .* 'layers\.counts'"),
        ({"use": "obsm.X_genes"}, TypeError, "entry of layers, .* got 'obsm.X_genes'"),
        ({"use": A.X[:, "gene1"]}, TypeError, "entry of layers"),
        ({"use": A.uns["nested"].AD.layers["counts"]}, TypeError, "entry of layers"),
        ({"out": A.obs["a"]}, TypeError, r"out must refer to .* got A\.obs\['a'\]"),
        ({"out": np.empty((400, 300))}, TypeError, "got ndarray"),
        ({"batch": "cohort"}, TypeError, r"'obs\.cohort'"),
        ({"batch": A.var["selected"]}, TypeError, "entry of obs"),
        ({"mask": "obs.cohort"}, TypeError, "entry of var"),
        ({"use": "layers.count"}, KeyError, "Did you mean 'counts'"),
        ({"out": "X"}, ValueError, "out cannot be X"),
        ({"out": A.layers[None]}, ValueError, "out cannot be X"),
        ({"key_added": A.X}, ValueError, "key_added cannot be X"),
        ({"out": "layers.counts"}, ValueError, "overwrite the counts"),
        ({"use": "layers.spliced", "out": "layers.spliced"}, ValueError, "overwrite the counts"),
        ({"out": "layers.spliced"}, ValueError, "has its own 'spliced'"),
    ],
)
def test_invalid_keywords_raise_and_leave_the_object_unchanged(adata, options, error, message):
    expected = adata.copy()
    with pytest.raises(error, match=message):
        pp.impute(adata, **options)
    assert_same_fields(adata, expected)


def test_a_new_layer_cannot_be_named_counts(adata):
    del adata.layers["counts"]
    with pytest.raises(ValueError, match="mistaken for them"):
        pp.impute(adata, out="layers.counts")


def test_cluster_fit_requires_the_embedding_prefix(adata):
    with pytest.raises(ValueError, match=r"'obsm\.X_a'"):
        tl.cluster_fit(adata, "X_genes", out="obsm.a")
