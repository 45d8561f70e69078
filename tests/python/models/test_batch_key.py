"""``batch_key="auto"`` selects the annotation columns that identify samples."""

import logging

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scmend
from scmend._cli import main
from scmend._matrix import CellGroups
from scmend._models import filter_sample_names, select_sample_columns, validate_options
from scmend._r_bridge import imputation

INDEX = np.arange(400)


@pytest.fixture
def adata(adata):
    adata.obs = adata.obs.rename(columns={"cohort": "donor"})
    return adata


def select_names(columns, **options):
    selected = select_sample_columns(pd.DataFrame(columns), validate_options(**options))
    return [] if selected is None else list(selected)


def get_batch_key(adata):
    return list(adata.uns["imputed"]["params"].get("batch_key", []))


def test_only_conventional_sample_names_match():
    expected = ["sample", "Donor_ID", "orig.ident", "SampleName", "sequencing batch", "batch2"]
    others = ["leiden", "cell_type", "library_size", "sample_cluster", "batch_score", "auto", 0]
    assert filter_sample_names([*others, *expected]) == expected


@pytest.mark.parametrize(
    "column",
    [
        "a",
        np.nan,
        INDEX.astype(str),
        [f"cell{index}" for index in INDEX],
        INDEX % 30 / 7,
        (INDEX % 30 / 7).astype(str),
        INDEX % 150,
        [[index % 2] for index in INDEX],
        np.where(INDEX % 2, "x", "y"),
    ],
)
def test_constant_continuous_per_cell_and_duplicate_columns_are_omitted(column):
    assert select_names({"donor": INDEX % 2, "sample": column}) == ["donor"]


def test_the_finest_column_is_omitted_at_the_group_limit():
    library = [f"library{index}" for index in INDEX // 3]
    assert select_names({"library": library}) == ["library"]
    assert select_names({"library": library, "condition": INDEX % 2}) == ["condition"]


@given(st.integers(1, 60), st.lists(st.integers(1, 60), min_size=3, max_size=3))
@pytest.mark.slow
def test_selected_columns_always_define_valid_groups(n_cells, level_counts):
    labels = np.random.default_rng(0).integers(level_counts, size=(n_cells, 3))
    table = pd.DataFrame(labels, columns=["sample", "batch", "donor"]).map("level{}".format)
    names = select_names(table)
    assert sorted(names) == sorted(select_names(table.iloc[:, ::-1]))
    if names:
        assert 2 <= len(CellGroups.from_labels(table[names], n_cells).names) <= n_cells / 2


def test_a_method_without_groups_ignores_auto():
    assert select_names({"donor": INDEX % 2}, method="deepimpute") == []


def test_the_default_equals_naming_the_columns_and_reports_them(adata, imputed, capsys):
    expected = scmend.pp.impute(adata, batch_key="donor", copy=True).layers["imputed"]
    capsys.readouterr()
    scmend.pp.impute(adata)
    np.testing.assert_array_equal(adata.layers["imputed"], expected)
    assert get_batch_key(adata) == ["donor"]
    assert "grouped by batch_key 'donor'" in capsys.readouterr().err
    scmend.pp.impute(adata, batch_key=None)
    np.testing.assert_array_equal(adata.layers["imputed"], imputed)
    assert get_batch_key(adata) == []


def test_a_column_named_auto_is_selected_with_a_list(adata):
    adata.obs["auto"] = adata.obs["kind"]
    scmend.pp.impute(adata, batch_key=["auto"])
    assert get_batch_key(adata) == ["auto"]


def test_explicit_groups_override_auto_in_fit(adata):
    assert set(scmend.fit(adata).group_names) == {("a",), ("b",)}
    assert set(scmend.fit(adata, groups=adata.obs["kind"]).group_names) == {("0",), ("1",), ("2",)}


@pytest.mark.parametrize("batch_key", [[], ["donor"], ["donor", "condition"]])
def test_a_model_selects_the_columns_of_its_groups_without_warnings(adata, batch_key, caplog):
    adata.obs["condition"] = INDEX % 2
    model = scmend.fit(adata, batch_key=batch_key)
    subset = adata[adata.obs["donor"] == "a"].copy()
    subset.obs["batch"] = np.arange(subset.n_obs) % 3 + 7
    logger = logging.getLogger("scmend")
    logger.addHandler(caplog.handler)
    try:
        scmend.pp.impute(subset, model=model)
    finally:
        logger.removeHandler(caplog.handler)
    assert get_batch_key(subset) == batch_key
    assert {record.levelname for record in caplog.records} == {"INFO"}


@pytest.mark.parametrize(("flags", "expected"), [([], ["donor"]), (["--batch-key", "none"], [])])
def test_the_command_line_has_the_same_default(adata, tmp_path, flags, expected):
    adata.write_h5ad(tmp_path / "counts.h5ad")
    output = tmp_path / "imputed.h5ad"
    with pytest.raises(SystemExit) as exit_info:
        main(["impute", str(tmp_path / "counts.h5ad"), "-o", str(output), *flags])
    assert not exit_info.value.code
    assert get_batch_key(anndata.read_h5ad(output)) == expected


def test_the_r_bridge_selects_from_annotations(adata):
    annotations = {name: adata.obs[name].tolist() for name in ("kind", "donor")}
    result = imputation.impute_counts(adata.X.T, "counts", {}, "lazy", {}, annotations=annotations)
    assert result["group_columns"] == ["donor"]


@pytest.mark.slow
def test_evaluate_has_the_same_default(adata):
    counts = adata.X.toarray()
    counts[adata.obs["donor"] == "a", -30:] = 0
    adata.X = counts
    default, with_groups, without_groups = (
        scmend.tl.evaluate(adata, max_cells=150, **options).drop(columns="seconds")
        for options in ({}, {"batch_key": "donor"}, {"batch_key": None})
    )
    pd.testing.assert_frame_equal(default, with_groups)
    assert not default.equals(without_groups)
