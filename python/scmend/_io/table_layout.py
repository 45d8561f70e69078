"""Detect the delimiter and the header of a text table from its first lines."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from statistics import multimode
from typing import NamedTuple

from scmend._io.limits import MAX_FIELD_COUNT
from scmend._io.number_formats import NUMBER_PATTERN
from scmend._utils.errors import Message

#: In order of preference, so that a decimal comma is not taken for the delimiter.
DELIMITERS = "\t;,|"
MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", ".")
#: The layout is detected from at most this many lines, and fewer if they are long.
SAMPLE_LINE_COUNT = 100
_MIN_SAMPLE_LINE_COUNT = 10
_LONG_LINE_LENGTH = 2**14
_SAMPLE_FIELD_COUNT = 200


class Line(NamedTuple):
    """A line of a file, with its one-based number."""

    number: int
    text: str


class Record(NamedTuple):
    """The fields of a line."""

    line_number: int
    fields: list[str]


def iter_nonempty_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Yield the lines that hold more than delimiters, spaces and quotes."""
    empty_characters = f'{DELIMITERS} "\n'
    for number, text in enumerate(lines, 1):
        if text.lstrip(empty_characters):
            yield Line(number, text)


def take_sample(lines: Iterator[Line]) -> list[Line]:
    """Consume and return the first lines."""
    sample: list[Line] = []
    for line in lines:
        if max(map(line.text.count, f"{DELIMITERS} ")) >= MAX_FIELD_COUNT:
            msg = t"line {line.number} exceeds the limit of {MAX_FIELD_COUNT:,} fields."
            raise ValueError(Message(msg))
        sample.append(line)
        # The layout comes from the second half of the sample, which must be below any titles.
        second_half = sample[len(sample) // 2 :]
        is_large = min(len(other.text) for other in second_half) > _LONG_LINE_LENGTH
        if len(sample) == SAMPLE_LINE_COUNT or (is_large and len(sample) >= _MIN_SAMPLE_LINE_COUNT):
            break
    return sample


def split_line(line: Line, delimiter: str) -> Record:
    """Split ``line`` into fields without surrounding spaces."""
    text = line.text.strip() if delimiter == " " else line.text
    try:
        fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        msg = t"line {line.number} has a stray quote or exceeds a limit: {error}."
        raise ValueError(Message(msg)) from error
    return Record(line.number, [field.strip() for field in fields])


def detect_delimiter(
    sample: Sequence[Line], candidates: str = DELIMITERS, *, allow_spaces: bool = False
) -> str:
    """Return the candidate that splits the most lines into equally many fields.

    Ties go to the one that yields more numbers. Spaces also occur in text and as padding, so they
    must be at least as consistent as the best candidate and yield more numbers.
    """
    lines = [line for line in sample if not line.text.startswith("#")] or sample
    scores = {delimiter: _score_delimiter(lines, delimiter) for delimiter in candidates}
    best = max(scores, key=scores.__getitem__)
    if allow_spaces:
        line_count, number_count = _score_delimiter(lines, " ")
        if line_count >= scores[best][0] and number_count > scores[best][1]:
            return " "
    return best


def _score_delimiter(lines: Sequence[Line], delimiter: str) -> tuple[int, int]:
    """Return the number of lines of the most common width, and of numbers in the last of them."""
    if not any(delimiter in line.text for line in lines):
        return 0, 0
    try:
        rows = [split_line(line, delimiter).fields for line in lines]
    except ValueError:
        return 0, 0
    widths = [len(row) for row in rows]
    if (width := multimode([size for size in widths if size > 1] or [1])[-1]) == 1:
        return 0, 0
    indices = [index for index, size in enumerate(widths) if size == width]
    # R omits the header of the row names.
    has_short_header = indices[0] > 0 and widths[indices[0] - 1] == width - 1
    line_count = len(indices) + 1 if has_short_header else len(indices)
    return line_count, _count_numbers(rows[indices[-1]])


def _count_numbers(fields: Sequence[str]) -> int:
    return sum(
        bool(NUMBER_PATTERN.fullmatch(field.strip())) for field in fields[:_SAMPLE_FIELD_COUNT]
    )


def _count_used_fields(fields: Sequence[str]) -> int:
    """Return the number of fields up to the last that is not empty."""
    size = len(fields)
    while size and not fields[size - 1].strip():
        size -= 1
    return size


def find_header(records: Sequence[Record]) -> Record:
    """Return the header among the first nonempty ``records``, with one name for each field.

    Titles and comments above it are skipped. An unnamed column has the name "".
    """
    # Titles are in the first half.
    later_rows = [record.fields for record in records[len(records) // 2 :]] or [[]]
    width = multimode(map(len, later_rows))[-1]
    used_width = min(width, max(map(_count_used_fields, later_rows)))
    for index, record in enumerate(records[:-1]):
        following = [later.fields for later in records[index + 1 : index + 3]]
        if not _is_preamble(record.fields, following, used_width):
            break
    else:
        raise ValueError(Message("it must have a header and at least one row of values."))
    names = [field.strip() for field in record.fields]
    name_count = _count_used_fields(names)
    if len(names) < width and name_count == used_width - 1:
        # R omits the header of the row names.
        names.insert(0, "")
        name_count += 1
    # Spreadsheets and some programs end lines with extra delimiters.
    size = max(name_count, width if name_count >= used_width or len(names) >= width else 0)
    return Record(record.line_number, (names + [""] * size)[:size])


def _is_preamble(fields: list[str], following: list[list[str]], width: int) -> bool:
    """Return whether ``fields`` is a title or a comment, given the two ``following`` rows."""
    if fields[0].startswith("#"):
        # NumPy and others write the header as a comment; then values follow at once.
        precedes_header = 2 * _count_numbers(following[0]) < _count_numbers(following[-1])
        if precedes_header or following[0][0].startswith("#") or len(fields) < width:
            return True
    nonempty_count = sum(bool(field.strip()) for field in fields)
    if width == 2 and len(fields) == 1:
        # The short header of a single column is directly above a value.
        return _count_numbers(following[0]) == 0
    return nonempty_count <= width / 2 and _count_used_fields(fields) < width


def align_fields(record: Record, header: Sequence[str]) -> list[str]:
    """Return one field of ``record`` for each name in ``header``, or raise ``ValueError``."""
    fields = record.fields
    size = len(header)
    if len(fields) == size:
        return fields
    if _count_used_fields(fields) > size or len(fields) < _count_used_fields(header):
        msg = (
            t"line {record.line_number} has {len(fields):,} fields, and the header has {size:,}. "
            t"Remove it if it is a note; otherwise the file may be truncated."
        )
        raise ValueError(Message(msg))
    return (fields + [""] * size)[:size]
