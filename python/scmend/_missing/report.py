"""Report the error of an imputer and of its baseline on the test set."""

import logging

import numpy as np
import pandas as pd

from scmend._missing.columns import NumericColumns
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray


def create_report(
    columns: NumericColumns,
    names: pd.Index,
    test_mask: BoolArray,
    estimates: FloatArray,
    baseline: FloatArray,
) -> pd.DataFrame:
    """Return a row for each modeled column, with its RMSE or misclassification rate.

    ``names`` are those of all the frame's columns. The arrays have the shape of ``columns.values``.
    """
    test_sizes = test_mask.sum(0)
    is_categorical = np.array(columns.kinds) == "categorical"
    test_rows, test_columns = np.nonzero(test_mask)

    def compute_errors(predictions: FloatArray) -> FloatArray:
        residuals = predictions[test_rows, test_columns] - columns.values[test_rows, test_columns]
        losses = np.where(is_categorical[test_columns], residuals != 0, residuals**2)
        totals = np.bincount(test_columns, losses, len(test_sizes))
        means = totals / np.where(test_sizes, test_sizes, np.nan)
        return np.where(is_categorical, means, np.sqrt(means))

    report = {
        "kind": columns.kinds,
        "n_filled": np.isnan(columns.values).sum(0),
        "n_hidden": test_sizes,
        "error": compute_errors(estimates),
        "baseline": compute_errors(baseline),
    }
    return pd.DataFrame(report, names[columns.indices])


def log_summary(report: pd.DataFrame, column_stds: FloatArray | None, baseline_name: str) -> None:
    """Log the pooled test errors; as a warning if there are none or the baseline's are lower.

    With ``column_stds``, the RMSE of several columns is pooled in standard deviations.
    """
    if not (n_filled := report["n_filled"].sum()):
        logger.info(Message("there is no missing value to fill. A zero counts as observed."))
        return
    prefix = t"filled {n_filled:,} values."
    test_sizes = report["n_hidden"].to_numpy()
    if not test_sizes.any():
        logger.warning(Message(t"{prefix} There are too few observed values for a test set."))
        return

    errors = report[["error", "baseline"]].fillna(0).to_numpy()
    is_categorical = (report["kind"] == "categorical").to_numpy()
    comparisons = []
    is_worse = False
    if (weights := np.where(is_categorical, 0, test_sizes)).any():
        numeric_errors = errors
        unit = ""
        if column_stds is not None and np.count_nonzero(weights) > 1:
            numeric_errors = errors / np.where(column_stds, column_stds, 1)[:, None]
            unit = " SD"
        error, baseline_error = np.sqrt(np.average(numeric_errors**2, 0, weights))
        comparisons.append(f"the RMSE is {error:.3g}{unit} against {baseline_error:.3g}")
        is_worse = error > baseline_error
    if (weights := np.where(is_categorical, test_sizes, 0)).any():
        error, baseline_error = np.average(errors, 0, weights)
        comparisons.append(
            f"the misclassification rate is {error:.1%} against {baseline_error:.1%}"
        )
        is_worse = is_worse or error > baseline_error
    message = Message(
        t"{prefix} On {test_sizes.sum():,} held-out values, {' and '.join(comparisons)} for "
        t"{baseline_name}."
    )
    logger.log(logging.WARNING if is_worse else logging.INFO, message)
