"""A count matrix that is processed in row blocks, and verified against a fingerprint."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock, vstack_blocks
from scmend._matrix.fingerprint import (
    ChangedCountsError,
    Fingerprint,
    RowFingerprints,
    check_column_hashes,
    check_row_hashes,
    check_sampled_entries,
)
from scmend._matrix.readers import BlockTask, InMemoryReader, MatrixReader, RowSubsetReader
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray

_MIN_BLOCK_SIZE = 128
_MAX_BLOCK_SIZE = 2048


class LabelSums(NamedTuple):
    """Per-label sums of one block: ``sums[inverse_indices[i]]`` accumulates cell i."""

    #: The unique labels in the block.
    labels: IntArray
    inverse_indices: IntArray
    sums: FloatArray

    @classmethod
    def zeros(cls, labels: IntArray, width: int) -> LabelSums:
        """Allocate ``width`` float32 zeros for each unique value of ``labels``."""
        unique_labels, inverse_indices = np.unique(labels, return_inverse=True)
        sums = np.zeros((len(unique_labels), width), np.float32)
        return cls(unique_labels, inverse_indices, sums)

    def add_to(self, total: FloatArray) -> None:
        """Add the sums to ``total``, which has one row for each label of the whole matrix."""
        for label, row in zip(self.labels, self.sums, strict=True):
            total[label] += row


@dataclass(frozen=True, eq=False)
class CountMatrix:
    """A read-only cells x genes matrix that is read in row blocks."""

    reader: MatrixReader
    gene_names: pd.Index | None = None
    #: If set, reading values that differ from it raises ``ChangedCountsError``.
    expected_fingerprint: Fingerprint | None = None
    #: Whether the column hashes of ``expected_fingerprint`` cover exactly the rows of this matrix.
    has_column_fingerprints: bool = True
    max_block_size: int = _MAX_BLOCK_SIZE

    @classmethod
    def from_block(cls, block: CSRBlock, n_genes: int) -> CountMatrix:
        """Wrap an in-memory block with sorted column indices."""
        return cls(InMemoryReader(block, n_genes))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (n_cells, n_genes)."""
        return self.reader.shape

    @property
    def n_genes(self) -> int:
        """The number of columns."""
        return self.shape[1]

    @staticmethod
    def get_block_slices(n_cells: int, max_size: int = _MAX_BLOCK_SIZE) -> list[slice]:
        """Partition ``n_cells`` rows identically for all readers, so that sums are reproducible."""
        # Each block has a fixed cost, so their number grows slowly, in multiples of 4.
        n_blocks = 4 * (1 + math.isqrt(n_cells) // 64)
        block_size = np.clip(-(-n_cells // n_blocks), _MIN_BLOCK_SIZE, max_size)
        return list(iter_slices(n_cells, int(block_size)))

    def map_blocks[T](
        self,
        function: Callable[..., T],
        context: ExecutionContext,
        *per_cell: Any,
        cells: IntArray | None = None,
    ) -> Iterator[T]:
        """Yield ``function(block, *per_cell)`` for each row block, in order.

        ``cells`` restricts the pass to ascending row indices. Each of ``per_cell`` has one row for
        each cell of the pass, and is sliced with the block. ``function`` may run in another
        process, so it must return its results and must not capture data of size n_cells.
        """
        row_indices = np.arange(self.shape[0]) if cells is None else cells
        if (expected := self.expected_fingerprint) is not None:
            function = partial(_verify_and_call, function, expected.genes.indices)
            fingerprints = expected.cells if cells is None else tree_take(expected.cells, cells)
            per_cell = (fingerprints, *per_cell)
        tasks: list[BlockTask] = [
            (row_indices[rows], *tree_take(per_cell, rows))
            for rows in self.get_block_slices(len(row_indices), self.max_block_size)
        ]
        return self.reader.map_blocks(function, tasks, context)

    def read_rows(self, row_indices: IntArray, context: ExecutionContext) -> CSRBlock:
        """Copy the rows at the ascending ``row_indices`` into memory."""
        return vstack_blocks(list(self.map_blocks(lambda block: block, context, cells=row_indices)))

    def select_rows(self, row_indices: IntArray) -> CountMatrix:
        """Return a view of the rows at the ascending ``row_indices``, without a fingerprint."""
        return CountMatrix(RowSubsetReader(self.reader, row_indices), self.gene_names)

    @property
    def is_gene_major(self) -> bool:
        """Whether :meth:`read_columns` is available, and cheaper than a pass over the rows."""
        return hasattr(self.reader, "read_genes") and self.has_column_fingerprints

    def read_columns(self, gene_indices: IntArray) -> CountMatrix:
        """Copy the columns at the ascending ``gene_indices`` of a gene-major matrix into memory."""
        block = self.reader.read_genes(gene_indices)  # type: ignore[attr-defined]
        if (fingerprint := self.expected_fingerprint) is not None:
            expected = tree_take(fingerprint.genes, gene_indices)
            actual = Fingerprint.from_block(block, fingerprint.cells.indices, expected.indices)
            check_column_hashes(actual.genes, expected)
        return CountMatrix.from_block(block, len(gene_indices))

    def verify_rows(self, block: CSRBlock, rows: slice) -> CSRBlock:
        """Return ``block`` after checking it against the expected fingerprints of ``rows``."""
        if (expected := self.expected_fingerprint) is not None:
            check_row_hashes(block, tree_take(expected.cells, rows), expected.genes.indices)
        return block

    def create_snapshot(self, fingerprint: Fingerprint | None = None) -> CountMatrix:
        """Protect against later mutation: copy in-memory counts, or else verify each read."""
        if isinstance(self.reader, InMemoryReader):
            reader = InMemoryReader(vstack_blocks([self.reader.block]), self.n_genes)
            return replace(self, reader=reader, expected_fingerprint=None)
        if self.expected_fingerprint is not None:
            return self
        return replace(self, expected_fingerprint=fingerprint)

    def attach_fingerprint(
        self, expected: Fingerprint, shape: tuple[int, int], context: ExecutionContext
    ) -> CountMatrix:
        """Return these counts, verified as the submatrix ``expected`` of a matrix of ``shape``.

        With all genes, rows are verified when they are read. A subset of the genes invalidates the
        row hashes, so it is verified now, in one pass that also computes new hashes.
        """
        has_all_cells = _is_permutation(expected.cells.indices, shape[0])
        gene_indices = expected.genes.indices
        if _is_permutation(gene_indices, shape[1]):
            return replace(
                self, expected_fingerprint=expected, has_column_fingerprints=has_all_cells
            )
        column_map = np.full(shape[1], -1)
        column_map[gene_indices] = np.arange(len(gene_indices))

        def fingerprint_block(block: CSRBlock, expected_rows: RowFingerprints) -> Fingerprint:
            check_sampled_entries(block, expected_rows, column_map, len(gene_indices))
            return Fingerprint.from_block(block, expected_rows.indices, gene_indices)

        actual = Fingerprint.merge(self.map_blocks(fingerprint_block, context, expected.cells))
        if has_all_cells:
            check_column_hashes(actual.genes, expected.genes)
        if actual.genes.n_fractional[expected.genes.n_fractional == 0].any():
            reason = "they were integers, and now include fractional values"
            raise ChangedCountsError(reason)
        return replace(self, expected_fingerprint=actual)


def _is_permutation(indices: IntArray, size: int) -> bool:
    return bool(len(indices) == size == np.count_nonzero(np.bincount(indices)))


def _verify_and_call[T](
    function: Callable[..., T],
    gene_indices: IntArray,
    block: CSRBlock,
    expected: RowFingerprints,
    *arguments: Any,
) -> T:
    check_row_hashes(block, expected, gene_indices)
    return function(block, *arguments)
