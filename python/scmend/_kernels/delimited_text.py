"""Parse the lines of a delimited table of counts directly to CSR."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from scmend._kernels.csr import CSRBlock
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._utils.types import BoolArray, FloatArray, IntArray

_NEWLINE, _SPACE, _QUOTE, _POINT, _PLUS, _MINUS, _ZERO, _NINE, _E, _UPPERCASE_E = b'\n ".+-09eE'
_WORD_BYTES = 8
#: A digit is appended to a mantissa or an exponent only below this, so that int64 cannot overflow.
_MAX_MANTISSA = 10**17
#: The offset that the helpers return for a field that they cannot parse.
_INVALID = -1


def parse_lines(
    lines: list[str], delimiter: str, is_count: BoolArray
) -> tuple[list[str], CSRBlock, bool] | None:
    """Parse ``lines`` of ``len(is_count)`` fields each, or return ``None`` if any is irregular.

    Counts must be decimal numbers, with an optional sign, point and exponent. Any field may be
    quoted, and padded with spaces. Return the fields that are not counts in row-major order, the
    counts, and whether any count has a point. Only the last line may lack its newline.
    """
    # The padding ends the last line, and keeps loads of words in bounds.
    text = "".join([*lines, "\n" * _WORD_BYTES]).encode()
    text_fields = np.append(np.flatnonzero(~is_count), len(is_count))
    spans = np.empty((len(lines) * (len(text_fields) - 1), 2), np.int64)
    capacity = len(lines) * np.count_nonzero(is_count)
    indptr = np.zeros(len(lines) + 1, np.int64)
    indices = np.empty(capacity, np.int32)
    data = np.empty(capacity, np.float32)
    zeros_text = f"0{delimiter}" * 4 + f"0.0{delimiter}" * 2
    integer_zeros, decimal_zeros = np.frombuffer(zeros_text.encode(), np.int64).tolist()
    characters = np.frombuffer(text, np.uint8)
    is_valid, has_point = _parse_lines(
        characters,
        ord(delimiter),
        integer_zeros,
        decimal_zeros,
        text_fields,
        spans,
        indptr,
        indices,
        data,
    )
    if not is_valid:
        return None
    fields = [_unquote(text[start:stop].decode()) for start, stop in spans.tolist()]
    nnz = indptr[-1]
    return fields, CSRBlock(indptr, indices[:nnz].copy(), data[:nnz].copy()), has_point


def _unquote(field: str) -> str:
    return field[1:-1].replace('""', '"') if field.startswith('"') else field


@intrinsic
def _load_word(_: Any, text: Any, offset: Any) -> Any:
    """Read 8 bytes at any ``offset``, without a bounds check."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = builder.gep(context.make_array(text)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(pointer, ir.IntType(64).as_pointer()), align=1)

    return types.int64(text, offset), generate


@jit_inline
def _get_byte(text: IntArray, offset: int) -> np.int64:
    return np.int64(text[np.uint64(offset)])


@jit_inline
def _skip_spaces(text: IntArray, offset: int) -> int:
    while _get_byte(text, offset) == _SPACE:
        offset += 1
    return offset


@jit_inline
def _append_digits(text: IntArray, offset: int, value: Any) -> tuple[int, Any, int]:
    """Append digits to ``value``; return the next offset, the result and the number dropped."""
    n_dropped = 0
    while _ZERO <= _get_byte(text, offset) <= _NINE:
        if value < _MAX_MANTISSA:
            value = 10 * value + _get_byte(text, offset) - _ZERO
        else:
            n_dropped += 1
        offset += 1
    return offset, value, n_dropped


@jit_inline
def _parse_sign(text: IntArray, offset: int) -> tuple[int, int]:
    if _get_byte(text, offset) == _MINUS:
        return offset + 1, -1
    return offset + (_get_byte(text, offset) == _PLUS), 1


