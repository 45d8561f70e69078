"""MIDAS for a table with far more columns than rows, such as samples x proteins."""

from typing import override

import numpy as np

from scmend._missing.base import Imputer
from scmend._missing.tabular.encoding import ColumnEncoder
from scmend._missing.tabular.midas import MidasImputer
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray

#: A column's z-scores sum to zero, which would leak a masked one. A random offset prevents that.
_OFFSET_STD = 3.0


class WideTableImputer(Imputer):
    """MIDAS on the standardized and transposed table, which learns how the rows covary."""

    def __init__(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        kinds: list[str],
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> None:
        self._encoder = ColumnEncoder.from_values(values, kinds)
        self._offsets = rng.normal(0, _OFFSET_STD, self._encoder.n_features)
        self._imputer = MidasImputer(
            self._encode(values),
            is_missing.T[self._encoder.feature_columns],
            ["continuous"] * len(values),
            rng,
            context,
        )

    @override
    def fill(self, values: FloatArray) -> FloatArray:
        return self._decode(self._imputer.fill(self._encode(values)))

    @override
    def draw(self, values: FloatArray) -> FloatArray:
        return self._decode(self._imputer.draw(self._encode(values)))

    def _encode(self, values: FloatArray) -> FloatArray:
        """Return offset z-scores (n_features, n_rows), with NaN for missing values."""
        features = self._encoder.encode_features(values) + self._offsets
        return np.where(self._encoder.expand_mask(np.isnan(values)), np.nan, features).T.copy()

    def _decode(self, transposed: FloatArray) -> FloatArray:
        return self._encoder.decode_features(transposed.T - self._offsets)
