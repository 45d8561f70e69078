"""The torch back end of ``primitives``. The kernels of the same names document the arguments."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scmend._kernels.csr import CSRBlock
from scmend._matrix import primitives
from scmend._utils.types import FloatArray, IntArray

#: Serializes the threads, so that the device holds one set of temporaries.
_device_lock = threading.Lock()


@dataclass(frozen=True)
class TorchBlock:
    """A ``CSRBlock`` on a torch device."""

    indptr: Tensor
    indices: Tensor
    data: Tensor

    @classmethod
    def from_block(cls, block: CSRBlock, device: str) -> TorchBlock:
        """Copy ``block`` to ``device``."""
        return cls(*(torch.tensor(array, device=device) for array in block))

    def upload(self, values: Any, dtype: torch.dtype | None = None) -> Tensor:
        """Copy ``values`` to the device of this block."""
        return torch.tensor(values, dtype=dtype, device=self.data.device)

    def expand_rows(self, values: Tensor) -> Tensor:
        """Return the value of its row for each entry."""
        return values.repeat_interleave(self.indptr.diff(), output_size=len(self.data))

    def slice_rows(self, start: int, stop: int) -> TorchBlock:
        """Return a view of rows ``start`` to ``stop - 1``."""
        first, last = self.indptr[[start, stop]].tolist()
        indptr = self.indptr[start : stop + 1] - first
        return TorchBlock(indptr, self.indices[first:last], self.data[first:last])

    def get_row_indices(self) -> Tensor:
        """Return the row of each entry."""
        return self.expand_rows(torch.arange(len(self.indptr) - 1, device=self.data.device))


def register_primitive[F: Callable[..., Any]](function: F) -> F:
    """Make ``function`` the primitive of the same name, for a ``TorchBlock``."""

    @wraps(function)
    def call_exclusively(*arguments: Any) -> Any:
        with _device_lock:
            return function(*arguments)

    getattr(primitives, function.__name__).register(TorchBlock, call_exclusively)
    return function


def sum_by_index(indices: Tensor, values: Tensor, size: int) -> Tensor:
    """Sum in float64, which hides from float32 results that the order of the additions varies."""
    return values.new_zeros(size, dtype=torch.float64).index_add_(0, indices, values.double())


def sum_segments(indptr: Tensor, values: Tensor) -> Tensor:
    """Return the float64 sums of consecutive segments."""
    return torch.segment_reduce(values.double(), "sum", offsets=indptr, unsafe=True)


def add_to_host(out: FloatArray, values: Tensor) -> None:
    """Add ``values``, which may be flattened, to ``out``."""
    out += values.float().cpu().numpy().reshape(out.shape)


@register_primitive
def matmul(block: TorchBlock, dense: FloatArray) -> FloatArray:
    """Compute ``block @ dense``."""
    if not dense.size:
        return np.zeros((len(block.indptr) - 1, dense.shape[1]), np.float32)
    # Unlike torch's sparse products, this accepts unsorted indices and is deterministic.
    product = torch.nn.functional.embedding_bag(
        block.indices,
        block.upload(dense, torch.float32),
        block.indptr[:-1].to(block.indices.dtype),
        mode="sum",
        per_sample_weights=block.data,
    )
    return product.cpu().numpy()


@register_primitive
def matmul_transposed(block: TorchBlock, dense: FloatArray, n_columns: int) -> FloatArray:
    """Compute ``block.T @ dense``."""
    columns, order = block.indices.sort(stable=True)
    indptr = torch.searchsorted(columns, block.upload(np.arange(n_columns + 1), columns.dtype))
    return matmul(TorchBlock(indptr, block.get_row_indices()[order], block.data[order]), dense)


@register_primitive
def cap_values(block: TorchBlock, max_values: FloatArray) -> TorchBlock:
    """Clip the values of each column."""
    return replace(block, data=block.data.minimum(block.upload(max_values)[block.indices]))


@register_primitive
def select_columns(block: TorchBlock, column_map: IntArray, max_values: FloatArray) -> TorchBlock:
    """Map and clip the columns."""
    columns = block.upload(column_map)[block.indices]
    data = cap_values(block, max_values).data
    entries = ((columns >= 0) & (data > 0)).nonzero()[:, 0]
    return TorchBlock(torch.searchsorted(entries, block.indptr), columns[entries], data[entries])


@register_primitive
def log_normalize(block: TorchBlock, row_scales: FloatArray) -> TorchBlock:
    """Compute ``log1p(block * row_scales[:, None])``."""
    scales = block.expand_rows(block.upload(row_scales, torch.float32))
    return replace(block, data=scales.mul_(block.data).log1p_())


@register_primitive
def sum_rows(block: TorchBlock) -> FloatArray:
    """Compute the sum of each row."""
    return sum_segments(block.indptr, block.data.double()).cpu().numpy()


@register_primitive
def sum_rows_by_label(block: TorchBlock, labels: IntArray, out: FloatArray) -> None:
    """Add row i to ``out[labels[i]]``."""
    indices = block.expand_rows(block.upload(labels * out.shape[1])).add_(block.indices)
    add_to_host(out, sum_by_index(indices, block.data, out.size))


@register_primitive
def add_factorial_moments(
    block: TorchBlock, library_size: FloatArray, labels: IntArray, sums: FloatArray
) -> None:
    """Add y and y (y - 1) / library size to adjacent columns in the row of each cell's label."""
    sizes = block.expand_rows(block.upload(library_size.clip(1e-20), torch.float32))
    indices = block.expand_rows(block.upload(labels * (sums.shape[1] // 2))).add_(block.indices)
    moments = block.data, block.data * (block.data - 1) / sizes
    add_to_host(sums, torch.stack([sum_by_index(indices, x, sums.size // 2) for x in moments], 1))
