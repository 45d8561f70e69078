"""The containers, dtypes and errors of ``pp.fill_missing``, which do not depend on accuracy."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import scmend
from scmend._missing.tabular import midas
from scmend._utils.errors import Message
from scmend.pp import fill_missing
from support import get_layer_names


@pytest.fixture(autouse=True)
def _shorten_training(monkeypatch):
    schedule = midas._SCHEDULE._replace(steps_per_epoch=3, max_epochs=2)
    monkeypatch.setattr(midas, "_SCHEDULE", schedule)


def test_fill_missing_preserves_sparse_and_empty_columns(mixed_table, mask_at_random):
    frame = mask_at_random(mixed_table[["height", "dose"]][:40])
    frame = frame.astype({"dose": pd.SparseDtype(float)}).assign(notes=None)
    filled = fill_missing(frame)
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.isna().sum().tolist() == [0, 0, 40]


def test_fill_missing_imputes_genes_named_like_identifiers(mixed_table, mask_at_random):
    frame = mask_at_random(mixed_table[["height", "dose"]][:40]).astype(float)
    adata = anndata.AnnData(frame.set_axis(["IDS", "CD4"], axis=1))
    fill_missing(adata)
    assert np.isfinite(adata.layers["filled"]).all()


def test_fill_missing_writes_serializable_anndata_fields(mixed_table, mask_at_random, tmp_path):
    values = mask_at_random(mixed_table[["height", "pain"]][:60]).to_numpy(np.float32)
    adata = anndata.AnnData(sparse.csr_matrix(values))
    assert fill_missing(adata, n_draws=2) is None
    assert get_layer_names(adata) == {"filled_0", "filled_1", "filled_mask"}
    fill_missing(adata)
    adata.write_h5ad(tmp_path / "filled.h5ad")
    adata = anndata.read_h5ad(tmp_path / "filled.h5ad")
    assert get_layer_names(adata) == {"filled", "filled_mask"}
    np.testing.assert_array_equal(adata.X.toarray(), values)
    expected = fill_missing(values, n_jobs=1)
    np.testing.assert_array_equal(adata.layers["filled"], expected, strict=True)
    np.testing.assert_array_equal(adata.layers["filled_mask"].toarray(), np.isnan(values))
    assert adata.uns["filled"]["report"]["n_filled"].sum() == np.isnan(values).sum()
    with pytest.raises(ValueError, match="would overwrite"):
        fill_missing(adata, layer="filled")


@settings(max_examples=6)
@given(st.integers(5, 30), st.integers(1, 4), st.floats(0, 0.9), st.integers(0, 99))
def test_draws_are_integers_in_the_observed_range(n_rows, n_columns, missing_fraction, seed):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(size=(n_rows, n_columns)) * rng.choice([0, 1, 1e6], n_columns))
    values[1:][rng.random((n_rows - 1, n_columns)) < missing_fraction] = np.nan
    [filled] = fill_missing(values, n_draws=1)
    np.testing.assert_array_equal(np.where(np.isnan(values), np.nan, filled), values)
    assert ((filled >= np.nanmin(values, 0)) & (filled <= np.nanmax(values, 0))).all()
    assert (filled == filled.round()).all()


def test_fill_missing_treats_r_na_as_nan():
    values = np.where(np.eye(30, 3), np.nan, np.random.default_rng(0).normal(size=(30, 3)))
    r_values = values.copy()
    r_values.view(np.uint64)[np.isnan(values)] = 0x7FF00000000007A2
    np.testing.assert_array_equal(fill_missing(r_values), fill_missing(values))


@pytest.mark.parametrize(
    ("columns", "options", "error_type", "message"),
    [
        ({"height": np.inf}, {}, ValueError, "'height' holds inf at 'p"),
        ({"height": np.nan}, {}, ValueError, "no observed value.*'height'"),
        ({}, {"method": "mice"}, ValueError, "Unknown method 'mice'"),
        ({}, {"n_draws": 0}, ValueError, "n_draws must be"),
        ({}, {"method": "iterative", "n_draws": 2}, ValueError, "n_draws requires method='midas'"),
        ({}, {"period": 2}, ValueError, "for series"),
        ({}, {"method": "bilstm", "time": ["when"]}, TypeError, "time must be a column name"),
        ({}, {"kinds": ["site"]}, TypeError, "kinds must map"),
        ({}, {"kinds": {"hight": "ordinal"}}, KeyError, "Did you mean 'height'"),
        ({}, {"kinds": {"site": "continuous"}}, ValueError, "'site' cannot be continuous"),
        ({"site": [[1]] * 30}, {"kinds": {"site": "categorical"}}, TypeError, "cannot be categ"),
    ],
)
def test_fill_missing_rejects_invalid_input(mixed_table, columns, options, error_type, message):
    with pytest.raises(error_type, match=message) as error:
        fill_missing(mixed_table[:30].assign(**columns), **options)
    assert isinstance(error.value.args[0], Message)


def test_fill_missing_validates_kinds_for_anndata():
    with pytest.raises(TypeError, match="kinds must map"):
        fill_missing(anndata.AnnData(np.ones((6, 2))), kinds=["0"])


def test_fill_missing_rejects_ambiguous_time_column():
    frame = pd.DataFrame(np.ones((6, 3)), columns=["day", "day", "x"])
    with pytest.raises(ValueError, match="time='day' matches several columns"):
        fill_missing(frame, "bilstm", time="day")


def test_impute_nan_error_mentions_fill_missing():
    with pytest.raises(scmend.NotCountsError, match=r"NaN.*scmend\.pp\.fill_missing"):
        scmend.pp.impute(np.where(np.eye(30), np.nan, 1))
