"""Row-specific, sorted principal component-guided noise reduction (RSPR-NR)."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from scmend._kernels.rspr import RankTest, keep_ranked_coordinates
from scmend._utils.context import open_context
from scmend._utils.errors import Function, MatrixIndex, Message, Shape
from scmend._utils.indexing import iter_slices
from scmend._utils.logging import logger
from scmend._utils.types import FloatArray, IntArray, SeedLike
from scmend._utils.validation import check_number, create_rng

DEFAULT_N_REPEATS = 20
DEFAULT_FDR = 0.05
_MIN_SAMPLE_COUNT = 3
#: The cost is quadratic in the number of samples.
_MAX_SAMPLE_COUNT = 2000
_MIN_DEFAULT_SUBSET_SIZE = 200
_DEFAULT_GENES_PER_SAMPLE = 5
_VALUE_CHUNK_SIZE = 2**16
_QUADRATURE_POINT_COUNT = 1001
_AXES = ("samples", "genes")


class RSPRResult(NamedTuple):
    """The denoised matrix and its noise level."""

    #: Float64 values of shape (n_samples, n_genes).
    values: FloatArray
    #: The median over all gene subsets of the noise's standard deviation.
    sigma: float


def reduce_noise(
    matrix: Any,
    *,
    subset_size: int | None = None,
    n_repeats: int = DEFAULT_N_REPEATS,
    fdr: float = DEFAULT_FDR,
    sigma: float | None = None,
    n_jobs: int | None = None,
    rng: SeedLike = None,
) -> RSPRResult:
    """Denoise a samples x genes ``matrix``; :func:`scmend.pp.rspr` documents the options."""
    values = _to_gene_major_array(matrix)
    n_genes, n_samples = values.shape
    if subset_size is None:
        subset_size = max(_MIN_DEFAULT_SUBSET_SIZE, _DEFAULT_GENES_PER_SAMPLE * n_samples)
    check_number("subset_size", subset_size, n_samples + 2, integer=True)
    check_number("n_repeats", n_repeats, 1, 10_000, integer=True)
    check_number("fdr", fdr, 1e-12, 0.99)
    if sigma is not None:
        check_number("sigma", sigma, 1e-300)
    rng = create_rng(rng)
    # Dividing by a power of two is exact, and keeps the squares from overflowing.
    scale = 2.0 ** np.frexp(np.abs(values).max())[1] / 2
    values /= scale
    # The kernel estimates the noise level if this is 0.
    scaled_sigma = 0.0 if sigma is None else sigma / scale

    n_subsets = max(1, n_genes // int(subset_size))
    bounds = np.linspace(0, n_genes, n_subsets + 1).astype(np.int64)
    subsets = [slice(start, stop) for start, stop in pairwise(bounds)]
    medians_by_size = {
        size: _compute_median_eigenvalues(size, n_samples) for size in np.unique(np.diff(bounds))
    }
    max_subset_entries = max(medians_by_size) * n_samples
    test = _create_rank_test(n_samples, fdr, max_subset_entries)
    chunks = list(iter_slices(n_subsets, _VALUE_CHUNK_SIZE // max_subset_entries))
    permutations = (rng.permutation(n_genes) for _ in range(int(n_repeats)))
    tasks = (
        [permutation[subset] for subset in subsets[chunk]]
        for permutation in permutations
        for chunk in chunks
    )

    def denoise_subset(gene_indices: IntArray) -> tuple[IntArray, FloatArray, float]:
        medians = medians_by_size[len(gene_indices)]
        result = keep_ranked_coordinates(values[gene_indices], medians, scaled_sigma, test)
        return gene_indices, *result

    total = np.zeros_like(values)
    subset_sigmas = []
    with open_context("reducing noise", n_jobs=n_jobs) as context:
        task_results = context.pool.map(lambda task: list(map(denoise_subset, task)), tasks)
        for results in context.track_progress(task_results, int(n_repeats) * len(chunks)):
            for gene_indices, denoised, subset_sigma in results:
                total[gene_indices] += denoised
                subset_sigmas.append(subset_sigma * scale)
    median_sigma = float(np.median(subset_sigmas))
    logger.info(
        Message(
            t"read {Shape((n_samples, n_genes), _AXES)}, and reduced noise with a standard "
            t"deviation of {median_sigma:.3g}."
        )
    )
    return RSPRResult(np.ascontiguousarray(total.T / n_repeats * scale), median_sigma)


def _to_gene_major_array(matrix: Any) -> FloatArray:
    """Validate the samples x genes ``matrix``, and return a float64 copy of its transpose."""
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) != 2:
        msg = Message(t"RSPR-NR requires a matrix; got {type(matrix).__name__} of shape {shape}.")
        raise TypeError(msg)
    n_samples, n_genes = shape
    if not (_MIN_SAMPLE_COUNT <= n_samples <= _MAX_SAMPLE_COUNT and n_genes >= n_samples + 2):
        msg = Message(
            t"RSPR-NR requires {_MIN_SAMPLE_COUNT} to {_MAX_SAMPLE_COUNT:,} samples and at least "
            t"two more genes than samples; got {Shape((n_samples, n_genes), _AXES)}. Transpose the "
            t"matrix if its axes are swapped, or aggregate single cells to pseudobulk."
        )
        raise ValueError(msg)
    if hasattr(matrix, "compute"):
        matrix = matrix.compute()
    for dtype in matrix.dtypes if isinstance(matrix, pd.DataFrame) else [matrix.dtype]:
        if dtype.kind not in "iuf":
            msg = Message(t"RSPR-NR requires numbers; got dtype {dtype}. Move labels to the index.")
            raise TypeError(msg)
    if isinstance(matrix, pd.DataFrame):
        matrix = matrix.to_numpy(np.float64, na_value=np.nan)
    matrix = matrix.toarray() if sparse.issparse(matrix) else np.ma.asarray(matrix)
    values = np.array(np.ma.filled(matrix.astype(np.float64), np.nan).T, order="C")
    if len(invalid_indices := np.argwhere(~np.isfinite(values))):
        gene, sample = invalid_indices[0]
        msg = Message(
            t"RSPR-NR requires finite values; got {values[gene, sample]} in "
            t"{MatrixIndex(sample, gene)}. Impute missing values with "
            t"{Function('scmend.pp.fill_missing')}, and use log1p instead of log."
        )
        raise ValueError(msg)
    return values


def _compute_median_eigenvalues(n_genes: int, n_samples: int) -> FloatArray:
    """Return the median eigenvalue of unit noise for each signal rank up to ``n_samples // 2``.

    It is the degrees of freedom times the median of the Marchenko-Pastur distribution.
    """
    rank = np.arange(n_samples // 2 + 1)
    degrees_of_freedom = n_genes - 1 - rank
    aspect_ratio = ((n_samples - rank) / degrees_of_freedom)[:, None]
    # Integrating over this angle removes the singularities at the edges of the support.
    angles = np.linspace(0, np.pi, _QUADRATURE_POINT_COUNT)
    grids = 1 + aspect_ratio - 2 * np.sqrt(aspect_ratio) * np.cos(angles)
    densities = np.sin(angles) ** 2 / np.maximum(grids, 1e-300)
    cdfs = densities.cumsum(1) - densities / 2
    medians = [np.interp(cdf[-1] / 2, cdf, grid) for cdf, grid in zip(cdfs, grids, strict=True)]
    return degrees_of_freedom * np.array(medians)


def _create_rank_test(n_samples: int, fdr: float, n_tests: int) -> RankTest:
    """Return the critical values of the order statistics of ``n_samples`` squared unit normals.

    They bound the Benjamini-Hochberg threshold of ``n_tests`` tests from both sides.
    """
    rank = np.arange(1, n_samples + 1)
    reverse_rank = n_samples - rank + 1
    lower_bounds, upper_bounds = (
        special.chdtri(1, special.betaincinv(rank, reverse_rank, p_value))
        for p_value in (fdr, fdr / n_tests)
    )
    log_binomial_coefficients = -special.betaln(rank, reverse_rank) - np.log(rank)
    return RankTest(float(fdr), lower_bounds, upper_bounds, log_binomial_coefficients)
