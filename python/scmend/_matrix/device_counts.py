"""Run passes over the counts on the device of a call."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scmend._kernels.csr import CSRBlock
from scmend._matrix.count_matrix import CountMatrix
from scmend._matrix.validation import ValidatedCounts
from scmend._utils.context import ExecutionContext
from scmend._utils.devices import get_free_gpu_memory
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import IntArray

#: The number of stored values in a block: enough to occupy a GPU, which holds one for each thread.
_BLOCK_NNZ = 2**24
#: The memory of a stored value, and as much again for temporaries.
_BYTES_PER_VALUE = 16


class DeviceCounts:
    """Counts that are uploaded in the first pass, and stay on the device if they fit."""

    def __init__(self, validated: ValidatedCounts, device: str) -> None:
        counts = validated.counts
        block_size = _BLOCK_NNZ * counts.shape[0] // max(validated.nnz, 1)
        self._counts = replace(counts, max_block_size=block_size)
        self._device = device
        is_small = validated.nnz * _BYTES_PER_VALUE < get_free_gpu_memory()
        self._is_resident = is_small and not counts.reader.is_remote
        #: The resident blocks, by the index of their first cell.
        self._blocks: dict[int, Any] = {}

    def map_blocks[T](
        self, function: Callable[..., T], context: ExecutionContext, *per_cell: Any
    ) -> Iterator[T]:
        """Like ``CountMatrix.map_blocks``, for a function that uses only the ``primitives``."""
        n_cells = self._counts.shape[0]
        slices = self._counts.get_block_slices(n_cells, self._counts.max_block_size)
        if len(self._blocks) == len(slices):
            return context.map_tasks(
                lambda rows: function(self._blocks[rows.start], *tree_take(per_cell, rows)), slices
            )
        device = self._device
        blocks = self._blocks if self._is_resident else None

        def upload_and_call(rows: CSRBlock, row_indices: IntArray, *arguments: Any) -> T:
            # These modules import torch, and register the primitives in the task's process.
            from scmend._matrix import torch_margins, torch_primitives  # noqa: F401

            block = torch_primitives.TorchBlock.from_block(rows, device)
            if blocks is not None:
                blocks[int(row_indices[0])] = block
            return function(block, *arguments)

        return self._counts.map_blocks(upload_and_call, context, np.arange(n_cells), *per_cell)


type BlockSource = CountMatrix | DeviceCounts


def move_to_device(validated: ValidatedCounts, context: ExecutionContext) -> BlockSource:
    """Return the counts for passes on ``context.device``."""
    return validated.counts if context.device is None else DeviceCounts(validated, context.device)
