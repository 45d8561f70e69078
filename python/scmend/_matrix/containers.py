"""Select the reader for each supported matrix container."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scmend._matrix.conversion import as_csr_block
from scmend._matrix.count_matrix import CountMatrix
from scmend._matrix.feature_types import check_cell_names
from scmend._matrix.genes import check_gene_names
from scmend._matrix.readers import CallbackReader, InMemoryReader, MatrixReader
from scmend._utils.errors import Message, Shape, Value
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, IntArray
from scmend._utils.validation import format_names


def as_count_matrix(matrix: Any, gene_names: Any = None) -> CountMatrix:
    """Wrap a cells x genes matrix that is in memory, on disk or in dask.

    The container type, shape and dtype are validated; the values are not.
    """
    if isinstance(matrix, CountMatrix):
        return matrix
    if isinstance(matrix, pd.DataFrame):
        check_cell_names(matrix.index)
        matrix = _drop_text_columns(matrix)
        gene_names = matrix.columns if gene_names is None else gene_names
        matrix = _convert_dataframe(matrix)
    create_reader = _get_reader_factory(matrix)
    shape = tuple(matrix.shape)
    if np.isnan(shape).any():
        msg = Message(
            "The dask array has unknown chunk sizes. Call its compute_chunk_sizes() method first."
        )
        raise ValueError(msg)
    if len(shape) != 2:
        raise ValueError(Message(t"Counts must be a {Shape()} matrix; got shape {shape}."))
    if 0 in shape:
        raise ValueError(
            Message(t"Counts must have at least one cell and one gene; got {Shape(shape)}.")
        )
    if matrix.dtype.kind not in "iuf":
        raise TypeError(Message(t"Counts must be integers or floats; got dtype {matrix.dtype}."))
    return CountMatrix(create_reader(matrix), _resolve_gene_names(gene_names, shape[1]))


def create_callback_matrix(
    read: Callable[[IntArray], Any], shape: tuple[int, int], gene_names: Any
) -> CountMatrix:
    """Wrap a function ``read(row_indices)`` that returns rows as a dense or sparse matrix."""
    return CountMatrix(CallbackReader(read, shape), _resolve_gene_names(gene_names, shape[1]))


def is_dask_array(matrix: Any) -> bool:
    """Return whether ``matrix`` is a dask array, without importing dask."""
    return _is_instance(matrix, "dask.array", "Array")


def as_dense_array(matrix: Any) -> Any:
    """Convert a dask or sparse matrix to a NumPy array."""
    matrix = matrix.compute() if is_dask_array(matrix) else matrix
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def _resolve_gene_names(gene_names: Any, n_genes: int) -> pd.Index | None:
    if gene_names is None:
        return None
    names = pd.Index(
        list(map(str, pd.Index(gene_names, dtype=object, tupleize_cols=False))), dtype=object
    )
    if len(names) != n_genes:
        raise ValueError(
            Message(t"Expected {n_genes:,} gene names, one for each gene; got {len(names):,}.")
        )
    check_gene_names(names)
    # pandas and anndata use a range as the default for missing names.
    return None if all(name == str(index) for index, name in enumerate(names)) else names


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Call ``isinstance`` without importing a module that the caller has not imported."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def _get_reader_factory(matrix: Any) -> Callable[[Any], MatrixReader]:
    if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        return _create_in_memory_reader
    if is_dask_array(matrix):
        return _create_dask_reader
    if _is_instance(matrix, "h5py", "Dataset") or _is_instance(matrix, "zarr", "Array"):
        from scmend._matrix.disk_readers import DenseDiskReader

        return DenseDiskReader
    if any(_is_instance(matrix, "anndata.abc", name) for name in ("CSRDataset", "CSCDataset")):
        return _create_sparse_dataset_reader
    msg = Message(
        t"Counts must be a NumPy, SciPy sparse, dask, h5py or zarr array, a DataFrame or an "
        t"anndata.io.sparse_dataset; got {type(matrix).__name__}."
    )
    raise TypeError(msg)


def _create_in_memory_reader(matrix: Any) -> MatrixReader:
    return InMemoryReader(as_csr_block(matrix), matrix.shape[1])


def _create_sparse_dataset_reader(matrix: Any) -> MatrixReader:
    from scmend._matrix.disk_readers import CSRDiskReader
    from scmend._matrix.gene_major_reader import GeneMajorReader

    if matrix.format == "csr":
        return CSRDiskReader(matrix.group, matrix.shape)
    return GeneMajorReader(CSRDiskReader(matrix.group, matrix.shape[::-1]))


def _create_dask_reader(array: Any) -> MatrixReader:
    from scmend._matrix.dask_reader import DaskReader
    from scmend._matrix.gene_major_reader import GeneMajorReader
    from scmend._utils.dask_graphs import get_active_client

    # With column chunks, each row block depends on all chunks, which only a cluster can hold.
    if array.numblocks[0] == 1 < array.numblocks[1] and get_active_client() is None:
        return GeneMajorReader(DaskReader(array.T))
    return DaskReader(array)


def is_text_column(frame: pd.DataFrame) -> BoolArray:
    """Return which columns of ``frame`` are annotations: categorical, or mostly not numbers."""
    is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes], bool)
    for index in np.flatnonzero(is_text):
        column = frame.iloc[:, index]
        if not isinstance(column.dtype, pd.CategoricalDtype):
            number_count = pd.to_numeric(column.astype(str), errors="coerce").count()
            is_text[index] = number_count < column.count() / 2
    return is_text


def _drop_text_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if not (is_text := is_text_column(frame)).any():
        return frame
    names = format_names(frame.columns[is_text])
    logger.info(Message(t"columns set aside as annotations: {names}."))
    return frame.loc[:, ~is_text]


def _convert_dataframe(frame: pd.DataFrame) -> Any:
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            msg = Message(
                t"Column {Value(name)} holds numbers, but has dtype {dtype}. "
                t"Convert it with pandas.to_numeric."
            )
            raise TypeError(msg)
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return frame.to_numpy()
    return frame.to_numpy(np.float32, na_value=np.nan)
