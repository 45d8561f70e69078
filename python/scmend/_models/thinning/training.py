"""Train the encoder by count splitting: one half of each cell's molecules predicts the other.

Given a cell's true expression the halves are independent, so the network cannot learn the noise.
"""

import math
from collections.abc import Iterator

import numpy as np

from scmend._kernels.csr import (
    CSRBlock,
    hstack_blocks,
    log_normalize,
    matmul,
    sum_columns,
    sum_rows,
    take_rows,
)
from scmend._kernels.random import BinomialTable, thin_rows
from scmend._kernels.simd import pad_columns
from scmend._models.thinning.encoder import Encoder, build_features, compute_loading_covariance
from scmend._models.thinning.features import EncoderFeatures
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.network import Batch, Network
from scmend._models.thinning.statistics import GeneStatistics
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

#: Batches that are split together. They share the normalization of the loss.
_BATCHES_PER_TASK = 5


class CountSplitSampler:
    """Generates training batches on the thread pool, while the caller's thread trains."""

    def __init__(
        self, features: EncoderFeatures, target_sum: float, rng: np.random.Generator
    ) -> None:
        rows = features.training_set.rows
        n_genes = len(features.basis)
        self._library_size = features.training_set.library_size
        other_totals = self._library_size - sum_rows(rows)
        other_column = CSRBlock(
            np.arange(rows.n_rows + 1),
            np.full(rows.n_rows, n_genes, np.int32),
            other_totals.clip(0).astype(np.float32),
        )
        #: The input genes, and a last column with the total of all other genes.
        self.rows = hstack_blocks([rows, other_column])
        self._basis = np.pad(features.basis.astype(np.float32), [(0, 1), (0, 0)])
        self._binomial_table = BinomialTable.from_probability(0.5)
        self._target_sum = target_sum
        self._rng = rng
        n_tasks = HP.n_epochs * rows.n_rows // (HP.batch_size * _BATCHES_PER_TASK)
        self.n_steps = int(np.clip(n_tasks * _BATCHES_PER_TASK, *HP.step_range))

        # Features are standardized on split counts, as the network sees them in training.
        cells = np.resize(rng.permutation(rows.n_rows), 1024)
        sample = self._split_counts(cells, int(rng.integers(2**63)))[0]
        self.feature_mean = sample.mean(0)
        self.feature_std = np.ones_like(self.feature_mean)
        self.feature_std[:-1] = max(float(sample[:, :-1].std(0).mean()), 1e-3)

    def _split_counts(self, cells: IntArray, seed: int) -> tuple[FloatArray, CSRBlock, FloatArray]:
        """Return the features of the input counts, the target counts, and their row sums."""
        rows = take_rows(self.rows, cells)
        # A cell that occurs twice is split independently each time.
        counts = thin_rows(rows, self._binomial_table, seed, np.arange(len(cells)))
        inputs = rows._replace(data=counts)
        library_size = sum_rows(inputs)
        logs = log_normalize(inputs, self._target_sum / np.maximum(library_size, 1))
        return (
            build_features(matmul(logs, self._basis), library_size),
            rows._replace(data=rows.data - counts),
            self._library_size[cells] - library_size,
        )

    def _create_batches(self, cells: IntArray, seed: int) -> list[Batch]:
        features, targets, totals = self._split_counts(cells, seed)
        features = (features - self.feature_mean) / self.feature_std
        weight = 1 / max(float(totals.sum()) / _BATCHES_PER_TASK, 1)
        return [
            Batch(features[rows], targets.slice_rows(rows.start, rows.stop), totals[rows], weight)
            for rows in iter_slices(len(cells), HP.batch_size)
        ]

    def iter_batches(self, context: ExecutionContext) -> Iterator[Batch]:
        """Yield ``n_steps`` batches, each with a new split of its cells' counts."""
        n_cells = self.rows.n_rows
        n_draws = self.n_steps * HP.batch_size
        epochs = [self._rng.permutation(n_cells) for _ in range(math.ceil(n_draws / n_cells))]
        cells = np.concatenate(epochs)[:n_draws].reshape(-1, _BATCHES_PER_TASK * HP.batch_size)
        tasks = list(zip(cells, self._rng.integers(2**63, size=len(cells)).tolist(), strict=True))
        # The training loop itself occupies one core.
        prefetch = min(context.pool.n_threads - 1, 3)
        for batches in context.map_tasks(
            lambda task: self._create_batches(*task), tasks, prefetch=prefetch
        ):
            yield from batches


def get_learning_rate_factor(progress: float) -> float:
    """Return the schedule at ``progress`` in (0, 1): linear warm-up, then cosine decay."""
    return min(progress / 0.1, (1 + math.cos(math.pi * progress)) / 2)


def train_encoder(
    features: EncoderFeatures,
    statistics: GeneStatistics,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> Encoder:
    """Fit the encoder and its decoder to the training set."""
    sampler = CountSplitSampler(features, statistics.median_library_size, rng)
    n_genes, n_components = features.basis.shape
    n_latent = min(HP.max_latent_dimensions, n_components)
    totals = sum_columns(sampler.rows, n_genes + 1) + 0.5

    def sample_weights(fan_in: int, *shape: int) -> FloatArray:
        return rng.uniform(-1, 1, shape) / math.sqrt(fan_in)

    n_features = n_components + 1
    initial_weights = [
        sample_weights(n_features, n_features, HP.n_hidden),
        sample_weights(n_features, HP.n_hidden),
        sample_weights(HP.n_hidden, HP.n_hidden, n_latent),
        pad_columns(sample_weights(n_latent, n_latent, len(totals)) / 10),
        # The padding has a negligible probability.
        np.log(pad_columns(totals / totals.sum()).clip(1e-15)),
    ]
    learning_rates = np.repeat(HP.learning_rates, [3, 2]).tolist()
    network = Network(initial_weights, learning_rates)
    for step, batch in enumerate(sampler.iter_batches(context), 1):
        network.compute_gradients(batch, ridge=float(HP.decoder_ridge / totals.sum()))
        network.apply_adam_step(step, get_learning_rate_factor(step / (sampler.n_steps + 1)))

    hidden_w, hidden_b, latent_w, decoder_w, decoder_b = map(np.copy, network.weights)
    decoder_w = decoder_w[:, : len(totals)].copy()
    # Under this metric, squared distance is the mean squared difference of log expression.
    variances, eigenvectors = np.linalg.eigh(compute_loading_covariance(decoder_w))
    metric = (eigenvectors * np.sqrt(variances.clip(0)))[:, ::-1]
    return Encoder(
        columns=statistics.columns[features.training_set.genes],
        target_sum=statistics.median_library_size,
        basis=features.basis.astype(np.float32),
        feature_mean=sampler.feature_mean,
        feature_std=sampler.feature_std,
        hidden_weights=hidden_w,
        hidden_bias=hidden_b,
        latent_weights=latent_w,
        decoder_weights=decoder_w,
        decoder_bias=decoder_b[: len(totals)],
        metric=np.ascontiguousarray(metric, np.float32),
    )
