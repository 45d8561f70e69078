"""Read gene-major (CSC) storage, in which reading any cell requires a scan of all genes."""

import threading
import weakref
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

import h5py
import numpy as np

from scmend._kernels.csr import CSRBlock, hstack_blocks
from scmend._matrix.conversion import as_csr_array, as_csr_block
from scmend._matrix.disk_readers import CSRDiskReader
from scmend._matrix.readers import MatrixReader
from scmend._utils.types import IntArray

#: The target number of stored values in one partition of the genes.
_PARTITION_NNZ = 2**24
#: The number of genes in the first partition, before the density is known.
_INITIAL_PARTITION_WIDTH = 256


class GeneMajorReader(MatrixReader):
    """The transpose of ``source``, a reader whose rows are genes.

    The first :meth:`read` writes a CSR copy of each partition of the genes to a temporary file.
    """

    def __init__(self, source: MatrixReader) -> None:
        self.shape = source.shape[::-1]
        self.n_stored = source.n_stored
        self._source = source
        self._partitions: list[MatrixReader] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return GeneMajorReader, (self._source,)

    def read_genes(self, gene_indices: IntArray) -> CSRBlock:
        """Read the ascending ``gene_indices`` as a block of shape (n_cells, len(gene_indices))."""
        return as_csr_block(as_csr_array(self._source.read(gene_indices), self.shape[0]).T)

    @override
    def read(self, row_indices: IntArray) -> CSRBlock:
        with self._lock:
            self._partitions = self._partitions or self._write_partitions()
        return hstack_blocks([partition.read(row_indices) for partition in self._partitions])

    def _write_partitions(self) -> list[MatrixReader]:
        directory = TemporaryDirectory(prefix="scmend-")
        weakref.finalize(self, directory.cleanup)
        partitions: list[MatrixReader] = []
        start = 0
        width = _INITIAL_PARTITION_WIDTH
        nnz = 0
        with h5py.File(Path(directory.name, "cells.h5"), "w") as file:
            while start < self.shape[1]:
                block = self.read_genes(np.arange(start, min(start + width, self.shape[1])))
                group = file.create_group(str(start))
                group["indptr"] = block.indptr
                group["data"] = block.data
                group["indices"] = block.indices + np.int32(start)
                partitions.append(CSRDiskReader(group, self.shape))
                start += width
                nnz += len(block.data)
                # Extrapolate from the density so far, and at most double the width.
                width = int(np.clip(_PARTITION_NNZ * start // (nnz + 1), 1, 2 * width))
        return partitions
