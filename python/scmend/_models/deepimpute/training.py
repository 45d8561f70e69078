"""Train the sub-networks, with one early-stopping decision for all of them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scmend._kernels.csr import CSRBlock, csr_to_dense, take_rows
from scmend._models.deepimpute.features import GeneAssignment
from scmend._models.deepimpute.network import run_layers, select_log_counts
from scmend._models.deepimpute.options import DeepImputeOptions
from scmend._utils.context import ExecutionContext
from scmend._utils.devices import Device
from scmend._utils.early_stopping import train_with_early_stopping
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.indexing import iter_slices
from scmend._utils.parallel import limit_torch_threads
from scmend._utils.types import FloatArray, IntArray

_VALIDATION_FRACTION = 0.05
#: The number of cells between two checks for an interrupt, and in one validation batch.
_CELL_CHUNK_SIZE = 2048
#: Shards train in parallel. Their shapes affect rounding, so their number ignores ``n_jobs``.
_MAX_SHARDS = 4
#: ``min_delta`` is scaled down if ``patience`` epochs have fewer optimizer steps than this.
_STEPS_FOR_FULL_MIN_DELTA = 200
#: Elementwise losses of the observed (``y``) and the predicted (``p``) log counts.
_LOSS_FUNCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "wMSE": lambda y, p: y * (y - p).square(),
    **dict.fromkeys(("mse", "mean_squared_error"), lambda y, p: (y - p).square()),
    **dict.fromkeys(("mae", "mean_absolute_error"), lambda y, p: (y - p).abs()),
    "poisson": lambda y, p: p - y * (p + 1e-7).log(),
}


class TrainedWeights(NamedTuple):
    """The weights of the best epoch, and their metrics on positive validation log counts."""

    weights: list[FloatArray]
    n_epochs: int
    validation_correlation: float
    validation_mse: float


def train_networks(
    rows: CSRBlock,
    n_genes: int,
    genes: GeneAssignment,
    options: DeepImputeOptions,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> TrainedWeights:
    """Train until the validation loss has not fallen by ``min_delta`` for ``patience`` epochs."""
    n_networks = len(genes.targets)
    seeds = rng.integers(2**63, size=n_networks)
    n_validation = max(int(_VALIDATION_FRACTION * rows.n_rows), 1)
    validation_cells, training_cells = np.split(rng.permutation(rows.n_rows), [n_validation])
    validation_batches = _split_cells(validation_cells, _CELL_CHUNK_SIZE)
    n_shards = 1 if context.device else min(_MAX_SHARDS, n_networks)
    n_steps = options.patience * math.ceil(len(training_cells) / options.batch_size)
    batches_per_task = math.ceil(_CELL_CHUNK_SIZE / options.batch_size)
    shards: list[_NetworkShard] = []

    def run_epoch() -> float:
        batches = _split_cells(rng.permutation(training_cells), options.batch_size)
        for task_batches in batched(batches, batches_per_task, strict=False):
            list(context.map_tasks(partial(_NetworkShard.train, batches=task_batches), shards))
        losses = context.pool.map(
            lambda shard: sum(map(shard.compute_validation_losses, validation_batches)), shards
        )
        return math.fsum(np.concatenate(list(losses)))

    with limit_torch_threads():
        for indices in np.array_split(np.arange(n_networks), n_shards):
            shard_genes = GeneAssignment(genes.predictors[indices], genes.targets[indices])
            shards.append(
                _NetworkShard(rows, n_genes, shard_genes, seeds[indices], options, context.device)
            )
        checkpoint, n_epochs = train_with_early_stopping(
            run_epoch,
            lambda: [[tensor.detach().clone() for tensor in shard.weights] for shard in shards],
            context,
            max_epochs=options.max_epochs,
            n_iter_no_change=options.patience,
            rtol=options.min_delta * min(n_steps / _STEPS_FOR_FULL_MIN_DELTA, 1),
        )
        if checkpoint is None:
            msg = Message(
                t"DeepImpute's validation loss was never finite with "
                t"{Argument('learning_rate', options.learning_rate)}. Lower it, or change "
                t"{Parameter('loss')}."
            )
            raise FloatingPointError(msg)
        for shard, shard_weights in zip(shards, checkpoint, strict=True):
            shard.weights = shard_weights
        pairs = np.hstack([shard.predict_positives(validation_batches[0]) for shard in shards])
        weights = [torch.cat(tensors).cpu().numpy() for tensors in zip(*checkpoint, strict=True)]
    return TrainedWeights(weights, n_epochs, *_compute_metrics(*pairs.astype(np.float64)))


def _split_cells(cells: IntArray, batch_size: int) -> list[IntArray]:
    return [cells[chunk] for chunk in iter_slices(len(cells), batch_size)]


def _compute_metrics(observed: FloatArray, predicted: FloatArray) -> tuple[float, float]:
    """Return the Pearson correlation and the mean squared error; each is 0 if undefined."""
    is_variable = len(observed) > 1 and min(np.ptp(observed), np.ptp(predicted)) > 0
    correlation = float(np.corrcoef(observed, predicted)[0, 1]) if is_variable else 0.0
    return correlation, float(np.sum((observed - predicted) ** 2) / max(len(observed), 1))


class _NetworkShard:
    """The sub-networks that one thread, or the GPU, trains with batched matrix products."""

    def __init__(
        self,
        rows: CSRBlock,
        n_genes: int,
        genes: GeneAssignment,
        seeds: IntArray,
        options: DeepImputeOptions,
        device: Device,
    ) -> None:
        self.layers = options.layers
        loss = options.loss
        self.loss_function = loss if callable(loss) else _LOSS_FUNCTIONS[loss]
        self.device = device or "cpu"
        self.rngs = [np.random.default_rng(seed) for seed in seeds]
        self.inputs = [select_log_counts(rows, columns, n_genes) for columns in genes.predictors]
        self.targets = [select_log_counts(rows, columns, n_genes) for columns in genes.targets]
        self.target_counts = (genes.targets >= 0).sum(1).tolist()
        predictor_counts = (genes.predictors >= 0).sum(1)
        hidden_sizes = [layer.n_neurons for layer in self.layers[:-1]]
        self.padded_sizes = [genes.predictors.shape[1], *hidden_sizes, genes.targets.shape[1]]
        network_weights = [
            _initialize_weights(rng, [n_predictors, *hidden_sizes, n_targets], self.padded_sizes)
            for rng, n_predictors, n_targets in zip(
                self.rngs, predictor_counts, self.target_counts, strict=True
            )
        ]
        self.weights = [
            self._stack(arrays).requires_grad_() for arrays in zip(*network_weights, strict=True)
        ]
        self.optimizer = torch.optim.Adam(self.weights, options.learning_rate, eps=1e-7, fused=True)

    def train(self, batches: Sequence[IntArray]) -> None:
        """Take one Adam step for each batch of cell indices."""
        with torch.enable_grad():
            for cells in batches:
                self.optimizer.zero_grad()
                self._compute_losses(cells, is_training=True).sum().backward()  # type: ignore[no-untyped-call]
                self.optimizer.step()
        # Without gradients, the momentum decays to subnormals, which are slow on some processors.
        for state in self.optimizer.state.values():
            state["exp_avg"].masked_fill_(state["exp_avg"].abs() < 1e-25, 0)

    @torch.no_grad()
    def compute_validation_losses(self, cells: IntArray) -> FloatArray:
        """Return each sub-network's loss, summed over ``cells``."""
        return self._compute_losses(cells, is_training=False).cpu().numpy() * len(cells)

    @torch.no_grad()
    def predict_positives(self, cells: IntArray) -> FloatArray:
        """Return the positive log counts of ``cells`` and their predictions, as (2, n_values)."""
        pairs = [
            torch.stack([observed[observed > 0], predicted[observed > 0]])
            for observed, predicted in self._predict(cells, is_training=False)
        ]
        return torch.cat(pairs, 1).cpu().numpy()

    def _compute_losses(self, cells: IntArray, *, is_training: bool) -> Tensor:
        pairs = self._predict(cells, is_training=is_training)
        return torch.stack([self.loss_function(*pair).mean() for pair in pairs])

    def _predict(self, cells: IntArray, *, is_training: bool) -> list[tuple[Tensor, Tensor]]:
        """Return each sub-network's observed and predicted log counts (n_cells, n_targets)."""
        inputs = [take_rows(block, cells) for block in self.inputs]
        if is_training and (rate := self.layers[0].input_dropout_rate):
            inputs = [
                block._replace(data=block.data * _sample_dropout_mask(rng, block.data.shape, rate))
                for block, rng in zip(inputs, self.rngs, strict=True)
            ]
        dropout_masks = self._sample_hidden_masks(len(cells)) if is_training else []
        activations = [layer.activation for layer in self.layers]
        observed = self._stack(
            [csr_to_dense(take_rows(block, cells), self.padded_sizes[-1]) for block in self.targets]
        )
        predicted = run_layers(inputs, self.weights, activations, dropout_masks)
        return [
            (network_observed[:, :n_targets], network_predicted[:, :n_targets])
            for network_observed, network_predicted, n_targets in zip(
                observed, predicted, self.target_counts, strict=True
            )
        ]

    def _sample_hidden_masks(self, n_cells: int) -> list[Tensor | None]:
        """Return the dropout mask for the output of each hidden layer, or ``None``."""
        masks: list[Tensor | None] = []
        for layer, next_layer in pairwise(self.layers):
            shape = (n_cells, layer.n_neurons)
            if rate := next_layer.input_dropout_rate:
                masks.append(
                    self._stack([_sample_dropout_mask(rng, shape, rate) for rng in self.rngs])
                )
            else:
                masks.append(None)
        return masks

    def _stack(self, arrays: Sequence[FloatArray]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self.device)


def _initialize_weights(
    rng: np.random.Generator, sizes: list[int], padded_sizes: list[int]
) -> list[FloatArray]:
    """Return one sub-network's Glorot-uniform matrices and zero biases, padded with zeros."""
    weights: list[FloatArray] = []
    for shape, padded_shape in zip(pairwise(sizes), pairwise(padded_sizes), strict=True):
        matrix = np.zeros(padded_shape, np.float32)
        matrix[: shape[0], : shape[1]] = rng.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape))
        weights += [matrix, np.zeros_like(matrix[0])]
    return weights


def _sample_dropout_mask(
    rng: np.random.Generator, shape: tuple[int, ...], rate: float
) -> FloatArray:
    """Return an inverted-dropout mask, whose expectation is 1."""
    return (rng.random(shape, np.float32) >= rate) * np.float32(1 / (1 - rate))
