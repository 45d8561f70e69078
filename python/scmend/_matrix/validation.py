"""The first pass over the counts: validate the values, and compute what later stages need."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock, cap_values, copy_rows, sum_rows, vstack_blocks
from scmend._kernels.moments import update_largest_values
from scmend._matrix.conversion import as_csr_array
from scmend._matrix.count_matrix import CountMatrix
from scmend._matrix.droplets import find_cell_indices
from scmend._matrix.fingerprint import Fingerprint
from scmend._matrix.genes import GeneSelector
from scmend._matrix.outliers import find_non_count_column
from scmend._matrix.transformations import detect_transformation, is_near_integer
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Argument, Function, MatrixIndex, Message, Value
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: The number of largest values recorded per gene, so that three can be treated as outliers.
_N_LARGEST = 4
#: Above any real read count, and low enough that sums and squares are finite in float32.
_MAX_COUNT = 1e12
#: The number of cells that are tested for a transformation.
_SAMPLE_SIZE = 300
#: Up to this many features with totals this far above all others are taken for annotations. The
#: three or more hemoglobin genes of erythrocytes are not.
_MAX_OUTLIER_GENE_COUNT = 2
_MIN_OUTLIER_GENE_RATIO = 50


@dataclass(eq=False)
class NotCountsError(ValueError):
    """Raised when a matrix contains invalid or transformed values instead of counts."""

    #: The diagnosis, with an example value and its index.
    finding: str
    #: Whether ``check_counts=False`` would accept the values.
    can_be_overridden: bool
    #: The name of the matrix.
    subject: str = "The matrix"
    #: The remedy.
    advice: str = "Pass the raw counts."

    @property
    def args(self) -> tuple[Message]:  # type: ignore[override]
        """The message, which reflects later assignments to ``subject`` and ``advice``."""
        text = t"{self.subject} {self.finding}. {self.advice}"
        if self.can_be_overridden:
            text += t" If these are raw counts, pass {Argument('check_counts', value=False)}."
        return (Message(text),)

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.finding, self.can_be_overridden), vars(self)


@dataclass(frozen=True, eq=False)
class ValidatedCounts:
    """A count matrix with valid values, and the statistics from the validation pass."""

    counts: CountMatrix
    is_gene: BoolArray
    #: Each cell's total over the columns that are genes.
    library_size: FloatArray
    #: Each column's largest values in ascending order, of shape (n_columns, 4).
    largest_values: FloatArray
    fingerprint: Fingerprint
    #: The number of nonzero values.
    nnz: int

    @cached_property
    def cell_indices(self) -> IntArray:
        """The rows that have counts and are not empty droplets."""
        return find_cell_indices(self.library_size)

    @property
    def is_unfiltered(self) -> bool:
        """Whether there are cells, but most rows are empty droplets."""
        return 0 < len(self.cell_indices) < len(self.library_size) / 2

    def sample_cells(
        self, max_cell_count: int, context: ExecutionContext
    ) -> tuple[CSRBlock, IntArray]:
        """Read at most ``max_cell_count`` evenly spaced cells; return their rows and indices."""
        indices = self.cell_indices[
            get_evenly_spaced_indices(len(self.cell_indices), max_cell_count)
        ]
        return self.counts.read_rows(indices, context), indices


def validate_counts(
    counts: CountMatrix, is_gene: BoolArray, context: ExecutionContext, *, check_counts: bool
) -> ValidatedCounts:
    """Raise ``NotCountsError`` for invalid values and, with ``check_counts``, transformed ones."""
    n_cells, n_genes = counts.shape
    gene_cap = np.where(is_gene, np.inf, 0).astype(np.float32)
    sample_indices = get_evenly_spaced_indices(n_cells, _SAMPLE_SIZE)
    largest = np.zeros((n_genes, _N_LARGEST), np.float32)

    def summarize_block(block: CSRBlock, row_indices: IntArray) -> tuple[Any, ...]:
        _check_range(block, row_indices)
        sample_rows = copy_rows(block, np.flatnonzero(np.isin(row_indices, sample_indices)))
        # Any earlier lower bound gives the same result, and a high one saves most insertions.
        block_largest = largest[:, :1].repeat(_N_LARGEST, 1)
        update_largest_values(block, block_largest)
        return (
            Fingerprint.from_block(block, row_indices, np.arange(n_genes)),
            block_largest,
            sum_rows(block if is_gene.all() else cap_values(block, gene_cap)),
            sample_rows,
            np.count_nonzero(block.data > 0),
        )

    summaries = []
    columns = np.arange(n_genes, dtype=np.int32).repeat(_N_LARGEST)

    def iter_fingerprints() -> Iterator[Fingerprint]:
        results = counts.map_blocks(summarize_block, context, np.arange(n_cells))
        for fingerprint, block_largest, *summary in results:
            # The block's largest values are merged as one more row of counts.
            values = block_largest.ravel()
            update_largest_values(CSRBlock(np.array([0, len(values)]), columns, values), largest)
            summaries.append(summary)
            yield fingerprint

    fingerprint = Fingerprint.merge(iter_fingerprints())
    library_sizes, samples, nonzero_counts = zip(*summaries, strict=True)
    validated = ValidatedCounts(
        counts, is_gene, np.concatenate(library_sizes), largest, fingerprint, sum(nonzero_counts)
    )
    if check_counts and validated.is_unfiltered:
        # The sampled rows are empty droplets, with too few values to detect a transformation.
        _check_sample(*validated.sample_cells(_SAMPLE_SIZE, context), is_gene, counts.gene_names)
    elif check_counts:
        _check_sample(vstack_blocks(samples), sample_indices, is_gene, counts.gene_names)
    return validated


def _check_sample(
    block: CSRBlock, row_indices: IntArray, is_gene: BoolArray, gene_names: pd.Index | None
) -> None:
    """Raise ``NotCountsError`` if the genes of ``block`` are transformed, or one is not counts."""
    gene_indices = np.flatnonzero(is_gene)
    block = GeneSelector.from_indices(gene_indices, len(is_gene))(block)
    sample = as_csr_array(block, len(gene_indices)).astype(np.float64)
    if sample.nnz and (transformation := detect_transformation(sample)):
        entry_index = np.argmax(~is_near_integer(sample.data))
        entry = _describe_entry(block, entry_index, row_indices, gene_indices)
        finding = Message(t"looks {transformation}, not like counts: it contains {entry}")
        raise NotCountsError(finding, can_be_overridden=True)
    # Only a matrix with names can come from a table that also had annotations.
    if gene_names is not None and (
        outlier := find_non_count_column(
            sample, min_ratio=_MIN_OUTLIER_GENE_RATIO, max_column_count=_MAX_OUTLIER_GENE_COUNT
        )
    ):
        index, evidence = outlier
        name = Value(gene_names[gene_indices[index]])
        finding = Message(t"has the feature {name}, which does not look like a gene: {evidence}")
        raise NotCountsError(finding, can_be_overridden=True, advice="Remove it.")


def _check_range(block: CSRBlock, row_indices: IntArray) -> None:
    values = block.data
    if not len(values) or (values.min() >= 0 and values.max() <= _MAX_COUNT):
        return
    entry_index = np.argmin((values >= 0) & (values <= _MAX_COUNT))
    value = values[entry_index]
    if np.isnan(value):
        cause = "missing values (NaN)"
    elif np.isinf(value):
        cause = "infinite values"
    elif value < 0:
        cause = "negative values, as scaled or batch-corrected data does"
    else:
        cause = f"values above {_MAX_COUNT:.0e}, too large for counts"
    finding = t"has {cause}: it contains {_describe_entry(block, entry_index, row_indices)}"
    if np.isnan(value):
        finding += t". To impute unmeasured values, use {Function('scmend.pp.fill_missing')}"
    raise NotCountsError(Message(finding), can_be_overridden=False)


def _describe_entry(
    block: CSRBlock,
    entry_index: np.intp,
    row_indices: IntArray,
    column_indices: IntArray | None = None,
) -> Message:
    """Format a stored value of ``block`` with its index in the full matrix."""
    row = row_indices[np.searchsorted(block.indptr, entry_index, side="right") - 1]
    column = block.indices[entry_index]
    if column_indices is not None:
        column = column_indices[column]
    return Message(t"{block.data[entry_index]:.6g} in {MatrixIndex(row, column)}")
