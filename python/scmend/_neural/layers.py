"""Feedforward layers on float32 arrays whose last axis has the features.

A layer returns its output and a ``Backward`` function. It is in training mode if it gets an
``rng``. No layer modifies its arguments.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self, override

import numpy as np

from scmend._kernels.neural import compute_silu, fold_windows, unfold_windows
from scmend._utils.types import FloatArray

#: Takes the gradient of the output, sets those of the weights, and returns that of the input.
type Backward = Callable[[FloatArray], Any]
type _Rng = np.random.Generator | None

_BATCH_NORM_MOMENTUM = 0.1
_BATCH_NORM_EPSILON = 1e-5


class Weight:
    """A trainable array, and its gradient from the last backward pass."""

    def __init__(self, value: FloatArray) -> None:
        self.value = value.astype(np.float32)
        self.gradient = np.zeros_like(self.value)


class Module:
    """An object whose attributes include weights, modules or lists of modules."""

    def iter_weights(self) -> Iterator[Weight]:
        """Yield all weights, in the order of their definition."""
        for attribute in vars(self).values():
            for item in attribute if isinstance(attribute, list) else [attribute]:
                if isinstance(item, Weight):
                    yield item
                elif isinstance(item, Module):
                    yield from item.iter_weights()


class Layer(Module, ABC):
    """A differentiable function of one array."""

    @abstractmethod
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        """Return the output, and the function that backpropagates its gradient."""


class Sequential(Layer):
    """A composition of layers."""

    def __init__(self, *layers: Layer) -> None:
        self.layers = list(layers)

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        backward_functions = []
        for layer in self.layers:
            inputs, layer_backward = layer(inputs, rng)
            backward_functions.append(layer_backward)

        def backward(gradient: FloatArray) -> Any:
            for layer_backward in reversed(backward_functions):
                gradient = layer_backward(gradient)
            return gradient

        return inputs, backward


class Linear(Layer):
    """An affine map. With ``is_first``, the backward pass skips the gradient of the input."""

    def __init__(
        self, n_inputs: int, n_outputs: int, rng: np.random.Generator, *, is_first: bool = False
    ) -> None:
        bound = n_inputs**-0.5
        self.matrix = Weight(rng.uniform(-bound, bound, (n_inputs, n_outputs)))
        self.bias = Weight(rng.uniform(-bound, bound, n_outputs))
        self._is_first = is_first

    def zero_initialize(self) -> Self:
        """Zero the weights, so that a residual network starts at its initial estimate."""
        for weight in self.iter_weights():
            weight.value[:] = 0
        return self

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        outputs = _flatten(inputs) @ self.matrix.value
        outputs += self.bias.value

        def backward(gradient: FloatArray) -> FloatArray | None:
            self.set_gradients(inputs, gradient)
            if self._is_first:
                return None
            return (_flatten(gradient) @ self.matrix.value.T).reshape(inputs.shape)

        return outputs.reshape(*inputs.shape[:-1], len(self.bias.value)), backward

    def set_gradients(self, inputs: FloatArray, output_gradient: FloatArray) -> None:
        """Set the gradients of the weights, summed over all leading axes."""
        rows = _flatten(output_gradient)
        np.matmul(_flatten(inputs).T, rows, out=self.matrix.gradient)
        # Several times faster than ``sum`` on short rows.
        np.matmul(np.ones(len(rows), np.float32), rows, out=self.bias.gradient)


def _flatten(array: FloatArray) -> FloatArray:
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


class Convolution(Layer):
    """A one-dimensional convolution of (n, length, n_inputs), zero-padded by ``size // 2``."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        rng: np.random.Generator,
        *,
        size: int,
        stride: int = 1,
        is_first: bool = False,
    ) -> None:
        self.linear = Linear(size * n_inputs, n_outputs, rng, is_first=is_first)
        self._size = size
        self._stride = stride

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        windows = unfold_windows(np.ascontiguousarray(inputs), self._size, self._stride)
        outputs, linear_backward = self.linear(windows)

        def backward(gradient: FloatArray) -> FloatArray | None:
            if (window_gradient := linear_backward(gradient)) is None:
                return None
            return fold_windows(window_gradient, self._size, self._stride, inputs.shape[1])

        return outputs, backward


class Upsampling(Module):
    """A transposed convolution of size 4 and stride 2, computed as a sub-pixel convolution."""

    def __init__(self, n_inputs: int, n_outputs: int, rng: np.random.Generator) -> None:
        self.convolution = Convolution(n_inputs, 2 * n_outputs, rng, size=2)

    def __call__(self, inputs: FloatArray, length: int) -> tuple[FloatArray, Backward]:
        """Return the first ``length`` of twice as many time points as ``inputs`` has."""
        pairs, convolution_backward = self.convolution(inputs)
        outputs = pairs.reshape(len(pairs), 2 * pairs.shape[1], pairs.shape[2] // 2)

        def backward(gradient: FloatArray) -> Any:
            padded = np.zeros_like(outputs)
            padded[:, 1 : length + 1] = gradient
            return convolution_backward(padded.reshape(pairs.shape))

        return outputs[:, 1 : length + 1], backward


class BatchNorm(Layer):
    """Batch normalization of (n, n_features), which uses running statistics outside training."""

    def __init__(self, n_features: int) -> None:
        self.scale = Weight(np.ones(n_features))
        self.bias = Weight(np.zeros(n_features))
        self._mean = np.zeros(n_features, np.float32)
        self._variance = np.ones(n_features, np.float32)

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        n_rows = len(inputs)
        mean = self._mean if rng is None else inputs.mean(0)
        normalized = inputs - mean
        variance = self._variance
        if rng is not None:
            variance = np.einsum("ij,ij->j", normalized, normalized) / n_rows
            self._mean += _BATCH_NORM_MOMENTUM * (mean - self._mean)
            unbiased_variance = variance * n_rows / (n_rows - 1)
            self._variance += _BATCH_NORM_MOMENTUM * (unbiased_variance - self._variance)
        inverse_std = 1 / np.sqrt(variance + _BATCH_NORM_EPSILON)
        normalized *= inverse_std

        def backward(gradient: FloatArray) -> FloatArray:
            self.scale.gradient = np.einsum("ij,ij->j", gradient, normalized)
            self.bias.gradient = gradient.sum(0)
            projection = (self.bias.gradient + normalized * self.scale.gradient) / n_rows
            return (gradient - projection) * (self.scale.value * inverse_std)

        return normalized * self.scale.value + self.bias.value, backward


class ReLU(Layer):
    """The positive part."""

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        return np.maximum(inputs, 0), lambda gradient: gradient * (inputs > 0)


class SiLU(Layer):
    """``x * sigmoid(x)``."""

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        outputs, derivatives = compute_silu(inputs)
        return outputs, lambda gradient: gradient * derivatives


class Dropout(Layer):
    """Inverted dropout: in training, zero a fraction ``rate`` of the values and scale the rest."""

    def __init__(self, rate: float) -> None:
        self._threshold = round(rate * 2**16)

    @override
    def __call__(self, inputs: FloatArray, rng: _Rng = None) -> tuple[FloatArray, Backward]:
        if rng is None:
            return inputs, lambda gradient: gradient
        # One 64-bit draw serves four values.
        bits = rng.integers(2**64, size=-(-inputs.size // 4), dtype=np.uint64).view(np.uint16)
        factors = (bits[: inputs.size] >= self._threshold).astype(np.float32).reshape(inputs.shape)
        factors *= 2**16 / (2**16 - self._threshold)
        return inputs * factors, lambda gradient: gradient * factors
