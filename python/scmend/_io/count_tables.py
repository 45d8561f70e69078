"""Read a text table of counts in chunks, so that it is never dense in memory."""

from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from scmend._io.count_parser import CountParser
from scmend._io.number_formats import NUMBER_PATTERN
from scmend._io.table_columns import find_annotation_columns, set_row_names
from scmend._io.table_layout import (
    Record,
    align_fields,
    detect_delimiter,
    find_header,
    iter_nonempty_lines,
    split_line,
    take_sample,
)
from scmend._io.text import open_text_input
from scmend._matrix import NameClass, classify_name, vstack_to_csr_matrix
from scmend._utils.errors import Message
from scmend._utils.logging import create_progress_bar, logger
from scmend._utils.validation import format_names

#: The number of values that are parsed per chunk.
_CHUNK_SIZE = 2**21


class CountTable(NamedTuple):
    """The counts of a table in the orientation of its file, and the annotations of both axes."""

    values: sparse.csr_matrix
    #: Indexed by the row names, with the columns that are not counts.
    rows: pd.DataFrame
    #: Indexed by the column names, with the rows that are not counts.
    columns: pd.DataFrame
    #: The header of the row names.
    index_label: str


def read_table(path: Path) -> CountTable:
    """Read a UTF-8 table with a header and a column of names. It may be gzipped."""
    with (
        open_text_input(path) as file,
        create_progress_bar("reading", path.stat().st_size) as progress_bar,
    ):
        lines = iter_nonempty_lines(file)
        sample = take_sample(lines)
        delimiter = detect_delimiter(sample, allow_spaces=True)
        records = [split_line(line, delimiter) for line in sample]
        header = find_header(records)
        body = [record for record in records if record.line_number > header.line_number]
        rows = [align_fields(record, header.fields) for record in body]
        annotation_indices = find_annotation_columns(header.fields, rows)
        parser = CountParser(header.fields, delimiter, annotation_indices)
        _check_header(header, rows, pd.Index(parser.count_names, dtype=object))
        line_numbers = []
        annotation_chunks = []
        blocks = []
        chunk_size = max(_CHUNK_SIZE // len(header.fields), 1)
        for chunk in batched(chain(sample[-len(body) :], lines), chunk_size, strict=False):
            annotation_chunk, block = parser.parse(chunk)
            line_numbers += [line.number for line in chunk]
            annotation_chunks.append(annotation_chunk)
            blocks.append(block)
            progress_bar.update(file.buffer.raw.tell() - progress_bar.n)
    parser.check_decimal_marks()
    labels = [header.fields[index] for index in annotation_indices]
    annotations = pd.DataFrame(np.vstack(annotation_chunks), line_numbers, labels, dtype=object)
    row_table = set_row_names(annotations.map(str.strip), parser.count_names[0])
    table = CountTable(
        vstack_to_csr_matrix(blocks, len(parser.count_names)),
        row_table.rename_axis(None),
        pd.DataFrame(index=pd.Index(parser.count_names, dtype=object)),
        row_table.index.name,
    )
    return _separate_summary_rows(table)


def _check_header(header: Record, rows: list[list[str]], count_names: pd.Index) -> None:
    """Raise ``ValueError`` unless ``header`` has a name for each column of counts."""
    line_number = header.line_number
    label = header.fields[0]
    if count_names.empty:
        msg = t"it has no column of counts below the header in line {line_number}."
        raise ValueError(Message(msg))
    if "" in count_names:
        index = header.fields.index("", 1)
        raise ValueError(
            Message(t"the header in line {line_number} has no name in field {index + 1}.")
        )
    if all(map(NUMBER_PATTERN.fullmatch, count_names)):
        # Numbers are names if they are distinct, and sorted or preceded by a known label.
        numbers = pd.Index(pd.to_numeric(count_names, errors="coerce"))
        is_labeled = not label or classify_name(label) is NameClass.IDENTIFIER
        is_sorted = numbers.is_monotonic_increasing and numbers.is_unique
        if not (is_labeled or is_sorted) or 2 * numbers.nunique() <= len(numbers):
            msg = t"it has no header: line {line_number} holds values. Name the columns."
            raise ValueError(Message(msg))
    second_values = {row[1] for row in rows}
    is_label_shifted = (
        not label
        and classify_name(header.fields[1]) is NameClass.IDENTIFIER
        and all(map(NUMBER_PATTERN.fullmatch, second_values))
        and not all(NUMBER_PATTERN.fullmatch(row[0]) for row in rows)
    )
    if is_label_shifted:
        msg = (
            t"the header in line {line_number} lacks a name: {header.fields[1]!r} is above counts."
        )
        raise ValueError(Message(msg))


def _separate_summary_rows(table: CountTable) -> CountTable:
    """Move rows such as STAR's N_unmapped to the annotations of the columns."""
    values, rows, columns, index_label = table
    is_summary = np.array([classify_name(x) not in (None, NameClass.CONTROL) for x in rows.index])
    names = make_index_unique(rows.index[is_summary])
    columns = pd.DataFrame(values[is_summary].toarray().T, columns.index, names)
    is_kept = ~is_summary & ~_find_unassigned_rows(rows)
    if is_kept.all():
        return table
    return CountTable(values[is_kept], rows[is_kept], columns, index_label)


def _find_unassigned_rows(rows: pd.DataFrame) -> np.ndarray:
    """Find CosMx's rows for the transcripts outside cells, which have cell_ID 0."""
    if "fov" not in rows or "cell_ID" not in rows:
        return np.zeros(len(rows), bool)
    is_unassigned = (rows["cell_ID"] == 0).to_numpy()
    if is_unassigned.any():
        names = format_names(rows.index[is_unassigned])
        logger.warning(Message(t"rows with cell_ID 0 are not cells and are left out: {names}."))
    return is_unassigned
