"""Separate the counts of a text table from its annotation columns, and select the row names."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from scmend._io.number_formats import NUMBER_PATTERN
from scmend._io.table_layout import MISSING_MARKERS
from scmend._matrix import NameClass, classify_name
from scmend._utils.errors import Message

#: A malformed count, such as 1 200 or #DIV/0!, is an error and does not make its column text.
_COUNT_LIKE_PATTERN = re.compile(r"[-+<(]?\d[\d.,'’\s]*+(?:[eE][-+]?\d+)?[%)]?|#[A-Z/0]+[!?]")  # noqa: RUF001
_NUMBERING_PATTERN = re.compile(r"\d+|[ACGT]{6,}")
#: Identifiers may repeat, but far less than counts or categories do.
_MIN_UNIQUE_FRACTION = 0.8


def find_annotation_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the indices of the columns that are not counts, given a sample of ``rows``."""
    indices = []
    text_indices = []
    for index, (name, values) in enumerate(zip(header, zip(*rows, strict=True), strict=True)):
        if _is_text_column(values):
            text_indices.append(index)
            indices.append(index)
        elif classify_name(name) not in (None, NameClass.CONTROL) or not (name or any(values)):
            indices.append(index)
    # A first column of numbers holds the names, unless it adjoins counts and a later one is text.
    is_first_counts = header[0] and text_indices and 1 not in indices
    return indices if is_first_counts else sorted({0, *indices})


def _is_text_column(values: Sequence[str]) -> bool:
    if "".join(values).isdecimal():
        return False
    present = [value for value in values if value and value not in MISSING_MARKERS]
    text_count = sum(_COUNT_LIKE_PATTERN.fullmatch(value) is None for value in present)
    return text_count > len(present) / 2 and not all(map(NUMBER_PATTERN.fullmatch, present))


def set_row_names(annotations: pd.DataFrame, first_count_name: str) -> pd.DataFrame:
    """Return ``annotations`` indexed by the column that best identifies the rows.

    The input holds text, and is indexed by line number. The output's index is named after that
    column, and its numeric columns are converted.
    """
    lowercase_names = [name.lower() for name in annotations.columns]
    if {"fov", "cell_id"} <= set(lowercase_names):
        fov, cell_id = (annotations.iloc[:, lowercase_names.index(x)] for x in ("fov", "cell_id"))
        # CosMx numbers the cells within each field of view.
        if cell_id.duplicated().any() and "cell" not in lowercase_names:
            annotations = pd.concat([(fov + "_" + cell_id).rename("cell"), annotations], axis=1)
    columns = [column for _, column in annotations.items()]
    names = max(columns, key=_rank_name_column)
    _check_row_names(names, first_count_name)
    others = [column for column in columns if column is not names and (column != "").any()]
    # anndata reserves the name "_index".
    labels = pd.Index(["unnamed" if x.name in ("", "_index") else x.name for x in others], object)
    table = pd.DataFrame(
        dict(zip(make_index_unique(labels), map(_convert_column, others), strict=True)),
        index=annotations.index,
    )
    return table.set_axis(pd.Index(names, dtype=object))


def _is_numeric(column: pd.Series) -> bool:
    return all(map(NUMBER_PATTERN.fullmatch, column))


def _is_mostly_unique(column: pd.Series) -> bool:
    return bool(column.nunique() >= _MIN_UNIQUE_FRACTION * len(column))


def _rank_name_column(column: pd.Series) -> tuple[bool, ...]:
    name_class = classify_name(str(column.name))
    return (
        name_class in (None, NameClass.IDENTIFIER),
        bool((column != "").all()),
        _is_mostly_unique(column),
        not _is_numeric(column),
        name_class is NameClass.IDENTIFIER or column.name == "",
    )


def _check_row_names(names: pd.Series, first_count_name: str) -> None:
    label = str(names.name)
    name_class = classify_name(label)
    if len(empty_lines := names.index[names == ""]):
        raise ValueError(Message(t"line {empty_lines[0]} has no name under {label!r}."))
    if name_class is NameClass.IDENTIFIER:
        return
    is_named_like_counts = label and (
        _NUMBERING_PATTERN.sub("0", label) == _NUMBERING_PATTERN.sub("0", first_count_name)
    )
    if _is_numeric(names) and (is_named_like_counts or not _is_mostly_unique(names)):
        msg = t"no column holds the names of the rows: {label!r} holds values. Add such a column."
        raise ValueError(Message(msg))


def _convert_column(column: pd.Series) -> pd.Series:
    """Convert a column of numbers, unless leading zeros or their length mark identifiers."""
    present = column.mask(column.isin(["", *MISSING_MARKERS]))
    numbers = pd.to_numeric(present, errors="coerce")
    is_identifier = column.str.match(r"0\d|\d{16}").any()
    if is_identifier or not np.array_equal(numbers.isna(), present.isna()):
        return column.astype(str)
    return numbers
