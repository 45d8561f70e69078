"""Compare ``fill_missing`` on tables with scikit-learn and miceforest: ``make bench-gaps``.

Pass benchmark names as arguments to run only those.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import scmend
from benchmarks import missing_data, peers
from benchmarks.measuring import measure_seconds
from benchmarks.missing_data import COEFFICIENTS, SEEDS, compute_rmse, fit_least_squares
from benchmarks.tables import print_table, run_benchmarks


def _impute_scaled_knn(values: np.ndarray, _seed: int) -> np.ndarray:
    scaler = StandardScaler().fit(values)
    return scaler.inverse_transform(KNNImputer().fit_transform(scaler.transform(values)))


_IMPUTERS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "midas": lambda x, seed: scmend.pp.fill_missing(x, rng=seed),
    "iterative": lambda x, seed: scmend.pp.fill_missing(x, "iterative", rng=seed),
    "IterativeImputer": lambda x, seed: IterativeImputer(random_state=seed).fit_transform(x),
    "KNNImputer": _impute_scaled_knn,
    "miceforest, mean of 5": lambda x, seed: peers.run_miceforest(x, 5, 2, seed)[0].mean(0),
    "column means": lambda x, _: np.where(np.isnan(x), np.nanmean(x, 0), x),
}


def benchmark_errors() -> None:
    """Print the errors on the bfi and proteomics tables."""
    bfi = missing_data.load_bfi()
    proteomics = missing_data.load_proteomics()

    def compute_scores(name: str, seed: int) -> list[float]:
        scores = []
        for frame, row_fraction in ((bfi, 1), (proteomics, 0.2)):
            truth = frame.to_numpy()
            mask = missing_data.sample_missingness_patterns(frame, row_fraction, seed)
            start = time.perf_counter()
            estimate = _IMPUTERS[name](np.where(mask, np.nan, truth), seed)
            seconds = time.perf_counter() - start
            if frame is bfi:
                rounded = estimate.round().clip(np.nanmin(truth, 0), np.nanmax(truth, 0))
                scores += [compute_rmse(rounded, truth, mask), (rounded != truth)[mask].mean()]
            scores += [compute_rmse(estimate, truth, mask), seconds]
        return scores

    def compute_row(name: str) -> list[str]:
        means = np.mean([compute_scores(name, seed) for seed in SEEDS], 0)
        return [name, *(f"{mean:.3f}" for mean in means)]

    header = "bfi RMSE", "error rate", "unrounded RMSE", "seconds", "proteomics RMSE", "seconds"
    print_table("Masked values", ["", *header], map(compute_row, _IMPUTERS))


def benchmark_questionnaire_speed() -> None:
    """Time midas and ``IterativeImputer`` in turns on bfi, for five masks after a warm-up."""
    bfi = missing_data.load_bfi()
    times = {"midas": [], "IterativeImputer": []}
    for seed in (0, *range(5)):
        values = np.where(missing_data.sample_missingness_patterns(bfi, 1, seed), np.nan, bfi)
        for name, seconds in times.items():
            seconds.append(measure_seconds(partial(_IMPUTERS[name], values, seed)))
    rows = ([name, f"{np.median(seconds[1:]):.2f}"] for name, seconds in times.items())
    print_table("bfi", ["", "seconds"], rows)


def benchmark_speed() -> None:
    """Time five draws of 100,000 x 50 values, and one miceforest draw with one iteration."""
    truth, mask = missing_data.simulate_factor_table(100_000, 50, 0)
    values = np.where(mask, np.nan, truth)
    scmend.pp.fill_missing(values[:20, :3])
    start = time.perf_counter()
    midas_draws = np.array(scmend.pp.fill_missing(values, n_draws=5))
    runs = {
        "midas, five draws": (midas_draws, time.perf_counter() - start),
        "miceforest, one draw": peers.run_miceforest(values, 1, 1, 0),
    }
    rows = (
        [name, f"{seconds:.1f}", f"{compute_rmse(draws[0], truth, mask):.3f}"]
        for name, (draws, seconds) in runs.items()
    )
    print_table("100,000 x 50", ["", "seconds", "RMSE of one draw"], rows)


def benchmark_coverage(n_samples: int = 200) -> None:
    """Print the bias and coverage of pooled regression coefficients, in samples of 500 rows."""

    def impute_chained_equations(frame: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
        imputer = IterativeImputer(sample_posterior=True, random_state=np.random.RandomState(seed))
        return [pd.DataFrame(imputer.fit_transform(frame)) for _ in range(10)]

    imputers = {
        "midas": lambda frame, seed: scmend.pp.fill_missing(frame, n_draws=10, rng=seed, n_jobs=1),
        "chained equations": impute_chained_equations,
        "complete cases": lambda frame, _: [frame.dropna()] * 2,
    }

    def compute_row(name: str) -> list[str]:
        errors = []
        is_covered = []
        for seed in range(n_samples):
            tables = imputers[name](missing_data.simulate_regression_sample(500, seed), seed)
            estimates, variances = zip(*map(fit_least_squares, tables), strict=True)
            pooled = scmend.tl.pool_estimates(estimates, variances, df=len(tables[0]) - 4)
            errors.append(pooled["estimate"] - COEFFICIENTS)
            is_covered.append((pooled["lower"] < COEFFICIENTS) & (pooled["upper"] > COEFFICIENTS))
        pairs = zip(np.mean(is_covered, 0), np.mean(errors, 0), strict=True)
        by_coefficient = (f"{coverage:.1%} ({bias:+.3f})" for coverage, bias in pairs)
        return [name, f"{np.mean(is_covered):.1%}", *by_coefficient]

    header = ["", "all", "intercept", "x1", "x2", "group"]
    print_table("Coverage of 95% intervals (and bias)", header, map(compute_row, imputers))


def benchmark_classifier() -> None:
    """Predict gender from bfi's imputed items with an SVM. The imputers do not see the label."""
    frame = missing_data.load_bfi()
    complete = frame[frame.iloc[:, :25].notna().all(axis=1)]
    items = complete.iloc[:, :25].to_numpy()
    labels = complete["gender"].to_numpy()
    scores = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        train, test = np.split(rng.permutation(len(items)), [2 * len(items) // 3])
        # As in Cheng et al., 62% of the rows are incomplete. Here each lacks one five-item scale.
        is_in_scale = np.arange(25) // 5 == rng.integers(5, size=(len(train), 1))
        is_incomplete = rng.random((len(train), 1)) < 0.62
        masked = np.where(is_in_scale & is_incomplete, np.nan, items[train])
        tables = items[train], *(_IMPUTERS[name](masked, seed) for name in ("midas", "iterative"))
        models = (make_pipeline(StandardScaler(), SVC()).fit(x, labels[train]) for x in tables)
        accuracies = [model.score(items[test], labels[test]) for model in models]
        scores.append([*accuracies, np.mean(labels[test] == 2)])
    header = "complete rows", "midas", "iterative", "majority class"
    row = [f"{accuracy:.1%}" for accuracy in np.mean(scores, 0)]
    print_table("Accuracy on complete test rows", header, [row])


if __name__ == "__main__":
    run_benchmarks(
        {
            "errors": benchmark_errors,
            "questionnaire": benchmark_questionnaire_speed,
            "speed": benchmark_speed,
            "coverage": benchmark_coverage,
            "classifier": benchmark_classifier,
        }
    )
