"""Linear interpolation and seasonal means: the baselines, and the networks' initial estimates."""

import numpy as np

from scmend._utils.types import BoolArray, FloatArray


def interpolate_rows(rows: FloatArray, is_observed: BoolArray) -> FloatArray:
    """Interpolate each row linearly between its observed entries.

    The first and last observed values extend to the ends. A row without any becomes zero. ``rows``
    may have a leading axis that ``is_observed`` (n_rows, n_columns) lacks.
    """
    n_rows, n_columns = is_observed.shape
    indices = np.arange(n_columns, dtype=np.int32)
    previous = np.maximum.accumulate(np.where(is_observed, indices, -1), 1)
    reversed_indices = np.where(is_observed, indices, n_columns)[:, ::-1]
    following = np.minimum.accumulate(reversed_indices, 1)[:, ::-1]
    previous = np.where(previous < 0, following, previous)
    following = np.where(following == n_columns, previous, following)
    observed = np.where(is_observed, rows, 0).reshape(*rows.shape[:-2], n_rows * n_columns)
    offsets = n_columns * np.arange(n_rows)[:, None]
    left = observed.take(offsets + previous.clip(0, n_columns - 1), -1)
    right = observed.take(offsets + following.clip(0, n_columns - 1), -1)
    fraction = (indices - previous) / np.maximum(following - previous, 1)
    return left + (right - left) * fraction.astype(rows.dtype)


def compute_column_means(values: FloatArray) -> FloatArray:
    """Return each column's mean without NaN; interpolate it for a column that is all NaN."""
    n_observed = (~np.isnan(values)).sum(0)
    means = np.nansum(values, 0) / np.maximum(n_observed, 1)
    return interpolate_rows(means[None], n_observed[None] > 0)[0]


def compute_seasonal_means(series: FloatArray, period: int) -> FloatArray:
    """Return the mean of each series at each time's phase in ``period``, as (n_times, n_series)."""
    padded = np.pad(series, ((0, -len(series) % period), (0, 0)), constant_values=np.nan)
    means = np.stack([compute_column_means(column.reshape(-1, period)) for column in padded.T], 1)
    return means[np.arange(len(series)) % period]


def interpolate_seasonally(series: FloatArray, period: int) -> FloatArray:
    """Return the seasonal means of ``series`` (n_times, n_series) plus interpolated residuals."""
    seasonal_means = compute_seasonal_means(series, period)
    return seasonal_means + interpolate_rows((series - seasonal_means).T, ~np.isnan(series).T).T
