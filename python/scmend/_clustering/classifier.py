"""The multilayer perceptron that ClusterFit trains on cluster labels."""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise

import numpy as np
from scipy import special

from scmend._neural import AdamW, BatchNorm, Dropout, Layer, Linear, ReLU, Sequential
from scmend._utils.context import ExecutionContext
from scmend._utils.early_stopping import train_with_early_stopping
from scmend._utils.types import FloatArray, IntArray

_HIDDEN_SIZES = (256, 128)
_EMBEDDING_SIZE = 32
_DROPOUT_RATE = 0.1
_BATCH_SIZE = 256
_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 1e-4
_MAX_EPOCHS = 100
_N_ITER_NO_CHANGE = 3
_VALIDATION_FRACTION = 0.1


def _create_network(n_genes: int, n_classes: int, rng: np.random.Generator) -> Sequential:
    """Return a network of two parts: the encoder and the output layer."""
    layers: list[Layer] = []
    for n_inputs, n_outputs in pairwise((n_genes, *_HIDDEN_SIZES)):
        layers += [
            Linear(n_inputs, n_outputs, rng, is_first=not layers),
            BatchNorm(n_outputs),
            ReLU(),
            Dropout(_DROPOUT_RATE),
        ]
    encoder = Sequential(*layers, Linear(_HIDDEN_SIZES[-1], _EMBEDDING_SIZE, rng))
    return Sequential(encoder, Linear(_EMBEDDING_SIZE, n_classes, rng))


def train_classifier(
    get_inputs: Callable[[IntArray], FloatArray],
    classes: IntArray,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> tuple[Callable[[FloatArray], FloatArray], float]:
    """Train a network to predict ``classes`` (n_cells,) from ``get_inputs(cell_indices)``.

    Return a function that maps inputs (n, n_genes) to the penultimate layer of the best epoch, and
    that epoch's accuracy on the validation cells.
    """
    n_validation = int(_VALIDATION_FRACTION * len(classes))
    validation_cells, training_cells = np.split(rng.permutation(len(classes)), [n_validation])
    validation_inputs = get_inputs(validation_cells)
    validation_classes = classes[validation_cells]
    n_batches = math.ceil(len(training_cells) / _BATCH_SIZE)
    network = _create_network(validation_inputs.shape[1], int(classes.max()) + 1, rng)
    optimizer = AdamW(network, _LEARNING_RATE, _WEIGHT_DECAY)

    def run_epoch() -> float:
        # Batch normalization fails on a batch of one cell, so the sizes are nearly equal.
        batches = np.array_split(rng.permutation(training_cells), n_batches)
        for batch, inputs in zip(batches, context.map_tasks(get_inputs, batches), strict=True):
            logits, backward = network(inputs, rng)
            gradient = special.softmax(logits, 1)
            gradient[np.arange(len(batch)), classes[batch]] -= 1
            backward(gradient / len(batch))
            optimizer.update_weights()
        log_probabilities = special.log_softmax(network(validation_inputs)[0], 1)
        return -float(log_probabilities[np.arange(n_validation), validation_classes].mean())

    result = train_with_early_stopping(
        run_epoch,
        lambda: deepcopy(network),
        context,
        max_epochs=_MAX_EPOCHS,
        n_iter_no_change=_N_ITER_NO_CHANGE,
    )
    best_network = network if result.checkpoint is None else result.checkpoint
    accuracy = np.mean(best_network(validation_inputs)[0].argmax(1) == validation_classes)
    encoder, _ = best_network.layers
    return lambda inputs: encoder(inputs)[0], float(accuracy)
