"""Tables, time series and records with masked known values, for ``fill_missing``."""

import numpy as np
import pandas as pd

from benchmarks.datasets import load_table

SEEDS = range(3)
#: The true regression coefficients of y on an intercept, x1, x2 and the group.
COEFFICIENTS = np.array([1.0, 0.5, -0.5, 1.0])
READINGS_PER_DAY = 48


def compute_rmse(estimate: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    """Return the root mean squared error over the entries where ``mask`` is true."""
    return float(np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth))[mask] ** 2)))


def fit_least_squares(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Regress the first column on the others; return the coefficients and their variances."""
    design = np.c_[np.ones(len(frame)), frame.iloc[:, 1:]]
    response = frame.iloc[:, 0].to_numpy()
    coefficients, (residual_sum_of_squares,), *_ = np.linalg.lstsq(design, response, rcond=None)
    residual_variance = residual_sum_of_squares / (len(response) - len(coefficients))
    return coefficients, residual_variance * np.diag(np.linalg.inv(design.T @ design))


def load_bfi() -> pd.DataFrame:
    """Load 25 personality items, gender, education and age."""
    return load_table("tables/bfi.csv").astype(float)


def load_proteomics() -> pd.DataFrame:
    """Load log2 intensities of the proteins that were detected in any sample."""
    return np.log2(load_table("tables/proteomics_pxd000501.csv.gz").dropna(how="all"))


def sample_missingness_patterns(frame: pd.DataFrame, row_fraction: float, seed: int) -> np.ndarray:
    """Mask observed entries in ``row_fraction`` of the rows, by another row's missing pattern."""
    rng = np.random.default_rng(seed)
    is_missing = frame.isna().to_numpy()
    mask = rng.choice(is_missing[is_missing.any(1)], len(is_missing)) & ~is_missing
    mask[(rng.random(len(is_missing)) > row_fraction) | (mask | is_missing).all(1)] = False
    return mask


def load_masked_temperature(n_days: int, seed: int) -> tuple[pd.Series, np.ndarray]:
    """Return half-hourly temperatures, and a mask of ``n_days`` consecutive days.

    The readings at 08:00, 14:00 and 20:00 standard time are not masked.
    """
    series = load_table("tables/melbourne_temperature.csv.gz")["temperature_c"]
    series.index = pd.to_datetime(series.index) + pd.Timedelta(hours=10)
    rng = np.random.default_rng([seed, n_days])
    start = READINGS_PER_DAY * rng.integers(30, len(series) // READINGS_PER_DAY - 90)
    mask = np.isin(np.arange(len(series)), start + np.arange(READINGS_PER_DAY * n_days))
    is_observed = series.index.hour.isin([8, 14, 20]) & (series.index.minute == 0)
    return series, mask & ~is_observed


def load_masked_activity(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return actigraphy counts (n_days, 720) from 09:00 to 21:00, a mask and participant IDs.

    The mask has one 30-minute interval a day, unless the device was not worn in that interval.
    """
    counts = load_table("tables/nhanes_actigraphy_counts.csv.gz")
    wear_flags = load_table("tables/nhanes_actigraphy_flag.csv.gz")
    columns = [f"m{minute}" for minute in range(540, 1260)]
    offsets = np.arange(720) - np.random.default_rng(seed).integers(691, size=(len(counts), 1))
    mask = (offsets >= 0) & (offsets < 30)
    mask[(mask & (wear_flags[columns].to_numpy() == 0)).any(1)] = False
    return counts[columns].to_numpy(float), mask, counts.index.to_numpy()


def simulate_regression_sample(n_rows: int, seed: int) -> pd.DataFrame:
    """Simulate y, x1, x2 and a group. x1 is missing at random given y; x2 and group, completely."""
    rng = np.random.default_rng(seed)
    x1 = rng.normal(size=n_rows)
    group = rng.integers(2, size=n_rows)
    x2 = 0.5 * x1 + 0.5 * group + rng.normal(size=n_rows)
    y = np.c_[np.ones(n_rows), x1, x2, group] @ COEFFICIENTS + rng.normal(size=n_rows)
    frame = pd.DataFrame({"y": y, "x1": x1, "x2": x2, "group": group.astype(float)})
    probabilities = np.c_[np.zeros(n_rows), 1 / (1 + np.exp(2.2 - y)), np.full((n_rows, 2), 0.2)]
    return frame.mask(rng.random(frame.shape) < probabilities)


def simulate_factor_table(n_rows: int, n_columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return values from eight factors, nonlinear in every second column, and a 10% mask."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, 8)) @ rng.normal(size=(8, n_columns)) / 8**0.5
    values[:, ::2] = np.abs(values[:, ::2])
    return values + rng.normal(0, 0.3, values.shape), rng.random(values.shape) < 0.1
