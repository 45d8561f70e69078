"""Expected counts of a log-linear model.

In each leaf a gene is *variable*, and follows the cell's latent vector, or *pooled*, and has one
rate. docs/model.md has the equations.
"""

from typing import Any, NamedTuple

import numpy as np

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.simd import (
    SIMD_WIDTH,
    aligned_zeros,
    fma,
    lane_sum,
    load,
    pad_columns,
    splat,
    store,
    where_positive,
)
from scmend._kernels.simd_math import exp
from scmend._utils.types import FloatArray, IntArray

#: The number of genes whose loadings stay in the cache while all cells are processed.
_PANEL_WIDTH = 8 * SIMD_WIDTH


class CellTerms(NamedTuple):
    """The per-cell terms of the model."""

    #: float32, of shape (n_cells, k) and (n_cells,).
    latent: FloatArray
    exposure: FloatArray
    library_size: FloatArray
    #: int64 row indices into the leaf tables and the stratum tables.
    leaf: IntArray
    stratum: IntArray


class GeneTerms(NamedTuple):
    """The per-gene terms of the model: float32, with genes in padded columns."""

    #: Shape (k, n_genes).
    loadings: FloatArray
    #: Shape (n_leaves, n_genes). The factor of a pooled gene is its rate per molecule.
    is_variable: FloatArray
    leaf_factors: FloatArray
    #: Shape (n_strata, n_genes). A stratum is one group of cells in one population.
    group_factors: FloatArray


def pack_loadings(loadings: FloatArray, genes: IntArray | None = None) -> FloatArray:
    """Copy ``loadings[:, genes]`` so that the k rows of each SIMD vector of genes are adjacent.

    Kernels then read one stream instead of k. The number of genes must be padded.
    """
    genes = np.arange(loadings.shape[1], dtype=np.uint32) if genes is None else genes
    packed = aligned_zeros(len(genes) // SIMD_WIDTH * len(loadings), SIMD_WIDTH)
    _pack_loadings(loadings, genes.reshape(-1, SIMD_WIDTH), packed)
    return packed


@jit_kernel
def _pack_loadings(loadings: FloatArray, genes: IntArray, packed: FloatArray) -> None:
    for vector in range(len(genes)):
        for k in range(len(loadings)):
            row = np.uint64(vector * len(loadings) + k)
            for lane in range(SIMD_WIDTH):
                packed[row, lane] = loadings[k, genes[vector, lane]]


class LogLinearLayer:
    """Computes ``exp(inputs @ weights + bias)``, with the same bits for any subset of the rows."""

    def __init__(self, weights: FloatArray, bias: FloatArray) -> None:
        factors = pad_columns(np.exp(bias)[None])
        ones = np.ones_like(factors)
        self._terms = GeneTerms(pad_columns(weights), ones, factors, ones)
        self._packed_weights = pack_loadings(self._terms.loadings)

    def predict(self, inputs: FloatArray) -> FloatArray:
        """Return the outputs, in padded columns, for C-ordered float32 ``inputs``."""
        ones = np.ones(len(inputs))
        labels = np.zeros(len(inputs), np.int64)
        out = np.empty((len(inputs), self._terms.loadings.shape[1]), np.float32)
        cells = CellTerms(inputs, ones.astype(np.float32), ones, labels, labels)
        compute_expected_counts(cells, self._terms, self._packed_weights, out)
        return out


@jit_inline
def _compute_four_logits(
    latent: FloatArray, packed_loadings: FloatArray, a: int, j: int
) -> tuple[Any, Any, Any, Any]:
    """Return ``latent @ loadings`` for one vector of genes, in cell ``a`` and the next three.

    Unlike BLAS, this sums in one order for any shape, so blocks agree to the last bit.
    """
    last = len(latent) - 1
    b = np.uint64(min(a + 1, last))
    c = np.uint64(min(a + 2, last))
    d = np.uint64(min(a + 3, last))
    sum_a = sum_b = sum_c = sum_d = splat(0.0)
    first_row = j // SIMD_WIDTH * latent.shape[1]
    for k in range(latent.shape[1]):
        loading = load(packed_loadings, first_row + k, 0)
        sum_a = fma(latent[np.uint64(a), k], loading, sum_a)
        sum_b = fma(latent[b, k], loading, sum_b)
        sum_c = fma(latent[c, k], loading, sum_c)
        sum_d = fma(latent[d, k], loading, sum_d)
    return sum_a, sum_b, sum_c, sum_d


@jit_inline
def store_logits(
    latent: FloatArray, packed_loadings: FloatArray, start: int, stop: int, out: FloatArray
) -> None:
    """Write ``latent @ loadings[:, start:stop]`` to the first columns of ``out``."""
    for j in range(start, stop, SIMD_WIDTH):
        for a in range(0, len(latent), 4):
            first, second, third, fourth = _compute_four_logits(latent, packed_loadings, a, j)
            store(out, a, j - start, first)
            store(out, a + 1, j - start, second)
            store(out, a + 2, j - start, third)
            store(out, a + 3, j - start, fourth)


@jit_kernel
def compute_expected_counts(
    cells: CellTerms, genes: GeneTerms, packed_loadings: FloatArray, out: FloatArray
) -> None:
    """Write the expected counts (n_cells, n_genes) to ``out``."""
    logits = empty((len(out) + 3, _PANEL_WIDTH), np.float32)
    n_genes = genes.loadings.shape[1]
    for start in range(0, n_genes, _PANEL_WIDTH):
        stop = min(start + _PANEL_WIDTH, n_genes)
        store_logits(cells.latent, packed_loadings, start, stop, logits)
        for i in range(len(out)):
            leaf = cells.leaf[i]
            stratum = cells.stratum[i]
            exposure = cells.exposure[i]
            library_size = np.float32(cells.library_size[i])
            for j in range(start, stop, SIMD_WIDTH):
                term = exp(load(logits, i, j - start)) * exposure
                term = where_positive(load(genes.is_variable, leaf, j), term, library_size)
                factor = load(genes.leaf_factors, leaf, j) * load(genes.group_factors, stratum, j)
                store(out, i, j, term * factor)


@jit_kernel
def sum_padded_rows(values: FloatArray) -> FloatArray:
    """Return the float64 row sums of a matrix with padded columns."""
    sums = zeros(len(values), np.float64)
    n_columns = values.shape[1]
    for i in range(len(values)):
        for start in range(0, n_columns, _PANEL_WIDTH):
            panel_sum = splat(0.0)
            for j in range(start, min(start + _PANEL_WIDTH, n_columns), SIMD_WIDTH):
                panel_sum = panel_sum + load(values, i, j)
            sums[i] += lane_sum(panel_sum)
    return sums


@jit_kernel
def add_rows_by_label(values: FloatArray, labels: IntArray, sums: FloatArray) -> None:
    """Add each row of a dense matrix to the sums of its label."""
    for i, label in enumerate(labels):
        row = values[i]
        target = sums[label]
        for j in range(len(row)):
            target[j] += row[j]
