"""Decimal marks and thousands separators in the numbers that spreadsheets save."""

import re

from scmend._utils.errors import Message

NUMBER_PATTERN = re.compile(r"[-+]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d+)?")
#: A number whose point or comma may be a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_NUMBER_PATTERN = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<separator>[.,'\u2019 \xa0\u202f])\d{3}(?:(?P=separator)\d{3})*"
    r"(?:(?!(?P=separator))(?P<mark>[.,])\d+)?"
)


def find_decimal_mark(text: str) -> str | None:
    """Return the decimal mark that the number ``text`` implies, or ``None`` if it implies none."""
    if text.isdecimal() or AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
        return None
    if match := _GROUPED_NUMBER_PATTERN.fullmatch(text):
        return match["mark"] or {",": ".", ".": ","}.get(match["separator"])
    if NUMBER_PATTERN.fullmatch(text):
        return next((mark for mark in ".," if mark in text), None)
    return None


def remove_grouping(text: str, decimal_mark: str | None) -> str:
    """Remove the thousands separators of ``text``, and replace a Unicode minus sign.

    A number such as 1,200 is unchanged unless ``decimal_mark`` is known to be the other mark.
    """
    text = text.replace("\N{MINUS SIGN}", "-")
    if (match := _GROUPED_NUMBER_PATTERN.fullmatch(text)) is None:
        return text
    separator = match["separator"]
    if AMBIGUOUS_NUMBER_PATTERN.fullmatch(text) and decimal_mark in (None, separator):
        return text
    return text.replace(separator, "")


def format_ambiguous_number(line_number: int, text: str, column_name: str) -> Message:
    """Return the error message for a number that matches ``AMBIGUOUS_NUMBER_PATTERN``."""
    return Message(
        t"line {line_number} has {text!r} under {column_name!r}, which may have a decimal mark or "
        t"a thousands separator. Save the table without thousands separators, or as "
        t"comma-separated values with decimal points."
    )
