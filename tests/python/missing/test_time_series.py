"""The accuracy of BiLSTM-I, BRITS-I and the convolutional autoencoder on known truth."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.missing_data import compute_rmse
from scmend._missing.time_series import records, series
from scmend._missing.time_series.recurrent import Brits
from scmend.pp import fill_missing


@pytest.fixture(autouse=True)
def _shorten_training(monkeypatch):
    for module in (records, series):
        schedule = module._SCHEDULE._replace(steps_per_epoch=40, max_epochs=4)
        monkeypatch.setattr(module, "_SCHEDULE", schedule)


@pytest.fixture
def _skip_training(monkeypatch):
    monkeypatch.setattr(series, "_SCHEDULE", series._SCHEDULE._replace(max_epochs=0))


def simulate_temperatures(n_days):
    """Return six readings a day with a trend and a random daily amplitude, and a missing mask."""
    rng = np.random.default_rng(0)
    steps = np.arange(6 * n_days)
    daily_cycle = np.outer(rng.uniform(0, 4, n_days), [0, 0.5, 1, 1, 0.5, 0]).ravel()
    times = pd.date_range("2020", periods=len(steps), freq="4h")
    truth = pd.Series(np.sin(steps / 40) + daily_cycle, times, name="t1")
    return truth, (steps // 60 % 8 == 1) & ~times.hour.isin([0, 8])


@pytest.mark.slow
def test_bilstm_beats_seasonal_interpolation_on_partly_observed_days():
    truth, is_missing = simulate_temperatures(200)
    observed = truth.mask(is_missing)
    filled, report = fill_missing(observed, "bilstm", return_report=True)
    pd.testing.assert_series_equal(filled.mask(is_missing), observed, check_exact=True)
    seasonal_means = observed.groupby(observed.index.hour).transform("mean")
    baseline = seasonal_means + (observed - seasonal_means).interpolate()
    baseline_error = compute_rmse(baseline, truth, is_missing)
    assert compute_rmse(filled, truth, is_missing) < 0.75 * baseline_error
    assert report.loc["t1", "baseline"] == pytest.approx(baseline_error, rel=0.35)


@pytest.mark.slow
def test_brits_beats_linear_interpolation_on_many_short_series():
    rng = np.random.default_rng(0)
    truth = np.sin(np.arange(24)[:, None] * 1.2 + rng.uniform(0, 7, 200))
    is_missing = rng.random(truth.shape) < 0.1
    frame = pd.DataFrame(np.where(is_missing, np.nan, truth))
    baseline_error = compute_rmse(frame.interpolate(limit_direction="both"), truth, is_missing)
    assert compute_rmse(fill_missing(frame, "brits"), truth, is_missing) < 0.6 * baseline_error


@pytest.mark.slow
def test_series_result_is_independent_of_row_order_and_time_format(monkeypatch):
    monkeypatch.setattr(series, "_SCHEDULE", series._SCHEDULE._replace(steps_per_epoch=2))
    truth, is_missing = simulate_temperatures(40)
    observed = truth.mask(is_missing).drop(truth.index[[5, 6, 200]])
    frame = observed.rename_axis("when").reset_index().astype({"when": str})
    shuffled = frame.sample(frac=1, random_state=0)
    filled = fill_missing(shuffled, "bilstm")
    assert filled.index.equals(shuffled.index)
    expected = fill_missing(observed, "bilstm")
    np.testing.assert_allclose(filled["t1"].sort_index(), expected, atol=1e-5)


@pytest.mark.usefixtures("_skip_training")
@pytest.mark.slow
def test_series_report_reflects_length_of_missing_runs():
    truth = np.random.default_rng(0).normal(size=(6000, 12)).cumsum(0)
    is_missing = np.broadcast_to((np.arange(6000) // 600 == 4)[:, None], truth.shape)
    filled, report = fill_missing(np.where(is_missing, np.nan, truth), "bilstm", return_report=True)
    assert report["error"].mean() > 0.5 * compute_rmse(filled, truth, is_missing)


@pytest.mark.usefixtures("_skip_training")
def test_short_series_has_a_test_set():
    truth, is_missing = simulate_temperatures(20)
    _, report = fill_missing(truth.mask(is_missing), "bilstm", return_report=True)
    assert report.loc["t1", "n_hidden"] > 0


def test_untrained_brits_interpolates_linearly():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((30, 20), np.float32)
    is_known = rng.random(values.shape) < 0.4
    actual = Brits(1, rng).predict(values[..., None], is_known[..., None])[..., 0]
    expected = pd.DataFrame(values).where(is_known).interpolate(limit_direction="both").to_numpy()
    np.testing.assert_allclose(actual[~is_known], expected[~is_known], atol=1e-5)


def test_series_step_size_is_bounded_for_long_periods():
    assert series.create_series_windows(np.ones((90_000, 1), bool), 8640).step_size == 96


@pytest.mark.slow
def test_conv_autoencoder_imputes_active_and_zero_runs():
    rng = np.random.default_rng(0)
    is_active = np.repeat(rng.random((200, 3)) < 0.5, 32, 1)
    truth = rng.poisson(np.where(is_active, rng.uniform(100, 900, (200, 1)), 0)).astype(float)
    offsets = np.arange(96) - rng.integers(0, 90, (200, 1))
    is_missing = (offsets >= 0) & (offsets < 6)
    frame = pd.DataFrame(np.where(is_missing, np.nan, truth)).add_prefix("m")
    frame.insert(0, "weekday", np.arange(200) % 7)
    filled = fill_missing(frame, "conv_autoencoder")
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame, check_exact=True)
    actual = filled.to_numpy()[:, 1:]
    baseline_error = compute_rmse(frame.mean().to_numpy()[1:], truth, is_missing)
    assert compute_rmse(actual, truth, is_missing) < 0.5 * baseline_error
    assert actual.min() == 0
    assert (actual[is_missing & ~is_active] == 0).mean() > 0.5


def test_conv_autoencoder_rejects_gene_columns():
    frame = pd.DataFrame(np.ones((9, 12)), columns=[f"{letter}1" for letter in "ABCDEFGHIJKL"])
    with pytest.raises(ValueError, match="steps in time"):
        fill_missing(frame, "conv_autoencoder")
