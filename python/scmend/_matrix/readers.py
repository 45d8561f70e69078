"""The reader interface, which reads rows and decides where the tasks on them run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, override

from scmend._kernels.csr import CSRBlock, take_rows
from scmend._matrix.conversion import as_csr_block
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message, Shape
from scmend._utils.types import IntArray

#: The ascending row indices of one block, followed by the other arguments of its function.
type BlockTask = tuple[IntArray, *tuple[Any, ...]]


class MatrixReader(ABC):
    """A picklable, thread-safe reader of a cells x genes matrix."""

    shape: tuple[int, int]
    #: The number of stored values, or 0 if it is unknown without a pass.
    n_stored = 0
    #: Whether tasks may run in other processes.
    is_remote = False

    @abstractmethod
    def read(self, row_indices: IntArray) -> CSRBlock:
        """Read the rows at ``row_indices``, which is ascending and not empty."""

    def map_blocks[T](
        self, function: Callable[..., T], tasks: Sequence[BlockTask], context: ExecutionContext
    ) -> Iterator[T]:
        """Yield ``function(block, *arguments)`` for each task, in order.

        The calling thread reads the blocks, so I/O is sequential and blocks no worker thread.
        """
        calls = ((self.read(row_indices), *arguments) for row_indices, *arguments in tasks)
        results = context.pool.map(lambda call: function(*call), calls)
        return context.track_progress(results, len(tasks))

    def read_delayed(self, row_indices: IntArray, delayed_reader: Any) -> Any:
        """Return :meth:`read` as a dask task; ``delayed_reader`` computes to this reader."""
        return delayed_reader.read(row_indices)


class InMemoryReader(MatrixReader):
    """A block in memory, which may share its arrays with the user's matrix."""

    def __init__(self, block: CSRBlock, n_genes: int) -> None:
        self.block = block
        self.shape = block.n_rows, n_genes
        self.n_stored = int(block.indptr[-1])

    @override
    def read(self, row_indices: IntArray) -> CSRBlock:
        return take_rows(self.block, row_indices)

    @override
    def map_blocks[T](
        self, function: Callable[..., T], tasks: Sequence[BlockTask], context: ExecutionContext
    ) -> Iterator[T]:
        return context.map_tasks(lambda task: function(self.read(task[0]), *task[1:]), tasks)


class RowSubsetReader(MatrixReader):
    """The rows of ``source`` at ascending ``row_indices``, without a copy."""

    def __init__(self, source: MatrixReader, row_indices: IntArray) -> None:
        self._source = source
        self._row_indices = row_indices
        self.shape = len(row_indices), source.shape[1]
        self.is_remote = source.is_remote

    @override
    def read(self, row_indices: IntArray) -> CSRBlock:
        return self._source.read(self._row_indices[row_indices])

    @override
    def map_blocks[T](
        self, function: Callable[..., T], tasks: Sequence[BlockTask], context: ExecutionContext
    ) -> Iterator[T]:
        source_tasks: list[BlockTask] = [
            (self._row_indices[indices], *arguments) for indices, *arguments in tasks
        ]
        return self._source.map_blocks(function, source_tasks, context)


class CallbackReader(MatrixReader):
    """A function from row indices to a matrix. A pass calls it only from the calling thread."""

    def __init__(self, callback: Callable[[IntArray], Any], shape: tuple[int, int]) -> None:
        self._callback = callback
        self.shape = shape

    @override
    def read(self, row_indices: IntArray) -> CSRBlock:
        matrix = self._callback(row_indices)
        expected_shape = len(row_indices), self.shape[1]
        if matrix.shape != expected_shape:
            msg = Message(
                t"Subsetting the counts must return {Shape(expected_shape)}; "
                t"got shape {matrix.shape}."
            )
            raise ValueError(msg)
        return as_csr_block(matrix)
