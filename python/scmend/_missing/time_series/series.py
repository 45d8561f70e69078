"""Impute time series with BiLSTM-I or BRITS-I. All series share one network."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from scmend._missing.base import Imputer
from scmend._missing.interpolation import compute_seasonal_means, interpolate_rows
from scmend._missing.masking import get_max_run_length, sample_mask, sample_validation_rows
from scmend._missing.scaler import Scaler
from scmend._missing.time_series.recurrent import BiLstm, Brits
from scmend._missing.time_series.windows import SlidingWindows
from scmend._missing.training import Batch, TrainingSchedule, train_network
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_MAX_STEP_SIZE = 96
#: A window spans the longest missing run plus this many recurrent steps, within the next bounds.
_N_CONTEXT_STEPS = 14
_MIN_WINDOW_STEPS = 21
_MAX_WINDOW_STEPS = 96
_STEPS_PER_BATCH = 672
_MIN_BATCH_SIZE = 16
_N_VALIDATION_BATCHES = 8
_SCHEDULE = TrainingSchedule(
    learning_rate=3e-3, weight_decay=0.1, steps_per_epoch=50, max_epochs=30, n_iter_no_change=3
)


class SeriesImputer(Imputer):
    """A recurrent network that was fitted to the seasonal residuals of (n_times, n_series) values.

    A recurrent step is one period for BiLSTM-I, and one time point for BRITS-I.
    """

    def __init__(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        method: str,
        period: int,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> None:
        self._context = context
        self._scaler = Scaler.from_values(values)
        z_scores = self._scaler.transform(values)
        self._seasonal_means = compute_seasonal_means(z_scores, period).astype(np.float32)
        self._windows = create_series_windows(is_missing, period if method == "bilstm" else 1)
        residuals = self._compute_residuals(values)
        patterns = self._windows.sample_patterns(is_missing.T, rng)

        # Splitting before windowing keeps validation values out of every training window.
        n_times, n_series = values.shape
        if n_series >= 10 and n_times < 10 * self._windows.length:
            is_validation = sample_validation_rows(n_series, 1, rng)[:, None]
        else:
            is_validation = sample_validation_rows(n_times, self._windows.length // 2, rng)[None]
        is_observed = ~np.isnan(residuals)
        sample_training_batch = self._create_sampler(
            np.where(is_validation, np.nan, residuals), is_observed & ~is_validation, patterns
        )
        sample_validation_batch = self._create_sampler(
            residuals, is_observed & is_validation, patterns
        )
        batch_size = max(_STEPS_PER_BATCH // self._windows.n_steps, _MIN_BATCH_SIZE)
        network_class = BiLstm if method == "bilstm" else Brits
        self._network = train_network(
            network_class(self._windows.step_size, rng),
            partial(sample_training_batch, batch_size),
            [sample_validation_batch(batch_size, rng) for _ in range(_N_VALIDATION_BATCHES)],
            _SCHEDULE,
            rng,
            context,
        )

    @override
    def fill(self, values: FloatArray) -> FloatArray:
        residuals = self._compute_residuals(values)
        inputs = self._windows.create_view(interpolate_rows(residuals, ~np.isnan(residuals)), 0)

        def predict_windows(windows: FloatArray, indices: IntArray) -> FloatArray:
            batch = self._reshape_to_steps(inputs[*indices.T], ~np.isnan(windows))
            return self._network.predict(*batch).swapaxes(0, 1).reshape(windows.shape)

        filled = self._windows.fill_by_overlap_add(residuals, predict_windows, self._context)
        return self._scaler.inverse_transform(filled.T + self._seasonal_means)

    def _compute_residuals(self, values: FloatArray) -> FloatArray:
        """Return the z-scores minus the seasonal means, as (n_series, n_times)."""
        return np.ascontiguousarray((self._scaler.transform(values) - self._seasonal_means).T)

    def _reshape_to_steps(self, *arrays: NDArray[Any]) -> Batch:
        """Convert each array from (n_windows, length) to (n_steps, n_windows, step_size)."""
        shape = (-1, self._windows.n_steps, self._windows.step_size)
        return tuple(array.reshape(shape).swapaxes(0, 1).copy() for array in arrays)

    def _create_sampler(
        self, residuals: FloatArray, is_target: BoolArray, patterns: BoolArray
    ) -> Callable[[int, np.random.Generator], Batch]:
        """Return a function that samples masked windows with entries under ``is_target``."""
        residual_view = self._windows.create_view(residuals, np.nan)
        target_view = self._windows.create_view(is_target, fill_value=False)
        candidates = self._windows.find_indices(is_target if is_target.any() else ~is_target)

        def sample_batch(batch_size: int, rng: np.random.Generator) -> Batch:
            indices = tuple(rng.choice(candidates, batch_size).T)
            windows = residual_view[indices]
            is_observed = ~np.isnan(windows)
            batch_patterns = patterns[rng.integers(len(patterns), size=batch_size)]
            mask = sample_mask(is_observed, batch_patterns, rng)
            is_known = is_observed & ~mask
            return self._reshape_to_steps(
                interpolate_rows(windows, is_known),
                is_known,
                mask & target_view[indices],
                np.nan_to_num(windows),
            )

        return sample_batch


def create_series_windows(is_missing: BoolArray, period: int) -> SlidingWindows:
    """Return windows that span the longest run in ``is_missing`` (n_times, n_series)."""
    step_size = min(period, _MAX_STEP_SIZE)
    n_steps = get_max_run_length(is_missing.T) // step_size + _N_CONTEXT_STEPS
    n_steps = min(
        max(n_steps, _MIN_WINDOW_STEPS), _MAX_WINDOW_STEPS, math.ceil(len(is_missing) / step_size)
    )
    return SlidingWindows(n_steps, step_size)
