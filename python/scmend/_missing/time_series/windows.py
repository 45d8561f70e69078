"""Split series into sliding windows, and combine the windows' predictions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scmend._missing.masking import get_missingness_patterns
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_N_PATTERNS = 2048
_STEP_CHUNK_SIZE = 2**15


class SlidingWindows(NamedTuple):
    """Windows over arrays (n_series, n_times), which start at every multiple of ``step_size``.

    The index of a window is the pair (series, start in steps).
    """

    n_steps: int
    step_size: int

    @property
    def length(self) -> int:
        """The number of time points in a window."""
        return self.n_steps * self.step_size

    def create_view(self, series: NDArray[Any], fill_value: float) -> NDArray[Any]:
        """Return all windows (n_series, n_starts, length), padded with ``fill_value``."""
        view = sliding_window_view(self._pad(series, fill_value), self.length, 1)
        return view[:, :: self.step_size]

    def find_indices(self, mask: BoolArray) -> IntArray:
        """Return the indices (n_windows, 2) of the windows in which ``mask`` has a true entry."""
        cumulative = np.pad(self._pad(mask, fill_value=False).cumsum(1, np.int32), ((0, 0), (1, 0)))
        has_entry = cumulative[:, self.length :] > cumulative[:, : -self.length]
        return np.argwhere(has_entry[:, :: self.step_size])

    def sample_patterns(self, is_missing: BoolArray, rng: np.random.Generator) -> BoolArray:
        """Return random windows (n_patterns, length) of ``is_missing``.

        Each is shifted circularly by whole steps, to also cover times at which nothing is missing.
        """
        indices = rng.choice(self.find_indices(is_missing), _N_PATTERNS)
        view = self.create_view(is_missing, fill_value=False)
        patterns = get_missingness_patterns(view[*indices.T])
        shifts = self.step_size * rng.integers(self.length, size=(len(patterns), 1))
        return np.take_along_axis(patterns, (np.arange(self.length) + shifts) % self.length, 1)

    def fill_by_overlap_add(
        self,
        series: FloatArray,
        predict_windows: Callable[[FloatArray, IntArray], FloatArray],
        context: ExecutionContext,
    ) -> FloatArray:
        """Replace each NaN with a weighted mean of the predictions of the windows that contain it.

        ``predict_windows`` takes windows (n_windows, length) and their indices. The weights peak at
        the center of a window.
        """
        view = self.create_view(series, np.nan)
        indices = self.find_indices(np.isnan(series))
        stride = max(self.n_steps // 4, 1)
        indices = indices[(indices[:, 1] % stride == 0) | (indices[:, 1] == view.shape[1] - 1)]
        taper = np.minimum(np.arange(self.length, 0, -1), np.arange(1, self.length + 1)) ** 2.0
        sums, weights = np.zeros((2, *self._pad(series, 0).shape), np.float32)
        n_chunks = max(math.ceil(len(indices) * self.n_steps / _STEP_CHUNK_SIZE), 1)
        for chunk in context.track_progress(np.array_split(indices, n_chunks), n_chunks):
            predictions = predict_windows(view[*chunk.T], chunk)
            for (row, start_step), prediction in zip(chunk, predictions, strict=True):
                start = start_step * self.step_size
                sums[row, start : start + self.length] += taper * prediction
                weights[row, start : start + self.length] += taper
        means = sums / np.maximum(weights, 1)
        return np.where(np.isnan(series), means[:, : series.shape[1]], series)

    def _pad(self, series: NDArray[Any], fill_value: float) -> NDArray[Any]:
        """Pad ``series`` at the end to whole steps, and to at least one window."""
        n_times = series.shape[1]
        padding = max(-n_times % self.step_size, self.length - n_times)
        return np.pad(series, ((0, 0), (0, padding)), constant_values=fill_value)
