"""The recurrent networks for time series. Arrays are (n_steps, n_windows, step_size).

``inputs`` has interpolated values wherever ``is_known`` is false. A batch has these two, the mask
of the targets, and their values.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, override

import numpy as np

from scmend._missing.training import Batch, Network, normalize_mask
from scmend._neural import Dropout, Linear, Lstm, LstmOutput, Sequential
from scmend._utils.types import BoolArray, FloatArray

_HIDDEN_SIZE = 48
_DROPOUT_RATE = 0.2
_BILSTM_RECONSTRUCTION_WEIGHT = 0.1
_BRITS_RECONSTRUCTION_WEIGHT = 0.3
_BRITS_CONSISTENCY_WEIGHT = 0.1
#: The weight of a direction that has not yet passed a known value.
_MIN_DIRECTION_WEIGHT = 1e-9
#: The order of the steps in the forward and in the backward LSTM. Each is its own inverse.
_DIRECTIONS = (slice(None), slice(None, None, -1))


class SeriesNetwork(Network):
    """The base class of both networks, which gives them the same stopping criterion."""

    @abstractmethod
    def predict(self, inputs: FloatArray, is_known: BoolArray) -> FloatArray:
        """Return an estimate of every value."""

    @override
    def compute_validation_loss(self, batch: Batch) -> float:
        inputs, is_known, target_mask, targets = batch
        squared_errors = (self.predict(inputs, is_known) - targets) ** 2
        return float((squared_errors * normalize_mask(target_mask)).sum())


def _count_elapsed_steps(is_known: BoolArray) -> tuple[FloatArray, BoolArray]:
    """Return the steps since the last earlier known value or the start, and whether it exists."""
    steps = np.arange(len(is_known), dtype=np.float32)[:, None, None]
    last_known = np.full(is_known.shape, -1, np.float32)
    np.maximum.accumulate(np.where(is_known, steps, -1)[:-1], out=last_known[1:])
    return steps - last_known, last_known >= 0


class _DecayingLstm(Lstm):
    """One direction of BRITS-I, whose hidden state decays with the time since a known value."""

    def __init__(self, step_size: int, rng: np.random.Generator) -> None:
        super().__init__(step_size, step_size, _HIDDEN_SIZE, rng, is_residual=True, is_first=True)
        self.output_layer.zero_initialize()
        self.decay_layer = Linear(step_size, _HIDDEN_SIZE, rng, is_first=True)

    def predict(
        self, inputs: FloatArray, is_known: BoolArray
    ) -> tuple[FloatArray, Callable[[FloatArray], None]]:
        """Return the one-step-ahead predictions, and the function that backpropagates them."""
        elapsed, _ = _count_elapsed_steps(is_known)
        rates, decay_backward = self.decay_layer(elapsed / len(inputs))
        decay = np.exp(np.minimum(-rates, 0))
        output = self(inputs, is_known, is_known.astype(np.float32), decay)

        def backward(gradient: FloatArray) -> None:
            _, decay_gradient = output.backward(gradient, np.zeros_like(decay))
            decay_backward(-decay_gradient * decay * (rates > 0))

        return output.predictions, backward


class Brits(SeriesNetwork):
    """BRITS-I (Cao et al. 2018), which is trained on the known values only.

    The loss is each direction's absolute error on them, plus the directions' discrepancy elsewhere.
    """

    def __init__(self, step_size: int, rng: np.random.Generator) -> None:
        self.lstms = [_DecayingLstm(step_size, rng) for _ in _DIRECTIONS]

    def _predict_directions(
        self, inputs: FloatArray, is_known: BoolArray
    ) -> tuple[FloatArray, list[Callable[[FloatArray], None]]]:
        predictions = np.empty((2, *inputs.shape), np.float32)
        backward_functions = []
        for lstm, order, out in zip(self.lstms, _DIRECTIONS, predictions, strict=True):
            out[order], backward = lstm.predict(inputs[order], is_known[order])
            backward_functions.append(backward)
        return predictions, backward_functions

    @override
    def predict(self, inputs: FloatArray, is_known: BoolArray) -> FloatArray:
        """Weight each direction by its inverse distance from a known value.

        The untrained network therefore interpolates linearly.
        """
        predictions, _ = self._predict_directions(inputs, is_known)
        weights = np.empty_like(predictions)
        for order, out in zip(_DIRECTIONS, weights, strict=True):
            elapsed, has_known = _count_elapsed_steps(is_known[order])
            out[order] = np.where(has_known, 1 / elapsed, _MIN_DIRECTION_WEIGHT)
        return np.average(predictions, 0, weights)

    @override
    def compute_gradients(self, batch: Batch, rng: np.random.Generator) -> None:
        inputs, is_known, _, _ = batch
        predictions, backward_functions = self._predict_directions(inputs, is_known)
        error = np.sign(predictions - inputs) * normalize_mask(is_known)
        discrepancy = np.sign(predictions - predictions[::-1]) * ~is_known / is_known.size
        gradients = _BRITS_RECONSTRUCTION_WEIGHT * error + _BRITS_CONSISTENCY_WEIGHT * discrepancy
        for backward, order, gradient in zip(
            backward_functions, _DIRECTIONS, gradients, strict=True
        ):
            backward(gradient[order])


class BiLstm(SeriesNetwork):
    """BiLSTM-I (Xie et al. 2021), as a residual correction of the interpolated inputs.

    The loss is the encoders' absolute error on the known values, plus the decoder's on the targets.
    """

    def __init__(self, step_size: int, rng: np.random.Generator) -> None:
        self.encoders = [
            Lstm(step_size, 2 * step_size, _HIDDEN_SIZE, rng, is_first=True) for _ in _DIRECTIONS
        ]
        self.dropout = Dropout(_DROPOUT_RATE)
        self.decoder = Lstm(0, 2 * _HIDDEN_SIZE + step_size, _HIDDEN_SIZE, rng)
        self.output_layers = Sequential(
            self.dropout, Linear(_HIDDEN_SIZE, step_size, rng).zero_initialize()
        )

    def _encode(self, inputs: FloatArray, is_known: BoolArray) -> list[LstmOutput]:
        """Return each encoder's output, in its own order of steps."""
        covariates = np.concatenate([is_known, inputs], 2)
        return [
            encoder(inputs[order], is_known[order], np.ascontiguousarray(covariates[order]))
            for encoder, order in zip(self.encoders, _DIRECTIONS, strict=True)
        ]

    def _decode(
        self, inputs: FloatArray, encoded: list[LstmOutput], rng: np.random.Generator | None = None
    ) -> tuple[FloatArray, Callable[[FloatArray], Any]]:
        """Return the predictions, and the function that backpropagates them to both encoders."""
        states = [output.states[order] for output, order in zip(encoded, _DIRECTIONS, strict=True)]
        dropped, dropout_backward = self.dropout(np.concatenate(states, 2), rng)
        no_values = inputs[..., :0]
        decoded = self.decoder(no_values, no_values > 0, np.concatenate([dropped, inputs], 2))
        corrections, output_backward = self.output_layers(decoded.states, rng)

        def backward(gradient: FloatArray) -> list[FloatArray]:
            covariate_gradient, _ = decoded.backward(no_values, output_backward(gradient))
            return np.split(dropout_backward(covariate_gradient[..., : 2 * _HIDDEN_SIZE]), 2, 2)

        return inputs + corrections, backward

    @override
    def predict(self, inputs: FloatArray, is_known: BoolArray) -> FloatArray:
        predictions, _ = self._decode(inputs, self._encode(inputs, is_known))
        return predictions

    @override
    def compute_gradients(self, batch: Batch, rng: np.random.Generator) -> None:
        inputs, is_known, target_mask, targets = batch
        encoded = self._encode(inputs, is_known)
        predictions, backward = self._decode(inputs, encoded, rng)
        state_gradients = backward(np.sign(predictions - targets) * normalize_mask(target_mask))
        weights = _BILSTM_RECONSTRUCTION_WEIGHT * normalize_mask(is_known)
        for output, order, gradient in zip(encoded, _DIRECTIONS, state_gradients, strict=True):
            error = np.sign(output.predictions - inputs[order]) * weights[order]
            output.backward(error, gradient[order])
