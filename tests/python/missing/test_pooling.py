import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scmend._missing import pool_by_rubins_rules
from scmend._utils.errors import Message
from scmend.tl import pool_estimates


def test_pool_estimates_matches_closed_form():
    row = pool_estimates([1, 2, 3], [1, 1, 1]).iloc[0]
    assert row[["estimate", "missing_share", "df"]].tolist() == pytest.approx([2, 4 / 7, 6.125])
    assert row["upper"] == pytest.approx(2 + stats.t.ppf(0.975, 6.125) * (7 / 3) ** 0.5)
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(2 / (7 / 3) ** 0.5, 6.125))
    assert pool_estimates([2, 2], [1, 1])["lower"][0] == pytest.approx(2 - 1.959964)


def test_pool_estimates_applies_small_sample_correction():
    observed_df = 10 * 3 / 7 * 11 / 13
    expected = 1 / (1 / 6.125 + 1 / observed_df)
    assert pool_estimates([1, 2, 3], [1, 1, 1], df=10)["df"][0] == pytest.approx(expected)
    assert pool_estimates([2, 2], [1, 1], df=10)["df"][0] == pytest.approx(10 * 11 / 13)


@pytest.mark.parametrize("row_type", [dict, pd.Series])
def test_pooling_matches_quantities_by_name(row_type):
    estimates = [row_type({"b": 5, "a": 1}), row_type({"a": 1, "b": 5})]
    variances = [row_type({"a": 4, "b": 9}), row_type({"b": 9, "a": 4})]
    pooled = pool_by_rubins_rules(estimates, variances)
    assert pooled.index.tolist() == ["b", "a"]
    assert pooled["estimate"].tolist() == [5, 1]
    assert pooled["std_error"].tolist() == [3, 2]


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([1], [1], "at least 2 tables"),
        (1.0, 1.0, "one row of numbers"),
        (["a", "b"], [1, 1], "estimates must have one number"),
        ([[1, 2]] * 2, [np.eye(2)] * 2, "its diagonal"),
        ([[1, 2]] * 2, [pd.DataFrame(np.eye(2))] * 2, "its diagonal"),
        ([[1, 2]] * 2, [np.eye(2).tolist()] * 2, "its diagonal"),
        ([1, np.nan], [1, 1], "estimates must be finite"),
        ([1, 2], [1, 0], "variances must be positive"),
        ([{"a": 1}] * 2, [{"b": 1}] * 2, "the same names"),
    ],
)
def test_pool_estimates_rejects_invalid_input(estimates, variances, message):
    with pytest.raises(ValueError, match=message) as error:
        pool_estimates(estimates, variances)
    assert isinstance(error.value.args[0], Message)
