"""The forward pass of the sub-networks in torch, batched along the first axis."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from scmend._kernels.csr import CSRBlock, vstack_blocks
from scmend._matrix import GeneSelector
from scmend._models.deepimpute.options import ACTIVATIONS
from scmend._models.deepimpute.parameters import SubNetworks
from scmend._utils.devices import Device
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

_CELL_CHUNK_SIZE = 256
_MAX_FLOAT16 = float(np.finfo(np.float16).max)


def run_layers(
    inputs: Sequence[CSRBlock],
    weights: Sequence[Tensor],
    activations: Sequence[str],
    dropout_masks: Sequence[Tensor | None] = (),
) -> Tensor:
    """Apply one dense layer per activation, and return (n_networks, n_cells, n_outputs).

    ``inputs`` has each sub-network's log counts. ``weights`` has each layer's matrix and then its
    bias. ``dropout_masks`` multiply the outputs of the first layers.
    """
    values = _multiply_sparse(inputs, weights[0]) + weights[1][:, None]
    for index, activation in enumerate(activations):
        if index > 0:
            values = torch.baddbmm(weights[2 * index + 1][:, None], values, weights[2 * index])
        if function_name := ACTIVATIONS[activation]:
            values = getattr(torch.nn.functional, function_name)(values)
        if index < len(dropout_masks) and (mask := dropout_masks[index]) is not None:
            values = values * mask
    return values


def _multiply_sparse(inputs: Sequence[CSRBlock], matrices: Tensor) -> Tensor:
    """Multiply each block by its matrix. About 90% of the inputs are zero, so stay sparse."""
    n_networks, n_predictors, n_outputs = matrices.shape
    block_diagonal = vstack_blocks(
        [
            block._replace(indices=block.indices + index * n_predictors)
            for index, block in enumerate(inputs)
        ]
    )
    indptr, indices, data = (torch.from_numpy(x).to(matrices.device) for x in block_diagonal)
    products = torch.nn.functional.embedding_bag(
        indices.long(),
        matrices.view(-1, n_outputs),
        indptr[:-1],
        mode="sum",
        per_sample_weights=data,
    )
    return products.view(n_networks, -1, n_outputs)


def select_log_counts(rows: CSRBlock, columns: IntArray, n_genes: int) -> CSRBlock:
    """Return ``log1p`` of the counts in ``columns``; a column index of -1 gives zeros."""
    selected = GeneSelector.from_indices(columns, n_genes)(rows)
    return CSRBlock(selected.indptr, selected.indices.copy(), np.log1p(selected.data))


def encode_rows(rows: CSRBlock, n_genes: int, networks: SubNetworks, device: Device) -> FloatArray:
    """Return the last hidden layer (n_rows, n_networks, n_neurons) as float16."""
    weights = [torch.as_tensor(array, device=device or "cpu") for array in networks.weights[:-2]]
    result = np.empty((rows.n_rows, *networks.hidden_shape), np.float16)
    for chunk in iter_slices(rows.n_rows, _CELL_CHUNK_SIZE):
        block = rows.slice_rows(chunk.start, chunk.stop)
        inputs = [select_log_counts(block, columns, n_genes) for columns in networks.predictors]
        hidden = run_layers(inputs, weights, networks.activations)
        hidden = hidden.clamp(-_MAX_FLOAT16, _MAX_FLOAT16).half()
        result[chunk] = hidden.transpose(0, 1).cpu().numpy()
    return result
