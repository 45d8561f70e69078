"""Read one Matrix Market file."""

import io
from collections.abc import Buffer
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.io import mmread

from scmend._io.limits import MAX_GZIP_RATIO, check_declared_shape, is_gzipped, open_limited
from scmend._utils.errors import Message

_BANNER = b"%%matrixmarket"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
#: A value and its line ending take at least this many bytes.
_MIN_ENTRY_BYTES = 2


class MatrixMarketHeader(NamedTuple):
    """The lines above the entries."""

    #: The lowercase words of the first line: banner, object, format, field and symmetry.
    banner: list[bytes]
    #: The numbers of rows and columns, and of entries in the coordinate format.
    sizes: list[int]
    #: The names in Drop-seq's comment lines, by their keys GENES and CELL_BARCODES.
    labels: dict[str, list[str]]


def is_matrix_market(path: Path) -> bool:
    """Return whether ``path`` starts with the Matrix Market banner, whatever its suffix."""
    with open_limited(path) as file:
        return file.read(len(_BANNER)).lower() == _BANNER


def read_matrix_header(path: Path) -> MatrixMarketHeader:
    """Read the header of ``path``."""
    with open_limited(path) as file:
        return _parse_header(file)


def read_matrix(path: Path, *, has_labels: bool) -> sparse.coo_matrix | np.ndarray:
    """Read ``path`` as float32. With ``has_labels``, the label files have confirmed its shape."""
    with open_limited(path) as file:
        banner, sizes, _ = _parse_header(file)
        file_size = path.stat().st_size
        if not has_labels:
            check_declared_shape((sizes[0], sizes[1]), file_size)
        if banner[4] != b"general" and sizes[0] != sizes[1]:
            raise ValueError(Message("it is not square, so its symmetry must be 'general'."))
        is_coordinate = banner[2] == b"coordinate"
        entry_count = sizes[2] if is_coordinate else sizes[0] * sizes[1]
        max_bytes = file_size * MAX_GZIP_RATIO if is_gzipped(path) else file_size
        if entry_count > (limit := max_bytes // _MIN_ENTRY_BYTES):
            msg = t"it declares {entry_count:,} entries, and the limit for its size is {limit:,}."
            raise ValueError(Message(msg))
        first_entry = next((line for line in file if line.strip()), b"")
        if is_coordinate and (value_count := len(first_entry.split()) - 2) > 1:
            # SciPy would ignore all but the first.
            msg = (
                t"each entry has {value_count} values, and a count matrix has one. For Velocyto "
                t"output of old STARsolo versions, keep one of its three columns of values."
            )
            raise ValueError(Message(msg))
        # For the integer field, SciPy would truncate 2.5 and R's 1e+05 at the first non-digit.
        banner[3] = b"real" if banner[3] == b"integer" else banner[3]
        lines = [b"%%MatrixMarket " + b" ".join(banner[1:]), " ".join(map(str, sizes)).encode()]
        stream = _SanitizedReader(b"\n".join([*lines, b""]), first_entry, file)
        return mmread(stream, spmatrix=True).astype(np.float32)


def _parse_header(file: io.BufferedReader) -> MatrixMarketHeader:
    banner = file.readline().removeprefix(_BYTE_ORDER_MARK).lower().split(maxsplit=5)
    if len(banner) != 5 or banner[0] != _BANNER or banner[3] == b"complex":
        msg = "its first line must be like '%%MatrixMarket matrix coordinate integer general'."
        raise ValueError(Message(msg))
    labels: dict[str, list[str]] = {}
    for line in file:
        if line.startswith((b"%%GENES\t", b"%%CELL_BARCODES\t")):
            key, *names = line[2:].decode().rstrip("\r\n").split("\t")
            labels.setdefault(key, []).extend(names)
        elif line.strip() and not line.startswith(b"%"):
            fields = line.split(maxsplit=3)
            size_count = 3 if banner[2] == b"coordinate" else 2
            if len(fields) == size_count and all(map(bytes.isdigit, fields)):
                return MatrixMarketHeader(banner, list(map(int, fields)), labels)
            break
    raise ValueError(Message("its header has no valid line with the size of the matrix."))


class _SanitizedReader(io.RawIOBase):
    """The bytes of ``header``, ``first_entry`` and the rest of ``file``, in a form safe for SciPy.

    SciPy ignores any text after a value, so 1,5 would be 1. It crashes if such text, or a space,
    ends a file without a line ending.
    """

    def __init__(self, header: bytes, first_entry: bytes, file: io.BufferedReader) -> None:
        _check_entry_text(first_entry)
        self._prefix = io.BytesIO(header + first_entry)
        self._file = file
        self._suffix = io.BytesIO(b"\n")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer)
        if size := self._prefix.readinto(view):
            return size
        size = self._file.readinto(view)
        _check_entry_text(view[:size].tobytes())
        return size or self._suffix.readinto(view)


def _check_entry_text(text: bytes) -> None:
    if invalid := text.translate(None, b"0123456789.eE+- \t\r\n"):
        character = invalid[:1].decode("latin-1")
        raise ValueError(Message(t"its entries must be plain numbers, but contain {character!r}."))
