"""Read log-normalized expression in blocks of cells, from counts or from log-transformed values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from scmend._kernels.csr import CSRBlock, log_normalize, sum_rows_by_label, vstack_blocks
from scmend._matrix.containers import create_callback_matrix
from scmend._matrix.conversion import as_csr_array
from scmend._matrix.count_matrix import CountMatrix, LabelSums
from scmend._matrix.droplets import find_cell_indices
from scmend._matrix.genes import GeneSelector
from scmend._matrix.transformations import MAX_LOG_EXPRESSION, detect_transformation
from scmend._matrix.validation import NotCountsError, ValidatedCounts, validate_counts
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice

#: The upper bound of standardized expression values.
MAX_Z_SCORE = 10
_TARGET_SUM = 1e4
_MIN_VARIANCE = 1e-4
_SCALE_DETECTION_SAMPLE_SIZE = 300
_LOG_BASES = {"log2": 2, "log10": 10}
_SCALE_DESCRIPTIONS = {
    "counts": "counts, as log1p of counts per 10,000",
    "log1p": "log-normalized values, as they are",
    "log2": "log2-normalized values, as natural logs",
    "log10": "log10-normalized values, as natural logs",
}

type _Transform = Callable[[FloatArray], Any]


class NormalizedExpression(ABC):
    """A cells x genes matrix that is read as natural logs of normalized expression."""

    #: "observed" or "imputed", for log messages.
    origin: ClassVar[str]
    #: The scale of the stored values: "counts", "log1p", "log2" or "log10".
    scale: str
    #: Each cell's sum of the observed values, of shape (n_cells,).
    library_size: FloatArray

    @property
    def n_cells(self) -> int:
        """The number of rows."""
        return len(self.library_size)

    @cached_property
    def is_cell(self) -> BoolArray:
        """The mask of the rows that are neither empty nor empty droplets, or else of all rows."""
        mask = np.zeros(self.n_cells, bool)
        mask[find_cell_indices(self.library_size)] = True
        return mask if mask.any() else ~mask

    @abstractmethod
    def _select_genes(self, gene_indices: IntArray) -> tuple[CountMatrix, GeneSelector]:
        """Return the stored values, and the selector that copies these genes from their rows."""

    def map_blocks[T](
        self,
        function: Callable[..., T],
        gene_indices: IntArray,
        context: ExecutionContext,
        *cell_arrays: Any,
        cells: IntArray | None = None,
    ) -> Iterator[T]:
        """Yield ``function(rows, *cell_arrays)`` for each block of log-normalized rows.

        The columns of ``rows`` are the unique ``gene_indices``, in that order. See
        :meth:`CountMatrix.map_blocks` for the other parameters.
        """
        matrix, selector = self._select_genes(gene_indices)
        # The closure may be sent to another process, so it must not refer to self.
        scale = self.scale

        def normalize_block(rows: CSRBlock, library_size: FloatArray, *arrays: Any) -> T:
            rows = selector(rows)
            if scale == "counts":
                rows = log_normalize(rows, _TARGET_SUM / np.maximum(library_size, 1e-20))
            elif scale in _LOG_BASES:
                rows.data[:] *= math.log(_LOG_BASES[scale])
            return function(rows, *arrays)

        library_size = self.library_size if cells is None else self.library_size[cells]
        return matrix.map_blocks(normalize_block, context, library_size, *cell_arrays, cells=cells)

    def read_rows(
        self, gene_indices: IntArray, cell_indices: IntArray, context: ExecutionContext
    ) -> CSRBlock:
        """Read the log-normalized values of the ascending ``cell_indices`` into memory."""
        # Each block is copied, since its arrays are views of much larger buffers.
        blocks = self.map_blocks(
            lambda rows: vstack_blocks([rows]), gene_indices, context, cells=cell_indices
        )
        return vstack_blocks(list(blocks))

    def sum_by_label(
        self,
        transforms: list[_Transform],
        codes: IntArray,
        gene_indices: IntArray,
        context: ExecutionContext,
    ) -> FloatArray:
        """Sum each of ``transforms`` of the nonzero values over the cells with each label.

        The result has shape (n_transforms, n_labels, n_genes). Cells with the code -1 are omitted.
        """

        def sum_block(rows: CSRBlock, block_codes: IntArray) -> list[LabelSums]:
            results = [LabelSums.zeros(block_codes, len(gene_indices)) for _ in transforms]
            for result, transform in zip(results, transforms, strict=True):
                transformed = rows._replace(data=transform(rows.data).astype(np.float32))
                sum_rows_by_label(transformed, result.inverse_indices, result.sums)
            return results

        # The code -1 indexes an extra last row.
        totals = np.zeros((len(transforms), codes.max() + 2, len(gene_indices)))
        for results in self.map_blocks(sum_block, gene_indices, context, codes):
            for result, total in zip(results, totals, strict=True):
                result.add_to(total)
        return totals[:, :-1]

    def average_over_cells(
        self, transforms: list[_Transform], gene_indices: IntArray, context: ExecutionContext
    ) -> FloatArray:
        """Return the means (n_transforms, n_genes) of ``transforms``, without empty droplets."""
        codes = np.where(self.is_cell, 0, -1)
        totals = self.sum_by_label(transforms, codes, gene_indices, context)[:, 0]
        return totals / np.count_nonzero(self.is_cell)

    def compute_mean_std(
        self, gene_indices: IntArray, context: ExecutionContext
    ) -> tuple[FloatArray, FloatArray]:
        """Return each gene's mean and standard deviation; the latter is always positive."""
        mean, mean_square = self.average_over_cells([np.asarray, np.square], gene_indices, context)
        variance = np.maximum(mean_square - mean**2, _MIN_VARIANCE)
        return mean.astype(np.float32), np.sqrt(variance, dtype=np.float32)

    def __str__(self) -> str:
        return _SCALE_DESCRIPTIONS[self.scale]


