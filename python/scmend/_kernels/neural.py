"""Activations, convolution windows and optimizer steps for the networks of ``_neural``."""

import math
from typing import Any

import numpy as np

from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, fma, load, pad_columns, store
from scmend._kernels.simd_math import exp
from scmend._utils.types import FloatArray

ADAM_BETAS = (0.9, 0.999)
_ADAM_EPSILON = 1e-8
#: Adam's moments are flushed to zero below this, because subnormal arithmetic is slow.
_MIN_MOMENT = 1e-30


@jit_inline
def sigmoid(x: Any) -> Any:
    """Compute the logistic function of a SIMD vector."""
    return 1.0 / (1.0 + exp(0.0 - x))


def compute_silu(inputs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ``x * sigmoid(x)`` and its derivative, for float32 ``inputs`` of any shape."""
    row = np.ascontiguousarray(inputs, np.float32).reshape(1, -1)
    row = pad_columns(row) if row.size % SIMD_WIDTH else row
    out = np.empty((2, row.size), np.float32)
    _compute_silu(row, out)
    outputs, derivatives = out[:, : inputs.size].reshape(2, *inputs.shape)
    return outputs, derivatives


@jit_kernel
def _compute_silu(row: FloatArray, out: FloatArray) -> None:
    for j in range(0, row.shape[1], SIMD_WIDTH):
        x = load(row, 0, j)
        logistic = sigmoid(x)
        store(out, 0, j, x * logistic)
        store(out, 1, j, fma(x * logistic, 1.0 - logistic, logistic))


@jit_inline
def _get_window_range(index: int, size: int, stride: int, length: int) -> tuple[int, int, int]:
    """Return the time at which window ``index`` starts, and its range without the padding."""
    start = index * stride - size // 2
    return start, max(-start, 0), min(size, length - start)


@jit_kernel
def unfold_windows(inputs: FloatArray, size: int, stride: int) -> FloatArray:
    """Return the windows (n, n_windows, size * n_channels) of ``inputs`` (n, length, n_channels).

    The time axis is zero-padded by ``size // 2`` at both ends.
    """
    n_rows, length, n_channels = inputs.shape
    n_windows = (length + size // 2 * 2 - size) // stride + 1
    windows = np.zeros((n_rows, n_windows, size * n_channels), np.float32)
    rows = inputs.reshape(n_rows, length * n_channels)
    for i in range(n_rows):
        for j in range(n_windows):
            start, first, stop = _get_window_range(j, size, stride, length)
            source = np.uint64((start + first) * n_channels)
            target = np.uint64(first * n_channels)
            for k in range(np.uint64((stop - first) * n_channels)):
                windows[i, j, target + k] = rows[i, source + k]
    return windows


@jit_kernel
def fold_windows(windows: FloatArray, size: int, stride: int, length: int) -> FloatArray:
    """Sum overlapping windows: the adjoint of :func:`unfold_windows`."""
    n_rows, n_windows, window_size = windows.shape
    n_channels = window_size // size
    rows = np.zeros((n_rows, length * n_channels), np.float32)
    for i in range(n_rows):
        for j in range(n_windows):
            start, first, stop = _get_window_range(j, size, stride, length)
            target = np.uint64((start + first) * n_channels)
            source = np.uint64(first * n_channels)
            for k in range(np.uint64((stop - first) * n_channels)):
                rows[i, target + k] += windows[i, j, source + k]
    return rows.reshape(n_rows, length, n_channels)


@jit_kernel
def apply_adamw_step(
    weights: FloatArray,
    gradients: FloatArray,
    moments: FloatArray,
    gradient_scale: np.float32,
    step_size: np.float32,
    square_scale: np.float32,
    decay_factor: np.float32,
) -> None:
    """Update ``weights`` (n,) and the moving mean and mean square, ``moments`` (2, n), in place.

    ``step_size`` and ``square_scale`` include the bias corrections of the two moments.
    """
    means = moments[0]
    squares = moments[1]
    zero = np.float32(0)
    for i in range(len(weights)):
        gradient = gradients[i] * gradient_scale
        mean = means[i] + np.float32(1 - ADAM_BETAS[0]) * (gradient - means[i])
        square = squares[i] + np.float32(1 - ADAM_BETAS[1]) * (gradient * gradient - squares[i])
        means[i] = mean if abs(mean) > np.float32(_MIN_MOMENT) else zero
        squares[i] = square if square > np.float32(_MIN_MOMENT) else zero
        denominator = math.sqrt(square * square_scale) + np.float32(_ADAM_EPSILON)
        weights[i] = weights[i] * decay_factor - step_size * mean / denominator


@jit_kernel
def update_moving_average(average: FloatArray, values: FloatArray, rate: np.float32) -> None:
    """Move ``average`` (n,) toward ``values`` by the fraction ``rate``, in place."""
    for i in range(len(average)):
        average[i] += rate * (values[i] - average[i])
