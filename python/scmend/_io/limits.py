"""Limits that stop a small corrupt or crafted file from using minutes and gigabytes.

Sizes are limited relative to the size of the file, so no real data set is too large.
"""

import gzip
import io
from collections.abc import Buffer
from pathlib import Path
from typing import IO

from scmend._utils.errors import Message

MAX_LINE_BYTES = 2**27
MAX_FIELD_COUNT = 10**7
#: gzip cannot exceed 1,032. A table with one nonzero value in 1,000 reaches about 300.
MAX_GZIP_RATIO = 800
#: Zstandard and unwritten chunks exceed the ratio of gzip.
MAX_ARRAY_RATIO = 10_000
#: The ratios and the axis limit apply only above these sizes.
_UNLIMITED_GZIP_BYTES = 2**23
_UNLIMITED_ARRAY_BYTES = 2**28
_UNLIMITED_AXIS_SIZE = 10**6
#: Small reads keep gzip from reading ahead, which would hide the ratio.
_COMPRESSED_READ_BYTES = 2**13
_BUFFER_BYTES = 2**20

NOT_TEXT_MESSAGE = Message(
    "it is not UTF-8 text. Save it as CSV UTF-8; a gzipped file must end in .gz."
)


def check_declared_shape(shape: tuple[int, ...], file_size: int) -> None:
    """Raise ``ValueError`` if an axis of ``shape`` is too long for ``file_size`` bytes."""
    limit = _UNLIMITED_AXIS_SIZE + file_size
    if max(shape) > limit:
        dimensions = " x ".join(f"{size:,}" for size in shape)
        msg = (
            t"it declares a matrix of {dimensions}. The limit for a file of {file_size:,} bytes is "
            t"{limit:,} rows or columns."
        )
        raise ValueError(Message(msg))


def check_declared_bytes(declared_bytes: int, file_size: int) -> None:
    """Raise ``ValueError`` if arrays of ``declared_bytes`` are too large for ``file_size``."""
    limit = _UNLIMITED_ARRAY_BYTES + MAX_ARRAY_RATIO * file_size
    if declared_bytes > limit:
        msg = (
            t"it declares arrays of {declared_bytes:,} bytes. The limit for a file of "
            t"{file_size:,} bytes is {limit:,} bytes."
        )
        raise ValueError(Message(msg))


def is_gzipped(path: Path) -> bool:
    """Return whether the name of ``path`` denotes a gzip file."""
    return path.suffix.lower() == ".gz"


def open_limited(path: Path) -> io.BufferedReader:
    """Open a text file, which may be gzipped, as bytes with limits on lines and decompression.

    ``tell()`` on its ``raw`` attribute returns the offset in the file on disk.
    """
    return io.BufferedReader(_LimitedReader(path), _BUFFER_BYTES)


class _SmallReadFile(io.FileIO):
    def read(self, size: int | None = -1, /) -> bytes:
        is_small = size is not None and 0 <= size < _COMPRESSED_READ_BYTES
        return super().read(size if is_small else _COMPRESSED_READ_BYTES)


class _LimitedReader(io.RawIOBase):
    def __init__(self, path: Path) -> None:
        self._file = _SmallReadFile(path) if is_gzipped(path) else io.FileIO(path)
        self._stream: IO[bytes] | gzip.GzipFile = self._file
        if is_gzipped(path):
            self._stream = gzip.GzipFile(fileobj=self._file)
        self._total_bytes = 0
        self._line_bytes = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer)
        data = self._stream.read(min(len(view), _BUFFER_BYTES))
        # UTF-16 and binary files have null bytes, which HDF5 cannot store in names.
        if b"\0" in data:
            raise ValueError(NOT_TEXT_MESSAGE)
        view[: len(data)] = data
        self._total_bytes += len(data)
        line_start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._line_bytes = len(data) - line_start if line_start else self._line_bytes + len(data)
        if self._line_bytes > MAX_LINE_BYTES:
            raise ValueError(Message(t"a line exceeds the limit of {MAX_LINE_BYTES:,} bytes."))
        if self._total_bytes > max(_UNLIMITED_GZIP_BYTES, MAX_GZIP_RATIO * self._file.tell()):
            msg = t"its decompressed size exceeds the limit of {MAX_GZIP_RATIO} times its size."
            raise ValueError(Message(msg))
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._stream.close()
            self._file.close()
        super().close()
