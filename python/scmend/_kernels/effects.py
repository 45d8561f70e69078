"""Empirical Bayes under mixture priors: their weights, and the reliability of Poisson counts."""

import numpy as np

from scmend._kernels.arrays import zeros
from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import (
    SIMD_WIDTH,
    clip,
    fma,
    lane_sum,
    load,
    splat,
    sqrt,
    store,
    where_positive,
)
from scmend._kernels.simd_math import exp, log1p
from scmend._utils.types import FloatArray

_N_EM_ITERATIONS = 25
#: Added to each weight, so that no component is ruled out.
_MIN_WEIGHT = 1e-4


@jit_kernel
def estimate_mixture_weights(likelihood: FloatArray, n_observations: int) -> FloatArray:
    """Return the component weights that maximize the likelihood, by EM.

    ``likelihood`` has a row for each component, and its columns are padded with zeros.
    """
    weights = zeros(len(likelihood), np.float32)
    for k in range(len(weights)):
        weights[k] = 1
    for _ in range(_N_EM_ITERATIONS):
        ratios = zeros((len(weights), SIMD_WIDTH), np.float32)
        for j in range(0, likelihood.shape[1], SIMD_WIDTH):
            evidence = splat(0.0)
            for k in range(len(weights)):
                evidence = fma(weights[k], load(likelihood, k, j), evidence)
            inverse = where_positive(evidence, 1.0 / evidence, 0.0)
            for k in range(len(weights)):
                store(ratios, k, 0, fma(inverse, load(likelihood, k, j), load(ratios, k, 0)))
        for k in range(len(weights)):
            mean_ratio = lane_sum(load(ratios, k, 0)) / max(n_observations, 1)
            weights[k] = weights[k] * mean_ratio + _MIN_WEIGHT
    return weights


@jit_kernel
def evaluate_effect_mixture(
    data: FloatArray, variances: FloatArray, prior: FloatArray, out: FloatArray
) -> None:
    """Write each component's likelihood to a row of ``out``, and the posterior mean reliability.

    The padded rows of ``data`` are the counts, their positive expectations, and what they add to
    the ascending ``variances``. ``prior`` has the components' weights.
    """
    n_components = len(variances)
    for j in range(0, data.shape[1], SIMD_WIDTH):
        count = load(data, 0, j)
        mean = load(data, 1, j)
        extra_variance = load(data, 2, j)
        log_ratio = log1p(clip((count - mean) / mean, -0.9999999, 1e30))
        half_deviance = fma(count, log_ratio, mean - count)
        # The signed root of the deviance is nearly normal, with the precision below.
        information = 0.5 * (count + mean)
        min_precision = 1.0 / fma(extra_variance + variances[n_components - 1], information, 1.0)
        # A large excess is more informative than its expected count implies; a single count is not.
        noise = 1.0 / clip(count - 1.0, mean, 1e30)
        evidence = weighted_sum = splat(0.0)
        for k in range(n_components):
            variance = extra_variance + variances[k]
            precision = 1.0 / fma(variance, information, 1.0)
            exponent = clip(half_deviance * (min_precision - precision), -40.0, 0.0)
            likelihood = exp(exponent) * sqrt(precision)
            store(out, k, j, likelihood)
            evidence = fma(prior[k], likelihood, evidence)
            weighted_sum = fma(prior[k] * likelihood, variance / (variance + noise), weighted_sum)
        store(out, n_components, j, weighted_sum / evidence)
