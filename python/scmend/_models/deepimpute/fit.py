"""Fit DeepImpute's sub-networks, and compute their last hidden layer for any cells."""

from dataclasses import replace
from functools import partial

import numpy as np

from scmend._kernels.csr import CSRBlock, dense_to_csr, take_rows
from scmend._kernels.pca import compute_principal_axes
from scmend._matrix import CountMatrix, ValidatedCounts
from scmend._models.deepimpute.features import assign_genes, compute_mean_logs
from scmend._models.deepimpute.options import DeepImputeOptions
from scmend._models.deepimpute.parameters import SubNetworks
from scmend._utils.context import ExecutionContext
from scmend._utils.devices import import_torch
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.memory import check_memory
from scmend._utils.parallel import limit_torch_threads
from scmend._utils.types import FloatArray, IntArray

_N_PRINCIPAL_COMPONENTS = 32
_PCA_SAMPLE_SIZE = 1000
#: Covers the training rows, their squares, and the copies for the candidates and sub-networks.
_BYTES_PER_NONZERO = 32


def fit_networks(
    validated: ValidatedCounts,
    options: DeepImputeOptions,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> SubNetworks:
    """Select the genes and train the sub-networks, on a sample of ``options.cell_subset`` cells."""
    counts = validated.counts
    n_cells, n_genes = counts.shape
    sample_size = options.get_sample_size(n_cells)
    if sample_size < 2:
        msg = Message(
            t"DeepImpute requires at least 2 cells; {Argument('cell_subset', options.cell_subset)} "
            t"selects {sample_size} of {n_cells:,}."
        )
        raise ValueError(msg)
    check_memory(
        (sample_size, n_genes),
        _BYTES_PER_NONZERO * validated.nnz * sample_size // n_cells,
        Message(t"Train on fewer cells with {Parameter('cell_subset')}."),
    )
    rows = counts.read_rows(np.sort(rng.choice(n_cells, sample_size, replace=False)), context)
    genes = assign_genes(rows, validated.is_gene, counts.gene_names, options, rng, context)
    _check_hidden_layer_memory(n_cells, genes.targets, options.layers[-2].n_neurons)

    import_torch()
    from scmend._models.deepimpute.training import train_networks

    trained = train_networks(rows, n_genes, genes, options, rng, context)
    mean_logs = compute_mean_logs(rows, n_genes)[genes.predictors]
    max_count = float(rows.data.max(initial=0, where=validated.is_gene[rows.indices]))
    networks = SubNetworks(
        predictors=genes.predictors,
        targets=genes.targets,
        predictor_means=np.where(genes.predictors >= 0, mean_logs, 0).astype(np.float32),
        weights=trained.weights,
        activations=[layer.activation for layer in options.layers[:-1]],
        principal_axes=np.empty(0, np.float32),
        max_prediction=(1 + max_count) ** 2 - 1,
        n_epochs=trained.n_epochs,
        validation_correlation=trained.validation_correlation,
        validation_mse=trained.validation_mse,
    )
    return replace(networks, principal_axes=_fit_hidden_pca(networks, rows, n_genes, rng, context))


def _fit_hidden_pca(
    networks: SubNetworks,
    rows: CSRBlock,
    n_genes: int,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> FloatArray:
    """Return the principal axes of the last hidden layer; one axis of zeros if it is constant."""
    sample = take_rows(rows, get_evenly_spaced_indices(rows.n_rows, _PCA_SAMPLE_SIZE))
    hidden = compute_hidden_layer(networks, CountMatrix.from_block(sample, n_genes), context)
    hidden = hidden.reshape(sample.n_rows, -1).astype(np.float32)
    n_neurons = hidden.shape[1]
    axes = compute_principal_axes(
        dense_to_csr(hidden),
        np.ones(n_neurons),
        _N_PRINCIPAL_COMPONENTS,
        rng,
        map_function=context.pool.map,
    ).vectors
    return axes.astype(np.float32) if axes.size else np.zeros((n_neurons, 1), np.float32)


def compute_hidden_layer(
    networks: SubNetworks, counts: CountMatrix, context: ExecutionContext
) -> FloatArray:
    """Return the last hidden layer (n_cells, n_networks, n_neurons) as float16."""
    n_cells = counts.shape[0]
    _check_hidden_layer_memory(n_cells, networks.targets, networks.hidden_shape[1])
    import_torch()
    from scmend._models.deepimpute.network import encode_rows

    encode_block = partial(
        encode_rows, n_genes=counts.n_genes, networks=networks, device=context.device
    )
    hidden = np.empty((n_cells, *networks.hidden_shape), np.float16)
    with limit_torch_threads():
        blocks = counts.map_blocks(encode_block, context)
        for cells, block in zip(counts.get_block_slices(n_cells), blocks, strict=True):
            hidden[cells] = block
    return hidden


def _check_hidden_layer_memory(n_cells: int, targets: IntArray, n_neurons: int) -> None:
    """Raise ``MemoryError`` if the last hidden layer of ``n_cells`` cells would not fit."""
    check_memory(
        (n_cells, int(np.sum(targets >= 0))),
        np.dtype(np.float16).itemsize * n_cells * len(targets) * n_neurons,
        Message(t"Select fewer targets with {Parameter('NN_lim')}."),
    )
