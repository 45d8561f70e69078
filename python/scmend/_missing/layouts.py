"""The three layouts of a frame: table, time series and records.

A layout validates the frame, and defines the test set, the baseline and the imputer.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import override

import numpy as np
import pandas as pd

from scmend._missing.base import Imputer
from scmend._missing.columns import NumericColumns, drop_nan, is_numeric
from scmend._missing.interpolation import compute_column_means, interpolate_seasonally
from scmend._missing.masking import sample_series_test_mask, sample_table_test_mask
from scmend._missing.tabular.iterative import IterativeImputer
from scmend._missing.tabular.midas import MidasImputer
from scmend._missing.tabular.wide import WideTableImputer
from scmend._missing.time_series.grid import TimeGrid, create_time_grid, find_time_column
from scmend._missing.time_series.records import RecordImputer
from scmend._missing.time_series.series import SeriesImputer
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Argument, Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray
from scmend._utils.validation import check_number

type _Kinds = dict[Hashable, str]
#: MIDAS transposes a table that has more columns than this, and more columns than rows.
_WIDE_TABLE_THRESHOLD = 300
_MAX_VARIABLES = 10_000
_MIN_RECORD_LENGTH = 10
_MIN_CYCLES = 3


class Layout(ABC):
    """The meaning of a frame's axes. All arrays have the shape of ``columns.values``."""

    columns: NumericColumns
    #: Describes :meth:`compute_baseline` in the summary log message.
    baseline_name: str
    #: Whether errors can be averaged over the columns without standardization.
    has_common_unit = False

    def sample_test_mask(self, is_missing: BoolArray, rng: np.random.Generator) -> BoolArray:
        """Select observed entries for the test set, in the patterns of ``is_missing``."""
        return sample_table_test_mask(is_missing, rng)

    def compute_baseline(self, values: FloatArray) -> FloatArray:
        """Return the baseline's estimate of every entry."""
        return np.broadcast_to(compute_column_means(values), values.shape)

    @abstractmethod
    def fit(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Imputer:
        """Fit an imputer to ``values``, which are NaN under ``is_missing`` and in the test set."""


class TableLayout(Layout):
    """Rows are observations, and columns are variables of any kind."""

    baseline_name = "each column's mean or mode"

    def __init__(self, frame: pd.DataFrame, kinds: _Kinds, method: str) -> None:
        self.columns = NumericColumns.from_frame(frame, kinds)
        self._method = method
        n_rows, n_columns = self.columns.values.shape
        self._is_wide = method == "midas" and n_columns > max(n_rows, _WIDE_TABLE_THRESHOLD)
        if self._is_wide and len(empty_rows := frame.index[np.isnan(self.columns.values).all(1)]):
            msg = Message(t"Row {empty_rows.tolist()[0]!r} has no observed value. Drop it.")
            raise ValueError(msg)
        if (n_rows if self._is_wide else n_columns) > _MAX_VARIABLES:
            msg = Message(
                t"The table has {n_rows:,} x {n_columns:,} values. The limit is "
                t"{_MAX_VARIABLES:,} columns, or with {Argument('method', 'midas')} that many on "
                t"the shorter axis. Pass a subset."
            )
            raise ValueError(msg)

    @override
    def sample_test_mask(self, is_missing: BoolArray, rng: np.random.Generator) -> BoolArray:
        if not self._is_wide:
            return sample_table_test_mask(is_missing, rng)
        test_mask = sample_table_test_mask(is_missing.T, rng).T
        # Rows are the variables here, so every row keeps at least one training value.
        test_mask[(test_mask | is_missing).all(1)] = False
        return test_mask

    @override
    def compute_baseline(self, values: FloatArray) -> FloatArray:
        estimates = compute_column_means(values)
        for j in np.flatnonzero(np.array(self.columns.kinds) == "categorical"):
            levels, counts = np.unique(drop_nan(values[:, j]), return_counts=True)
            estimates[j] = levels[counts.argmax()]
        return np.broadcast_to(estimates, values.shape)

    @override
    def fit(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Imputer:
        arguments = (values, is_missing, self.columns.kinds, rng, context)
        if self._method == "iterative":
            return IterativeImputer(*arguments)
        return WideTableImputer(*arguments) if self._is_wide else MidasImputer(*arguments)


class SeriesLayout(Layout):
    """Rows are time points, and each numeric column is a time series."""

    def __init__(
        self, frame: pd.DataFrame, kinds: _Kinds, method: str, time: Hashable, period: int | None
    ) -> None:
        self._method = method
        time = find_time_column(frame, time)
        if time is None:
            self._grid = create_time_grid(frame.index, "The index")
        else:
            self._grid = create_time_grid(pd.Index(frame[time]), f"The time column {time!r}")
        ignored = [time, *(name for name, column in frame.items() if not is_numeric(column))]
        self.columns = NumericColumns.from_frame(frame, kinds | dict.fromkeys(ignored, "ignore"))

        max_period = self._grid.size // _MIN_CYCLES
        if period is None:
            period = self._grid.steps_per_day if self._grid.steps_per_day <= max_period else 1
        else:
            check_number("period", period, 1, max_period, integer=True)
        self._period = int(period)
        self.baseline_name = "seasonal interpolation" if period > 1 else "linear interpolation"
        if n_absent := self._grid.size - len(frame):
            logger.info(Message(t"the times lie on a regular grid that lacks {n_absent:,} points."))

    @override
    def sample_test_mask(self, is_missing: BoolArray, rng: np.random.Generator) -> BoolArray:
        test_mask = sample_series_test_mask(
            self._grid.reindex(~is_missing).T, self._grid.reindex(is_missing).T, self._period, rng
        )
        return test_mask.T[self._grid.indices]

    @override
    def compute_baseline(self, values: FloatArray) -> FloatArray:
        return interpolate_seasonally(self._grid.reindex(values), self._period)[self._grid.indices]

    @override
    def fit(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Imputer:
        grid = self._grid
        imputer = SeriesImputer(
            grid.reindex(values), grid.reindex(is_missing), self._method, self._period, rng, context
        )
        return _GridImputer(imputer, grid, time_axis=0)


class RecordLayout(Layout):
    """Rows are records, and the columns that are named alike (m0 to m1439) are time points."""

    baseline_name = "the mean profile"
    has_common_unit = True

    def __init__(self, frame: pd.DataFrame, kinds: _Kinds) -> None:
        templates = [re.sub(r"\d[\d.]*", "0", str(name)) for name in frame.columns]
        time_template, n_times = Counter(templates).most_common(1)[0]
        if n_times < _MIN_RECORD_LENGTH:
            msg = Message(
                t"{Argument('method', 'conv_autoencoder')} requires at least {_MIN_RECORD_LENGTH} "
                t"columns that are steps in time, with names such as 0, 1, 2 or m0, m1, m2 or "
                t"09:00, 09:01; got {n_times}."
            )
            raise ValueError(msg)
        ignored = {
            name: "ignore"
            for name, template in zip(frame, templates, strict=True)
            if template != time_template
        }
        kinds = dict.fromkeys(frame, "continuous") | kinds | ignored
        self.columns = NumericColumns.from_frame(frame, kinds)
        self._grid = create_time_grid(frame.columns[self.columns.indices], "The header")

    @override
    def fit(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Imputer:
        grid = self._grid
        imputer = RecordImputer(
            grid.reindex(values, axis=1), grid.reindex(is_missing, axis=1), rng, context
        )
        return _GridImputer(imputer, grid, time_axis=1)


@dataclass(frozen=True, eq=False)
class _GridImputer(Imputer):
    """Applies an imputer that was fitted on a regular time grid to values in the frame's order."""

    imputer: Imputer
    grid: TimeGrid
    time_axis: int

    @override
    def fill(self, values: FloatArray) -> FloatArray:
        filled = self.imputer.fill(self.grid.reindex(values, self.time_axis))
        return filled.take(self.grid.indices, self.time_axis)
