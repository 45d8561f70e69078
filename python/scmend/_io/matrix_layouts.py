"""Find the label files that quantifiers write beside a Matrix Market file."""

import re
from pathlib import Path
from typing import NamedTuple

from scmend._utils.errors import Message
from scmend._utils.validation import format_names


class Layout(NamedTuple):
    """The file names of one quantifier. Each may have a prefix, as on GEO, and end in .gz."""

    #: A pattern for the name of the matrix without ".mtx". Its group is the labels' prefix.
    matrix_pattern: str
    gene_files: tuple[str, ...]
    cell_files: tuple[str, ...]
    #: The orientation of a square matrix. Otherwise the numbers of labels determine it.
    has_cells_in_rows: bool
    has_header: bool = False


class MatrixFiles(NamedTuple):
    """A matrix and its label files."""

    matrix: Path
    genes: Path
    cells: Path
    layout: Layout


_TENX_GENE_FILES = tuple(
    f"{x}.{end}" for x in ("features", "genes") for end in ("tsv", "txt", "csv")
)
_TENX_CELL_FILES = ("barcodes.tsv", "barcodes.txt", "barcodes.csv")
_LAYOUTS = (
    # Parse, new and old
    Layout(
        r"(.*)(?:count_matrix|DGE)",
        ("all_genes.csv", "genes.csv"),
        ("cell_metadata.csv",),
        has_cells_in_rows=True,
        has_header=True,
    ),
    # alevin-fry
    Layout(r"(.*quants_mat)", ("_cols.txt",), ("_rows.txt",), has_cells_in_rows=True),
    # kallisto | bustools
    Layout(
        r"(.*?)(?:\.(?:mature|nascent|ambiguous|total|cell|nucleus))?",
        (".genes.txt",),
        (".barcodes.txt",),
        has_cells_in_rows=True,
    ),
    # Cell Ranger and STARsolo
    Layout(
        r"(.*?)(?:matrix|(?:un)?spliced|ambiguous|UniqueAndMult-\w+)",
        _TENX_GENE_FILES,
        _TENX_CELL_FILES,
        has_cells_in_rows=False,
    ),
    # Cell Ranger's labels beside a renamed matrix: sample_counts.mtx, sample.mtx or counts.mtx
    Layout(r"(.*[._-]|)[^._-]*", _TENX_GENE_FILES, _TENX_CELL_FILES, has_cells_in_rows=False),
    Layout(
        r"(.*)",
        tuple(f"{mark}{name}" for mark in "_." for name in _TENX_GENE_FILES),
        tuple(f"{mark}{name}" for mark in "_." for name in _TENX_CELL_FILES),
        has_cells_in_rows=False,
    ),
)
_MATRIX_SUFFIX_PATTERN = re.compile(r"\.mtx(?:\.gz)?$", re.IGNORECASE)
#: The main matrix of a directory that has several, in order of preference.
_MAIN_MATRIX_PATTERNS = (r"(?:matrix|cells_x_genes)$", r"(?<!un)spliced$", r"")
_LABEL_SUFFIXES = tuple(
    f"{name}{end}"
    for layout in _LAYOUTS
    for name in (*layout.gene_files, *layout.cell_files, ".genes.names.txt")
    for end in ("", ".gz")
)


def is_label_file_name(path: Path) -> bool:
    """Return whether ``path`` is named like a label file of any layout."""
    return path.name.endswith(_LABEL_SUFFIXES)


def find_matrix(directory: Path) -> Path:
    """Return the main matrix in ``directory``, or else in its subdirectories."""
    matrices = _list_matrices(directory, "*") or _list_matrices(directory, "*/*")
    for pattern in _MAIN_MATRIX_PATTERNS:
        matches = [path for path in matrices if re.search(pattern, _get_stem(path))]
        # The same matrix may be there both compressed and uncompressed.
        if len({path.with_name(_get_stem(path)) for path in matches}) == 1:
            return matches[0]
        if matches:
            names = format_names([str(path.relative_to(directory)) for path in matches])
            msg = t"it holds several matrices: {names}. Pass the path of the one to read."
            raise ValueError(Message(msg))
    names = format_names(sorted(path.name for path in directory.iterdir()))
    raise ValueError(Message(t"it holds no .mtx file, but {names}. Pass the path of a file."))


def _list_matrices(directory: Path, pattern: str) -> list[Path]:
    return sorted(x for x in directory.glob(pattern) if _MATRIX_SUFFIX_PATTERN.search(x.name))


def _get_stem(matrix: Path) -> str:
    return _MATRIX_SUFFIX_PATTERN.sub("", matrix.name)


def find_label_files(matrix: Path) -> MatrixFiles | None:
    """Return the label files of ``matrix``, or ``None`` if it has none.

    Raises ``ValueError`` if only one axis has a label file.
    """
    incomplete = None
    for layout in _LAYOUTS:
        if (match := re.fullmatch(layout.matrix_pattern, _get_stem(matrix))) is None:
            continue
        genes = find_sibling(matrix, match[1], layout.gene_files)
        cells = find_sibling(matrix, match[1], layout.cell_files)
        if cells and not genes:
            # The samples of a series may share one list of genes.
            genes = find_sibling(matrix, "", layout.gene_files)
        if genes and cells:
            return MatrixFiles(matrix, genes, cells, layout)
        if incomplete is None and (present := genes or cells):
            absent = match[1] + (layout.cell_files if genes else layout.gene_files)[0]
            incomplete = Message(t"{present.name} is beside {matrix.name}, but {absent} is not.")
    if incomplete is not None:
        raise ValueError(incomplete)
    return None


def find_sibling(path: Path, prefix: str, names: tuple[str, ...]) -> Path | None:
    """Return the first existing file beside ``path`` with one of ``names``, gzipped or not."""
    paths = (path.with_name(f"{prefix}{name}{end}") for name in names for end in (".gz", ""))
    return next((candidate for candidate in paths if candidate.is_file()), None)
