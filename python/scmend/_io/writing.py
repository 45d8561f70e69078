"""``scmend.write``: stream an imputed object to h5ad or zarr."""

import math
import shutil
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData

from scmend._anndata import (
    apply_to_compact_matrix,
    as_lazy_array,
    get_layer_or_none,
    get_lazy_matrix,
    get_write_features,
    load_dataframe,
    resolve_mask_var,
)
from scmend._io.hdf5 import create_hdf5
from scmend._io.references import is_path_referenced
from scmend._matrix import ImputedMatrix, as_dense_array
from scmend._utils.atomic import write_atomically
from scmend._utils.dask_graphs import compute_tasks
from scmend._utils.errors import Argument, Message, Parameter, Shape, Value
from scmend._utils.indexing import get_evenly_spaced_indices, iter_slices
from scmend._utils.logging import create_progress_bar
from scmend._utils.parallel import ThreadPool, resolve_n_jobs
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend.get import lazy_layer

_ZARR_METADATA_FILES = (".zgroup", "zarr.json")
#: anndata would write their dask arrays from dask's threads, which outlive an interrupted write.
_MATRIX_GROUPS = ("layers", "raw", "obsm", "varm", "obsp", "varp")
#: The number of values of a dense dask array that are computed per batch, and stored per chunk.
_COMPUTE_BATCH_SIZE = 2**26
_STORAGE_CHUNK_SIZE = 2**20
#: The HDF5 chunks of an imputed layer: short for writing by rows, and narrow for reading a gene.
_IMPUTED_CHUNK_SHAPE = (256, 64)
#: The size of the sample on which a layer is compared with its compact form.
_COMPARED_CELL_COUNT = 500
_COMPARED_GENE_COUNT = 32


def write(
    path: str | PathLike[str],
    adata: AnnData,
    *,
    key: str = "imputed",
    genes: BoolArray | str | Sequence[str] | None = None,
    compact: bool = False,
    n_jobs: int | None = None,
) -> None:
    """Write an imputed object in blocks, so that it need not fit in memory.

    The write is atomic: if it fails or is interrupted, ``path`` is unchanged.

    Parameters
    ----------
    path
        The output path, which ends in ``.h5ad`` or ``.zarr``.
    adata
        An object of shape (n_cells, n_genes) with a result of :func:`scmend.pp.impute`. It may be
        backed or lazy.
    key
        The ``key_added`` of that result.
    genes
        Write ``adata[:, genes]``: gene names, a boolean array of shape (n_genes,) or the name of a
        boolean ``var`` column.
    compact
        Omit the layer. The object holds the model and the per-cell parameters, from which
        :func:`scmend.get.imputed` recomputes the values. ``"deepimpute"`` needs ``lazy=True``.
    n_jobs
        The number of threads. ``None`` uses all cores available to the process.

    Raises
    ------
    ValueError
        If ``path`` has another suffix or is the file that ``adata`` reads from, or if ``compact``
        would lose changes to the layer.
    ChangedCountsError
        If the counts differ from those that were imputed.
    OSError
        If the output directory does not exist, the disk is too small, or ``path`` exists as
        another type of file.

    Examples
    --------
    >>> import tempfile, anndata, scmend
    >>> adata = scmend.simulate(60, 40)
    >>> scmend.pp.impute(adata, lazy=True)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     scmend.write(f"{directory}/imputed.h5ad", adata)
    ...     anndata.read_h5ad(f"{directory}/imputed.h5ad").layers["imputed"].shape
    (60, 40)
    """
    path = Path(path).expanduser()
    n_jobs = resolve_n_jobs(n_jobs)
    gene_mask = resolve_mask_var(adata.var, genes, "genes")
    _check_write_arguments(path, adata)
    layers = {name: layer for name, layer in adata.layers.items() if name is not None}
    if compact:
        check_values = partial(_check_compact_form, layers.pop(key, None), n_jobs)
        apply_to_compact_matrix(adata, key, check_values, n_jobs)
    elif key not in layers:
        layers[key] = lazy_layer(adata, key=key, n_jobs=n_jobs)
    gene_indices = slice(None) if gene_mask is None else np.flatnonzero(gene_mask)
    elements = _collect_elements(adata, layers, gene_indices)
    # An unsliced backed object keeps its open file, and the new file has the same counts.
    can_replace_source = adata.isbacked and not adata.is_view and gene_mask is None
    if path.exists() and not can_replace_source and is_path_referenced(path, elements):
        msg = t"The object reads its counts from {path}. Choose another {Parameter('path')}."
        raise ValueError(Message(msg))
    with write_atomically(path) as temporary_path:
        if path.suffix == ".h5ad" and not compact:
            _check_disk_space(temporary_path.parent, elements["layers"][key])
        with _create_store(temporary_path, path.suffix) as root:
            root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
            for name, element in elements.items():
                _write_element(root, name, element, n_jobs)


