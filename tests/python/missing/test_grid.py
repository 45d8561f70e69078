import numpy as np
import pandas as pd
import pytest

from scmend._missing.time_series.grid import create_time_grid
from scmend.pp import fill_missing


@pytest.mark.parametrize(
    ("labels", "indices", "steps_per_day"),
    [
        ([30, 10, 20, 50], [2, 0, 1, 4], 1),
        (["t0.5", "t1", "t1.5"], [0, 1, 2], 1),
        ([0.333, 0.667, 1.0, 1.333], [0, 1, 2, 3], 1),
        (["9:00", "9:30", "10:30"], [0, 1, 3], 48),
        (["2024-01-31", "2024-02-29", "2024-04-30"], [0, 1, 3], 1),
        (pd.date_range("2024-03-30", periods=4, tz="Europe/Paris"), [0, 1, 2, 3], 1),
        (pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Paris"), range(5), 24),
        ([202311, 202312, 202401], [0, 1, 2], 1),
        (pd.bdate_range("2024", periods=7), range(7), 1),
        (pd.date_range("2024-03-30 09:00", periods=3, tz="Europe/Paris"), [0, 1, 2], 1),
        (pd.period_range("2024", periods=3, freq="Q"), [0, 1, 2], 1),
    ],
)
def test_create_time_grid_maps_labels_to_indices(labels, indices, steps_per_day):
    grid = create_time_grid(pd.Index(labels), "The index")
    assert grid.indices.tolist() == list(indices)
    assert grid.steps_per_day == steps_per_day


def test_reindex_sorts_times_and_inserts_absent_ones():
    grid = create_time_grid(pd.Index([3, 0, 1]), "The index")
    values = np.array([[30.0, 0.0, 10.0]])
    np.testing.assert_array_equal(grid.reindex(values, axis=1), [[0, 10, np.nan, 30]])
    assert grid.reindex(values.T >= 0).ravel().tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([0, 1, 2, 3, 4.5], "irregular: from 3.0 to 4.5"),
        ([0, 1, 2, 3, 3], "has 3 twice"),
        ([0, 1, 2, 3, 10**9], "too sparse"),
        ([0, 1, 2, 3, np.nan], "one non-missing label"),
        ([f"0{day}/02/2024" for day in range(1, 6)], "'01/02/2024', which is not a valid time"),
    ],
)
def test_fill_missing_rejects_invalid_times(index, message):
    with pytest.raises(ValueError, match=message):
        fill_missing(pd.Series([1, 2, np.nan, 4, 5], index), "bilstm")
