"""A multivariate normal model of a table's features, fitted by stochastic EM."""

from typing import NamedTuple, Self

import numpy as np

from scmend._kernels.gaussian import solve_conditional_gaussian
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import BoolArray, FloatArray

#: The limit on the cubic mean of the number of unknown features in a row.
_MAX_UNKNOWN_FEATURES = 125
#: The approximate fraction of a row that is masked in training.
_MASKED_FRACTION = 0.2
_ROW_CHUNK_SIZE = 2048
_MIN_SHRINKAGE = 1e-4
_MIN_VARIANCE = 1e-4


class GaussianModel(NamedTuple):
    """A mean (n_features,) and a precision matrix; ``None`` is the identity."""

    mean: FloatArray
    precision: FloatArray | None = None

    @classmethod
    def from_moments(cls, mean: FloatArray, covariance: FloatArray) -> Self:
        """Create a float32 model from a mean and a covariance matrix."""
        return cls(mean.astype(np.float32), np.linalg.inv(covariance).astype(np.float32))

    def compute_conditional_moments(
        self, features: FloatArray, is_unknown: BoolArray, noise: FloatArray | float = 0.0
    ) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances (n_rows, n_features) given each row's known features.

        If the rows of ``noise`` have the covariance ``precision``, the means become random draws.
        """
        centered = np.where(is_unknown, np.float32(0), features - self.mean)
        if self.precision is None:
            return centered + self.mean, np.ones_like(centered)
        # The kernel writes the solution into the unknown entries of `centered`.
        variances = solve_conditional_gaussian(
            centered, is_unknown, self.precision, noise - centered @ self.precision
        )
        return centered + self.mean, np.maximum(variances, _MIN_VARIANCE)

    def fit_stochastic_em(
        self,
        features: FloatArray,
        is_unknown: BoolArray,
        n_iterations: int,
        rng: np.random.Generator,
        context: ExecutionContext,
        row_weights: FloatArray | None = None,
    ) -> GaussianModel:
        """Iterate from this model, and return the average over the last half of the iterations."""
        from sklearn.covariance import ledoit_wolf_shrinkage

        model = self
        means = []
        covariances = []
        for _ in context.track_progress(range(n_iterations), n_iterations):
            completed = model._sample_unknown(features, is_unknown, rng, context)
            n_rows, n_features = completed.shape
            covariance = np.atleast_2d(np.cov(completed.T, aweights=row_weights, ddof=0))
            # More shrinkage than the shape requires would bias the analyses of drawn tables.
            max_shrinkage = n_features / (n_rows + n_features)
            shrinkage = max(min(ledoit_wolf_shrinkage(completed), max_shrinkage), _MIN_SHRINKAGE)
            means.append(np.average(completed, 0, row_weights))
            covariances.append((1 - shrinkage) * covariance + shrinkage * np.eye(n_features))
            model = self.from_moments(means[-1], covariances[-1])
        burn_in = n_iterations // 2
        return self.from_moments(np.mean(means[burn_in:], 0), np.mean(covariances[burn_in:], 0))

    def _sample_unknown(
        self,
        features: FloatArray,
        is_unknown: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> FloatArray:
        """Return ``features`` with the unknown entries drawn from their conditional normal."""
        noise = rng.standard_normal(features.shape, np.float32)
        if self.precision is None:
            return np.where(is_unknown, noise, features)
        cholesky = np.linalg.cholesky(self.precision.astype(np.float64)).T.astype(np.float32)

        def sample_block(rows: slice) -> FloatArray:
            draws, _ = self.compute_conditional_moments(
                features[rows], is_unknown[rows], noise[rows] @ cholesky
            )
            return draws

        blocks = list(iter_slices(len(features), _ROW_CHUNK_SIZE))
        return np.concatenate(list(context.pool.map(sample_block, blocks)))


def is_conditioning_tractable(is_unknown: BoolArray) -> bool:
    """Return whether conditioning, which is cubic in a row's unknown features, is fast enough."""
    n_unknown = is_unknown.sum(1) + _MASKED_FRACTION * is_unknown.shape[1]
    return bool(np.mean(n_unknown**3) <= _MAX_UNKNOWN_FEATURES**3)
