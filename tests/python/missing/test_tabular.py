"""The accuracy of MIDAS and iterative imputation on tables with known truth."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import missing_data
from benchmarks.missing_data import compute_rmse, fit_least_squares
from scmend._missing.tabular import midas
from scmend.pp import fill_missing
from scmend.tl import pool_estimates

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["midas", "iterative"])
def test_mixed_table_preserves_observed_values_and_beats_baseline(
    mixed_table, mask_at_random, method, capsys
):
    frame = mask_at_random(mixed_table)
    is_missing = frame.isna()
    filled, report = fill_missing(frame, method, return_report=True)
    pd.testing.assert_frame_equal(frame, mask_at_random(mixed_table))
    pd.testing.assert_frame_equal(filled.mask(is_missing), frame, check_exact=True)
    ignored = ["patient_id", "note", "when"]
    pd.testing.assert_frame_equal(filled[ignored], frame[ignored])
    assert filled.drop(columns=ignored).notna().all(axis=None)
    assert report["kind"].tolist() == ["continuous"] * 3 + ["ordinal"] * 2 + ["categorical"] * 2
    assert set(filled["pain"]) == {0, 25, 50, 75}
    assert filled["dose"].min() > 0
    assert compute_rmse(filled["height"], mixed_table["height"], is_missing["height"]) < 0.45
    assert (
        compute_rmse(np.log(filled["dose"]), np.log(mixed_table["dose"]), is_missing["dose"]) < 0.9
    )
    for name in ("site", "stage", "smokes"):
        assert (filled[name] == mixed_table[name])[is_missing[name]].mean() > 0.7
    assert (report["error"] / report["baseline"]).median() < 0.6
    log = capsys.readouterr().err
    assert "missing values remain in identifier, text or ignored columns: 'patient_id'" in log
    assert f"On {report['n_hidden'].sum()} held-out values" in log


def test_midas_learns_nonlinear_relation_and_reports_true_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    truth = np.c_[x, np.abs(x) + rng.normal(0, 0.1, 4000)]
    is_missing = np.c_[np.zeros(4000, bool), rng.random(4000) < 0.3]
    filled, report = fill_missing(np.where(is_missing, np.nan, truth), return_report=True)
    error = compute_rmse(filled, truth, is_missing)
    assert error < 0.13
    assert report.loc[1, "error"] == pytest.approx(error, rel=0.2)
    assert report.loc[1, "baseline"] == pytest.approx(truth[:, 1].std(), rel=0.2)


def test_iterative_imputes_best_predicted_column_first(mask_at_random):
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(1000, 1))
    ratings = np.digitize(trait + rng.normal(size=(1000, 3)) * [5, 0.02, 0.5], [-0.7, 0, 0.7])
    frame = mask_at_random(pd.DataFrame(ratings, columns=["noisy", "precise", "moderate"]))
    _, report = fill_missing(frame.assign(trait=trait), "iterative", return_report=True)
    assert report["order"].tolist()[:3] == [3, 1, 2]
    assert report.loc["precise", "accuracy"] > 0.85
    assert report.loc["noisy", "accuracy"] < 0.6
    assert np.isnan(report.loc["trait", "order"])


def test_draws_preserve_correlation_and_variance_within_a_row():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1500, 1)) * [1, 1, 0] + rng.normal(size=(1500, 3)) * [0.3, 0.3, 1]
    values[:700, :2] = np.nan
    draws = np.array(fill_missing(values, n_draws=10))
    first, second = draws[:2]
    assert np.corrcoef(first[:700, :2].T)[0, 1] == pytest.approx(1 / 1.09, abs=0.04)
    # The SD of a single draw varies by 4%, because each has its own bootstrap.
    assert draws[:, :700, 0].std(1).mean() == pytest.approx(1.09**0.5, rel=0.05)
    assert (first != second)[:700, :2].mean() > 0.99


def test_pooled_draws_remove_complete_case_bias():
    frame = missing_data.simulate_regression_sample(4000, 0)
    fits = map(fit_least_squares, fill_missing(frame, n_draws=8))
    pooled = pool_estimates(*zip(*fits, strict=True))
    np.testing.assert_allclose(pooled["estimate"], missing_data.COEFFICIENTS, atol=0.09)
    complete_case_estimates, _ = fit_least_squares(frame.dropna())
    assert complete_case_estimates[0] < 0.8


def test_wide_table_is_imputed_from_other_samples():
    rng = np.random.default_rng(0)
    truth = np.exp(rng.normal(15, 2, 600) + rng.normal(0, 0.1, (8, 600)))
    is_missing = rng.random(truth.shape) < 0.1
    filled = fill_missing(np.where(is_missing, np.nan, truth))
    assert compute_rmse(np.log(filled), np.log(truth), is_missing) < 0.15


def test_wide_table_preserves_column_units(mask_at_random):
    rng = np.random.default_rng(0)
    group = np.arange(30) % 2
    truth = pd.DataFrame(20 + np.outer(group, rng.normal(size=400)) + rng.normal(0, 0.1, (30, 400)))
    truth = truth.assign(platelets=250.5 + 100 * group, group=np.array(["a", "b"])[group])
    frame = mask_at_random(truth)
    filled = fill_missing(frame)
    is_missing = frame.isna().to_numpy()
    assert compute_rmse(filled.iloc[:, :400], truth.iloc[:, :400], is_missing[:, :400]) < 0.15
    np.testing.assert_allclose(filled["platelets"], truth["platelets"], atol=25)
    pd.testing.assert_series_equal(filled["group"], truth["group"])


def test_midas_imputes_large_unshared_panel(monkeypatch):
    monkeypatch.setattr(midas, "_SCHEDULE", midas._SCHEDULE._replace(max_epochs=8))
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 200)) + rng.normal(0, 0.5, (2000, 200))
    is_missing = np.outer(np.arange(2000) < 1000, np.arange(200) >= 20)
    filled = fill_missing(np.where(is_missing, np.nan, truth))
    assert compute_rmse(filled, truth, is_missing) < 0.6
