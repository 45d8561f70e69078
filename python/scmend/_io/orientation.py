"""Infer the axis of a table that holds the cells from its labels."""

import pandas as pd

from scmend._matrix import CELL_NAME_PATTERN, NameClass, classify_name

_GENE_ID_PATTERN = r"ENS[A-Z]*[GT]\d{6}|^FBgn\d|^WBGene\d|^AT[1-5CM]G\d{5}|(?i:^gene[ ._-]?\d)"
#: Housekeeping genes, which nearly every list of genes contains.
_COMMON_SYMBOL_PATTERN = (
    r"(?i)(?:^|_)(?:RP[LS]\d{1,2}[AL]?|MT-(?:ND|CO|ATP)\d|ACTB|GAPDH|MALAT1|B2M|EEF1A1)$"
)
_MIN_MATCHING_FRACTION = 0.9
_MIN_COMMON_SYMBOL_COUNT = 3


def infer_cell_axis(rows: pd.DataFrame, columns: pd.DataFrame) -> str | None:
    """Return "rows" or "columns", or ``None`` if the labels give no evidence or conflict.

    ``rows`` and ``columns`` are the annotations of each axis, indexed by its names.
    """
    has_cells_in_rows = _are_cell_names(rows.index) or _are_gene_names(columns.index)
    has_cells_in_columns = _are_cell_names(columns.index) or _are_gene_names(rows.index)
    if not has_cells_in_rows and not has_cells_in_columns:
        has_cells_in_rows = _have_cell_and_gene_annotations(rows, columns)
        has_cells_in_columns = _have_cell_and_gene_annotations(columns, rows)
    if has_cells_in_rows == has_cells_in_columns:
        return None
    return "rows" if has_cells_in_rows else "columns"


def _have_cell_and_gene_annotations(obs: pd.DataFrame, var: pd.DataFrame) -> bool:
    """Return whether ``obs`` has a column such as "fov", or ``var`` one such as "Length"."""
    has_cell_annotation = NameClass.CELL_ANNOTATION in map(classify_name, obs.columns)
    return has_cell_annotation or NameClass.GENE_ANNOTATION in map(classify_name, var.columns)


def _are_cell_names(names: pd.Index) -> bool:
    return bool(names.str.contains(CELL_NAME_PATTERN).mean() >= _MIN_MATCHING_FRACTION)


def _are_gene_names(names: pd.Index) -> bool:
    has_ids = names.str.contains(_GENE_ID_PATTERN).mean() >= _MIN_MATCHING_FRACTION
    symbol_count = names.str.contains(_COMMON_SYMBOL_PATTERN).sum()
    return bool(has_ids or symbol_count >= _MIN_COMMON_SYMBOL_COUNT)
