"""Counts that are only in ``raw``."""

import numpy as np
import pytest

import scmend


@pytest.fixture
def normalized(adata):
    adata.raw = adata
    adata.X = adata.X.log1p()
    return adata


def test_raw_is_imputed_and_serves_the_compact_form(normalized, imputed):
    scmend.pp.impute(normalized, lazy=True)
    assert normalized.uns["imputed"]["params"]["layer"] == "raw"
    del normalized.layers["imputed"]
    actual = scmend.get.imputed(normalized[10:, 5:20], "gene7")
    np.testing.assert_array_equal(actual, imputed[10:, [7]])


def test_raw_with_other_genes_is_only_named(normalized):
    with pytest.raises(scmend.NotCountsError, match=r"adata\.raw\.to_adata"):
        scmend.pp.impute(normalized[:, :200].copy())
