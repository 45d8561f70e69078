"""Pool the analyses of multiply imputed tables."""

import pandas as pd
from numpy.typing import ArrayLike

from scmend._missing import pool_by_rubins_rules


def pool_estimates(
    estimates: ArrayLike | pd.DataFrame,
    variances: ArrayLike | pd.DataFrame,
    *,
    df: float | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Combine the analyses of several completed tables by Rubin's rules.

    Analyze each table from ``pp.fill_missing(n_draws=...)`` separately. Analyzing their average
    would understate the variance.

    Parameters
    ----------
    estimates
        The estimates from each table, of shape (n_tables,) or (n_tables, n_quantities). Rows that
        are Series, and the columns of a DataFrame, name the quantities.
    variances
        The squared standard errors of ``estimates``, of the same shape. If both have names, they
        are matched by name.
    df
        The residual degrees of freedom of one analysis, for the small-sample correction of Barnard
        and Rubin. ``None`` assumes a large sample.
    level
        The confidence level of the intervals.

    Returns
    -------
    A DataFrame with a row for each quantity, and the columns ``estimate``, ``std_error``, ``df``,
    ``statistic``, ``p_value`` (two-sided), ``lower`` and ``upper`` (the confidence interval), and
    ``missing_share`` (the fraction of the variance that is due to missing values).

    Raises
    ------
    ValueError
        If there are fewer than 2 tables, the shapes or names differ, a value is not finite, or a
        variance is not positive.

    Examples
    --------
    >>> import scmend
    >>> pooled = scmend.tl.pool_estimates([1.0, 2.0, 3.0], [1.0, 1.0, 1.0])
    >>> pooled[["estimate", "std_error", "df"]].round(3)
       estimate  std_error     df
    0       2.0      1.528  6.125
    """
    return pool_by_rubins_rules(estimates, variances, df, level)
