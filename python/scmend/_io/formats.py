"""Select the reader for a file by its name, and orient the result as cells x genes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from string.templatelib import Template
from typing import NamedTuple

from anndata import AnnData
from scipy import sparse

from scmend import r
from scmend._io.count_tables import CountTable, read_table
from scmend._io.labeled_matrices import read_labeled_matrix
from scmend._io.loom import read_loom
from scmend._io.matrix_layouts import find_matrix
from scmend._io.matrix_market import is_matrix_market, read_matrix
from scmend._io.orientation import infer_cell_axis
from scmend._io.stores import read_h5ad, read_h5mu, read_zarr
from scmend._io.tenx import read_tenx_hdf5
from scmend._matrix import find_non_count_column
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.logging import logger
from scmend._utils.validation import format_names

_FORMATS_BY_SUFFIX = {
    ".h5ad": "h5ad",
    ".h5mu": "h5mu",
    ".zarr": "zarr",
    ".h5": "10x HDF5",
    ".loom": "loom",
    ".rds": "rds",
    **dict.fromkeys((".mtx", ".mtx.gz"), "Matrix Market"),
    **{f".{name}{end}": "text" for name in ("csv", "tsv", "txt", "tab") for end in ("", ".gz")},
}
#: Up to this many cells with library sizes this far above all others are taken for annotations.
_MAX_OUTLIER_CELL_COUNT = 5
_MIN_OUTLIER_CELL_RATIO = 20


class LoadedFile(NamedTuple):
    """The contents of a file as cells x genes, and their layout in the file."""

    adata: AnnData
    #: "rows" or "columns" for a table or an unlabeled matrix; None if the format determines it.
    cell_axis: str | None = None
    #: The header of a table's row names.
    index_label: str = ""


def get_file_format(path: Path) -> str | None:
    """Return the format that the suffix of ``path`` denotes, if any."""
    name = path.name.lower()
    return next((value for end, value in _FORMATS_BY_SUFFIX.items() if name.endswith(end)), None)


def read_count_file(
    path: Path,
    *,
    cell_axis: str | None = None,
    default_cell_axis: str | None = None,
    genome: str | None = None,
    assay: str | None = None,
    check_counts: bool = True,
) -> LoadedFile:
    """Read any supported format. ``default_cell_axis`` applies if a table's labels give no axis."""
    file_format = get_file_format(path)
    if file_format is None and path.is_dir():
        file_format = "Matrix Market"
        path = read_with_error_context(path, "a directory of counts", find_matrix)
        logger.info(Message(t"reading {path}."))
    if file_format is None:
        suffixes = ", ".join(_FORMATS_BY_SUFFIX)
        msg = t"{path} is of no known type. Pass a Matrix Market directory or: {suffixes}."
        raise ValueError(Message(msg))
    if genome is not None and file_format != "10x HDF5":
        raise ValueError(
            Message(t"{Parameter('genome')} applies only to 10x .h5 files; got {path}.")
        )
    if path.is_file() and not path.stat().st_size:
        raise ValueError(Message(t"{path} is empty."))
    if file_format == "text" and not read_with_error_context(path, "a table", is_matrix_market):
        table = read_with_error_context(path, "a table", read_table)
        loaded = _orient_table(table, path, cell_axis, default_cell_axis)
        if check_counts:
            _check_cells(loaded.adata, path)
        return loaded
    if file_format in ("text", "Matrix Market"):
        return _read_matrix_market(path, cell_axis)
    readers: dict[str, Callable[[Path], AnnData]] = {
        "h5ad": read_h5ad,
        "h5mu": read_h5mu,
        "zarr": read_zarr,
        "10x HDF5": partial(read_tenx_hdf5, genome=genome),
        "loom": read_loom,
        "rds": partial(r.read_rds, assay=assay),
    }
    return LoadedFile(read_with_error_context(path, file_format, readers[file_format]))


def read_with_error_context[T](path: Path, format_name: str, read: Callable[[Path], T]) -> T:
    """Return ``read(path)``, and convert its errors to a ``ValueError`` that names the file."""
    try:
        return read(path)
    except MemoryError:
        raise
    # For a corrupt file, the libraries raise every type of error, including Exception itself.
    except Exception as error:
        is_structured = error.args and isinstance(error.args[0], Message)
        reason = error.args[0] if is_structured else str(error) or type(error).__name__
        raise ValueError(Message(t"Cannot read {path} as {format_name}: {reason}")) from error


def _read_matrix_market(path: Path, cell_axis: str | None) -> LoadedFile:
    if (adata := read_with_error_context(path, "Matrix Market", read_labeled_matrix)) is not None:
        return LoadedFile(adata)
    matrix = read_with_error_context(path, "Matrix Market", partial(read_matrix, has_labels=False))
    if cell_axis is None:
        raise _create_axis_error(t"{path} has no label files beside it")
    logger.warning(Message(t"{path} has no label files, so cells and genes are numbered from 0."))
    counts = sparse.csr_matrix(matrix if cell_axis == "rows" else matrix.T)
    return LoadedFile(AnnData(counts), cell_axis)


def _orient_table(
    table: CountTable, path: Path, cell_axis: str | None, default_cell_axis: str | None
) -> LoadedFile:
    values, rows, columns, index_label = table
    if rows.index.empty:
        raise ValueError(Message(t"{path} has only summary rows: {format_names(columns.columns)}."))
    for axis_name, annotations in (("columns", rows), ("rows", columns)):
        if len(names := annotations.columns):
            logger.warning(Message(t"{axis_name} set aside as annotations: {format_names(names)}."))
    cell_axis = cell_axis or infer_cell_axis(rows, columns)
    if cell_axis is None and default_cell_axis is not None:
        cell_axis = default_cell_axis
        msg = t"cells are assumed to be in {cell_axis}. If not, pass {Parameter('cell_axis')}."
        logger.warning(Message(msg))
    if cell_axis is None:
        raise _create_axis_error(
            t"{path} has {len(rows):,} rows, such as {rows.index[0]!r}, and {len(columns):,} "
            t"columns, such as {columns.index[0]!r}"
        )
    if cell_axis == "rows":
        return LoadedFile(AnnData(values, rows, columns), cell_axis, index_label)
    return LoadedFile(AnnData(values.T.tocsr(), columns, rows), cell_axis, index_label)


def _create_axis_error(description: Template) -> ValueError:
    msg = (
        t"{description}, so its orientation is unknown. Pass {Argument('cell_axis', 'rows')} or "
        t"{Argument('cell_axis', 'columns')}."
    )
    return ValueError(Message(msg))


def _check_cells(adata: AnnData, path: Path) -> None:
    """Raise ``ValueError`` if a cell of a table is a numeric annotation of the genes."""
    outlier = find_non_count_column(
        sparse.csr_array(adata.X).T,
        min_ratio=_MIN_OUTLIER_CELL_RATIO,
        max_column_count=_MAX_OUTLIER_CELL_COUNT,
    )
    if outlier is not None:
        index, evidence = outlier
        msg = (
            t"{adata.obs_names[index]!r} in {path} does not look like a cell: {evidence}. Remove "
            t"it, or pass {Argument('check_counts', value=False)} if it is one."
        )
        raise ValueError(Message(msg))
