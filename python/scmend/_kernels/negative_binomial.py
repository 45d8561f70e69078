"""Negative binomial log-likelihoods of each gene, on a grid of dispersions.

With dispersion a, the variance is mu + a mu^2. Terms that do not depend on a are omitted.
"""

import math

import numpy as np

from scmend._kernels.csr import CSRBlock, get_entry_range
from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, clip, fma, load, splat, sqrt, store
from scmend._kernels.simd_math import log1p
from scmend._utils.types import FloatArray

#: One dispersion for each SIMD lane.
DISPERSION_GRID = np.geomspace(0.002, 64, SIMD_WIDTH)
#: Counts below this use a lookup table, and larger counts use Stirling's series.
_TABLE_SIZE = 32


def _build_likelihood_constants() -> FloatArray:
    """Stack a, 1 / a, Stirling's error at 1 / a, and sum(log1p(a k) for k < y) for each y."""
    shape = 1 / DISPERSION_GRID
    stirling = (shape - 0.5) * np.log(shape) - shape + math.log(2 * math.pi) / 2
    stirling_error = np.array([math.lgamma(value) for value in shape]) - stirling
    log_products = np.log1p(np.arange(_TABLE_SIZE)[:, None] * DISPERSION_GRID).cumsum(0)
    rows = [DISPERSION_GRID, shape, stirling_error, np.zeros(SIMD_WIDTH), log_products]
    return np.vstack(rows).astype(np.float32)


LIKELIHOOD_CONSTANTS = _build_likelihood_constants()


@jit_kernel
def add_nonzero_terms(
    means: FloatArray, block: CSRBlock, constants: FloatArray, out: FloatArray
) -> None:
    """Add the terms of the counts in ``block`` to ``out``, and set their ``means`` to zero.

    ``out`` has shape (n_genes, n_dispersions).
    """
    assert out.shape[1] == SIMD_WIDTH
    a = load(constants, 0, 0)
    shape = load(constants, 1, 0)
    stirling_error = load(constants, 2, 0)
    for i in range(len(means)):
        for p in get_entry_range(block, i):
            gene = np.uint32(block.indices[p])
            y = block.data[p]
            mu = means[i, gene]
            means[i, gene] = 0
            if y < _TABLE_SIZE:
                index = int(y)
                lower = load(constants, 3 + index, 0)
                log_product = fma(y - index, load(constants, 4 + index, 0) - lower, lower)
                term = log_product - (shape + y) * log1p(a * mu)
            else:
                # Stirling's series, arranged so that the large terms cancel before rounding.
                ratio = clip((y - mu) / (shape + mu), -0.999999, 1e30)
                term = fma(shape + y, log1p(ratio), mu - y) - 0.5 * log1p(a * y)
                term = term + (1 / 12) / (shape + y) - stirling_error
            store(out, gene, 0, load(out, gene, 0) + term)


@jit_kernel
def add_zero_terms(means: FloatArray, constants: FloatArray, out: FloatArray) -> None:
    """Add the terms of zero counts to ``out``, a stack of (dispersion, gene) square tiles.

    The term of a zero is mu - log(1 + a mu) / a. All rows of the padded ``means`` share one
    logarithm, at the geometric mean of a lower and an upper bound on the effective mu. That is
    exact to first order in a, at a quarter of the cost.
    """
    assert means.shape[1] % SIMD_WIDTH == 0
    for j in range(0, means.shape[1], SIMD_WIDTH):
        moment1 = moment2 = moment3 = splat(0.0)
        for i in range(len(means)):
            mu = clip(load(means, i, j), 1e-10, 1e10)
            square = mu * mu
            moment1 = moment1 + mu
            moment2 = moment2 + square
            moment3 = fma(square, mu, moment3)
        effective_mean = sqrt(moment3 / moment1)
        total = moment2 / effective_mean
        effective_count = total / effective_mean
        for k in range(SIMD_WIDTH):
            log_term = log1p(effective_mean * constants[0, k])
            term = total - effective_count * constants[1, k] * log_term
            store(out, j + k, 0, load(out, j + k, 0) + term)
