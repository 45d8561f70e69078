"""The imputed matrix, of which any block can be computed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from scmend._kernels.csr import CSRBlock, search_columns
from scmend._kernels.output import write_counts
from scmend._matrix.count_matrix import CountMatrix
from scmend._matrix.genes import GeneSelector
from scmend._matrix.scale import Scale
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Message, Parameter
from scmend._utils.indexing import iter_slices
from scmend._utils.memory import check_memory
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import AxisIndexer, BoolArray, FloatArray, IntArray

#: ``predict(rows, cell_parameters, multipliers, out)`` fills ``out`` with the estimates of fixed
#: genes, whose counts are ``rows``, times each cell's multiplier.
type PredictFunction = Callable[[CSRBlock, Any, FloatArray, FloatArray], None]

#: Up to this many genes are selected from each row by binary search.
_MAX_SEARCHED_GENES = 128
#: Up to this many genes are read as columns, if the counts are gene-major.
_MAX_COLUMN_READ_GENES = 512
#: The number of output values that may await collection.
_MAX_BUFFERED_VALUES = 2**26


class _PredictiveModel(Protocol):
    def create_predict_function(self, genes: IntArray, estimate: str, /) -> PredictFunction: ...


#: Each model's last function, with its arguments. Creating one costs more than a block of rows.
_last_predict_functions: WeakKeyDictionary[_PredictiveModel, tuple[Any, PredictFunction]] = (
    WeakKeyDictionary()
)


def _get_predict_function(
    model: _PredictiveModel, genes: IntArray, estimate: str
) -> PredictFunction:
    key = genes.tobytes(), estimate
    entry = _last_predict_functions.get(model)
    if entry is None or entry[0] != key:
        entry = _last_predict_functions[model] = key, model.create_predict_function(genes, estimate)
    return entry[1]


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputedMatrix:
    """Counts, with the model and scale that convert them to imputed values."""

    counts: CountMatrix
    model: _PredictiveModel
    #: The model's index of each column of ``counts``.
    model_columns: IntArray
    estimate: str
    #: The second argument of the model's ``PredictFunction``, for all cells.
    cell_parameters: Any
    scale: Scale
    #: The columns to impute; the others stay observed. ``None`` is all.
    filled: BoolArray | None = None

    @cached_property
    def cell_arguments(self) -> tuple[Any, FloatArray]:
        """The per-cell arguments of a ``BlockPredictor``, for all cells."""
        return self.cell_parameters, self.scale.multipliers(self.counts.shape[0])

    def verify_counts(self, n_jobs: int | None) -> ImputedMatrix:
        """Check all counts against their fingerprint, and return the matrix on a snapshot."""
        counts = self.counts
        with open_context("checking the counts", n_jobs=n_jobs) as context:
            # Reading verifies the counts.
            if counts.is_gene_major:
                genes = np.arange(counts.n_genes)
                batches = [genes[span] for span in iter_slices(len(genes), _MAX_COLUMN_READ_GENES)]
                list(context.map_tasks(lambda batch: counts.read_columns(batch).shape, batches))
            else:
                list(counts.map_blocks(lambda rows: rows.n_rows, context))
        return replace(self, counts=counts.create_snapshot())

    def compute_block(
        self,
        cells: AxisIndexer,
        genes: AxisIndexer,
        *,
        out: FloatArray | None = None,
        n_jobs: int | None,
    ) -> FloatArray:
        """Return the float32 values of any cells and genes, in any order."""
        n_cells, n_genes = self.counts.shape
        cells = _resolve_indices(cells, n_cells, "cells")
        genes = _resolve_indices(genes, n_genes, "genes")
        out = _resolve_output_buffer(out, (len(cells), len(genes)))
        with open_context("writing", n_jobs=n_jobs) as context:
            if out.size:
                self._fill_block(cells, genes, out, context)
        return out

    def _fill_block(
        self, cells: IntArray, genes: IntArray, out: FloatArray, context: ExecutionContext
    ) -> None:
        reads_columns = self.counts.is_gene_major and len(genes) <= _MAX_COLUMN_READ_GENES
        predictor = BlockPredictor(self, genes, is_column_subset=reads_columns)
        matrix = self
        if reads_columns:
            matrix = replace(self, counts=self.counts.read_columns(np.unique(genes)))
        if not matrix.counts.reader.is_remote and (np.diff(cells) >= 0).all():
            arguments = self._select_cell_arguments(cells)
            for _ in matrix.counts.map_blocks(predictor, context, *arguments, out, cells=cells):
                pass
            return
        order = np.argsort(cells, kind="stable")
        start = 0
        for block in matrix.stream_blocks(predictor, cells[order], len(genes), context):
            out[order[start : start + len(block)]] = block
            start += len(block)

    def stream_blocks[T](
        self, function: Callable[..., T], cells: IntArray, row_size: int, context: ExecutionContext
    ) -> Iterator[T]:
        """Yield ``function(rows, cell_parameters, multipliers)`` for blocks of ascending ``cells``.

        ``row_size`` is the number of values that it returns per cell, and bounds the memory use.
        """
        batches = [cells[s] for s in iter_slices(len(cells), _MAX_BUFFERED_VALUES // row_size)]
        for batch in context.track_progress(batches, len(batches)):
            arguments = self._select_cell_arguments(batch)
            yield from self.counts.map_blocks(function, context, *arguments, cells=batch)

    def _select_cell_arguments(self, cells: IntArray) -> tuple[Any, FloatArray]:
        is_range = (np.diff(cells) == 1).all()
        return tree_take(self.cell_arguments, slice(cells[0], cells[-1] + 1) if is_range else cells)


class BlockPredictor:
    """Computes the columns ``genes`` of ``matrix`` for any block of cells.

    It holds no per-cell data, so it is cheap to send to a worker. With ``is_column_subset``, its
    input rows have only the distinct ``genes``, in ascending order.
    """

    def __init__(
        self, matrix: ImputedMatrix, genes: IntArray, *, is_column_subset: bool = False
    ) -> None:
        distinct_genes, inverse_indices = np.unique(genes, return_inverse=True)
        has_duplicates = len(distinct_genes) < len(genes)
        #: Expands the distinct columns to the output's, if any gene is requested twice.
        self._inverse_indices = inverse_indices if has_duplicates else None
        genes = distinct_genes if has_duplicates else genes
        self._columns = np.searchsorted(distinct_genes, genes) if is_column_subset else genes
        self._n_input_columns = len(genes) if is_column_subset else matrix.counts.n_genes
        self._predict = _get_predict_function(
            matrix.model, matrix.model_columns[genes], matrix.estimate
        )
        is_filled = np.ones(len(genes), bool) if matrix.filled is None else matrix.filled[genes]
        self._is_observed = ~is_filled
        self.scale = replace(matrix.scale, size_factors=None)

    def __call__(
        self,
        rows: CSRBlock,
        cell_parameters: Any,
        multipliers: FloatArray,
        out: FloatArray | None = None,
    ) -> FloatArray:
        """Return the values of a block of cells, in ``out`` if that is given."""
        rows = self._select_columns(rows)
        values = out
        if values is None or self._inverse_indices is not None:
            values = np.empty((rows.n_rows, len(self._columns)), np.float32)
        self._predict(rows, cell_parameters, multipliers, values)
        if self._is_observed.any():
            write_counts(rows, self._is_observed, multipliers, values)
        self.scale.finish(values)
        if self._inverse_indices is None:
            return values
        return np.take(values, self._inverse_indices, 1, out=out)

    @cached_property
    def _select_columns(self) -> Callable[[CSRBlock], CSRBlock]:
        if np.array_equal(self._columns, np.arange(self._n_input_columns)):
            return lambda rows: rows
        if len(self._columns) > _MAX_SEARCHED_GENES:
            return GeneSelector.from_indices(self._columns, self._n_input_columns)
        order = np.argsort(self._columns)
        sorted_columns = self._columns[order]
        return lambda rows: search_columns(rows, sorted_columns, order)


def _resolve_indices(indexer: AxisIndexer, size: int, axis: str) -> IntArray:
    if isinstance(indexer, tuple):
        indexer = list(indexer)
    try:
        return np.arange(size)[slice(None) if indexer is None else indexer].ravel()
    except IndexError as error:
        msg = t"{Parameter(axis)} must be a slice, indices or a mask among the {size:,} {axis}: "
        raise IndexError(Message(t"{msg}{error}.")) from None


def _resolve_output_buffer(out: FloatArray | None, shape: tuple[int, int]) -> FloatArray:
    if out is None:
        check_memory(shape)
        return np.empty(shape, np.float32)
    has_valid_layout = isinstance(out, np.ndarray) and out.flags.carray and out.dtype == np.float32
    if not has_valid_layout or out.shape != shape:
        msg = t"{Parameter('out')} must be a writable, C-contiguous float32 array of shape {shape}."
        raise ValueError(Message(msg))
    return out
