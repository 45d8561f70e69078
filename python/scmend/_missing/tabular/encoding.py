"""Encode a table's columns as standardized features and classes, and decode predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scmend._missing.columns import drop_nan
from scmend._missing.scaler import Scaler
from scmend._utils.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """Maps columns to features (z-scores), and the levels of discrete columns to classes.

    A categorical column with more than two levels is one-hot encoded. Any other has one feature.
    """

    scaler: Scaler
    #: (n_columns,): whether a column is ordinal or categorical.
    is_discrete: BoolArray
    #: (n_features,): the column of each feature, ascending.
    feature_columns: IntArray
    #: (n_features,): the level that a one-hot feature indicates; NaN for other features.
    one_hot_levels: FloatArray
    #: (n_classes,): the column, level, feature and relative frequency of each class.
    class_columns: IntArray
    class_levels: FloatArray
    class_features: IntArray
    class_frequencies: FloatArray

    @classmethod
    def from_values(cls, values: FloatArray, kinds: list[str]) -> Self:
        """Fit to the observed entries of ``values`` (n_rows, n_columns)."""
        column_list: list[int] = []
        level_list: list[float] = []
        classes = []
        for j, kind in enumerate(kinds):
            feature_levels = [np.nan]
            if kind != "continuous":
                levels, counts = np.unique(drop_nan(values[:, j]), return_counts=True)
                is_one_hot = kind == "categorical" and len(levels) > 2
                for k, (level, count) in enumerate(zip(levels, counts, strict=True)):
                    feature = len(column_list) + (k if is_one_hot else 0)
                    classes.append((j, level, feature, count / counts.sum()))
                if is_one_hot:
                    feature_levels = list(levels)
            level_list += feature_levels
            column_list += [j] * len(feature_levels)
        feature_columns = np.array(column_list)
        one_hot_levels = np.array(level_list)
        is_discrete = np.array(kinds) != "continuous"
        scaler = Scaler.from_values(
            _encode_one_hot(values, feature_columns, one_hot_levels),
            allow_log=~is_discrete[feature_columns],
        )
        class_columns, class_levels, class_features, frequencies = np.reshape(classes, (-1, 4)).T
        return cls(
            scaler=scaler,
            is_discrete=is_discrete,
            feature_columns=feature_columns,
            one_hot_levels=one_hot_levels,
            class_columns=class_columns.astype(int),
            class_levels=class_levels,
            class_features=class_features.astype(int),
            class_frequencies=frequencies,
        )

    @property
    def n_columns(self) -> int:
        """The number of columns of the table."""
        return len(self.is_discrete)

    @property
    def n_features(self) -> int:
        """The number of columns after one-hot encoding."""
        return len(self.feature_columns)

    def encode_features(self, values: FloatArray) -> FloatArray:
        """Return float32 z-scores (n_rows, n_features), which are zero for missing values."""
        expanded = _encode_one_hot(values, self.feature_columns, self.one_hot_levels)
        return np.nan_to_num(self.scaler.transform(expanded))

    def encode_classes(self, values: FloatArray) -> BoolArray:
        """Return the class indicators (n_rows, n_classes) of the discrete columns."""
        return values[:, self.class_columns] == self.class_levels

    def expand_mask(self, mask: BoolArray) -> BoolArray:
        """Expand ``mask`` from (n_rows, n_columns) to a C-contiguous (n_rows, n_features)."""
        return np.ascontiguousarray(mask[:, self.feature_columns])

    def decode_predictions(
        self,
        features: FloatArray,
        class_probabilities: FloatArray,
        uniform_draws: FloatArray | None,
        *,
        use_mode: bool,
    ) -> FloatArray:
        """Return the values (n_rows, n_columns) for predicted features and class probabilities.

        With ``uniform_draws`` (n_rows, n_columns), classes are sampled by inverse transform.
        Otherwise a one-hot column takes its mode, as every discrete column does with ``use_mode``.
        The others take the level nearest to the average of the feature and the expected level.
        """
        first_features = np.searchsorted(self.feature_columns, np.arange(self.n_columns))
        values = self.scaler.inverse_transform(features)[:, first_features]
        for j in np.flatnonzero(self.is_discrete):
            classes = slice(*np.searchsorted(self.class_columns, [j, j + 1]))
            levels = self.class_levels[classes]
            probabilities = class_probabilities[:, classes]
            if uniform_draws is not None:
                selected = (probabilities.cumsum(1)[:, :-1] < uniform_draws[:, [j]]).sum(1)
            elif use_mode or not np.isnan(self.one_hot_levels[first_features[j]]):
                selected = probabilities.argmax(1)
            else:
                expectation = (values[:, j] + probabilities @ levels) / 2
                selected = np.abs(expectation[:, None] - levels).argmin(1)
            values[:, j] = levels[selected]
        return values

    def decode_features(self, features: FloatArray) -> FloatArray:
        """Invert :meth:`encode_features`. A one-hot column takes its largest indicator's level."""
        expanded = self.scaler.inverse_transform(features)
        is_first_feature = np.diff(self.feature_columns, prepend=-1) > 0
        values = expanded[:, is_first_feature]
        for j in np.unique(self.feature_columns[~is_first_feature]):
            is_indicator = self.feature_columns == j
            values[:, j] = self.one_hot_levels[is_indicator][expanded[:, is_indicator].argmax(1)]
        return values


def _encode_one_hot(
    values: FloatArray, feature_columns: IntArray, one_hot_levels: FloatArray
) -> FloatArray:
    """Return the unscaled features (n_rows, n_features), with NaN for missing values."""
    expanded = values[:, feature_columns]
    is_indicator = ~np.isnan(one_hot_levels)
    codes = expanded[:, is_indicator]
    is_level = codes == one_hot_levels[is_indicator]
    expanded[:, is_indicator] = np.where(np.isnan(codes), np.nan, is_level)
    return np.ascontiguousarray(expanded)
