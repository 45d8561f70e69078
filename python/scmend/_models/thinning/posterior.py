"""The gamma prior and posterior of each entry's rate."""

import numpy as np

from scmend._kernels.csr import CSRBlock, cap_values, csr_to_dense
from scmend._models.gamma import Gamma
from scmend._models.posterior import RateDistributions
from scmend._models.thinning.parameters import CellParameters, Parameters
from scmend._models.thinning.prediction import Predictor
from scmend._utils.types import FloatArray, IntArray


class PosteriorPredictor:
    """Computes the distributions of the distinct ``columns``, for any cells.

    Without dropout, the means are the smooth and the posterior estimate.
    """

    def __init__(self, parameters: Parameters, columns: IntArray) -> None:
        self._columns = columns
        self._count_cap = parameters.count_cap[columns]
        self._correction = correction = parameters.dropout_correction
        dispersion = (parameters if correction is None else correction.model).dispersion[columns]
        # A column without training counts has no dispersion, and a prior mean of 0.
        self._prior_shape = 1 / np.where(dispersion > 0, dispersion, 1).astype(np.float64)
        self._smooth = Predictor(parameters, columns, "smooth", 0)
        self._posterior = Predictor(parameters, columns, "posterior", 0)

    def __call__(self, rows: CSRBlock, cells: tuple[CellParameters, IntArray]) -> RateDistributions:
        """Return the distributions, given the columns' counts and the cells with their indices."""
        counts = csr_to_dense(rows, len(self._columns))
        capped = np.minimum(counts, self._count_cap)
        capped_rows = cap_values(rows, self._count_cap)

        def predict(predictor: Predictor) -> FloatArray:
            out = np.empty(counts.shape, np.float32)
            predictor(capped_rows, cells, np.ones(len(out)), out)
            return out

        expected = predict(self._smooth)
        if self._correction is None:
            prior_mean = expected
            mean = predict(self._posterior)
            shape: FloatArray = self._prior_shape + capped
            observed = counts
        else:
            model = self._correction.model
            prior_mean = model.correct_means(expected, self._columns)
            mean, shape = model.compute_rate_posterior(expected, capped, self._columns)
            observed = counts * (prior_mean / np.maximum(expected, 1e-30))
        # The model ignores the part of a count above the cap, which has only Poisson noise.
        excess = (counts - capped).astype(np.float64)
        prior = Gamma(prior_mean.astype(np.float64), self._prior_shape)
        return RateDistributions(prior, Gamma(mean + excess, shape + excess), observed)
