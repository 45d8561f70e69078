"""The imputed matrix as a dask array. Importing this module imports dask."""

from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from scmend._kernels.csr import CSRBlock
from scmend._matrix.imputed import BlockPredictor, ImputedMatrix
from scmend._utils.dask_graphs import OpaqueValue
from scmend._utils.indexing import iter_slices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray

#: The counts of a chunk's cells are read once, for all the gene chunks that are computed.
_CELLS_PER_CHUNK = 8192
_GENES_PER_CHUNK = 64
#: With gene-major counts, a chunk has all cells and about this many values.
_VALUES_PER_COLUMN_CHUNK = 2**22
_NAME_PREFIX = "scmend-imputed-"


def to_dask_array(matrix: ImputedMatrix) -> da.Array:
    """Return a float32 array with dense chunks. ``matrix.counts`` must be a snapshot."""
    name = _NAME_PREFIX + uuid4().hex
    counts = matrix.counts
    n_cells, n_genes = counts.shape
    matrix_key = _get_matrix_key(name)
    matrix_task = dask.delayed(OpaqueValue(matrix), name=f"{name}-holder")(dask_key_name=matrix_key)
    meta = np.empty((0, 0), np.float32)
    if counts.is_gene_major:
        chunk_width = int(np.clip(_VALUES_PER_COLUMN_CHUNK // n_cells, 1, _GENES_PER_CHUNK))
        inputs = da.arange(n_genes, chunks=chunk_width), "j", matrix_task, None
        return da.blockwise(
            _compute_column_chunk, "ij", *inputs, new_axes={"i": n_cells}, meta=meta, name=name
        )
    spans = list(iter_slices(n_cells, _CELLS_PER_CHUNK))
    reader_task = dask.delayed(_get_reader)(matrix_task)
    read_tasks = [
        counts.reader.read_delayed(np.arange(span.start, span.stop), reader_task) for span in spans
    ]
    rows_name = f"{name}-rows"
    tasks = {
        (rows_name, index): (partial(_prepare_rows, span), matrix_key, read_task.key)
        for index, (span, read_task) in enumerate(zip(spans, read_tasks, strict=True))
    }
    graph = HighLevelGraph.from_collections(rows_name, tasks, [matrix_task, *read_tasks])
    chunk_heights = tuple(span.stop - span.start for span in spans)
    rows = da.Array(graph, rows_name, (chunk_heights,), meta=np.empty(0, object))
    genes = da.arange(n_genes, chunks=_GENES_PER_CHUNK)
    arguments = rows, "i", genes, "j", matrix_task, None
    return da.blockwise(_compute_chunk, "ij", *arguments, align_arrays=False, meta=meta, name=name)


def get_imputed_matrix(array: Any) -> ImputedMatrix | None:
    """Return the matrix behind an unmodified result of ``to_dask_array``, else ``None``."""
    if not (isinstance(array, da.Array) and array.name.startswith(_NAME_PREFIX)):
        return None
    key = _get_matrix_key(array.name)
    return dask.get({key: array.dask[key]}, key) if key in array.dask.layers else None


def _get_matrix_key(array_name: str) -> str:
    return f"{array_name}-values"


def _get_reader(matrix: ImputedMatrix) -> Any:
    return matrix.counts.reader


def _prepare_rows(span: slice, matrix: ImputedMatrix, rows: CSRBlock) -> tuple[Any, ...]:
    """Verify ``rows``, and return the arguments of a ``BlockPredictor`` for them."""
    return matrix.counts.verify_rows(rows, span), *tree_take(matrix.cell_arguments, span)


def _compute_chunk(
    arguments: tuple[Any, ...], genes: IntArray, matrix: ImputedMatrix
) -> FloatArray:
    return BlockPredictor(matrix, genes)(*arguments)


def _compute_column_chunk(genes: IntArray, matrix: ImputedMatrix) -> FloatArray:
    reader = matrix.counts.read_columns(genes).reader
    rows = reader.read(np.arange(reader.shape[0]))
    return BlockPredictor(matrix, genes, is_column_subset=True)(rows, *matrix.cell_arguments)
