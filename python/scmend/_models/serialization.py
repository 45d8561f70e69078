"""The container of a saved model: a NumPy ``.npz`` archive of plain arrays with a JSON header."""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import IO, Any, Self

import numpy as np

from scmend._utils.errors import Message

FORMAT = "scmend model"
VERSION = 4
MIN_VERSION = 3
#: Models are saved uncompressed, so this limit matters only if they are recompressed.
_MAX_COMPRESSION_RATIO = 100


class InvalidModelFileError(ValueError):
    """A saved model is truncated, corrupt or inconsistent."""

    @classmethod
    def from_reason(cls, reason: str) -> Self:
        """Create the error from a clause that states what is wrong."""
        return cls(Message(t"This is not a valid scmend model: {reason}."))


def serialize_archive(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """Return the bytes of an archive with ``header`` and ``arrays``."""
    header_text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(header_text.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def read_archive(file: IO[bytes]) -> ArchiveReader:
    """Read an archive, and verify its checksums, format and version."""
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            _check_declared_sizes(archive.zip, file.seek(0, io.SEEK_END))
            header = json.loads(archive["header"].tobytes())
            file_format = header["format"]
            version = header["version"]
            arrays = dict(archive)
    except InvalidModelFileError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, RuntimeError) as error:
        reason = f"it is truncated, corrupt or in another file format ({error})"
        raise InvalidModelFileError.from_reason(reason) from error
    ArchiveReader.require(file_format == FORMAT, f"its format is {file_format!r}")
    if version not in range(MIN_VERSION, VERSION + 1):
        remedy = (
            "With scmend at commit 8f84b56, load and save a model file, or impute an object that "
            "holds a compact form again."
            if version in (1, 2)
            else "Upgrade scmend."
        )
        supported = t"this scmend reads versions {MIN_VERSION} to {VERSION}"
        raise ValueError(Message(t"The model has format version {version}; {supported}. {remedy}"))
    return ArchiveReader(header, arrays)


def _check_declared_sizes(archive: Any, file_size: int) -> None:
    """Raise unless the arrays that the zip ``archive`` declares fit in ``file_size`` bytes."""
    declared_bytes = 0
    for member in archive.infolist():
        with archive.open(member) as stream:
            is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
            read_header = (
                np.lib.format.read_array_header_1_0
                if is_version_1
                else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = read_header(stream)
        declared_bytes += max(math.prod(shape) * max(dtype.itemsize, 1), member.file_size)
    limit = _MAX_COMPRESSION_RATIO * file_size
    reason = (
        f"it declares arrays of {declared_bytes:,} bytes, and the limit for its size is {limit:,}"
    )
    ArchiveReader.require(declared_bytes <= limit, reason)


class ArchiveReader:
    """Validates stored arrays as they are read, since the kernels do not check bounds."""

    def __init__(self, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        self.header = header
        self._arrays = arrays
        #: The length of each named axis, from the first array that had it.
        self.sizes: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def add_arrays(self, arrays: Mapping[str, Any]) -> None:
        """Add the arrays that a migration has derived from those of an earlier version."""
        self._arrays.update(arrays)

    def read_array(
        self,
        name: str,
        dtype: type,
        *axes: str,
        minimum: float = -np.inf,
        upper_bound: float = np.inf,
    ) -> Any:
        """Return the array ``name``, after checking its dtype, shape and range.

        Axes with equal names must have equal lengths. Values must be finite, at least ``minimum``
        and below ``upper_bound``.
        """
        array: Any = self._arrays.get(name)
        self.require(isinstance(array, np.ndarray), f"{name} is missing")
        self.require(array.dtype == dtype, f"{name} has dtype {array.dtype}")
        expected_shape = tuple(map(self.sizes.setdefault, axes, array.shape, strict=False))
        self.require(
            array.ndim == len(axes) and array.shape == expected_shape,
            f"the shape of {name}, {array.shape}, does not match the other arrays",
        )
        is_in_range = np.isfinite(array) & (array >= minimum) & (array < upper_bound)
        self.require(is_in_range.all(), f"{name} has values out of range")
        return array

    @staticmethod
    def require(condition: object, reason: str) -> None:
        """Raise ``InvalidModelFileError`` with ``reason`` unless ``condition`` is true."""
        if not condition:
            raise InvalidModelFileError.from_reason(reason)
