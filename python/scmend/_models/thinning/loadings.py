"""Ridge Poisson regression of many genes on the latent vectors.

The counts enter through one product, counts' @ latent. The sum of the expected counts over cells
is approximated on a few landmarks, so the cost does not grow with the number of cells.
"""

from typing import NamedTuple

import numpy as np

from scmend._kernels.simd import pad_columns
from scmend._models.thinning.kmeans import compute_label_means
from scmend._models.thinning.score_test import compute_weighted_moments
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray, MapFunction

_GENE_CHUNK_SIZE = 512
_N_ITERATIONS = 5


class LatentDistribution(NamedTuple):
    """The exposure-weighted distribution of the latent vectors.

    It is in the coordinates ``(latent - mean) @ transform``, in which the prior covariance of the
    loadings is the identity and the covariance of the cells is ``diag(variances)``.
    """

    mean: FloatArray
    transform: FloatArray
    variances: FloatArray
    #: A normal mixture: its means, their log weights, and the shared covariance.
    points: FloatArray
    log_weights: FloatArray
    within_covariance: FloatArray

    @classmethod
    def from_cells(
        cls,
        latent: FloatArray,
        exposure: FloatArray,
        landmark: IntArray,
        prior_covariance: FloatArray,
        map_function: MapFunction = map,
    ) -> LatentDistribution:
        """Summarize the cells, with a mixture component for each ``landmark`` label."""
        mean, covariance = compute_weighted_moments(latent, exposure, map_function)
        eigenvalues, eigenvectors = np.linalg.eigh(prior_covariance)
        prior_root = eigenvectors * np.sqrt(eigenvalues.clip(0))
        variances, rotation = np.linalg.eigh(prior_root.T @ covariance @ prior_root)
        transform = prior_root @ rotation
        points, weights = compute_label_means(latent, landmark, exposure / exposure.sum())
        points = (points[weights > 0] - mean) @ transform
        weights = weights[weights > 0]
        within_covariance = np.diag(variances) - points.T @ (points * weights[:, None])
        arrays = variances.clip(0), points, np.log(weights), within_covariance
        return cls(mean, transform, *(array.astype(np.float32) for array in arrays))


class LoadingFit(NamedTuple):
    """Estimates of shape (n_genes, k), in the coordinates of a ``LatentDistribution``."""

    coefficients: FloatArray
    #: The approximate derivative of each coefficient with respect to its score.
    influence: FloatArray


class Regression(NamedTuple):
    """The loadings of the expressed genes at the indices ``genes``, relative to ``prior_mean``."""

    genes: IntArray
    fit: LoadingFit
    distribution: LatentDistribution
    prior_mean: FloatArray

    def compute_loadings(self, genes: IntArray) -> FloatArray:
        """Return the padded loadings (k, n_genes) of an ascending superset of the fitted genes."""
        loadings = np.repeat(self.prior_mean[None], len(genes), 0)
        deviations = self.fit.coefficients @ self.distribution.transform.T
        loadings[np.searchsorted(genes, self.genes)] += deviations
        return pad_columns(loadings.T)


def fit_loadings(
    latent_sums: FloatArray,
    total: FloatArray,
    weights: FloatArray,
    distribution: LatentDistribution,
    context: ExecutionContext,
) -> LoadingFit:
    """Return the posterior mode of each gene's loadings.

    ``latent_sums`` (n_genes, k) is counts' @ latent, and ``weights`` the quasi-likelihood weights.
    """
    scores = (latent_sums / total[:, None] - distribution.mean) @ distribution.transform
    scores = scores.astype(np.float32)
    effective_total = (total * weights).astype(np.float32)[:, None]

    def fit_chunk(genes: slice) -> FloatArray:
        ridge = 1 / effective_total[genes]
        coefficients = _maximize_posterior(scores[genes], ridge, distribution)
        influence = 1 / (distribution.variances + ridge) / total[genes, None]
        return np.stack([coefficients, influence], dtype=np.float32)

    chunks = context.map_tasks(fit_chunk, list(iter_slices(len(total), _GENE_CHUNK_SIZE)))
    return LoadingFit(*np.concatenate([np.stack([scores[:0]] * 2), *chunks], 1))


def _maximize_posterior(
    scores: FloatArray, ridge: FloatArray, distribution: LatentDistribution
) -> FloatArray:
    """Run preconditioned gradient ascent on the log posterior per molecule of each gene."""

    def evaluate(coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the objective and its gradient."""
        logits = coefficients @ distribution.points.T
        logits += distribution.log_weights
        max_logit = logits.max(1, keepdims=True)
        logits -= max_logit
        weights = np.exp(logits.clip(-40, None, out=logits), out=logits)
        normalizer = weights.sum(1, keepdims=True)
        penalty_gradient = coefficients @ distribution.within_covariance + ridge * coefficients
        objective = np.sum(coefficients * (scores - penalty_gradient / 2), 1, keepdims=True)
        objective -= max_logit + np.log(normalizer)
        return objective, scores - weights @ distribution.points / normalizer - penalty_gradient

    coefficients = np.zeros_like(scores)
    step_size = np.ones_like(ridge)
    objective = np.zeros_like(ridge)
    gradient = scores
    for _ in range(_N_ITERATIONS):
        direction = gradient / (distribution.variances + ridge)
        candidate = coefficients + step_size * direction
        candidate_objective, candidate_gradient = evaluate(candidate)
        is_better = candidate_objective > objective
        # The secant along this direction estimates the best size of the next step.
        slope = np.sum(direction * gradient, 1, keepdims=True)
        curvature = slope - np.sum(direction * candidate_gradient, 1, keepdims=True)
        secant = np.clip(slope / np.maximum(curvature, 1e-20), 0.1, 3)
        step_size = step_size * np.where(is_better, secant, np.minimum(secant, 0.3))
        coefficients = np.where(is_better, candidate, coefficients)
        objective = np.where(is_better, candidate_objective, objective)
        gradient = np.where(is_better, candidate_gradient, gradient)
    return coefficients