def write_anndata(path: Path, adata: AnnData) -> None:
    """Write an in-memory ``adata`` atomically, as h5ad or zarr by the suffix of ``path``."""
    adata.strings_to_categoricals()
    with (
        write_atomically(path) as temporary_path,
        _create_store(temporary_path, path.suffix.lower()) as root,
    ):
        anndata.io.write_elem(root, "/", adata, compat=get_write_features(adata))


def check_replaceable(path: Path) -> None:
    """Raise ``FileExistsError`` if ``path`` exists as another type than its suffix implies."""
    if not path.exists():
        return
    if path.suffix == ".zarr":
        is_expected_type = any((path / name).exists() for name in _ZARR_METADATA_FILES)
    else:
        is_expected_type = path.is_file()
    if not is_expected_type:
        msg = t"{path} exists and is not {path.suffix[1:]} data, so it will not be replaced."
        raise FileExistsError(Message(msg))


def _check_write_arguments(path: Path, adata: AnnData) -> None:
    if path.suffix not in (".h5ad", ".zarr"):
        msg = t"{Parameter('path')} must end in .h5ad or .zarr; got {Value(path.name)}."
        raise ValueError(Message(msg))
    check_replaceable(path)
    if 0 in adata.shape:
        msg = t"{Parameter('adata')} must not be empty; got {Shape(adata.shape)}."
        raise ValueError(Message(msg))


def _check_compact_form(layer: Any, n_jobs: int, imputed: ImputedMatrix) -> None:
    """Raise an error unless ``imputed`` reproduces a sample of ``layer``, which is omitted."""
    imputed = imputed.verify_counts(n_jobs)
    if layer is None:
        return
    cells = slice(_COMPARED_CELL_COUNT)
    genes = get_evenly_spaced_indices(layer.shape[1], _COMPARED_GENE_COUNT)
    expected = imputed.compute_block(cells, genes, n_jobs=n_jobs)
    if not np.allclose(as_dense_array(layer[cells][:, genes]), expected, rtol=1e-4):
        msg = (
            t"The layer has changed since it was imputed, and {Argument('compact', value=True)} "
            t"would lose the changes. Write it in full, or delete it to store the imputed values."
        )
        raise ValueError(Message(msg))


def _check_disk_space(directory: Path, layer: Any) -> None:
    required_bytes = getattr(layer, "nbytes", 0)
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        msg = (
            t"The layer needs {required_bytes / 1e9:.1f} GB, and the disk has "
            t"{free_bytes / 1e9:.1f} GB free. Pass {Argument('compact', value=True)} or "
            t"{Parameter('genes')}."
        )
        raise OSError(Message(msg))


def _collect_elements(
    adata: AnnData, layers: dict[str, Any], gene_indices: IntArray | slice
) -> dict[str, Any]:
    """Return the elements of the file. Matrices on disk become dask arrays, which are streamed."""

    def select_columns(matrix: Any) -> Any:
        matrix = as_lazy_array(matrix)
        return matrix if isinstance(gene_indices, slice) else matrix[:, gene_indices]

    def select_rows(value: Any) -> Any:
        if _is_dataframe(value):
            return _prepare_dataframe(value).iloc[gene_indices]
        return value[gene_indices]

    elements = {
        "obs": _prepare_dataframe(adata.obs),
        "var": select_rows(adata.var),
        "obsm": {
            name: _prepare_dataframe(value) if _is_dataframe(value) else value
            for name, value in adata.obsm.items()
        },
        "varm": {name: select_rows(value) for name, value in adata.varm.items()},
        "obsp": dict(adata.obsp),
        "varp": {name: select_columns(graph)[gene_indices] for name, graph in adata.varp.items()},
        "uns": _load_nested(adata.uns),
        "layers": {name: select_columns(layer) for name, layer in layers.items()},
    }
    if (matrix := get_layer_or_none(adata, None)) is not None:
        elements["X"] = select_columns(matrix)
    if (raw := adata.raw) is not None:
        elements["raw"] = {
            "X": as_lazy_array(raw.X),
            "var": _prepare_dataframe(raw.var),
            "varm": _load_nested(raw.varm),
        }
    return elements


def _is_dataframe(value: Any) -> bool:
    """Return whether ``value`` is a DataFrame, or its lazy equivalent from ``read_lazy``."""
    return hasattr(value, "columns")


