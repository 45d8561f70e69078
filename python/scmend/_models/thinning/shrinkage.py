"""Empirical Bayes estimates of dispersions and of multiplicative effects."""

from typing import Any

import numpy as np

from scmend._kernels.effects import estimate_mixture_weights, evaluate_effect_mixture
from scmend._kernels.negative_binomial import DISPERSION_GRID
from scmend._kernels.simd import pad_columns
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._utils.indexing import get_evenly_spaced_indices, iter_slices
from scmend._utils.types import FloatArray, MapFunction

_EFFECT_CHUNK_SIZE = 2**15
#: The number of effects that estimate their prior.
_PRIOR_SAMPLE_SIZE = 2**12


def shrink_dispersions(log_likelihood: FloatArray, total: FloatArray) -> FloatArray:
    """Return the posterior mean of each gene's dispersion.

    ``log_likelihood`` has a column for each value of ``DISPERSION_GRID``. Genes with a similar
    ``total`` share a nonparametric prior.
    """
    log_ratios = log_likelihood - log_likelihood.max(1, keepdims=True)
    likelihood = np.exp(log_ratios.clip(-40), dtype=np.float32)
    dispersion = np.empty(len(total), np.float32)
    bin_size = max(-(-len(total) // HP.n_dispersion_bins), 200)
    order = np.argsort(total, kind="stable")
    for genes in np.array_split(order, max(len(total) // bin_size, 1)):
        prior = estimate_mixture_weights(pad_columns(likelihood[genes].T), len(genes))
        posterior = likelihood[genes] * prior
        dispersion[genes] = posterior @ DISPERSION_GRID / posterior.sum(1)
    return dispersion


def estimate_reliability(
    observed: FloatArray,
    expected: FloatArray,
    extra_variance: FloatArray | float = 0.0,
    *,
    map_function: MapFunction = map,
) -> FloatArray:
    """Return the weight of each Poisson count in its posterior mean; the rest is on ``expected``.

    The prior on the log ratio of the mean to ``expected`` is a mixture with the variances
    ``effect_variances + extra_variance``. Its weights are estimated, so it ignores chance
    differences and follows clear ones almost entirely.
    """
    arrays = np.broadcast_arrays(observed, np.maximum(expected, 1e-6), extra_variance)
    data = np.stack(arrays, dtype=np.float32).reshape(3, -1)
    variances = np.array(HP.effect_variances, np.float32)

    def evaluate(indices: Any, prior: FloatArray) -> FloatArray:
        selected = data[:, indices]
        padded = pad_columns(selected)
        out = np.empty((len(prior) + 1, padded.shape[1]), np.float32)
        evaluate_effect_mixture(padded, variances, prior, out)
        return out[:, : selected.shape[1]]

    sample = get_evenly_spaced_indices(data.shape[1], _PRIOR_SAMPLE_SIZE)
    likelihood = evaluate(sample, np.ones_like(variances))[:-1]
    prior = estimate_mixture_weights(pad_columns(likelihood), len(sample))
    slices = iter_slices(data.shape[1], _EFFECT_CHUNK_SIZE)
    chunks = map_function(lambda indices: evaluate(indices, prior)[-1], slices)
    # The bound keeps the posterior mean of a zero count positive.
    return np.concatenate([data[0, :0], *chunks]).clip(0, 0.9999).reshape(observed.shape)


def shrink_counts(
    observed: FloatArray, expected: FloatArray, reliability: FloatArray
) -> FloatArray:
    """Return the posterior means of counts whose columns have an unknown common factor.

    The factor is estimated from the unreliable counts, so that exceptional rows do not bias it.
    The column sums are those of ``observed``.
    """
    prior_part = (1 - reliability) * np.maximum(expected, 1e-20)
    level = np.sum((1 - reliability) * observed, 0) / prior_part.sum(0)
    return reliability * observed + level * prior_part
