"""Open and create HDF5 files, and read their strings."""

import html
import io
import math
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from scmend._io.limits import check_declared_bytes, check_declared_shape


def open_hdf5(path: Path) -> h5py.File:
    """Open ``path`` for reading, after checking the sizes that it declares."""
    # The import registers Zstandard and other compression filters with HDF5.
    import hdf5plugin  # noqa: F401

    file = h5py.File(path)
    try:
        check_declared_sizes(_list_elements(file), path.stat().st_size)
    except BaseException:
        file.close()
        raise
    return file


@contextmanager
def create_hdf5(path: Path) -> Iterator[h5py.File]:
    """Create an HDF5 file, and raise the first ``OSError`` of a write only once it is closed.

    After a failed write, as to a full disk, HDF5 cannot close the file and crashes the process.
    """
    with _DeferredErrorFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        finally:
            if stream.error is not None:
                raise stream.error


class _DeferredErrorFile(io.FileIO):
    """A file that records its first error, and discards all later writes."""

    error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        view = memoryview(data).cast("B")
        offset = 0
        while offset < len(view) and self.error is None:
            try:
                offset += super().write(view[offset:])
            except OSError as error:
                self.error = error
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


def _list_elements(file: h5py.File) -> list[Any]:
    elements = []
    file.visititems(lambda _, element: elements.append(element))
    return elements


def check_declared_sizes(elements: list[Any], file_size: int) -> None:
    """Raise ``ValueError`` if HDF5 or zarr ``elements`` are too large for ``file_size`` bytes."""
    arrays = [element for element in elements if getattr(element, "shape", None)]
    check_declared_bytes(
        sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays), file_size
    )
    shapes = [array.shape for array in arrays if len(array.shape) > 1]
    for element in elements:
        shapes += [
            element.attrs[key] for key in ("shape", "h5sparse_shape") if key in element.attrs
        ]
    for shape in shapes:
        check_declared_shape(tuple(map(int, shape)), file_size)


def read_dataset(dataset: h5py.Dataset, *, unescape: bool = False) -> Any:
    """Read ``dataset``, with strings decoded.

    With ``unescape``, fixed-length strings have XML character references, as before loom 3.
    """
    if (string_info := h5py.check_string_dtype(dataset.dtype)) is None:
        return dataset[()]
    values = dataset.asstr("utf-8", "backslashreplace")[()]
    return np.frompyfunc(html.unescape, 1, 1)(values) if unescape and string_info.length else values
