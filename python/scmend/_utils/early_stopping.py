"""The early-stopping loop of all torch networks. It does not import torch itself."""

import math
from collections.abc import Callable
from typing import NamedTuple

from scmend._utils.context import ExecutionContext


class TrainingResult[State](NamedTuple):
    """The outcome of :func:`train_with_early_stopping`."""

    #: The checkpoint with the lowest validation loss; ``None`` if none was below ``initial_loss``.
    checkpoint: State | None
    n_epochs: int


def train_with_early_stopping[State](
    run_epoch: Callable[[], float],
    create_checkpoint: Callable[[], State],
    context: ExecutionContext,
    *,
    max_epochs: int,
    n_iter_no_change: int,
    rtol: float = 0.0,
    initial_loss: float = math.inf,
) -> TrainingResult[State]:
    """Train until the validation loss has not improved for ``n_iter_no_change`` epochs.

    ``run_epoch`` trains for one epoch and returns the validation loss. ``create_checkpoint`` copies
    the model, and is called at every new minimum below ``initial_loss``. Only a decrease by more
    than ``rtol * abs(loss)`` since the last improvement counts as an improvement. NaN never does.
    """
    checkpoint = None
    min_loss = initial_loss
    reference_loss = initial_loss
    last_improvement = 0
    epoch = 0
    for epoch in context.track_progress(range(1, max_epochs + 1), max_epochs):
        loss = run_epoch()
        if loss < min_loss:
            min_loss = loss
            checkpoint = create_checkpoint()
        if loss + rtol * abs(loss) < reference_loss:
            reference_loss = loss
            last_improvement = epoch
        if epoch - last_improvement >= n_iter_no_change:
            break
    return TrainingResult(checkpoint, epoch)
