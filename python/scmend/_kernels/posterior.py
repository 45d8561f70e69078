"""Negative binomial posterior means of a block of cells: their margins, and their dense values.

Only the genes that are variable in a cell's leaf need arithmetic for each cell. The other rates
are shared by a *run*: the cells with one leaf, stratum and reference size. Kernels therefore visit
the cells run by run, and keep the posterior means at a count of zero in one buffer, which holds

- the rates of the structured genes, with 0 for the variable ones,
- the rates of the unstructured genes, and
- the means of the leaf's variable genes, in the current cell.

A posterior mean is linear in the count, so a second buffer holds its slope.
"""

from typing import NamedTuple

import numpy as np

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.csr import CSRBlock, fast_min, get_entry_range
from scmend._kernels.glm import CellTerms, GeneTerms, pack_loadings, store_logits
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.simd import (
    SIMD_WIDTH,
    aligned_zeros,
    fma,
    get_padded_size,
    lane_sum,
    load,
    splat,
    store,
    where_positive,
)
from scmend._kernels.simd_math import exp
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: Veltkamp's constant, which rounds a float32 to 8 significant bits. Its product with a library
#: size below 65,536 is then exact, so the zeros of a pooled gene stay tied after normalization.
ROUNDING_MULTIPLIER = 2.0**16 + 1
#: The number of cells that share one read of their leaf's loadings.
_CHUNK_SIZE = 16


