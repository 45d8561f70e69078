"""Parse chunks of the lines of a count table into annotation text and sparse counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmend._io.number_formats import (
    AMBIGUOUS_NUMBER_PATTERN,
    find_decimal_mark,
    format_ambiguous_number,
    remove_grouping,
)
from scmend._io.table_layout import (
    Line,
    align_fields,
    split_line,
)
from scmend._kernels.csr import CSRBlock, dense_to_csr
from scmend._kernels.delimited_text import parse_lines
from scmend._utils.errors import Message
from scmend._utils.types import FloatArray


class CountParser:
    """A parser for the lines below ``header``.

    A kernel parses plain numbers, and skips runs of zeros. A chunk that it rejects is parsed line
    by line, which accepts formatted numbers and locates errors.
    """

    def __init__(self, header: list[str], delimiter: str, annotation_indices: list[int]) -> None:
        self._header = header
        self._delimiter = delimiter
        self._is_count = np.ones(len(header), bool)
        self._is_count[annotation_indices] = False
        self.count_names = np.array(header, object)[self._is_count]
        #: The characters that some number has shown to be decimal marks.
        self._decimal_marks: set[str] = set()
        #: For each mark, the error for the first number in which it was assumed to be decimal.
        self._ambiguity_errors: dict[str, Message] = {}

    def parse(self, lines: Sequence[Line]) -> tuple[Any, CSRBlock]:
        """Return the annotation fields and the counts, each with a row for each line."""
        if result := parse_lines([line.text for line in lines], self._delimiter, self._is_count):
            fields, block, has_point = result
            # After a decimal comma, a point separates thousands.
            if not (has_point and "," in self._decimal_marks):
                if has_point:
                    self._inspect_points(lines)
                return np.array(fields, object).reshape(len(lines), -1), block
        rows = np.stack([self._split_line(line) for line in lines])
        texts = rows[:, self._is_count]
        self._decimal_marks.update(filter(None, map(find_decimal_mark, set(texts.flat))))
        counts = np.stack(list(map(self._convert_numbers, lines, texts, strict=True)))
        return rows[:, ~self._is_count], dense_to_csr(counts)

    def check_decimal_marks(self) -> None:
        """Raise ``ValueError`` if a mark in the parsed numbers may separate thousands."""
        for mark, message in self._ambiguity_errors.items():
            if self._decimal_marks != {mark}:
                raise ValueError(message)

    def _split_line(self, line: Line) -> Any:
        return np.array(align_fields(split_line(line, self._delimiter), self._header), object)

    def _inspect_points(self, lines: Sequence[Line]) -> None:
        """Record the ambiguous numbers in ``lines``, until one shows that points are decimal."""
        for line in lines:
            if self._delimiter != "," and "." not in self._decimal_marks and "." in line.text:
                texts = self._split_line(line)[self._is_count]
                self._decimal_marks.update(filter(None, map(find_decimal_mark, set(texts))))
                self._record_ambiguities(line, texts)

    def _convert_numbers(self, line: Line, texts: Sequence[str]) -> FloatArray:
        mark = next(iter(self._decimal_marks)) if len(self._decimal_marks) == 1 else None
        ungrouped = [remove_grouping(text, mark) for text in texts]
        self._record_ambiguities(line, ungrouped)
        counts = pd.to_numeric([text.replace(",", ".") for text in ungrouped], errors="coerce")
        if len(invalid := np.flatnonzero(np.isnan(counts))):
            msg = (
                t"line {line.number} has {texts[invalid[0]]!r} under "
                t"{self.count_names[invalid[0]]!r}. Counts must be plain numbers, such as 0, 1234 "
                t"or 1.5."
            )
            raise ValueError(Message(msg))
        with np.errstate(over="ignore"):
            return counts.astype(np.float32)

    def _record_ambiguities(self, line: Line, texts: Sequence[str]) -> None:
        for name, text in zip(self.count_names, texts, strict=True):
            if AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
                mark = text[-4]
                # Between commas, a point is a decimal mark.
                if mark not in self._ambiguity_errors and (mark, self._delimiter) != (".", ","):
                    self._ambiguity_errors[mark] = format_ambiguous_number(line.number, text, name)
