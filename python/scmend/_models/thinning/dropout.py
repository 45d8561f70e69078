"""The dropout model: counts that are lost entirely, beyond sampling.

A true count t is negative binomial, and is dropped with a probability that is logistic in log t.
The rest of the model predicts observed counts, so everything here is tabulated over that mean.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from scmend._kernels.csr import CSRBlock, csr_to_dense, dense_to_csr
from scmend._kernels.dropout import LOG_MEAN_GRID, interpolate_table
from scmend._kernels.negative_binomial import DISPERSION_GRID
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._utils.types import FloatArray, IntArray

#: The true counts that are summed over: each small one, and then steps of 4%.
_COUNT_GRID = np.concatenate([np.arange(64), 64 * 1.04 ** np.arange(400)])


class DropoutTables(NamedTuple):
    """Tables over dispersion x observed mean. Expected values are multiples of that mean."""

    #: The mean before dropout.
    mean_ratio: FloatArray
    log_zero_probability: FloatArray
    #: Given a zero: the estimate of the count, and the mean and gamma shape of the rate.
    count_given_zero: FloatArray
    rate_given_zero: FloatArray
    shape_given_zero: FloatArray


def compute_dropout_log_odds(coefficients: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the log odds that positive ``counts`` are dropped, given the intercept and slope."""
    return coefficients[0] + coefficients[1] * np.log(np.maximum(counts, 1))


def compute_log_binomial_coefficient(counts: FloatArray, size: FloatArray) -> FloatArray:
    """Return the log of the coefficient in the negative binomial probability."""
    return special.gammaln(counts + size) - special.gammaln(size) - special.gammaln(counts + 1)


@cache
def _compute_count_probabilities() -> FloatArray:
    """Return negative binomial probabilities, over dispersion x true mean x ``_COUNT_GRID``."""
    size = 1 / DISPERSION_GRID[:, None, None]
    odds = np.multiply.outer(DISPERSION_GRID, np.exp(LOG_MEAN_GRID))[..., None]
    logs = compute_log_binomial_coefficient(_COUNT_GRID, size)
    logs = logs + _COUNT_GRID * np.log(odds) - (_COUNT_GRID + size) * np.log1p(odds)
    return special.softmax(logs + np.log(np.gradient(_COUNT_GRID)), axis=2)


def build_dropout_tables(coefficients: FloatArray) -> DropoutTables:
    """Tabulate the model for the dropout curve with these ``coefficients``."""
    counts = _COUNT_GRID
    is_zero = np.where(counts > 0, special.expit(compute_dropout_log_odds(coefficients, counts)), 1)
    powers = counts > 0, counts**HP.dropout_power, 1, counts, counts**2
    terms = np.column_stack([counts * (1 - is_zero), *(is_zero * power for power in powers)])
    expectations = np.moveaxis(_compute_count_probabilities() @ terms + 1e-300, 2, 0)
    observed_mean, p_dropped, power_moment, p_zero, first_moment, second_moment = expectations
    count = p_dropped / p_zero * (power_moment / p_dropped) ** (1 / HP.dropout_power)
    true_mean = np.exp(LOG_MEAN_GRID)
    size = 1 / DISPERSION_GRID[:, None]
    mean = first_moment / p_zero
    variance = np.maximum(second_moment / p_zero - mean**2, 0)
    rate = (size + mean) * true_mean / (size + true_mean)
    shape = (size + mean) ** 2 / (size + mean + variance)

    def index_by_observed_mean(table: FloatArray) -> FloatArray:
        rows = zip(np.log(observed_mean), table, strict=True)
        return np.array([np.interp(LOG_MEAN_GRID, *row) for row in rows])

    tables = (
        true_mean / observed_mean,
        np.log(p_zero),
        count / observed_mean,
        rate / observed_mean,
        shape,
    )
    return DropoutTables(*map(index_by_observed_mean, tables))


@dataclass(frozen=True)
class DropoutModel:
    """One dropout curve for the data set, and each column's dispersion before dropout."""

    coefficients: FloatArray
    dispersion: FloatArray

    @cached_property
    def tables(self) -> DropoutTables:
        """The tables of the curve."""
        return build_dropout_tables(self.coefficients)

    def _get_table_rows(self, columns: IntArray | slice) -> IntArray:
        midpoints = np.sqrt(DISPERSION_GRID[1:] * DISPERSION_GRID[:-1])
        return np.searchsorted(midpoints, self.dispersion[columns])

    def reindex_genes(self, model_columns: IntArray) -> DropoutModel:
        """Return the model for other columns. A new one is never predicted, so -1 is harmless."""
        return replace(self, dispersion=self.dispersion[model_columns])

    def correct_means(self, means: FloatArray, columns: IntArray | slice) -> FloatArray:
        """Return the means before dropout."""
        return means * interpolate_table(
            means, self._get_table_rows(columns), self.tables.mean_ratio
        )

    def correct_counts(
        self, means: FloatArray, counts: FloatArray, columns: IntArray | slice
    ) -> FloatArray:
        """Return ``counts`` with each zero replaced by the estimate of its true count."""
        ratios = interpolate_table(
            means, self._get_table_rows(columns), self.tables.count_given_zero
        )
        return np.where(counts > 0, counts, means * ratios)

    def compute_rate_posterior(
        self, means: FloatArray, counts: FloatArray, columns: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the shape of each rate's gamma posterior."""
        table_rows = self._get_table_rows(columns)
        true_means = self.correct_means(means, columns)
        size = (1 / DISPERSION_GRID[table_rows]).astype(np.float32)
        zero_rates = means * interpolate_table(means, table_rows, self.tables.rate_given_zero)
        zero_shapes = interpolate_table(means, table_rows, self.tables.shape_given_zero)
        return (
            np.where(counts > 0, (size + counts) * true_means / (size + true_means), zero_rates),
            np.where(counts > 0, size + counts, zero_shapes),
        )


@dataclass(frozen=True)
class ZeroImputer:
    """Imputes zeros from each gene's overall rate, so that the encoder does not learn dropout."""

    model: DropoutModel
    #: Each column's fraction of the observed counts.
    rate: FloatArray

    def impute(self, rows: CSRBlock, library_size: FloatArray) -> CSRBlock:
        """Return the winsorized counts ``rows`` with their zeros imputed."""
        means = np.outer(library_size.astype(np.float32), self.rate.astype(np.float32))
        counts = csr_to_dense(rows, len(self.rate))
        return dense_to_csr(self.model.correct_counts(means, counts, slice(None)))

    def reindex_genes(self, model_columns: IntArray) -> ZeroImputer:
        """Return the imputer for other columns, given each one's column here or -1."""
        rate = np.where(model_columns >= 0, self.rate[model_columns], 0)
        return ZeroImputer(self.model.reindex_genes(model_columns), rate / max(rate.sum(), 1e-300))


@dataclass(frozen=True)
class DropoutCorrection:
    """How the output corrects for dropout."""

    model: DropoutModel
    #: In deep data a positive count is kept. Otherwise all values are posterior mean rates.
    keeps_counts: bool
    #: The relative increase of the totals.
    relative_increase: float

    def reindex_genes(self, model_columns: IntArray) -> DropoutCorrection:
        """Return the correction for other columns, given each one's column here or -1."""
        return replace(self, model=self.model.reindex_genes(model_columns))
