"""Read matrices in HDF5 files and zarr stores."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, override

import h5py
import numpy as np

from scmend._kernels.csr import CSRBlock, take_rows, vstack_blocks
from scmend._matrix.conversion import as_csr_block, create_csr_block
from scmend._matrix.fingerprint import ChangedCountsError
from scmend._matrix.readers import MatrixReader
from scmend._utils.errors import Message, PerInterface
from scmend._utils.types import IntArray

#: The approximate maximum number of values in one read.
_READ_CHUNK_SIZE = 2**22
#: In a contiguous array, reading this many values costs about as much as the overhead of a read.
_MIN_SEEK_DISTANCE = 2**13


class _ElementHandle:
    """A picklable handle to an on-disk group or array, which reopens a closed HDF5 file."""

    def __init__(self, element: Any) -> None:
        self._element = element
        self._path: Path | None = None
        if isinstance(element, h5py.HLObject):
            self._path = Path(element.file.filename).absolute()
            self._name = element.name
            self._shapes = _get_dataset_shapes(element)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Yield the element. A reopened file is closed on exit, so that others can write to it."""
        # An h5py object is false once its file is closed.
        if self._path is None or self._element:
            yield self._element
            return
        try:
            file = h5py.File(self._path, "r")
        except BlockingIOError as error:
            advice = PerInterface("Use backed='r'.", cli="Close it there.", r="Close it there.")
            msg = Message(t"Another process has {self._path} open for writing. {advice}")
            raise BlockingIOError(msg) from error
        with file:
            element = file.get(self._name)
            if element is None or _get_dataset_shapes(element) != self._shapes:
                raise ChangedCountsError(Message(t"{self._path} now contains another matrix"))
            yield element

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_element": None} if self._path else {})


def _get_dataset_shapes(element: Any) -> list[tuple[int, ...]]:
    """Return the shape of an HDF5 dataset, or the shapes of the datasets in a group."""
    datasets = element.values() if isinstance(element, h5py.Group) else [element]
    return [dataset.shape for dataset in datasets]


class _DiskReader(MatrixReader):
    """Coalesces nearby rows into one read.

    ``row_offsets`` is the index of each row's first stored value, and ``chunk_size`` is the number
    of values in a storage chunk, or 0 for a contiguous array.
    """

    def __init__(
        self, element: Any, shape: tuple[int, int], row_offsets: IntArray, chunk_size: int
    ) -> None:
        self.shape = int(shape[0]), int(shape[1])
        self._handle = _ElementHandle(element)
        self._row_offsets = row_offsets
        # Up to this many unrequested values are cheaper to read than to skip.
        self._seek_distance = max(chunk_size, _MIN_SEEK_DISTANCE)

    @abstractmethod
    def _create_range_reader(self, element: Any) -> Callable[[int, int], CSRBlock]:
        """Return a function that reads rows ``start`` to ``stop - 1`` of the open ``element``."""

    @override
    def read(self, row_indices: IntArray) -> CSRBlock:
        starts = self._row_offsets[row_indices]
        stops = self._row_offsets[row_indices + 1]
        batch_indices = (starts - starts[0]) // max(_READ_CHUNK_SIZE, 2 * self._seek_distance)
        is_boundary = (starts[1:] - stops[:-1] > self._seek_distance) | (np.diff(batch_indices) > 0)
        with self._handle.open() as element:
            read_range = self._create_range_reader(element)
            blocks = [
                take_rows(read_range(int(indices[0]), int(indices[-1]) + 1), indices - indices[0])
                for indices in np.split(row_indices, np.flatnonzero(is_boundary) + 1)
            ]
        return blocks[0] if len(blocks) == 1 else vstack_blocks(blocks)


class CSRDiskReader(_DiskReader):
    """A group with the arrays ``indptr``, ``indices`` and ``data`` of a CSR matrix."""

    def __init__(self, group: Any, shape: tuple[int, int]) -> None:
        indptr = group["indptr"][...].astype(np.int64)
        data = group["data"]
        self.n_stored = min(data.shape[0], group["indices"].shape[0])
        is_monotonic = (np.diff(indptr, prepend=0, append=self.n_stored) >= 0).all()
        if len(indptr) != shape[0] + 1 or not is_monotonic:
            msg = Message(
                t"The sparse matrix {group.name} is corrupt: its indptr must have "
                t"{shape[0] + 1:,} non-decreasing values from 0 to {self.n_stored:,}."
            )
            raise ValueError(msg)
        super().__init__(group, shape, indptr, data.chunks[0] if data.chunks else 0)

    @override
    def _create_range_reader(self, element: Any) -> Callable[[int, int], CSRBlock]:
        read_indices = _create_slice_reader(element, "indices")
        read_data = _create_slice_reader(element, "data")

        def read_range(start: int, stop: int) -> CSRBlock:
            indptr = self._row_offsets[start : stop + 1]
            entries = slice(int(indptr[0]), int(indptr[-1]))
            return create_csr_block(
                indptr - indptr[0], read_indices(entries), read_data(entries), self.shape[1]
            )

        return read_range


def _create_slice_reader(group: Any, name: str) -> Callable[[slice], Any]:
    """Return a function that reads a slice of the one-dimensional array ``group[name]``."""
    if not isinstance(group, h5py.Group):
        array = group[name]
        return lambda entries: array[entries]
    # HDF5's chunk cache would add a copy, and h5py's indexing would zero the buffer first.
    access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
    access.set_chunk_cache(0, 0, 1)
    dataset = h5py.Dataset(h5py.h5d.open(group.id, name.encode(), access))

    def read_slice(entries: slice) -> Any:
        values = np.empty(entries.stop - entries.start, dataset.dtype)
        dataset.read_direct(values, entries)
        return values

    return read_slice


class DenseDiskReader(_DiskReader):
    """A two-dimensional HDF5 or zarr array."""

    def __init__(self, array: Any) -> None:
        n_cells, n_genes = array.shape
        chunk_size = array.chunks[0] * n_genes if array.chunks else 0
        super().__init__(array, array.shape, np.arange(n_cells + 1) * n_genes, chunk_size)

    @override
    def _create_range_reader(self, element: Any) -> Callable[[int, int], CSRBlock]:
        return lambda start, stop: as_csr_block(element[start:stop])
