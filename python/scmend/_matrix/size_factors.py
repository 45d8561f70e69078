"""Recover the size factors that a normalized matrix was computed with."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from scmend._matrix.containers import as_count_matrix, create_callback_matrix
from scmend._matrix.conversion import as_csr_array
from scmend._matrix.count_matrix import CountMatrix
from scmend._matrix.genes import GeneSelector, resolve_gene_mask
from scmend._utils.errors import Message, Shape
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: Allows for values that were stored with four significant digits.
_PROPORTIONALITY_RTOL = 5e-3
#: Inverses of log1p to the bases e, 2 and 10, and of no logarithm.
_INVERSE_TRANSFORMS: tuple[Callable[[FloatArray], FloatArray], ...] = (
    np.expm1,
    lambda values: np.expm1(values * math.log(2)),
    lambda values: np.expm1(values * math.log(10)),
    np.asarray,
)


def recover_size_factors(
    counts: Any, normalized: Any, is_gene: BoolArray | None = None
) -> FloatArray | None:
    """Return the factors (n_cells,) with which ``normalized`` is ``log1p(counts / factors)``.

    Both matrices are cells x genes, in any container that ``as_count_matrix`` accepts. The
    logarithm may have base e, 2 or 10, or be absent. Every entry in the ``is_gene`` columns is
    compared, so the result holds for any subset of the matrix that was normalized. A cell without
    counts gets 1.

    Return ``None`` if no such factors exist, or if ``normalized`` is a copy of ``counts``.
    """
    counts = _wrap_matrix(counts)
    normalized = _wrap_matrix(normalized)
    if counts.shape != normalized.shape:
        msg = t"The normalized values are {Shape(normalized.shape)}, and the counts are "
        raise ValueError(Message(t"{msg}{Shape(counts.shape)}."))
    n_cells, n_genes = counts.shape
    genes = np.flatnonzero(resolve_gene_mask(is_gene, n_genes))
    selector = GeneSelector.from_indices(genes, n_genes)

    def read_block(matrix: CountMatrix, cells: IntArray) -> sparse.csr_array:
        # The selector drops stored zeros, which may differ between the two matrices.
        return as_csr_array(selector(matrix.reader.read(cells)), selector.n_genes)

    for invert in _INVERSE_TRANSFORMS:
        factors = np.ones(n_cells)
        is_copy = True
        for span in CountMatrix.get_block_slices(n_cells):
            cells = np.arange(span.start, span.stop)
            count_block = read_block(counts, cells)
            normalized_block = read_block(normalized, cells)
            block_factors = _compute_block_factors(count_block, normalized_block, invert)
            if block_factors is None:
                break
            factors[span] = block_factors
            is_copy = is_copy and np.array_equal(count_block.data, normalized_block.data)
        else:
            return None if is_copy else factors
    return None


def _wrap_matrix(matrix: Any) -> CountMatrix:
    # Scaled values are dense, and converting them all to CSR would triple their memory.
    if isinstance(matrix, np.ndarray):
        return create_callback_matrix(matrix.__getitem__, matrix.shape, None)
    return as_count_matrix(matrix)


def _compute_block_factors(
    counts: sparse.csr_array,
    normalized: sparse.csr_array,
    invert: Callable[[FloatArray], FloatArray],
) -> FloatArray | None:
    """Return each row's ratio of ``counts`` to ``invert(normalized)``, if that is constant."""
    if not (
        np.array_equal(counts.indptr, normalized.indptr)
        and np.array_equal(counts.indices, normalized.indices)
    ):
        return None
    row_lengths = np.diff(counts.indptr)
    factors = np.ones(counts.shape[0])
    has_counts = row_lengths > 0
    with np.errstate(all="ignore"):
        ratios = counts.data / invert(normalized.data)
        ratio_sums = np.add.reduceat(ratios, counts.indptr[:-1][has_counts], dtype=np.float64)
        factors[has_counts] = ratio_sums / row_lengths[has_counts]
        deviations = np.abs(ratios / np.repeat(factors.astype(np.float32), row_lengths) - 1)
    return factors if (factors > 0).all() and (deviations < _PROPORTIONALITY_RTOL).all() else None
