"""Iterative imputation of rating scales (Cheng et al. 2020): the best predicted column first."""

import math
from typing import override

import numpy as np

from scmend._missing.base import Imputer
from scmend._missing.tabular.row_model import RowModel
from scmend._missing.training import TrainingSchedule
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_HIDDEN_SIZES = (128, 128)
_DROPOUT_RATE = 0.25
_INITIAL_SCHEDULE = TrainingSchedule(
    learning_rate=2e-3, weight_decay=0.1, steps_per_epoch=50, max_epochs=40, n_iter_no_change=4
)
#: Each later iteration continues from the network of the previous one.
_FINE_TUNING_SCHEDULE = _INITIAL_SCHEDULE._replace(
    learning_rate=5e-4, steps_per_epoch=25, max_epochs=4, n_iter_no_change=1
)
_VALIDATION_FRACTION = 0.2
_MAX_SCORED_ROWS = 2000
_MAX_SCORING_PASSES = 10
#: With more incomplete columns than this, an iteration imputes a tenth of them instead of one.
_MAX_SEQUENTIAL_COLUMNS = 50


class IterativeImputer(Imputer):
    """A sequence of models, each of which imputes some columns given those imputed before."""

    def __init__(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        kinds: list[str],
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> None:
        n_rows, n_columns = values.shape
        model = RowModel.from_values(
            values, is_missing, kinds, _HIDDEN_SIZES, _DROPOUT_RATE, rng, context
        )
        is_observed = ~np.isnan(values)
        remaining = np.flatnonzero(~is_observed.all(0))
        n_incomplete = len(remaining)
        step_size = 1 if n_incomplete <= _MAX_SEQUENTIAL_COLUMNS else math.ceil(n_incomplete / 10)
        self._context = context
        self._steps: list[tuple[IntArray, RowModel]] = []
        self._order = np.full(n_columns, np.nan)
        self._accuracy = np.full(n_columns, np.nan)
        is_validation = rng.permutation(n_rows) < max(_VALIDATION_FRACTION * n_rows, 1)
        scored_rows = np.flatnonzero(is_validation)[:_MAX_SCORED_ROWS]

        values = values.copy()
        while len(remaining):
            is_target = is_observed & np.isin(np.arange(n_columns), remaining)
            schedule = _FINE_TUNING_SCHEDULE if self._steps else _INITIAL_SCHEDULE
            model = model.train(values, is_target, is_validation, schedule, rng, self._context)
            accuracy = self._compute_accuracy(model, values[scored_rows], remaining)
            best = np.argsort(-accuracy, kind="stable")[:step_size]
            columns = remaining[best]
            self._accuracy[columns] = accuracy[best]
            self._order[columns] = n_incomplete - len(remaining) + 1 + np.arange(len(best))
            self._steps.append((columns, model))
            self._fill_columns_inplace(values, columns, model)
            remaining = np.delete(remaining, best)

    @override
    def fill(self, values: FloatArray) -> FloatArray:
        values = values.copy()
        for columns, model in self._steps:
            self._fill_columns_inplace(values, columns, model)
        return values

    @override
    def get_report_columns(self) -> dict[str, FloatArray]:
        """Return each column's one-based rank in the sequence, and its validation accuracy."""
        return {"order": self._order, "accuracy": self._accuracy}

    def _fill_columns_inplace(self, values: FloatArray, columns: IntArray, model: RowModel) -> None:
        rows = np.flatnonzero(np.isnan(values[:, columns]).any(1))
        filled = model.fill(values[rows], self._context, use_mode=True)
        values[np.ix_(rows, columns)] = filled[:, columns]

    def _compute_accuracy(self, model: RowModel, rows: FloatArray, columns: IntArray) -> FloatArray:
        """Mask each of ``columns`` in ``rows``, and return its accuracy, or R^2 if continuous."""
        targets = rows[:, columns]
        predictions = np.empty(targets.shape)
        for offset in range(min(len(columns), _MAX_SCORING_PASSES)):
            subset = slice(offset, None, _MAX_SCORING_PASSES)
            masked = rows.copy()
            masked[:, columns[subset]] = np.nan
            filled = model.fill(masked, self._context, use_mode=True)
            predictions[:, subset] = filled[:, columns[subset]]
        n_observed = (~np.isnan(targets)).sum(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            total_squares = np.nansum((targets - np.nansum(targets, 0) / n_observed) ** 2, 0)
            residual_squares = np.nansum((targets - predictions) ** 2, 0)
            r_squared = 1 - residual_squares / np.where(total_squares, total_squares, np.nan)
            accuracy = (predictions == targets).sum(0) / n_observed
        return np.where(model.encoder.is_discrete[columns], accuracy, r_squared)
