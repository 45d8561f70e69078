"""Train the networks of all missing-value methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scmend._kernels.neural import update_moving_average
from scmend._neural import AdamW, Module
from scmend._utils.context import ExecutionContext
from scmend._utils.early_stopping import train_with_early_stopping
from scmend._utils.types import BoolArray, FloatArray

#: The inputs of a network, followed by its targets.
type Batch = tuple[NDArray[Any], ...]


class Network(Module, ABC):
    """A network with a training loss and a stopping criterion."""

    @abstractmethod
    def compute_gradients(self, batch: Batch, rng: np.random.Generator) -> None:
        """Set each weight's gradient of the training loss."""

    @abstractmethod
    def compute_validation_loss(self, batch: Batch) -> float:
        """Return the loss that selects the best epoch."""


class TrainingSchedule(NamedTuple):
    """Optimizer settings. An epoch has a fixed number of steps, whatever the size of the data."""

    learning_rate: float
    weight_decay: float
    steps_per_epoch: int
    max_epochs: int
    n_iter_no_change: int
    #: A smaller relative decrease in validation loss does not extend the training.
    rtol: float = 0.0
    #: The decrease in validation loss that is required to replace the untrained network.
    min_improvement: float = 0.0


def train_network[N: Network](
    network: N,
    sample_batch: Callable[[np.random.Generator], Batch],
    validation_batches: list[Batch],
    schedule: TrainingSchedule,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> N:
    """Return the exponential moving average of the weights at its lowest validation loss.

    ``network`` is not modified, and is a candidate too. Worker threads call ``sample_batch``, and
    score ``validation_batches``.
    """
    learner = deepcopy(network)
    average = deepcopy(network)
    weight_pairs = [
        (averaged.value.reshape(-1), learned.value.reshape(-1))
        for averaged, learned in zip(average.iter_weights(), learner.iter_weights(), strict=True)
    ]
    optimizer = AdamW(learner, schedule.learning_rate, schedule.weight_decay, max_gradient_norm=1)

    def compute_validation_loss() -> float:
        return fmean(context.pool.map(average.compute_validation_loss, validation_batches))

    def run_epoch() -> float:
        seeds = rng.integers(2**63, size=schedule.steps_per_epoch)
        batch_rngs = [np.random.default_rng(seed) for seed in seeds]
        for batch in context.map_tasks(sample_batch, batch_rngs):
            learner.compute_gradients(batch, rng)
            optimizer.update_weights()
            for averaged, learned in weight_pairs:
                update_moving_average(averaged, learned, np.float32(1 / schedule.steps_per_epoch))
        return compute_validation_loss()

    result = train_with_early_stopping(
        run_epoch,
        lambda: deepcopy(average),
        context,
        max_epochs=schedule.max_epochs,
        n_iter_no_change=schedule.n_iter_no_change,
        rtol=schedule.rtol,
        initial_loss=compute_validation_loss() - schedule.min_improvement,
    )
    return network if result.checkpoint is None else result.checkpoint


def normalize_mask(mask: BoolArray) -> FloatArray:
    """Return the float32 weights of a mean over ``mask``, which are zero if it is empty."""
    return mask.astype(np.float32) / max(int(np.count_nonzero(mask)), 1)