@dataclass(frozen=True, eq=False)
class ObservedExpression(NormalizedExpression):
    """Observed counts, or their log-normalized values."""

    origin = "observed"

    counts: CountMatrix
    is_gene: BoolArray
    scale: str
    library_size: FloatArray

    @classmethod
    def from_counts(
        cls, counts: CountMatrix, is_gene: BoolArray, scale: str, context: ExecutionContext
    ) -> ObservedExpression:
        """Validate the values of ``counts``, and detect their scale if ``scale`` is "auto"."""
        check_choice("values", scale, ("auto", *_SCALE_DESCRIPTIONS))
        try:
            validated = validate_counts(counts, is_gene, context, check_counts=False)
        except NotCountsError as error:
            error.advice = "Pass raw counts or log-normalized values."
            raise
        max_value = validated.largest_values[is_gene].max(initial=0)
        if scale == "auto":
            has_fractions = validated.fingerprint.genes.n_fractional[is_gene].any()
            is_log = has_fractions and max_value <= MAX_LOG_EXPRESSION
            scale = _detect_log_scale(validated, context) if is_log else "counts"
        elif scale != "counts" and max_value > MAX_LOG_EXPRESSION:
            msg = Message(
                t"{Argument('values', scale)} requires log-transformed values, but the maximum is "
                t"{max_value:,.0f}. Pass {Argument('values', 'counts')}."
            )
            raise ValueError(msg)
        return cls(counts, is_gene, scale, validated.library_size)

    @property
    def gene_indices(self) -> IntArray:
        """The indices of the columns that are genes."""
        return np.flatnonzero(self.is_gene)

    def drop_empty_droplets(self) -> ObservedExpression:
        """Return a view of the rows in ``is_cell``."""
        if self.is_cell.all():
            return self
        counts = self.counts.select_rows(np.flatnonzero(self.is_cell))
        return replace(self, counts=counts, library_size=self.library_size[self.is_cell])

    def _select_genes(self, gene_indices: IntArray) -> tuple[CountMatrix, GeneSelector]:
        return self.counts, GeneSelector.from_indices(gene_indices, self.counts.n_genes)


def _detect_log_scale(validated: ValidatedCounts, context: ExecutionContext) -> str:
    """Return the scale whose inverse gives normalized counts, or "log1p" if none does."""
    rows, _ = validated.sample_cells(_SCALE_DETECTION_SAMPLE_SIZE, context)
    sample = as_csr_array(rows, len(validated.is_gene))[:, validated.is_gene].astype(np.float64)
    sample.eliminate_zeros()
    transformation = detect_transformation(sample)
    return next((name for name in _LOG_BASES if transformation == f"{name}-transformed"), "log1p")


@dataclass(frozen=True, eq=False)
class ImputedExpression(NormalizedExpression):
    """Dense imputed values, of which only the requested genes are read."""

    origin = "imputed"

    #: Returns the values at ``(cell_indices, gene_indices)``.
    read_block: Callable[[IntArray, IntArray], Any]
    scale: str
    library_size: FloatArray

    @classmethod
    def from_observed(
        cls,
        observed: ObservedExpression,
        read_block: Callable[[IntArray, IntArray], Any],
        scale: str,
    ) -> ImputedExpression:
        """Wrap the imputed values of ``observed``, whose library sizes normalize them."""
        if scale == "counts" and observed.scale != "counts":
            msg = Message(
                t"{Parameter('imputed')} holds counts, which are normalized by the observed "
                t"library sizes, but the observed values are log-transformed. Pass the raw counts."
            )
            raise ValueError(msg)
        return cls(read_block, scale, observed.library_size)

    def _select_genes(self, gene_indices: IntArray) -> tuple[CountMatrix, GeneSelector]:
        n_genes = len(gene_indices)
        matrix = create_callback_matrix(
            lambda cell_indices: self.read_block(cell_indices, gene_indices),
            (self.n_cells, n_genes),
            None,
        )
        return matrix, GeneSelector.from_indices(np.arange(n_genes), n_genes)
