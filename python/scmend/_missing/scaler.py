"""Standardize columns, with a log transform for skewed ones, and invert that."""

import math
from typing import NamedTuple, Self

import numpy as np

from scmend._missing.columns import drop_nan
from scmend._utils.types import BoolArray, FloatArray

#: A non-negative column with a higher skewness is log-transformed, if that halves its skewness.
_MAX_SKEWNESS = 2.0
_SKEWNESS_SAMPLE_SIZE = 20_000


class Scaler(NamedTuple):
    """Per-column statistics of the observed values. NaN passes through both transforms."""

    is_log_scaled: BoolArray
    #: Added before the log: the smallest positive value if the column has zeros, and else 0.
    pseudocount: FloatArray
    center: FloatArray
    scale: FloatArray
    minimum: FloatArray
    maximum: FloatArray

    @classmethod
    def from_values(cls, values: FloatArray, *, allow_log: BoolArray | bool = False) -> Self:
        """Fit to ``values`` (n_rows, n_columns). ``allow_log`` is a scalar or (n_columns,)."""
        minimum = np.nanmin(values, 0)
        maximum = np.nanmax(values, 0)
        is_log_scaled = allow_log & (minimum >= 0) & (maximum > minimum)
        pseudocount = np.zeros(len(minimum))
        for j in np.flatnonzero(is_log_scaled):
            observed = drop_nan(values[:, j])
            pseudocount[j] = 0 if minimum[j] else observed[observed > 0].min()
            sample = observed[:: math.ceil(len(observed) / _SKEWNESS_SAMPLE_SIZE)]
            log_skewness = _compute_skewness(np.log(sample + pseudocount[j]))
            is_log_scaled[j] = _compute_skewness(sample) > max(_MAX_SKEWNESS, 2 * abs(log_skewness))
        transformed = _apply_log(values, is_log_scaled, pseudocount)
        scale = np.where(maximum > minimum, np.nanstd(transformed, 0), 1)
        return cls(is_log_scaled, pseudocount, np.nanmean(transformed, 0), scale, minimum, maximum)

    def transform(self, values: FloatArray) -> FloatArray:
        """Return the z-scores of ``values``, as float32."""
        transformed = _apply_log(values, self.is_log_scaled, self.pseudocount)
        return ((transformed - self.center) / self.scale).astype(np.float32)

    def inverse_transform(self, z_scores: FloatArray) -> FloatArray:
        """Return values in the original units, clipped to each column's observed range."""
        values = z_scores * self.scale + self.center
        with np.errstate(over="ignore"):
            values[:, self.is_log_scaled] = np.exp(values[:, self.is_log_scaled])
        offset = np.where(self.is_log_scaled, self.pseudocount, 0)
        return np.clip(values - offset, self.minimum, self.maximum)


def _apply_log(values: FloatArray, is_log_scaled: BoolArray, pseudocount: FloatArray) -> FloatArray:
    if not is_log_scaled.any():
        return values
    shifted = values[:, is_log_scaled] + pseudocount[is_log_scaled]
    # A column has no pseudocount if all its zeros were in the test set.
    min_positive = np.nanmin(shifted, 0, where=shifted > 0, initial=np.inf)
    transformed = values.copy()
    transformed[:, is_log_scaled] = np.log(np.where(shifted <= 0, min_positive, shifted))
    return transformed


def _compute_skewness(values: FloatArray) -> float:
    centered = values - values.mean()
    return float(np.mean((centered / (centered.std() or 1)) ** 3))
