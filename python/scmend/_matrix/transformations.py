"""Distinguish counts from transformed values, using only a sample of the values."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scmend._utils.types import BoolArray, FloatArray

#: An upper bound on log-transformed expression, which nearly every count matrix exceeds.
MAX_LOG_EXPRESSION = 25

type _InverseTransforms = dict[str, Callable[[FloatArray], FloatArray]]

_INVERSE_LOGS: _InverseTransforms = {
    "log-transformed": np.expm1,
    "log2-transformed": lambda values: np.expm1(values * np.log(2)),
    "log10-transformed": lambda values: np.expm1(values * np.log(10)),
}
_INVERSE_ROOTS: _InverseTransforms = {"square-root-transformed": np.square}


def detect_transformation(sample: sparse.csr_array) -> str | None:
    """Describe the transformation of ``sample``; ``None`` for integer or fractional counts."""
    sample = sample[np.diff(sample.indptr) > 0]
    if is_near_integer(sample.data).all():
        return "depth-normalized and rounded" if _is_normalized_and_rounded(sample) else None
    if _is_collision_corrected(sample.data):
        return None
    # Only rows with fractional values are tested, since raw cells may have been concatenated.
    sample = sample[np.logical_or.reduceat(~is_near_integer(sample.data), sample.indptr[:-1])]
    if _has_equal_row_sums(sample, 1e-3):
        return "depth-normalized"
    orientations = {"depth-normalized": sample, "scaled gene by gene": sample.T.tocsr()}
    for description, matrix in orientations.items():
        if _has_scaled_integer_rows(matrix, matrix):
            # Ambient RNA correction removes a small fraction, so a count of 1 is slightly below 1.
            minima = _compute_row_minima(sample)
            return None if _is_mostly_true((minima > 0.5) & (minima <= 1)) else description
    return _detect_nonlinear_transformation(sample)


def is_near_integer(values: FloatArray) -> BoolArray:
    """Return which ``values`` are integers, up to rounding error."""
    return np.abs(values - np.rint(values)) < 1e-4


def _is_collision_corrected(values: FloatArray) -> bool:
    """Return whether ``values`` are counts corrected for UMI collisions, as in CEL-Seq.

    With K distinct UMIs, each count n becomes one value near n + n^2 / (2 K). K is at least 64.
    """
    levels = np.unique(values[values < 6])
    counts = np.arange(1, len(levels) + 1)
    excess = levels - counts
    return len(levels) >= 2 and bool(((excess >= 0) & (excess <= 0.01 * counts**2)).all())


def _detect_nonlinear_transformation(sample: sparse.csr_array) -> str | None:
    is_in_log_range = sample.data.max() < MAX_LOG_EXPRESSION
    inverses = _INVERSE_LOGS | _INVERSE_ROOTS if is_in_log_range else _INVERSE_ROOTS
    for description, invert in inverses.items():
        inverted = sparse.csr_array(
            (invert(sample.data), sample.indices, sample.indptr), sample.shape
        )
        if _has_equal_row_sums(inverted, 0.01) or _has_scaled_integer_rows(inverted, sample):
            return description
    if _has_inflated_rare_genes(sample):
        return "scaled, or normalized as for FPKM or TPM"
    if not _is_underdispersed(sample):
        return None
    prefix = "log-transformed, " if is_in_log_range else ""
    return f"{prefix}smoothed or already imputed"


def _is_mostly_true(condition: BoolArray) -> bool:
    return bool(condition.mean() > 0.9)


def _compute_row_minima(matrix: sparse.csr_array) -> FloatArray:
    """Return the minimum stored value of each non-empty row."""
    return np.minimum.reduceat(matrix.data, matrix.indptr[:-1][np.diff(matrix.indptr) > 0])


def _has_equal_row_sums(matrix: sparse.csr_array, rtol: float) -> bool:
    sums = matrix.sum(1)
    return len(sums) >= 5 and _is_mostly_true(np.abs(sums / np.median(sums) - 1) < rtol)


def _is_normalized_and_rounded(sample: sparse.csr_array) -> bool:
    # Downsampled counts also have equal row sums, but they contain ones.
    return (
        _is_mostly_true(_compute_row_minima(sample) > 1)
        and bool(sample.nnz < 0.8 * np.prod(sample.shape))
        and _has_equal_row_sums(sample, 0.02)
    )


def _has_scaled_integer_rows(matrix: sparse.csr_array, sample: sparse.csr_array) -> bool:
    """Return whether the entries of ``matrix`` are integer multiples of their row's minimum.

    Only entries that are fractional in ``sample`` qualify. Otherwise, counts with a few fractional
    values would pass.
    """
    row_lengths = np.diff(matrix.indptr)
    ratios = matrix.data / np.repeat(_compute_row_minima(matrix), row_lengths[row_lengths > 0])
    is_tested = (ratios > 1.02) & (ratios < 12)
    is_multiple = (np.abs(ratios - np.rint(ratios)) < 0.02) & ~is_near_integer(sample.data)
    return bool(
        is_tested.sum() >= max(10, 0.02 * len(ratios)) and is_multiple[is_tested].mean() > 0.8
    )


def _has_inflated_rare_genes(sample: sparse.csr_array) -> bool:
    """Return whether rarely detected genes have large fractional values.

    Their UMI counts would be near 1. Their read counts would be larger, but often integers.
    """
    is_rare = np.bincount(sample.indices)[sample.indices] < 0.1 * sample.shape[0]
    values = sample.data[is_rare]
    return (
        len(values) >= 50
        and _is_mostly_true(~is_near_integer(values))
        and bool(np.median(values) > 2.5)
    )


def _is_underdispersed(sample: sparse.csr_array) -> bool:
    """Return whether common genes vary far less than Poisson counts, as after smoothing."""
    gene_totals = sample.sum(0)
    library_sizes = sample.sum(1)
    detection_rates = np.bincount(sample.indices, minlength=len(gene_totals)) / len(library_sizes)
    genes = np.flatnonzero(detection_rates > 0.8)
    if len(genes) < 5 or len(library_sizes) < 10:
        return False
    expected = np.outer(library_sizes / library_sizes.sum(), gene_totals[genes])
    squared_residuals = ((sample[:, genes].toarray() - expected) ** 2).sum(0)
    return bool(np.median(squared_residuals / gene_totals[genes]) < 0.4)