def _prepare_dataframe(table: Any) -> pd.DataFrame:
    """Return a copy with string columns as categoricals, as anndata's writers store them."""
    table = pd.DataFrame(load_dataframe(table), copy=True)
    AnnData().strings_to_categoricals(table)
    return table


def _load_nested(value: Any) -> Any:
    """Load the lazy elements that ``read_lazy`` leaves in a nested mapping."""
    if _is_dataframe(value):
        return load_dataframe(value)
    if isinstance(value, Mapping):
        return {name: _load_nested(item) for name, item in value.items()}
    return value.compute() if isinstance(value, da.Array) else value


@contextmanager
def _create_store(path: Path, suffix: str) -> Iterator[Any]:
    if suffix == ".h5ad":
        with create_hdf5(path) as file:
            yield file
    else:
        root = zarr.open_group(path, mode="w")
        yield root
        # anndata's lazy reader needs consolidated metadata, which zarr 3 warns is nonstandard.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zarr.consolidate_metadata(root.store)


def _write_element(group: Any, name: str, element: Any, n_jobs: int) -> None:
    # A key that contains a slash needs a layout that only anndata writes.
    if name in _MATRIX_GROUPS and isinstance(element, dict) and "/" not in "".join(element):
        anndata.io.write_elem(group, name, {})
        group[name].attrs["encoding-type"] = "raw" if name == "raw" else "dict"
        for key, value in element.items():
            _write_element(group[name], key, value, n_jobs)
    elif _is_dense_dask_matrix(element):
        _write_dense_array(group, name, element, n_jobs)
    else:
        anndata.io.write_elem(group, name, element, compat=get_write_features(element))


def _is_dense_dask_matrix(element: Any) -> bool:
    is_dense = isinstance(element, da.Array) and isinstance(element._meta, np.ndarray)
    return is_dense and element.ndim == 2 and element.size > 0 and element.dtype.kind in "biuf"


def _write_dense_array(group: Any, name: str, array: da.Array, n_jobs: int) -> None:
    """Compute blocks and write them from this thread: dask's workers may not share the disk."""
    is_hdf5 = isinstance(group, h5py.Group)
    matrix = get_lazy_matrix(array)
    # Whole rows are computed several times faster than dask's narrow chunks. In zarr, the short
    # chunks that they need would be too many files.
    if is_hdf5 and matrix and not (matrix.counts.reader.is_remote or matrix.counts.is_gene_major):
        chunk_shape = tuple(np.minimum(_IMPUTED_CHUNK_SHAPE, array.shape).tolist())
        blocks = _iter_row_blocks(matrix, chunk_shape[0], n_jobs)
    else:
        row_count, column_count = array.chunksize
        chunk_shape = min(row_count, max(1, _STORAGE_CHUNK_SIZE // column_count)), column_count
        blocks = _iter_dask_chunks(array, n_jobs)
    create_array = group.create_dataset if is_hdf5 else group.create_array
    dataset = create_array(name, shape=array.shape, dtype=array.dtype, chunks=chunk_shape)
    dataset.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    with closing(blocks), create_progress_bar(f"writing {name}", array.size) as progress_bar:
        for index, block in blocks:
            dataset[index] = block
            progress_bar.update(block.size)


def _iter_row_blocks(
    matrix: ImputedMatrix, row_count: int, n_jobs: int
) -> Generator[tuple[slice, FloatArray]]:
    """Yield the index and the values of blocks of a multiple of ``row_count`` rows."""
    cell_count, gene_count = matrix.counts.shape
    row_count *= max(1, _STORAGE_CHUNK_SIZE // (row_count * gene_count))
    spans = list(iter_slices(cell_count, row_count))
    prefetch = max(1, min(n_jobs, _COMPUTE_BATCH_SIZE // (row_count * gene_count)))
    compute_block = partial(matrix.compute_block, genes=None, n_jobs=n_jobs // prefetch)
    with ThreadPool(n_jobs) as pool:
        yield from zip(spans, pool.map(compute_block, spans, prefetch=prefetch), strict=True)


def _iter_dask_chunks(array: da.Array, n_jobs: int) -> Generator[tuple[Any, FloatArray]]:
    """Yield the index and the values of each chunk of ``array``."""
    chunk_slices = da.core.slices_from_chunks(array.chunks)
    tasks = array.to_delayed().ravel()
    batch_size = max(n_jobs, _COMPUTE_BATCH_SIZE // math.prod(array.chunksize))
    for batch in iter_slices(len(tasks), batch_size):
        yield from zip(chunk_slices[batch], compute_tasks(tasks[batch], n_jobs), strict=True)
