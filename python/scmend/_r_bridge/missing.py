"""The remote functions of R's ``fill_missing`` and ``pool_estimates``."""

from typing import Any

import numpy as np
import pandas as pd

from scmend._missing import fill_table, pool_by_rubins_rules


def fill_missing(
    columns: list[dict[str, Any]],
    column_names: list[str],
    options: dict[str, Any],
    row_names: list[str] | None = None,
) -> dict[str, Any]:
    """Return the indices of the filled columns, their new values in each table, and the report."""
    frame = pd.DataFrame(dict(enumerate(map(_decode_column, columns))))
    frame.columns = pd.Index(column_names)
    frame.index = pd.RangeIndex(1, len(frame) + 1) if row_names is None else pd.Index(row_names)
    tables, mask, report = fill_table(frame, **options)
    column_indices = np.flatnonzero(mask.any(axis=0))
    return {
        "column_indices": column_indices + 1.0,
        "tables": [
            [table.iloc[mask[:, index], index].tolist() for index in column_indices]
            for table in tables
        ],
        "report": {"column": report.index.tolist()} | report.to_dict("list"),
    }


def _decode_column(column: dict[str, Any]) -> Any:
    """Convert the output of R's ``as_python_column`` to a pandas column."""
    if "levels" in column:
        codes = np.nan_to_num(column["values"]).astype(int) - 1
        return pd.Categorical.from_codes(codes, column["levels"], column["ordered"])
    if "time_zone" in column:
        return pd.to_datetime(column["values"], unit="s", utc=True).tz_convert(column["time_zone"])
    return column["values"]


def pool_estimates(
    estimates: list[dict[str, Any]], variances: list[dict[str, Any]], options: dict[str, Any]
) -> dict[str, Any]:
    """Return the pooled table's ``columns``, and its ``row_names`` if the estimates have names."""
    table = pool_by_rubins_rules(_decode_rows(estimates), _decode_rows(variances), **options)
    has_names = not isinstance(table.index, pd.RangeIndex)
    return {
        "columns": table.to_dict("list"),
        "row_names": table.index.tolist() if has_names else None,
    }


def _decode_rows(rows: list[dict[str, Any]]) -> list[Any]:
    """Convert each named vector to a Series, so that the core matches its values by name."""
    return [
        pd.Series(row["values"], row["names"]) if row["names"] else row["values"] for row in rows
    ]