class VariableGenes(NamedTuple):
    """The variable genes of all leaves, concatenated and padded to whole vectors."""

    #: Each leaf's first index in ``genes``, and its number of genes.
    starts: IntArray
    counts: IntArray
    genes: IntArray
    packed_loadings: FloatArray
    #: The column of each structured gene.
    columns: IntArray
    #: The buffer index of each column's rate, and (n_leaves, n_columns) of its value in a leaf.
    rate_indices: IntArray
    value_indices: IntArray
    #: The buffer index of the first variable gene.
    offset: int

    @classmethod
    def from_terms(cls, terms: GeneTerms, columns: IntArray, n_columns: int) -> VariableGenes:
        """Pack the structured genes ``terms``, which are ``columns`` of ``n_columns``."""
        is_unstructured = np.ones(n_columns, bool)
        is_unstructured[columns] = False
        rate_indices = (terms.loadings.shape[1] + is_unstructured.cumsum() - 1).astype(np.uint32)
        rate_indices[columns] = np.arange(len(columns))
        offset = terms.loadings.shape[1] + get_padded_size(n_columns - len(columns))

        counts = np.count_nonzero(terms.is_variable, 1)
        sizes = -(-counts // SIMD_WIDTH) * SIMD_WIDTH
        starts = sizes.cumsum() - sizes
        genes = np.zeros(sizes.sum(), np.uint32)
        value_indices = np.tile(rate_indices, (len(counts), 1))
        for leaf, start in enumerate(starts):
            indices = np.flatnonzero(terms.is_variable[leaf] > 0)
            genes[start : start + len(indices)] = indices
            value_indices[leaf, columns[indices]] = offset + np.arange(len(indices))
        loadings = pack_loadings(terms.loadings, genes)
        columns = columns.astype(np.uint32)
        return cls(starts, counts, genes, loadings, columns, rate_indices, value_indices, offset)


class PosteriorTerms(NamedTuple):
    """What turns expected counts into posterior means. Arrays are float32."""

    #: Of the structured genes: shape (1, n_genes) and (n_strata, n_genes), padded.
    dispersion: FloatArray
    raking_factors: FloatArray
    #: Shape (2, n_unstructured): the coefficients of the library size and of the count.
    unstructured_coefficients: FloatArray
    #: Of all columns.
    count_cap: FloatArray
    #: ``ROUNDING_MULTIPLIER``, or 1 for pooled rates that are not rounded.
    rounding_multiplier: float


class Runs(NamedTuple):
    """The cells of a block, sorted by run."""

    indices: IntArray
    cells: CellTerms
    #: The library size at which each cell's pooled genes are shrunk.
    reference_size: FloatArray
    #: Whether each cell starts a run, followed by a last ``True``.
    is_start: BoolArray

    @classmethod
    def from_cells(cls, cells: CellTerms, reference_size: FloatArray) -> Runs:
        """Sort ``cells``; ``reference_size`` has one value, or one for each cell."""
        reference_size = np.maximum(np.broadcast_to(reference_size, len(cells.leaf)), 1e-6)
        keys = np.stack([reference_size, cells.stratum, cells.leaf])
        indices = np.lexsort(keys)
        is_start = np.diff(keys[:, indices], prepend=-1, append=-1).any(0)
        sorted_cells = CellTerms._make(array[indices] for array in cells)
        return cls(indices, sorted_cells, reference_size[indices], is_start)


class _Workspace(NamedTuple):
    #: The buffers of the means and of the slopes, as two rows.
    values: FloatArray
    #: For the variable genes: the logits of a chunk of cells, and the run's mean factors, raking
    #: factors and dispersions.
    logits: FloatArray
    factors: FloatArray
    #: As ``compute_margins`` returns them, for zero counts and with the pooled genes as rates.
    sums: FloatArray


@jit_inline
def compute_row_factors[T: (float, FloatArray)](
    library_size: T, variable_sum: T, pooled_sum: T, max_factor: float
) -> tuple[T, T]:
    """Return the factors of the variable and the pooled genes that restore ``library_size``.

    The variable genes change by at most ``max_factor``, and all genes share what remains.
    """
    required = (library_size - pooled_sum) / np.maximum(variable_sum, 1e-200)
    factor = np.minimum(np.maximum(required, 1 / max_factor), max_factor)
    remainder = library_size / np.maximum(factor * variable_sum + pooled_sum, 1e-200)
    return factor * remainder, remainder


@jit_inline
def _compute_zero_posterior(
    runs: Runs,
    index: int,
    genes: GeneTerms,
    variable: VariableGenes,
    terms: PosteriorTerms,
    workspace: _Workspace,
) -> None:
    """Fill ``workspace`` for the sorted cell ``index``, after it was filled for ``index - 1``."""
    cells = runs.cells
    values, logits, factors, sums = workspace
    leaf = cells.leaf[index]
    stratum = np.uint64(cells.stratum[index])
    start = variable.starts[leaf]
    n_variable = variable.counts[leaf]
    if runs.is_start[index]:
        reference_size = np.float32(runs.reference_size[index])
        mean_sum = rate_sum = splat(0.0)
        for j in range(0, genes.loadings.shape[1], SIMD_WIDTH):
            rate = load(genes.leaf_factors, leaf, j) * load(genes.group_factors, stratum, j)
            rate = rate * (1.0 - load(genes.is_variable, leaf, j))
            mean_sum = mean_sum + rate
            odds_per_rate = load(terms.dispersion, 0, j) * reference_size
            rate = load(terms.raking_factors, stratum, j) * rate / fma(odds_per_rate, rate, 1.0)
            split = rate * terms.rounding_multiplier
            rate = split - (split - rate)
            rate_sum = rate_sum + rate
            store(values, 0, j, rate)
            store(values, 1, j, rate * odds_per_rate)
        sums[0, 1] = lane_sum(mean_sum)
        sums[1, 1] = lane_sum(rate_sum)
        for k in range(np.uint64(n_variable)):
            gene = variable.genes[np.uint64(start) + k]
            factors[0, k] = genes.leaf_factors[leaf, gene] * genes.group_factors[stratum, gene]
            factors[1, k] = terms.raking_factors[stratum, gene]
            factors[2, k] = terms.dispersion[0, gene]
        for padding in range(n_variable, n_variable + -n_variable % SIMD_WIDTH):
            factors[0, padding] = 0

    row = index % _CHUNK_SIZE
    if row == 0 or leaf != cells.leaf[index - 1]:
        stop = index + 1
        while stop % _CHUNK_SIZE and stop < len(cells.leaf) and cells.leaf[stop] == leaf:
            stop += 1
        latent = cells.latent[index:stop]
        store_logits(latent, variable.packed_loadings, start, start + n_variable, logits[row:])
    exposure = cells.exposure[index]
    mean_sum = value_sum = splat(0.0)
    for j in range(0, n_variable, SIMD_WIDTH):
        mean = exp(load(logits, row, j)) * exposure * load(factors, 0, j)
        value = load(factors, 1, j) * mean / fma(load(factors, 2, j), mean, 1.0)
        store(values, 0, variable.offset + j, value)
        store(values, 1, variable.offset + j, value * load(factors, 2, j))
        mean_sum = mean_sum + mean
        value_sum = value_sum + value
    sums[0, 0] = lane_sum(mean_sum)
    sums[1, 0] = lane_sum(value_sum)


def _allocate_workspace(
    genes: GeneTerms, variable: VariableGenes, terms: PosteriorTerms
) -> _Workspace:
    width = get_padded_size(int(variable.counts.max()))
    values = aligned_zeros(2, variable.offset + width)
    start = genes.loadings.shape[1]
    coefficients = terms.unstructured_coefficients
    values[:, start : start + coefficients.shape[1]] = coefficients
    logits = aligned_zeros(_CHUNK_SIZE + 3, width)
    return _Workspace(values, logits, aligned_zeros(3, width), np.zeros((2, 2)))


def compute_margins(
    rows: CSRBlock,
    runs: Runs,
    genes: GeneTerms,
    variable: VariableGenes,
    terms: PosteriorTerms,
    max_row_factor: float,
    labels: IntArray,
    totals: FloatArray,
) -> FloatArray:
    """Return the row sums, and add each cell's rescaled posterior means to its row of ``totals``.

    The sums (n_cells, 2, 2) are of the structured genes' expected counts and of all posterior
    means, each over the variable and the pooled genes. ``labels`` must be constant in a run, and
    the columns of ``totals`` are the buffer's rates.
    """
    workspace = _allocate_workspace(genes, variable, terms)
    unstructured_sum = float(terms.unstructured_coefficients[0].sum(dtype=np.float64))
    arguments = unstructured_sum, float(max_row_factor), labels, totals
    return _compute_margins(rows, runs, genes, variable, terms, workspace, *arguments)


@jit_inline
def _flush_run_totals(
    run_totals: FloatArray,
    values: FloatArray,
    pooled_weight: float,
    variable: VariableGenes,
    leaf: int,
    totals: FloatArray,
    label: np.uint64,
) -> None:
    """Move a run's totals to ``totals[label]``, with ``pooled_weight`` times its rates."""
    for j in range(0, variable.offset, SIMD_WIDTH):
        total = fma(pooled_weight, load(values, 0, j), load(run_totals, 0, j))
        store(totals, label, j, load(totals, label, j) + total)
        store(run_totals, 0, j, splat(0.0))
    start = np.uint64(variable.starts[leaf])
    for k in range(np.uint64(variable.counts[leaf])):
        index = np.uint64(variable.offset) + k
        totals[label, variable.genes[start + k]] += run_totals[0, index]
        run_totals[0, index] = 0


@jit_kernel
def _compute_margins(
    rows: CSRBlock,
    runs: Runs,
    genes: GeneTerms,
    variable: VariableGenes,
    terms: PosteriorTerms,
    workspace: _Workspace,
    unstructured_sum: float,
    max_row_factor: float,
    labels: IntArray,
    totals: FloatArray,
) -> FloatArray:
    values = workspace.values
    offset = variable.offset
    row_sums = empty((len(labels), 2, 2), np.float64)
    run_totals = zeros((1, values.shape[1]), np.float32)
    # For each count of a cell: its buffer index, what it adds to the mean, and a value that is
    # positive for a variable gene.
    entry_indices = empty(len(terms.count_cap), np.uint32)
    entries = zeros((2, len(terms.count_cap) + SIMD_WIDTH), np.float32)
    pooled_weight = 0.0
    for index in range(len(labels)):
        _compute_zero_posterior(runs, index, genes, variable, terms, workspace)
        i = runs.indices[index]
        leaf = runs.cells.leaf[index]
        first = np.uint64(rows.indptr[i])
        n_entries = rows.indptr[i + 1] - rows.indptr[i]
        for p in get_entry_range(rows, i):
            column = np.uint32(rows.indices[p])
            value_index = variable.value_indices[np.uint64(leaf), column]
            count = fast_min(rows.data[p], terms.count_cap[column])
            entry_indices[p - first] = value_index
            entries[0, p - first] = values[1, value_index] * count
            entries[1, p - first] = np.int64(value_index) - (offset - 1)
        store(entries, 0, n_entries, splat(0.0))
        library_size = runs.cells.library_size[index]
        variable_sum = workspace.sums[1, 0]
        pooled_sum = (workspace.sums[1, 1] + unstructured_sum) * library_size
        # With sums in float32, rounding would perturb the row factors and break the ties.
        for j in range(0, n_entries, SIMD_WIDTH):
            variable_sum += lane_sum(where_positive(load(entries, 1, j), load(entries, 0, j), 0.0))
            pooled_sum += lane_sum(where_positive(load(entries, 1, j), 0.0, load(entries, 0, j)))
        row_sums[i, 0, 0] = workspace.sums[0, 0]
        row_sums[i, 0, 1] = workspace.sums[0, 1] * library_size
        row_sums[i, 1, 0] = variable_sum
        row_sums[i, 1, 1] = pooled_sum

        factors = compute_row_factors(library_size, variable_sum, pooled_sum, max_row_factor)
        variable_factor = np.float32(fast_min(factors[0], 1e30))
        pooled_factor = np.float32(fast_min(factors[1], 1e30))
        for j in range(0, n_entries, SIMD_WIDTH):
            factor = where_positive(load(entries, 1, j), variable_factor, pooled_factor)
            store(entries, 0, j, load(entries, 0, j) * factor)
        for k in range(np.uint64(n_entries)):
            run_totals[0, entry_indices[k]] += entries[0, k]
        for j in range(offset, offset + variable.counts[leaf], SIMD_WIDTH):
            store(
                run_totals, 0, j, fma(variable_factor, load(values, 0, j), load(run_totals, 0, j))
            )
        pooled_weight += pooled_factor * library_size
        if runs.is_start[index + 1]:
            label = np.uint64(labels[i])
            _flush_run_totals(run_totals, values, pooled_weight, variable, leaf, totals, label)
            pooled_weight = 0.0
    return row_sums


def write_values(
    rows: CSRBlock,
    runs: Runs,
    genes: GeneTerms,
    variable: VariableGenes,
    terms: PosteriorTerms,
    row_factors: FloatArray,
    out: FloatArray,
) -> None:
    """Write the posterior means to ``out``.

    ``row_factors`` (n_cells, 2) multiplies the variable and the pooled genes. The products are
    taken in float64, so that equal rates stay equal after normalization.
    """
    workspace = _allocate_workspace(genes, variable, terms)
    _write_values(rows, runs, genes, variable, terms, workspace, row_factors, out)


@jit_kernel
def _write_values(
    rows: CSRBlock,
    runs: Runs,
    genes: GeneTerms,
    variable: VariableGenes,
    terms: PosteriorTerms,
    workspace: _Workspace,
    row_factors: FloatArray,
    out: FloatArray,
) -> None:
    values = workspace.values[0]
    slopes = workspace.values[1]
    variable_values = values[variable.offset :]
    rates = empty(len(terms.count_cap), np.float32)
    variable_columns = empty(len(variable_values), np.uint32)
    # Indexed by whether a gene is variable, because a branch would be unpredictable.
    scales = empty((2, 2), np.float64)
    for index in range(len(out)):
        _compute_zero_posterior(runs, index, genes, variable, terms, workspace)
        i = runs.indices[index]
        leaf = runs.cells.leaf[index]
        if runs.is_start[index]:
            for j in range(len(rates)):
                rates[j] = values[variable.rate_indices[j]]
            leaf_genes = variable.genes[variable.starts[leaf] :]
            for k in range(variable.counts[leaf]):
                variable_columns[k] = variable.columns[leaf_genes[k]]

        library_size = runs.cells.library_size[index]
        variable_factor = row_factors[i, 0]
        pooled_factor = row_factors[i, 1]
        rate_factor = library_size * pooled_factor
        target = out[i]
        for j in range(len(rates)):
            target[j] = rate_factor * rates[j]
        for k in range(variable.counts[leaf]):
            target[variable_columns[k]] = variable_factor * variable_values[k]

        scales[0, 0] = rate_factor
        scales[0, 1] = pooled_factor
        scales[1, 0] = scales[1, 1] = variable_factor
        value_indices = variable.value_indices[leaf]
        for p in get_entry_range(rows, i):
            column = np.uint32(rows.indices[p])
            count = fast_min(rows.data[p], terms.count_cap[column])
            value_index = value_indices[column]
            is_variable = np.uint32(value_index >= variable.offset)
            increase = slopes[value_index] * (count * scales[is_variable, 1])
            target[column] = values[value_index] * scales[is_variable, 0] + increase
