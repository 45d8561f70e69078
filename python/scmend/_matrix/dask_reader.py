"""Read dask arrays. Tasks run on the workers of an active client, or else on threads."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, override

import dask
import numpy as np

from scmend._kernels.csr import CSRBlock, hstack_blocks, take_rows, vstack_blocks
from scmend._matrix.conversion import as_csr_block
from scmend._matrix.readers import BlockTask, MatrixReader
from scmend._utils.context import ExecutionContext
from scmend._utils.dask_graphs import OpaqueValue, compute_tasks, get_active_client
from scmend._utils.errors import Message
from scmend._utils.parallel import limit_blas_threads
from scmend._utils.types import IntArray

#: Tasks per graph. A batch's results stay in memory, and a chunk in two batches is read twice.
_MIN_BATCH_SIZE = 24
_MIN_TASKS_PER_THREAD = 4


class DaskReader(MatrixReader):
    """A dask array with dense or sparse chunks of any size."""

    is_remote = True

    def __init__(self, array: Any) -> None:
        self.shape = array.shape
        self._row_offsets, column_offsets = (np.cumsum([0, *sizes]) for sizes in array.chunks)
        convert = dask.delayed(partial(_hstack_chunks, column_offsets.tolist()), pure=False)
        self._row_chunks = [convert(*chunks) for chunks in array.to_delayed()]

    @override
    def read_delayed(self, row_indices: IntArray, delayed_reader: Any = None) -> Any:
        chunk_indices, starts = np.unique(self._get_chunk_indices(row_indices), return_index=True)
        blocks = []
        for k, indices in zip(chunk_indices, np.split(row_indices, starts[1:]), strict=True):
            select_rows = partial(take_rows, row_indices=indices - self._row_offsets[k])
            blocks.append(dask.delayed(select_rows)(self._row_chunks[k]))
        return blocks[0] if len(blocks) == 1 else dask.delayed(vstack_blocks)(blocks)

    @override
    def read(self, row_indices: IntArray) -> CSRBlock:
        return self.read_delayed(row_indices).compute()

    @override
    def map_blocks[T](
        self, function: Callable[..., T], tasks: Sequence[BlockTask], context: ExecutionContext
    ) -> Iterator[T]:
        results = self._compute_batches(function, tasks, context.pool.n_threads)
        return context.track_progress(results, len(tasks))

    def _get_chunk_indices(self, row_indices: IntArray) -> IntArray:
        return np.searchsorted(self._row_offsets, row_indices, side="right") - 1

    def _compute_batches[T](
        self, function: Callable[..., T], tasks: Sequence[BlockTask], n_jobs: int
    ) -> Iterator[T]:
        delayed_function = dask.delayed(OpaqueValue(function))()
        client = get_active_client()
        n_threads = n_jobs if client is None else sum(client.nthreads().values())
        batch_size = max(_MIN_BATCH_SIZE, _MIN_TASKS_PER_THREAD * n_threads)
        for batch in self._iter_batches(tasks, batch_size):
            delayed_results = [
                dask.delayed(partial(_run_task, arguments))(
                    delayed_function, self.read_delayed(row_indices)
                )
                for row_indices, *arguments in batch
            ]
            yield from compute_tasks(delayed_results, n_jobs)

    def _iter_batches(
        self, tasks: Sequence[BlockTask], min_size: int
    ) -> Iterator[Sequence[BlockTask]]:
        """Yield batches of ``min_size`` tasks, each extended to the end of its last chunk."""
        first_rows = np.array([row_indices[0] for row_indices, *_ in tasks], np.int64)
        chunk_indices = self._get_chunk_indices(first_rows)
        start = 0
        while start < len(tasks):
            last_chunk = chunk_indices[min(start + min_size, len(tasks)) - 1]
            stop = int(np.searchsorted(chunk_indices, last_chunk, side="right"))
            yield tasks[start:stop]
            start = stop


def _hstack_chunks(column_offsets: list[int], *chunks: Any) -> CSRBlock:
    blocks = []
    for chunk, (start, stop) in zip(chunks, pairwise(column_offsets), strict=True):
        if chunk.shape[1] != stop - start:
            msg = Message(
                t"A dask chunk has {chunk.shape[1]:,} columns, but the array declares "
                t"{stop - start:,}. Correct the array's chunks."
            )
            raise ValueError(msg)
        if stop > start:
            block = as_csr_block(chunk)
            if start:
                block = block._replace(indices=block.indices + np.int32(start))
            blocks.append(block)
    return hstack_blocks(blocks)


def _run_task[T](arguments: Sequence[Any], function: Callable[..., T], block: CSRBlock) -> T:
    with limit_blas_threads():
        return function(block, *arguments)