@jit_inline
def _parse_number(text: IntArray, offset: int) -> tuple[int, np.float32, bool]:
    """Return the offset after the number at ``offset``, its value, and whether it has a point."""
    is_quoted = _get_byte(text, offset) == _QUOTE
    start, sign = _parse_sign(text, offset + is_quoted)
    offset, mantissa, exponent = _append_digits(text, start, 0)
    has_point = _get_byte(text, offset) == _POINT
    if has_point:
        fraction_start = offset + 1
        offset, mantissa, n_dropped = _append_digits(text, fraction_start, mantissa)
        exponent -= offset - fraction_start - n_dropped
    is_valid = offset > start + has_point
    if _get_byte(text, offset) == _E or _get_byte(text, offset) == _UPPERCASE_E:
        start, exponent_sign = _parse_sign(text, offset + 1)
        offset, magnitude, _ = _append_digits(text, start, 0)
        exponent += exponent_sign * magnitude
        is_valid &= offset > start
    value = np.float64(sign * mantissa)
    if mantissa and exponent:
        value = value * 10.0**exponent if exponent > 0 else value / 10.0**-exponent
    is_valid &= not is_quoted or _get_byte(text, offset) == _QUOTE
    return offset + is_quoted if is_valid else _INVALID, np.float32(value), has_point


@jit_inline
def _skip_text(text: IntArray, offset: int, delimiter: int) -> int:
    """Return the offset after the text field at ``offset``."""
    if _get_byte(text, offset) != _QUOTE:
        while _get_byte(text, offset) != delimiter and _get_byte(text, offset) != _NEWLINE:
            offset += 1
        return offset
    # A doubled quote closes one quoted part and opens the next.
    while _get_byte(text, offset) == _QUOTE:
        offset += 1
        while _get_byte(text, offset) != _QUOTE:
            if _get_byte(text, offset) == _NEWLINE:
                return _INVALID
            offset += 1
        offset += 1
    return offset


@jit_inline
def _skip_terminator(text: IntArray, offset: int, terminator: int) -> int:
    """Return the offset after the ``terminator`` of the field that ends at ``offset``."""
    if offset == _INVALID:
        return _INVALID
    stop = _skip_spaces(text, offset)
    if terminator == _SPACE:
        return stop if stop > offset and _get_byte(text, stop) != _NEWLINE else _INVALID
    return stop + 1 if _get_byte(text, stop) == terminator else _INVALID


@jit_kernel
def _parse_lines(
    text: IntArray,
    delimiter: int,
    integer_zeros: int,
    decimal_zeros: int,
    text_fields: IntArray,
    spans: IntArray,
    indptr: IntArray,
    indices: IntArray,
    data: FloatArray,
) -> tuple[bool, bool]:
    """Fill the outputs; return whether all lines are regular, and whether a count has a point.

    ``text_fields`` lists the fields that are not counts, and then the number of fields.
    ``integer_zeros`` is the little-endian word "0,0,0,0," and ``decimal_zeros`` is "0.0,0.0,".
    """
    n_fields = text_fields[-1]
    offset = nnz = n_spans = 0
    has_point = False
    for row in range(len(indptr) - 1):
        field = n_texts = 0
        while field < n_fields:
            stop = text_fields[np.uint64(n_texts)]
            # Most fields are zeros, which are skipped by the word.
            while field + 4 < stop:
                word = _load_word(text, offset)
                n_integers = trailing_zeros(word ^ integer_zeros) >> 4
                n_decimals = trailing_zeros(word ^ decimal_zeros) >> 5
                has_point |= n_decimals > 0
                field += n_integers + n_decimals
                if word != integer_zeros and word != decimal_zeros:  # noqa: PLR1714
                    offset += 2 * n_integers + 4 * n_decimals
                    break
                offset += _WORD_BYTES
            offset = _skip_spaces(text, offset)
            if field < stop:
                offset, value, is_decimal = _parse_number(text, offset)
                has_point |= is_decimal
                indices[np.uint64(nnz)] = field - n_texts
                data[np.uint64(nnz)] = value
                nnz += value != 0
            else:
                spans[n_spans, 0] = offset
                offset = _skip_text(text, offset, delimiter)
                spans[n_spans, 1] = offset
                n_spans += 1
                n_texts += 1
            field += 1
            offset = _skip_terminator(text, offset, delimiter if field < n_fields else _NEWLINE)
            if offset == _INVALID:
                return False, False
        indptr[row + 1] = nnz
    return True, has_point
