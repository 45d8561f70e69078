"""MIDAS (Lall and Robinson 2022): multiple imputation with a denoising autoencoder."""

from typing import override

import numpy as np

from scmend._missing.base import Imputer
from scmend._missing.masking import sample_validation_rows
from scmend._missing.tabular.row_model import RowModel
from scmend._missing.training import TrainingSchedule
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray

#: Dropout and weight decay are at their maximum up to this many rows per column.
_FULL_REGULARIZATION_ROWS_PER_COLUMN = 100
#: A table gets the wide network if it has this many entries, about two for each weight, or if it
#: has this many rows per column.
_WIDE_NETWORK_MIN_SIZE = 2**18
_WIDE_NETWORK_MIN_ROWS_PER_COLUMN = 2 * _FULL_REGULARIZATION_ROWS_PER_COLUMN
_SCHEDULE = TrainingSchedule(
    learning_rate=4e-3, weight_decay=1.0, steps_per_epoch=50, max_epochs=60, n_iter_no_change=4
)
_MAX_SAMPLING_STEPS = 8


class MidasImputer(Imputer):
    """A denoising autoencoder that was fitted to a table of mixed kinds."""

    def __init__(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        kinds: list[str],
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> None:
        self._rng = rng
        self._context = context
        n_rows, n_columns = values.shape
        regularization = min(_FULL_REGULARIZATION_ROWS_PER_COLUMN * n_columns / n_rows, 1)
        if (
            values.size >= _WIDE_NETWORK_MIN_SIZE
            or n_rows >= _WIDE_NETWORK_MIN_ROWS_PER_COLUMN * n_columns
        ):
            hidden_sizes = (256, 256)
            max_dropout_rate = 0.3
            schedule = _SCHEDULE
        else:
            # With half the width, a network needs half the regularization.
            hidden_sizes = (128, 128)
            max_dropout_rate = 0.15
            schedule = _SCHEDULE._replace(
                learning_rate=6e-3, weight_decay=0.5, n_iter_no_change=3, rtol=3e-3
            )
        dropout_rate = max_dropout_rate * max(regularization, 0.3)
        schedule = schedule._replace(weight_decay=schedule.weight_decay * max(regularization, 0.1))
        model = RowModel.from_values(
            values, is_missing, kinds, hidden_sizes, dropout_rate, rng, context
        )
        is_validation = sample_validation_rows(n_rows, 1, rng)
        self._model = model.train(values, ~np.isnan(values), is_validation, schedule, rng, context)

    @override
    def fill(self, values: FloatArray) -> FloatArray:
        return self._model.fill(values, self._context)

    @override
    def draw(self, values: FloatArray) -> FloatArray:
        """Sample each row's missing values in steps, given the earlier ones, so they covary."""
        model = self._model.bootstrap_gaussian(values, self._rng, self._context)
        completed = values.copy()
        is_missing = np.isnan(values)
        for n_steps_left in range(_MAX_SAMPLING_STEPS, 0, -1):
            rows = np.flatnonzero(is_missing.any(1))
            if not len(rows):
                break
            # Select a random subset of each row's missing entries. Others sort last.
            is_pending = is_missing[rows]
            sort_keys = np.where(is_pending, self._rng.random(is_pending.shape, np.float32), 2)
            n_selected = -(-is_pending.sum(1) // n_steps_left)
            thresholds = np.sort(sort_keys)[np.arange(len(rows)), n_selected - 1, None]
            is_selected = sort_keys <= thresholds
            block = completed[rows]
            draws = model.fill(block, self._context, self._rng)
            completed[rows] = np.where(is_selected, draws, block)
            is_missing[rows] = is_pending & ~is_selected
        return completed
