"""Read a table of numbers, text and missing values, and write it with the same observed text."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from scmend._io.number_formats import (
    AMBIGUOUS_NUMBER_PATTERN,
    find_decimal_mark,
    format_ambiguous_number,
    remove_grouping,
)
from scmend._io.table_layout import (
    DELIMITERS,
    MISSING_MARKERS,
    SAMPLE_LINE_COUNT,
    Record,
    align_fields,
    detect_delimiter,
    find_header,
    iter_nonempty_lines,
    take_sample,
)
from scmend._io.text import escape_formulas, get_output_delimiter, open_text_input, open_text_output
from scmend._matrix import NameClass, classify_name
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray

#: A formatted number, such as 1,234 or 1,5 or <0.5 or 12% or (3) or $4.
_FORMATTED_NUMBER_PATTERN = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[^\w\s]?")  # noqa: RUF001
_DATE_PATTERN = re.compile(r"\d+\.\d+\.\d{4}")


class MixedTable(NamedTuple):
    """The fields of a table, as text and as values."""

    text: pd.DataFrame
    values: pd.DataFrame
    decimal: str


def read_mixed_table(
    path: Path,
    *,
    missing: Collection[str] = MISSING_MARKERS,
    decimal: str | None = None,
    is_text: Callable[[str], bool] = lambda _: False,
    keep_empty_rows: bool = False,
) -> MixedTable:
    """Read a table with a header. ``is_text`` selects, by name, columns that are never numeric."""
    with open_text_input(path) as file:
        lines = list(file)
    sample = take_sample(iter_nonempty_lines(lines))
    # Decimal commas in a comma-separated file are quoted.
    excludes_comma = decimal == "," and not any('"' in line.text for line in sample)
    delimiter = detect_delimiter(
        sample, DELIMITERS.replace(",", "") if excludes_comma else DELIMITERS
    )
    text = _create_text_frame(_split_records(lines, delimiter), keep_empty_rows=keep_empty_rows)
    known_mark = decimal or _detect_decimal_mark(text, delimiter)
    decimal = known_mark or "."
    columns = []
    for name, fields in text.items():
        stripped = fields.str.strip()
        column = _parse_column(stripped, {"", *missing}, known_mark, is_text=is_text(name))
        if delimiter == ";" and decimal == "." and column.dtype.kind == "f":
            _check_decimal_points(stripped[column.notna()])
        columns.append(column)
    return MixedTable(text, pd.concat(columns, axis=1).reset_index(drop=True), decimal)


def _split_records(lines: list[str], delimiter: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [Record(reader.line_num, fields) for fields in reader]
    except csv.Error as error:
        msg = t"line {reader.line_num} has a stray quote or exceeds a limit: {error}."
        raise ValueError(Message(msg)) from error


def _create_text_frame(records: list[Record], *, keep_empty_rows: bool) -> pd.DataFrame:
    """Return the fields below the header, indexed by line number."""
    nonempty = [record for record in records if "".join(record.fields).strip()]
    header_line, header = find_header(nonempty[:SAMPLE_LINE_COUNT])
    _check_header(header_line, header)
    if header_line != nonempty[0].line_number:
        logger.warning(
            Message(t"the header is line {header_line}; the lines above it are skipped.")
        )
    rows = {
        record.line_number: align_fields(Record(record.line_number, record.fields or [""]), header)
        for record in (records if keep_empty_rows else nonempty)
        if header_line < record.line_number <= nonempty[-1].line_number
        # A blank line is a missing value only in a table of one column.
        and (record.fields or len(header) == 1)
    }
    text = pd.DataFrame(list(rows.values()), list(rows), header, dtype=object)
    text = text.loc[:, [bool(name or "".join(column).strip()) for name, column in text.items()]]
    labels = text.iloc[:, 0].str.strip()
    if classify_name(labels.iloc[-1]) is NameClass.TOTAL and (labels == labels.iloc[-1]).sum() == 1:
        msg = t"line {text.index[-1]} holds totals, not an observation. Remove it."
        raise ValueError(Message(msg))
    return text


def _check_header(line_number: int, header: list[str]) -> None:
    # Numbers such as times and doses may name columns, but then they are sorted.
    numbers = pd.Series(pd.to_numeric(header, errors="coerce")).dropna()
    is_sorted = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    if len(numbers) >= sum(map(bool, header)) / 2 and not (is_sorted and numbers.nunique() > 1):
        msg = t"it has no header: line {line_number} holds values. Name the columns."
        raise ValueError(Message(msg))


def _detect_decimal_mark(text: pd.DataFrame, delimiter: str) -> str | None:
    """Return the decimal mark if all unambiguous numbers agree on it."""
    marks = {find_decimal_mark(field.strip()) for field in set(text.to_numpy().flat)} - {None}
    # Only semicolons indicate a locale with decimal commas. Elsewhere, 1,2 may be a list.
    return marks.pop() if marks == {"."} or (marks == {","} and delimiter == ";") else None


def _parse_column(
    text: pd.Series, missing: set[str], decimal: str | None, *, is_text: bool
) -> pd.Series:
    """Return ``text`` as floats if its observed fields are numbers, with NaN for ``missing``."""
    name = text.name
    has_default_na = missing == {"", *MISSING_MARKERS} and (text == "NA").any()
    text = text.mask(text.isin(missing))
    observed = text.dropna()
    normalized = observed.map(
        {field: remove_grouping(field, decimal) for field in observed.unique()}
    )
    if decimal == ",":
        normalized = normalized.astype(str).str.translate(str.maketrans(",.", ".,"))
    numbers = pd.to_numeric(normalized, errors="coerce")
    if not is_text:
        if numbers.notna().all():
            missing_numbers = pd.to_numeric(list(missing), errors="coerce")
            return numbers[~numbers.isin(missing_numbers)].astype(float).reindex(text.index)
        invalid = observed[numbers.isna()]
        is_formatted = invalid.str.fullmatch(_FORMATTED_NUMBER_PATTERN)
        formatted_count = (is_formatted & ~invalid.str.fullmatch(_DATE_PATTERN)).sum()
        if numbers.count() + formatted_count > len(observed) / 2:
            msg = (
                t"line {invalid.index[0]} has {invalid.iloc[0]!r} among the numbers under "
                t"{name!r}. Write it as a plain number, or pass --decimal , for decimal commas, "
                t"--missing for a missing value marker, or "
                t"--kind {name}=ignore or =categorical for text."
            )
            raise ValueError(Message(msg))
    if has_default_na and len(observed) and observed.str.fullmatch("[A-Z]{2,4}").all():
        msg = (
            t"NA under {name!r} could be a code like {observed.iloc[0]!r}, or a missing value. "
            t"Pass --missing NA for a missing value, or --missing '' for a code."
        )
        raise ValueError(Message(msg))
    return text


def _check_decimal_points(numbers: pd.Series) -> None:
    """Raise ``ValueError`` for a column such as 850 and 1.200."""
    with_point = numbers[numbers.str.contains(".", regex=False)]
    if (
        0 < len(with_point) < len(numbers)
        and with_point.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN).all()
    ):
        raise ValueError(
            format_ambiguous_number(with_point.index[0], with_point.iloc[0], numbers.name)
        )


def write_mixed_table(
    path: Path,
    table: MixedTable,
    draws: Sequence[pd.DataFrame],
    is_missing: BoolArray,
    *,
    add_draw_column: bool,
) -> None:
    """Write the completed ``draws`` in sequence, with the observed text of ``table``."""
    header = [".draw", *table.text] if add_draw_column else list(table.text)
    with open_text_output(path) as file:
        writer = csv.writer(file, delimiter=get_output_delimiter(path), lineterminator="\n")
        writer.writerow(escape_formulas(header))
        for draw_number, draw in enumerate(draws, 1):
            columns: list[Iterable[object]] = [[draw_number] * len(draw)] if add_draw_column else []
            for index, rows in enumerate(is_missing.T):
                fields = table.text.iloc[:, index].to_numpy(copy=True)
                filled = draw.iloc[rows, index]
                if table.values.dtypes.iloc[index].kind == "f":
                    fields[rows] = [_format_number(value, table.decimal) for value in filled]
                    columns.append(fields)
                else:
                    fields[rows] = filled
                    columns.append(escape_formulas(fields))
            writer.writerows(zip(*columns, strict=True))


def _format_number(number: float, decimal: str) -> str:
    is_integer = number % 1 == 0 and abs(number) < 1e15
    return f"{number:.0f}" if is_integer else repr(number).replace(".", decimal)
