"""A negative binomial score test of a constant rate, and false discovery rate control."""

from typing import NamedTuple

import numpy as np
from scipy import special

from scmend._utils.indexing import iter_slices
from scmend._utils.types import BoolArray, FloatArray, MapFunction

#: Keeps the float64 copies of per-cell arrays small.
_CELL_CHUNK_SIZE = 2**14


class Whitening(NamedTuple):
    """Covariates with weighted mean 0 and covariance I: ``(values - mean) @ transform``."""

    covariates: FloatArray
    mean: FloatArray
    transform: FloatArray


def whiten(values: FloatArray, weights: FloatArray, map_function: MapFunction = map) -> Whitening:
    """Whiten the rows of ``values``, dropping the directions without variance."""
    mean, covariance = compute_weighted_moments(values, weights, map_function)
    variances, eigenvectors = np.linalg.eigh(covariance)
    has_variance = variances > 1e-7 * (variances.max(initial=0) + mean @ mean)
    transform = eigenvectors[:, has_variance] / np.sqrt(variances[has_variance])
    covariates = np.empty((len(values), transform.shape[1]), values.dtype)

    def transform_chunk(cells: slice) -> None:
        covariates[cells] = (values[cells] - mean) @ transform

    list(map_function(transform_chunk, iter_slices(len(values), _CELL_CHUNK_SIZE)))
    return Whitening(covariates, mean, transform)


def compute_weighted_moments(
    values: FloatArray, weights: FloatArray, map_function: MapFunction = map
) -> tuple[FloatArray, FloatArray]:
    """Return the weighted mean and covariance of the rows of ``values``."""
    weights = weights / weights.sum()
    chunks = list(iter_slices(len(weights), _CELL_CHUNK_SIZE))
    mean = np.sum(list(map_function(lambda cells: weights[cells] @ values[cells], chunks)), 0)

    def sum_products(cells: slice) -> FloatArray:
        centered = values[cells] - mean
        return centered.T @ (centered * weights[cells, None])

    return mean, np.sum(list(map_function(sum_products, chunks)), 0)


class ScoreTest:
    """Tests genes with the statistic ``s' metric s``, where ``s`` is counts @ ``covariates``.

    The covariates (n_cells, k) must be whitened with the weights ``library_size``. The null
    distribution is the gamma with the statistic's mean and variance. Its fourth-cumulant term
    stops rare cells and bursts from being significant.
    """

    def __init__(
        self,
        covariates: FloatArray,
        library_size: FloatArray,
        metric: FloatArray,
        map_function: MapFunction = map,
    ) -> None:
        self.metric = metric
        # Poisson variance is proportional to library size, and overdispersion to its square.
        weights = np.stack([library_size, library_size**2])
        weights /= weights.sum(1, keepdims=True)
        mean, covariance = compute_weighted_moments(covariates, weights[1], map_function)
        self.excess_covariance = covariance + np.outer(mean, mean)

        def sum_kurtosis(cells: slice) -> FloatArray:
            leverage = np.einsum("ij,ij->i", covariates[cells] @ metric, covariates[cells])
            return weights[:, cells] @ leverage**2

        chunks = iter_slices(len(covariates), _CELL_CHUNK_SIZE)
        self.kurtosis = sum(map_function(sum_kurtosis, chunks), np.zeros(2))

    def compute_p_values(
        self, scores: FloatArray, total: FloatArray, excess_variance: FloatArray
    ) -> FloatArray:
        """Return a p-value for each row of ``scores`` (n_genes, k)."""
        metric = self.metric
        if not metric.any():
            return np.ones(len(scores))
        excess_metric = metric @ self.excess_covariance
        ratio = excess_variance / total
        mean = total * np.trace(metric) + excess_variance * np.trace(excess_metric)
        variance = (
            2 * total**2 * np.sum(metric * metric)
            + 4 * total * excess_variance * np.sum(metric * excess_metric)
            + 2 * excess_variance**2 * np.sum(excess_metric * excess_metric.T)
            + total * self.kurtosis[0]
            + excess_variance * (7 + 12 * ratio + 6 * ratio**2) * self.kurtosis[1]
        )
        statistic = np.maximum(np.einsum("ij,ij->i", scores @ metric, scores), 0)
        return special.gammaincc(mean**2 / variance, statistic * mean / variance)


def compute_fdr_threshold(p_values: FloatArray, fdr: float, n_tests: int) -> float:
    """Return the Benjamini-Hochberg threshold, or 0 if nothing is rejected.

    ``p_values`` are the smallest of ``n_tests``.
    """
    thresholds = fdr * np.arange(1, len(p_values) + 1) / n_tests
    return float(thresholds[np.sort(p_values) <= thresholds].max(initial=0))


def reject_by_fdr(p_values: FloatArray, max_p_value: float, fdr: float = 0.05) -> BoolArray:
    """Return the Benjamini-Hochberg rejections whose p-value is at most ``max_p_value``.

    If most genes vary, the false discovery rate alone rejects too many null genes.
    """
    return p_values <= min(compute_fdr_threshold(p_values, fdr, len(p_values)), max_p_value)


def compute_deviance(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """Return the Poisson deviance of each observed count; 0 where both counts are 0."""
    log_ratio = np.log(np.maximum(observed, 1e-12) / np.maximum(expected, 1e-12))
    return 2 * (observed * log_ratio - observed + expected)
