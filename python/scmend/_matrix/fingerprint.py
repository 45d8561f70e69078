"""Detect changed counts, so that stored cell parameters are never combined with other values."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from scmend._kernels.csr import CSRBlock
from scmend._kernels.hashing import hash_entries, hash_rows
from scmend._matrix.conversion import as_csr_array
from scmend._utils.errors import MatrixIndex, Message
from scmend._utils.tree_utils import tree_concatenate
from scmend._utils.types import FloatArray, IntArray


class ChangedCountsError(ValueError):
    """Raised when a lazy or compact result reads counts that changed after imputation.

    Parameters
    ----------
    reason
        The difference that was detected.
    """

    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(
            Message(
                t"The counts have changed since they were imputed: {reason}. Restore the original "
                t"counts, or impute again."
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason,), vars(self)


class RowFingerprints(NamedTuple):
    """Each cell's index at imputation, the hash of its row, and one sampled entry of that row."""

    indices: IntArray
    hashes: IntArray
    #: -1 for a row without entries.
    sampled_gene: IntArray
    sampled_count: FloatArray


class ColumnFingerprints(NamedTuple):
    """Each gene's index at imputation, the hash of its column, and its number of non-integers."""

    indices: IntArray
    hashes: IntArray
    n_fractional: IntArray


class Fingerprint(NamedTuple):
    """Hashes of all rows and columns, keyed by original index so that reordering preserves them.

    A subset of the cells can be verified by its row hashes, and a subset of the genes by its column
    hashes. For a subset of both, only the sampled entries and ``n_fractional`` can be checked.
    """

    cells: RowFingerprints
    genes: ColumnFingerprints

    @classmethod
    def from_block(
        cls, block: CSRBlock, cell_indices: IntArray, gene_indices: IntArray
    ) -> Fingerprint:
        """Compute the fingerprint of a block whose rows and columns have these original indices."""
        row_hashes, column_hashes, n_fractional = hash_entries(block, cell_indices, gene_indices)
        row_lengths = np.diff(block.indptr)
        rows = np.flatnonzero(row_lengths)
        entries = block.indptr[rows] + (row_hashes[rows] >> 32) % row_lengths[rows]
        sampled_gene = np.full(len(cell_indices), -1, np.int32)
        sampled_gene[rows] = gene_indices[block.indices[entries]]
        sampled_count = np.zeros(len(cell_indices), np.float32)
        sampled_count[rows] = block.data[entries]
        return cls(
            RowFingerprints(cell_indices, row_hashes, sampled_gene, sampled_count),
            ColumnFingerprints(gene_indices, column_hashes, n_fractional),
        )

    @classmethod
    def merge(cls, fingerprints: Iterable[Fingerprint]) -> Fingerprint:
        """Combine the fingerprints of consecutive row blocks, overwriting their column hashes."""
        rows = []
        columns = None
        for fingerprint in fingerprints:
            rows.append(fingerprint.cells)
            if columns is not None:
                fingerprint.genes.hashes[:] += columns.hashes
                fingerprint.genes.n_fractional[:] += columns.n_fractional
            columns = fingerprint.genes
        assert columns is not None
        return cls(tree_concatenate(rows), columns)


def check_row_hashes(block: CSRBlock, expected: RowFingerprints, gene_indices: IntArray) -> None:
    """Raise ``ChangedCountsError`` unless the complete rows ``block`` have the expected hashes."""
    is_changed = hash_rows(block, gene_indices) != expected.hashes
    if is_changed.any():
        raise _create_error(MatrixIndex(row=expected.indices[is_changed.argmax()]))


def check_column_hashes(actual: ColumnFingerprints, expected: ColumnFingerprints) -> None:
    """Raise ``ChangedCountsError`` unless complete columns have the expected hashes."""
    is_changed = actual.hashes != expected.hashes
    if is_changed.any():
        raise _create_error(MatrixIndex(column=expected.indices[is_changed.argmax()]))


def check_sampled_entries(
    block: CSRBlock, expected: RowFingerprints, column_map: IntArray, n_columns: int
) -> None:
    """Raise ``ChangedCountsError`` if a sampled entry that is still in ``block`` differs.

    ``column_map`` maps each original gene index to a column of ``block``, or to -1.
    """
    columns = np.where(expected.sampled_gene < 0, -1, column_map[expected.sampled_gene])
    rows = np.flatnonzero(columns >= 0)
    if not len(rows):
        return
    is_changed = as_csr_array(block, n_columns)[rows, columns[rows]] != expected.sampled_count[rows]
    if is_changed.any():
        raise _create_error(MatrixIndex(row=expected.indices[rows[is_changed.argmax()]]))


def _create_error(index: MatrixIndex) -> ChangedCountsError:
    return ChangedCountsError(Message(t"the first difference is in what was {index}"))
