"""Impute a table: encode its columns, mask a test set, fit, score and fill."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmend._missing.columns import validate_kinds
from scmend._missing.layouts import Layout, RecordLayout, SeriesLayout, TableLayout
from scmend._missing.report import create_report, log_summary
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.logging import logger
from scmend._utils.memory import check_memory
from scmend._utils.types import BoolArray, SeedLike
from scmend._utils.validation import check_choice, check_number, create_rng, format_names

SERIES_METHODS = ("bilstm", "brits")
_METHODS = ("midas", "iterative", *SERIES_METHODS, "conv_autoencoder")
_MIN_ROWS = 5
_MAX_DRAWS = 1000
#: The number of table-sized arrays that a call holds at once, besides its results.
_N_WORKING_COPIES = 8


class FillResult(NamedTuple):
    """The completed tables, the mask of imputed entries, and the test error of each column."""

    tables: list[pd.DataFrame]
    mask: BoolArray
    report: pd.DataFrame


def check_fill_memory(shape: tuple[int, int], n_draws: int | None) -> None:
    """Validate ``n_draws``, and raise ``MemoryError`` if that many tables would not fit."""
    if n_draws is not None:
        check_number("n_draws", n_draws, 1, _MAX_DRAWS, integer=True)
    n_bytes = 8 * shape[0] * shape[1] * (_N_WORKING_COPIES + int(n_draws or 1))
    advice = Message(t"Pass fewer columns, or lower {Parameter('n_draws')}.")
    check_memory(shape, n_bytes, advice, ("rows", "columns"))


def fill_table(
    frame: pd.DataFrame,
    method: str = "midas",
    *,
    n_draws: int | None = None,
    kinds: Mapping[Any, str] | None = None,
    time: Hashable | None = None,
    period: int | None = None,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
) -> FillResult:
    """Complete ``frame`` with point estimates, or ``n_draws`` times with random draws.

    :func:`scmend.pp.fill_missing` documents the parameters.
    """
    _check_method_options(method, n_draws, time, period)
    check_fill_memory(frame.shape, n_draws)
    if len(frame) < _MIN_ROWS or not frame.shape[1]:
        msg = Message(
            t"The table must have at least {_MIN_ROWS} rows and 1 column; got {len(frame)} rows "
            t"and {frame.shape[1]} columns."
        )
        raise ValueError(msg)
    rng = create_rng(rng)
    kinds = validate_kinds(kinds, frame.columns)
    layout: Layout
    if method in SERIES_METHODS:
        layout = SeriesLayout(frame, kinds, method, time, period)
    elif method == "conv_autoencoder":
        layout = RecordLayout(frame, kinds)
    else:
        layout = TableLayout(frame, kinds, method)

    with open_context("filling missing values", n_jobs=n_jobs) as context:
        tables, report = _fit_and_fill(layout, frame, n_draws, rng, context)
    mask = np.zeros(frame.shape, bool)
    mask[:, layout.columns.indices] = np.isnan(layout.columns.values)
    if len(incomplete := frame.columns[(frame.isna().to_numpy() & ~mask).any(0)]):
        names = format_names(incomplete)
        logger.warning(
            Message(t"missing values remain in identifier, text or ignored columns: {names}.")
        )
    column_stds = None if layout.has_common_unit else np.nanstd(layout.columns.values, 0)
    log_summary(report, column_stds, layout.baseline_name)
    return FillResult(tables, mask, report)


def _check_method_options(
    method: str, n_draws: int | None, time: Hashable | None, period: int | None
) -> None:
    """Raise ``ValueError`` if ``method`` is unknown or does not support an option that is set."""
    check_choice("method", method, _METHODS)
    if n_draws is not None and method != "midas":
        msg = Message(
            t"{Parameter('n_draws')} requires {Argument('method', 'midas')}; "
            t"{Argument('method', method)} returns a single table."
        )
        raise ValueError(msg)
    if (time is not None or period is not None) and method not in SERIES_METHODS:
        msg = Message(
            t"{Parameter('time')} and {Parameter('period')} are for series, and require "
            t"{Argument('method', 'bilstm')} or {Argument('method', 'brits')}; got "
            t"{Argument('method', method)}."
        )
        raise ValueError(msg)


def _fit_and_fill(
    layout: Layout,
    frame: pd.DataFrame,
    n_draws: int | None,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """Return the completed tables, and the report on a test set that the fit does not see."""
    columns = layout.columns
    values = columns.values
    n_tables = int(n_draws or 1)
    is_missing = np.isnan(values)
    if not is_missing.any():
        report = create_report(columns, frame.columns, is_missing, values, values)
        return [frame.copy() for _ in range(n_tables)], report

    test_mask = layout.sample_test_mask(is_missing, rng)
    # Every column keeps at least one training value.
    test_mask[:, (test_mask | is_missing).all(0)] = False
    training_values = np.where(test_mask, np.nan, values)
    imputer = layout.fit(training_values, is_missing, rng, context)
    report = create_report(
        columns,
        frame.columns,
        test_mask,
        columns.insert_estimates(imputer.fill(training_values), test_mask),
        columns.insert_estimates(layout.compute_baseline(training_values), test_mask),
    ).assign(**imputer.get_report_columns())
    del training_values
    impute = imputer.fill if n_draws is None else imputer.draw
    completed = (columns.insert_estimates(impute(values), is_missing) for _ in range(n_tables))
    return [columns.to_frame(frame, table) for table in completed], report
