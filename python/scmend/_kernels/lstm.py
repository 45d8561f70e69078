"""The forward and backward recurrences of an LSTM that imputes its unknown inputs.

Sequences are (n_steps, n_windows, n_features). The hidden size is a multiple of ``SIMD_WIDTH``.
"""

from typing import Any

import numpy as np

from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.neural import sigmoid
from scmend._kernels.simd import SIMD_WIDTH, load, store
from scmend._utils.types import BoolArray, FloatArray


@jit_inline
def _tanh(x: Any) -> Any:
    return 2.0 * sigmoid(2.0 * x) - 1.0


@jit_kernel
def run_lstm(
    gates: FloatArray,
    values: FloatArray,
    is_known: BoolArray,
    decay: FloatArray,
    recurrent_matrix: FloatArray,
    output_matrix: FloatArray,
    output_bias: FloatArray,
    is_residual: bool,  # noqa: FBT001
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the predictions, hidden states, cell states and inputs of ``recurrent_matrix``.

    ``gates`` has the covariates' terms, and is overwritten with the activations. Both kinds of
    states have ``n_steps + 1`` entries, of which the first is zero.
    """
    n_steps, n_windows, size = decay.shape
    n_values = values.shape[2]
    predictions = np.zeros(values.shape, np.float32)
    states = np.zeros((n_steps + 1, n_windows, size), np.float32)
    cells = np.zeros(states.shape, np.float32)
    inputs = np.zeros((n_steps, n_windows, size + n_values), np.float32)
    decayed = np.zeros((n_windows, size), np.float32)
    terms = np.zeros((n_windows, 4 * size), np.float32)
    for t in range(n_steps):
        for i in range(n_windows):
            for j in range(size):
                decayed[i, j] = inputs[t, i, j] = states[t, i, j] * decay[t, i, j]
        if n_values:
            np.dot(decayed, output_matrix, predictions[t])
        for i in range(n_windows):
            for j in range(n_values):
                prediction = predictions[t, i, j] + output_bias[j]
                if is_residual and t:
                    prediction += inputs[t - 1, i, size + j]
                predictions[t, i, j] = prediction
                inputs[t, i, size + j] = values[t, i, j] if is_known[t, i, j] else prediction
        np.dot(inputs[t], recurrent_matrix, terms)
        _update_cells(gates[t], terms, cells[t], cells[t + 1], states[t + 1])
    return predictions, states, cells, inputs


@jit_inline
def _update_cells(
    gates: FloatArray,
    terms: FloatArray,
    previous_cells: FloatArray,
    cells: FloatArray,
    states: FloatArray,
) -> None:
    n_windows, size = cells.shape
    for i in range(n_windows):
        for j in range(0, 4 * size, SIMD_WIDTH):
            total = load(gates, i, j) + load(terms, i, j)
            store(gates, i, j, _tanh(total) if 2 * size <= j < 3 * size else sigmoid(total))
        for j in range(0, size, SIMD_WIDTH):
            cell = load(gates, i, size + j) * load(previous_cells, i, j)
            cell = cell + load(gates, i, j) * load(gates, i, 2 * size + j)
            store(cells, i, j, cell)
            store(states, i, j, load(gates, i, 3 * size + j) * _tanh(cell))


@jit_kernel
def backpropagate_lstm(
    prediction_gradient: FloatArray,
    state_gradient: FloatArray,
    gates: FloatArray,
    states: FloatArray,
    cells: FloatArray,
    is_known: BoolArray,
    decay: FloatArray,
    transposed_recurrent_matrix: FloatArray,
    transposed_output_matrix: FloatArray,
    is_residual: bool,  # noqa: FBT001
) -> tuple[FloatArray, FloatArray]:
    """Return the gradients of the gates before their activation, and of ``decay``.

    ``prediction_gradient`` is updated in place with the effects of a prediction on later steps.
    """
    n_steps, n_windows, size = decay.shape
    n_values = is_known.shape[2]
    gate_gradient = np.empty(gates.shape, np.float32)
    decay_gradient = np.empty(decay.shape, np.float32)
    hidden_gradient = np.zeros((n_windows, size), np.float32)
    cell_gradient = np.zeros((n_windows, size), np.float32)
    output_gradient = np.zeros((n_windows, size), np.float32)
    input_gradient = np.zeros((n_windows, size + n_values), np.float32)
    for t in range(n_steps - 1, -1, -1):
        for i in range(n_windows):
            for j in range(size):
                hidden_gradient[i, j] += state_gradient[t, i, j]
        _backpropagate_cells(
            gates[t], cells[t], cells[t + 1], hidden_gradient, cell_gradient, gate_gradient[t]
        )
        np.dot(gate_gradient[t], transposed_recurrent_matrix, input_gradient)
        for i in range(n_windows):
            for j in range(n_values):
                if not is_known[t, i, j]:
                    prediction_gradient[t, i, j] += input_gradient[i, size + j]
                    if is_residual and t + 1 < n_steps:
                        prediction_gradient[t, i, j] += prediction_gradient[t + 1, i, j]
        if n_values:
            np.dot(prediction_gradient[t], transposed_output_matrix, output_gradient)
        for i in range(n_windows):
            for j in range(size):
                total = input_gradient[i, j] + output_gradient[i, j]
                decay_gradient[t, i, j] = total * states[t, i, j]
                hidden_gradient[i, j] = total * decay[t, i, j]
    return gate_gradient, decay_gradient


@jit_inline
def _backpropagate_cells(
    gates: FloatArray,
    previous_cells: FloatArray,
    cells: FloatArray,
    hidden_gradient: FloatArray,
    cell_gradient: FloatArray,
    gate_gradient: FloatArray,
) -> None:
    """Write ``gate_gradient``, and move ``cell_gradient`` one step back in time."""
    n_windows, size = cells.shape
    for i in range(n_windows):
        for j in range(0, size, SIMD_WIDTH):
            input_gate = load(gates, i, j)
            forget_gate = load(gates, i, size + j)
            candidate = load(gates, i, 2 * size + j)
            output_gate = load(gates, i, 3 * size + j)
            activation = _tanh(load(cells, i, j))
            gated = load(hidden_gradient, i, j) * output_gate
            total = load(cell_gradient, i, j) + gated * (1.0 - activation * activation)
            written = total * input_gate
            retained = total * forget_gate
            store(gate_gradient, i, j, written * candidate * (1.0 - input_gate))
            forgotten = load(previous_cells, i, j) * (1.0 - forget_gate)
            store(gate_gradient, i, size + j, retained * forgotten)
            store(gate_gradient, i, 2 * size + j, written * (1.0 - candidate * candidate))
            store(gate_gradient, i, 3 * size + j, gated * activation * (1.0 - output_gate))
            store(cell_gradient, i, j, retained)
