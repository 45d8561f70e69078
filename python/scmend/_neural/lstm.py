"""An LSTM layer that can impute its own inputs. Sequences are (n_steps, n_windows, n_features)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scmend._kernels.lstm import backpropagate_lstm, run_lstm
from scmend._kernels.simd import SIMD_WIDTH
from scmend._neural.layers import Linear, Module, Weight
from scmend._utils.types import BoolArray, FloatArray


class LstmOutput(NamedTuple):
    """The outputs of :class:`Lstm`."""

    #: Each step's prediction of its values from the earlier steps.
    predictions: FloatArray
    #: The hidden state after each step.
    states: FloatArray
    #: Takes the gradients of both, and returns those of the covariates and of the decay factors.
    backward: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


class Lstm(Module):
    """An LSTM that replaces each unknown value with its one-step-ahead prediction.

    With ``n_values=0`` it is a standard LSTM on the covariates. With ``is_residual``, a prediction
    is a difference from the previous value. ``is_first`` is that of the covariates' ``Linear``.
    """

    def __init__(
        self,
        n_values: int,
        n_covariates: int,
        hidden_size: int,
        rng: np.random.Generator,
        *,
        is_residual: bool = False,
        is_first: bool = False,
    ) -> None:
        assert hidden_size % SIMD_WIDTH == 0
        self.covariate_layer = Linear(n_covariates, 4 * hidden_size, rng, is_first=is_first)
        #: Maps the hidden state and the values to the input, forget, cell and output gates.
        self.recurrent_matrix = Weight(np.empty((hidden_size + n_values, 4 * hidden_size), "f4"))
        bound = hidden_size**-0.5
        for weight in self.iter_weights():
            weight.value[:] = rng.uniform(-bound, bound, weight.value.shape)
        self.output_layer = Linear(hidden_size, n_values, rng)
        self._hidden_size = hidden_size
        self._is_residual = is_residual

    def __call__(
        self,
        values: FloatArray,
        is_known: BoolArray,
        covariates: FloatArray,
        decay: FloatArray | None = None,
    ) -> LstmOutput:
        """Run the sequences. ``decay`` multiplies the hidden state before each step."""
        is_known = np.ascontiguousarray(is_known)
        if decay is None:
            decay = np.ones((*values.shape[:2], self._hidden_size), np.float32)
        gates, covariate_backward = self.covariate_layer(covariates)
        predictions, states, cells, recurrent_inputs = run_lstm(
            gates,
            np.ascontiguousarray(values),
            is_known,
            decay,
            self.recurrent_matrix.value,
            self.output_layer.matrix.value,
            self.output_layer.bias.value,
            self._is_residual,
        )

        def backward(
            prediction_gradient: FloatArray, state_gradient: FloatArray
        ) -> tuple[FloatArray, FloatArray]:
            # The kernel adds the terms that flow through later steps.
            prediction_gradient = prediction_gradient.copy()
            gate_gradient, decay_gradient = backpropagate_lstm(
                prediction_gradient,
                np.ascontiguousarray(state_gradient),
                gates,
                states,
                cells,
                is_known,
                decay,
                self.recurrent_matrix.value.T.copy(),
                self.output_layer.matrix.value.T.copy(),
                self._is_residual,
            )
            self.recurrent_matrix.gradient[:] = np.tensordot(
                recurrent_inputs, gate_gradient, ((0, 1), (0, 1))
            )
            decayed_states = recurrent_inputs[..., : self._hidden_size]
            self.output_layer.set_gradients(decayed_states, prediction_gradient)
            return covariate_backward(gate_gradient), decay_gradient

        return LstmOutput(predictions, states[1:], backward)
