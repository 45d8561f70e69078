"""Compare ``fill_missing`` on time series and records with baselines: ``make bench-gaps``.

Pass benchmark names as arguments to run only those.
"""

import time

import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.structural import UnobservedComponents

import scmend
from benchmarks import missing_data
from benchmarks.missing_data import READINGS_PER_DAY, SEEDS, compute_rmse
from benchmarks.tables import print_table, run_benchmarks
from scmend._missing.time_series.records import RecordImputer
from scmend._utils.context import open_context

#: The Kalman smoother is fitted to the masked interval and this many readings on each side.
_CONTEXT_LENGTH = 30 * READINGS_PER_DAY


def _interpolate_with_daily_cycle(series: pd.Series) -> pd.Series:
    cycle = series.groupby(series.index.time).transform("mean")
    return cycle + (series - cycle).interpolate()


def _run_kalman_smoother(series: pd.Series) -> np.ndarray:
    """Smooth with a local level, a stochastic daily cycle of four harmonics and an AR(2) term."""
    values = series.to_numpy(copy=True)
    missing_indices = np.flatnonzero(series.isna())
    window = values[missing_indices[0] - _CONTEXT_LENGTH : missing_indices[-1] + _CONTEXT_LENGTH]
    cycle = [{"period": READINGS_PER_DAY, "harmonics": 4}]
    model = UnobservedComponents(window, "local level", freq_seasonal=cycle, autoregressive=2)
    window[:] = model.fit(disp=False).smoother_results.smoothed_forecasts[0]
    return values


def benchmark_temperature() -> None:
    """Impute Melbourne temperatures in an interval that has three readings a day."""
    imputers = {
        "bilstm": lambda series, seed: scmend.pp.fill_missing(series, "bilstm", rng=seed),
        "brits": lambda series, seed: scmend.pp.fill_missing(series, "brits", rng=seed),
        "Kalman smoother": lambda series, _: _run_kalman_smoother(series),
        "interpolation plus the daily cycle": lambda x, _: _interpolate_with_daily_cycle(x),
        "interpolation": lambda series, _: series.interpolate(),
    }

    def compute_row(name: str) -> list[str]:
        errors = []
        durations = []
        for n_days in (30, 60):
            for seed in SEEDS:
                series, mask = missing_data.load_masked_temperature(n_days, seed)
                start = time.perf_counter()
                errors.append(compute_rmse(imputers[name](series.mask(mask), seed), series, mask))
                durations.append(time.perf_counter() - start)
        means = np.reshape(errors, (2, -1)).mean(1)
        return [name, *(f"{mean:.3f}" for mean in means), f"{max(durations):.0f}"]

    print_table("RMSE in °C", ["", "30 days", "60 days", "max seconds"], map(compute_row, imputers))


def benchmark_activity() -> None:
    """Train on two thirds of the NHANES participants, and impute the others' activity counts."""
    scores = []
    for seed in SEEDS:
        counts, mask, participants = missing_data.load_masked_activity(seed)
        rng = np.random.default_rng(seed)
        is_test = np.isin(participants, rng.permutation(np.unique(participants))[::3])
        values = np.where(mask, np.nan, counts)
        start = time.perf_counter()
        train = values[~is_test]
        test = values[is_test]
        # fill_missing imputes only its training table, so a test set needs the internal class.
        with open_context("fitting", n_jobs=None) as context:
            imputed = RecordImputer(train, np.isnan(train), rng, context).fill(test)
        seconds = time.perf_counter() - start
        truth = counts[is_test]
        test_mask = mask[is_test]
        estimates = (
            imputed,
            np.nanmean(train, 0),
            pd.DataFrame(test).interpolate(axis=1, limit_direction="both"),
            (truth * test_mask).sum(1, keepdims=True) / 30,
        )
        errors = [compute_rmse(estimate, truth, test_mask) for estimate in estimates]
        scores.append([*errors, seconds])
    header = "conv_autoencoder", "mean profile", "interpolation", "the run's true mean", "seconds"
    print_table("RMSE in counts", header, [[f"{mean:.0f}" for mean in np.mean(scores, 0)]])


if __name__ == "__main__":
    run_benchmarks({"temperature": benchmark_temperature, "activity": benchmark_activity})
