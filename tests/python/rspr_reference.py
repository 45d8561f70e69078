"""A NumPy and SciPy reference implementation of RSPR-NR, with the same subsets as scmend."""

from functools import cache

import numpy as np
from scipy import integrate, optimize, special, stats


@cache
def compute_marchenko_pastur_median(ratio):
    low = (1 - np.sqrt(ratio)) ** 2
    high = (1 + np.sqrt(ratio)) ** 2

    def compute_density(x):
        return np.sqrt((high - x) * (x - low)) / (2 * np.pi * ratio * x)

    return optimize.brentq(
        lambda x: integrate.quad(compute_density, low, x)[0] - 0.5, low + 1e-9, high
    )


def estimate_noise_variance(singular_values, dof):
    n = len(singular_values)
    rank = 0
    while True:
        median = compute_marchenko_pastur_median((n - rank) / (dof - rank))
        variance = np.median(singular_values[rank:] ** 2) / ((dof - rank) * median)
        signal_rank = min(np.sum(singular_values > np.sqrt(variance) * (dof**0.5 + n**0.5)), n // 2)
        if signal_rank <= rank:
            return variance
        rank = signal_rank


def denoise_subset(rows, fdr):
    mean = rows.mean(0)
    n = rows.shape[1]
    u, singular_values, vt = np.linalg.svd(rows - mean, full_matrices=False)
    coordinates = u * singular_values
    rank = np.arange(1, n + 1)
    squares = coordinates**2 / estimate_noise_variance(singular_values, len(rows) - 1)
    order = np.argsort(-squares, axis=1)
    tail = special.erfc(np.sqrt(np.take_along_axis(squares, order, 1) / 2))
    p_values = special.betainc(rank, n - rank + 1, tail)
    significant = stats.false_discovery_control(p_values, axis=None).reshape(rows.shape) <= fdr
    is_retained = np.empty(rows.shape, bool)
    np.put_along_axis(is_retained, order, np.logical_and.accumulate(significant, axis=1), 1)
    return (coordinates * is_retained) @ vt + mean


def rspr(samples, subset_size=200, n_repeats=20, fdr=0.05, seed=0):
    genes = samples.T
    rng = np.random.default_rng(seed)
    bounds = np.linspace(0, len(genes), max(1, len(genes) // subset_size) + 1).astype(int)
    total = np.zeros(genes.shape)
    for _ in range(n_repeats):
        for subset in np.split(rng.permutation(len(genes)), bounds[1:-1]):
            total[subset] += denoise_subset(genes[subset], fdr)
    return total.T / n_repeats
