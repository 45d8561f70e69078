import numpy as np

from scmend._missing.interpolation import interpolate_rows


def test_interpolate_rows_broadcasts_the_mask():
    rng = np.random.default_rng(0)
    stacked = rng.normal(size=(3, 5, 20))
    is_observed = rng.random((5, 20)) < 0.4
    expected = [interpolate_rows(rows, is_observed) for rows in stacked]
    np.testing.assert_array_equal(interpolate_rows(stacked, is_observed), expected)


def test_interpolate_rows_matches_numpy():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 20))
    is_observed = rng.random((30, 20)) < 0.4
    for row, mask, actual in zip(
        rows, is_observed, interpolate_rows(rows, is_observed), strict=True
    ):
        np.testing.assert_allclose(actual, np.interp(range(20), np.flatnonzero(mask), row[mask]))
