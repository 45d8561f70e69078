"""Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from scmend._utils.errors import Message, Parameter
from scmend._utils.validation import check_number, format_names


def pool_by_rubins_rules(
    estimates: ArrayLike | pd.DataFrame,
    variances: ArrayLike | pd.DataFrame,
    df: float | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Pool ``estimates`` and ``variances`` (n_tables, n_quantities) into one row per quantity.

    Rows may be Series or dicts. Named quantities are matched by name, between rows and between the
    two arguments; the result has the order of ``estimates``. Unnamed ones are matched by index.
    """
    check_number("level", level, 1e-6, 1 - 1e-9)
    if df is not None:
        check_number("df", df, 1e-6)
    estimate_table = _to_table(estimates, "estimates")
    variance_table = _align_variances(_to_table(variances, "variances"), estimate_table)
    if (variance_table <= 0).any(axis=None):
        msg = Message(
            t"{Parameter('variances')} must be positive; got {variance_table.min(axis=None):g}. "
            t"Pass squared standard errors."
        )
        raise ValueError(msg)

    n_tables = len(estimate_table)
    estimate = estimate_table.to_numpy().mean(0)
    # The factor accounts for the finite number of imputations.
    between_variance = (1 + 1 / n_tables) * estimate_table.to_numpy().var(0, ddof=1)
    total_variance = variance_table.to_numpy().mean(0) + between_variance
    # The fraction of the variance that is due to the missing values (Rubin's lambda).
    missing_fraction = between_variance / total_variance
    std_error = np.sqrt(total_variance)
    statistic = estimate / std_error
    observed_df = math.inf if df is None else df * (1 - missing_fraction) * (df + 1) / (df + 3)
    with np.errstate(divide="ignore"):
        pooled_df = 1 / (missing_fraction**2 / (n_tables - 1) + 1 / observed_df)
    half_width = stdtrit(pooled_df, (1 + level) / 2) * std_error
    columns = {
        "estimate": estimate,
        "std_error": std_error,
        "df": pooled_df,
        "statistic": statistic,
        "p_value": 2 * stdtr(pooled_df, -np.abs(statistic)),
        "lower": estimate - half_width,
        "upper": estimate + half_width,
        "missing_share": missing_fraction,
    }
    return pd.DataFrame(columns, estimate_table.columns)


def _to_table(values: ArrayLike | pd.DataFrame, parameter: str) -> pd.DataFrame:
    """Convert the argument ``parameter`` to a frame (n_tables, n_quantities) of finite floats."""
    try:
        table = pd.DataFrame(
            values.to_numpy() if isinstance(values, pd.Series) else values, dtype=float
        )
    except (TypeError, ValueError) as error:
        msg = Message(
            t"{Parameter(parameter)} must have one number, or one row of numbers, for each table. "
            t"For a covariance matrix, pass its diagonal."
        )
        raise type(error)(msg) from error
    if not np.isfinite(table.to_numpy()).all():
        msg = Message(
            t"{Parameter(parameter)} must be finite, with the same quantities from each table."
        )
        raise ValueError(msg)
    return table


def _align_variances(variances: pd.DataFrame, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return ``variances`` in the column order of ``estimates``, if both have names."""
    subject = t"{Parameter('estimates')} and {Parameter('variances')}"
    if estimates.shape != variances.shape or len(estimates) < 2:
        msg = Message(
            t"{subject} must have the same shape, with a row for each of at least 2 tables; got "
            t"{estimates.shape} and {variances.shape}."
        )
        raise ValueError(msg)
    names = estimates.columns
    is_named = not any(isinstance(index, pd.RangeIndex) for index in (names, variances.columns))
    if not is_named or names.equals(variances.columns):
        return variances
    if names.has_duplicates or set(names) != set(variances.columns):
        msg = Message(
            t"{subject} must have the same names, which must be unique if their order differs; "
            t"got {format_names(names)} and {format_names(variances.columns)}."
        )
        raise ValueError(msg)
    return variances[names]
