"""Gene-gene correlations of expression: the counts' covariance, shrunk toward the model's."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from scmend._matrix import Scale, find_cell_indices
from scmend._models import RateDistributions, Result, map_distributions
from scmend._utils.context import open_context
from scmend._utils.errors import Message, Parameter
from scmend._utils.indexing import get_evenly_spaced_indices, iter_slices
from scmend._utils.memory import check_memory
from scmend._utils.parallel import limit_blas_threads
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: The prior on the error of the model's correlation: a mixture of zero-mean normals. It is fixed,
#: so that a pair's estimate does not depend on the other selected genes.
_ERROR_SDS = np.array([0.01, 0.1, 0.5])
_ERROR_WEIGHTS = np.array([0.95, 0.045, 0.005])
#: The cells that estimate the means by which the sums are centered.
_CENTERING_SAMPLE_SIZE = 500
_SQUARE_WEIGHTS = np.array([1, -2, 1])
_SHRINKAGE_CHUNK_SIZE = 2**18
#: The computation holds up to four float64 matrices.
_BYTES_PER_PAIR = 32


def check_correlation_size(n_genes: int) -> None:
    """Raise an error unless ``n_genes`` is positive and their correlations fit in memory."""
    if n_genes == 0:
        raise ValueError(Message(t"{Parameter('genes')} must select at least one gene; got none."))
    advice = Message(t"Select fewer {Parameter('genes')}.")
    check_memory((n_genes, n_genes), _BYTES_PER_PAIR * n_genes**2, advice, ("genes", "genes"))


def compute_expression_correlation(
    result: Result, gene_indices: IntArray, *, log: bool, n_jobs: int | None
) -> FloatArray:
    """Return Pearson's r (n_genes, n_genes) of normalized expression; NaN for a constant gene."""
    cells = find_cell_indices(result.library_size)
    genes, inverse_indices = np.unique(gene_indices, return_inverse=True)
    target_sum = result.median_library_size
    scale = replace(Scale.log1p(result.library_size, target_sum), log_base=None)
    matrix = result.to_imputed_matrix(scale=scale)
    compute_terms = partial(_compute_terms, target_sum=target_sum, log=log)
    with open_context("correlating genes", n_jobs=n_jobs) as context, limit_blas_threads():
        sample = cells[get_evenly_spaced_indices(len(cells), _CENTERING_SAMPLE_SIZE)]
        blocks = map_distributions(compute_terms, matrix, sample, genes, context)
        sums = _CovarianceSums(np.vstack([terms[0] for terms in blocks]).mean(0))
        for terms in map_distributions(compute_terms, matrix, cells, genes, context):
            sums.add_block(*terms)
    correlation = sums.compute_correlation(result.model.is_gene[genes])
    return correlation[np.ix_(inverse_indices, inverse_indices)]


def _compute_terms(
    rates: RateDistributions, multipliers: FloatArray, *, target_sum: float, log: bool
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the arguments of ``_CovarianceSums.add_block``."""
    prior = rates.prior.multiply(multipliers)
    posterior = rates.posterior.multiply(multipliers)
    mean, variance = posterior.compute_moments(log=log)
    slope = prior.compute_log1p_slope() if log else 1
    residual = slope * (rates.observed * multipliers - posterior.mean)
    return mean, variance.sum(0), residual, slope * prior.mean * np.sqrt(multipliers / target_sum)


class _CovarianceSums:
    """Sums over cells for the covariance of the posterior means, and for its correction.

    A posterior mean plus its residual is a linearized observation. Sampling noise is independent
    between genes, so the covariance of those observations needs no model.
    """

    def __init__(self, center: FloatArray) -> None:
        n_genes = len(center)
        self._center = center
        self._n_cells = 0
        self._mean, self._variance, self._residual = np.zeros((3, n_genes))
        self._products = np.zeros((3, n_genes))
        self._model, self._correction, self._noise = np.zeros((3, n_genes, n_genes))

    def add_block(
        self, mean: FloatArray, variance_sum: FloatArray, residual: FloatArray, shared: FloatArray
    ) -> None:
        """Add cells, given their posterior means and residuals of shape (n_cells, n_genes).

        Dividing by the library size adds ``-shared.T @ shared`` to the residuals' cross products.
        """
        mean = mean - self._center
        self._n_cells += len(mean)
        self._mean += mean.sum(0)
        self._variance += variance_sum
        self._residual += residual.sum(0)
        self._model += mean.T @ mean
        # It holds half of the correction, which is its sum with its transpose.
        self._correction += residual.T @ (mean + residual / 2)
        self._correction += shared.T @ (shared / 2)
        # The sums of (observed_j * observed_k - mean_j * mean_k) ** 2, expanded.
        observed = mean + residual
        products = observed**2, observed * mean, mean**2
        for index, product in enumerate(products):
            self._noise += _SQUARE_WEIGHTS[index] * (product.T @ product)
            self._products[index] += product.sum(0)

    def compute_correlation(self, is_gene: BoolArray) -> FloatArray:
        """Return the correlations, which overwrite the sums."""
        n_cells = self._n_cells
        model_sum = self._mean
        total_sum = self._mean + self._residual
        scatter = self._model.diagonal() - model_sum**2 / n_cells + self._variance
        # A variance below its standard error may be 0, which would make the correlation arbitrary.
        standard_error = np.sqrt((_SQUARE_WEIGHTS @ self._products**2 / n_cells).clip(0))
        scatter = np.maximum(scatter, standard_error)
        norms = np.sqrt(np.where(is_gene & (scatter > 0), scatter, np.nan))
        for rows in iter_slices(len(norms), max(_SHRINKAGE_CHUNK_SIZE // len(norms), 1)):
            unit = np.outer(norms[rows], norms)
            model_offset = np.outer(model_sum[rows], model_sum) / n_cells
            correction = self._correction[rows] + self._correction[:, rows].T
            correction += model_offset - np.outer(total_sum[rows], total_sum) / n_cells
            # Sparse genes may share no cell, which makes the empirical variance far too small.
            independent = self._products.T[rows] * _SQUARE_WEIGHTS @ self._products / n_cells
            noise = np.maximum(self._noise[rows], independent).clip(0)
            error = _shrink_errors(correction / unit, noise / unit**2)
            self._model[rows] = ((self._model[rows] - model_offset) / unit + error).clip(-1, 1)
        np.fill_diagonal(self._model, norms / norms)
        return self._model


def _shrink_errors(estimate: FloatArray, noise_variance: FloatArray) -> FloatArray:
    """Return the posterior means of the model's errors, given their noisy ``estimate``."""
    prior_variance = _ERROR_SDS[:, None, None] ** 2
    variance = prior_variance + noise_variance
    log_weights = np.log(_ERROR_WEIGHTS)[:, None, None]
    weights = special.softmax(log_weights - (estimate**2 / variance + np.log(variance)) / 2, axis=0)
    return estimate * (weights * prior_variance / variance).sum(0)
