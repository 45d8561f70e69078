"""Negative binomial regression of all genes on one design, with absorbed block effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

_MAX_ITERATIONS = 30
#: The largest change of a fitted count at convergence, in standard deviations.
_TOLERANCE = 0.05
_MAX_LOG_STEP = 2.0
#: Keeps a coefficient finite if a gene has no counts in one arm.
_RIDGE = 1e-3
_MIN_MEAN = 1e-8
_CHUNK_ENTRIES = 2**15


class GLMFit(NamedTuple):
    """The fitted counts (n_units, n_genes) and the coefficients (n_columns, n_genes)."""

    means: FloatArray
    coefficients: FloatArray


class Influence(NamedTuple):
    """Diagnostics of a weighted regression, each of shape (n_units, n_genes)."""

    leverages: FloatArray
    #: The first coefficient is the sum over units of ``contrasts * weights * responses``.
    contrasts: FloatArray


def compute_deviances(counts: FloatArray, means: FloatArray, dispersions: FloatArray) -> FloatArray:
    """Compute each gene's deviance from arrays of shape (n_units, n_genes)."""
    log_ratios = np.log1p(dispersions * (counts - means) / (1 + dispersions * means))
    terms = special.xlogy(counts, counts / means) - (counts + 1 / dispersions) * log_ratios
    return np.maximum(2 * terms.sum(0), 0)


class BlockedRegression:
    """A design with one intercept for each block, and the columns of ``matrix``.

    Weighted centering within blocks eliminates the intercepts, so time is linear in their number.
    Arrays of data have shape (n_units, n_genes).
    """

    def __init__(self, blocks: IntArray, matrix: FloatArray) -> None:
        self._blocks = blocks
        self._matrix = matrix
        n_units, n_columns = matrix.shape
        self._indicator = sparse.csr_array((np.ones(n_units), (blocks, np.arange(n_units))))
        self._chunk_size = _CHUNK_ENTRIES // (n_units * max(n_columns, 1))

    def fit(self, counts: FloatArray, sizes: FloatArray, dispersions: FloatArray) -> GLMFit:
        """Fit ``log(mean / sizes)`` by Newton's method."""
        return GLMFit(*self._map_chunks(self._fit_chunk, counts, sizes, dispersions))

    def compute_influence(self, weights: FloatArray) -> Influence:
        """Compute the diagnostics of the regression with ``weights``."""
        return Influence(*self._map_chunks(self._compute_chunk_influence, weights))

    def _map_chunks(
        self, function: Callable[..., tuple[FloatArray, FloatArray]], *arrays: FloatArray
    ) -> list[FloatArray]:
        arrays = np.broadcast_arrays(*arrays)
        results = [
            function(*(array[:, genes] for array in arrays))
            for genes in iter_slices(arrays[0].shape[1], self._chunk_size)
        ]
        return [np.hstack(chunks) for chunks in zip(*results, strict=True)]

    def _sum_blocks(self, values: FloatArray) -> FloatArray:
        return (self._indicator @ values)[self._blocks]

    def _center_design(self, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the blocks' weights, the centered columns, and the coefficients' covariance."""
        block_weights = self._sum_blocks(weights)
        centered = np.empty((self._matrix.shape[1], *weights.shape))
        for out, column in zip(centered, self._matrix.T[:, :, None], strict=True):
            out[:] = column - self._sum_blocks(weights * column) / block_weights
        information = np.einsum("iug,jug->gij", centered * weights, centered)
        information += _RIDGE * np.eye(len(centered))
        # A batched inverse has a large overhead for each 1 x 1 matrix.
        covariance = 1 / information if len(centered) <= 1 else np.linalg.inv(information)
        return block_weights, centered, covariance

    def _fit_chunk(self, counts: FloatArray, sizes: FloatArray, dispersions: FloatArray) -> GLMFit:
        means = np.maximum(self._sum_blocks(counts) / self._sum_blocks(sizes) * sizes, _MIN_MEAN)
        coefficients = np.zeros((self._matrix.shape[1], counts.shape[1]))
        active = np.arange(counts.shape[1])
        for _ in range(_MAX_ITERATIONS):
            current, observed, dispersion = (
                array.take(active, 1) for array in (means, counts, dispersions)
            )
            inflation = 1 + dispersion * current
            gradients = (observed - current) / inflation
            weights = current * (1 + dispersion * observed) / inflation**2
            block_weights, centered, covariance = self._center_design(weights)
            scores = (centered * gradients).sum(1) - _RIDGE * coefficients[:, active]
            steps = np.einsum("gij,jg->ig", covariance, scores)
            log_steps = self._sum_blocks(gradients) / block_weights
            log_steps += (centered * steps[:, None]).sum(0)
            damping = 1 / np.maximum(np.abs(log_steps).max(0) / _MAX_LOG_STEP, 1)
            coefficients[:, active] += damping * steps
            means[:, active] = np.maximum(current * np.exp(damping * log_steps), _MIN_MEAN)
            active = active[(weights * log_steps**2).max(0) > _TOLERANCE**2]
            if not len(active):
                break
        return GLMFit(means, coefficients)

    def _compute_chunk_influence(self, weights: FloatArray) -> Influence:
        block_weights, centered, covariance = self._center_design(weights)
        contrasts = np.einsum("gij,jug->iug", covariance, centered)
        return Influence(
            weights * (1 / block_weights + (contrasts * centered).sum(0)), contrasts[0]
        )
