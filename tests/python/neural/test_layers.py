"""The layers and the optimizer, against torch."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from scmend._neural import (
    AdamW,
    BatchNorm,
    Convolution,
    Dropout,
    Linear,
    Lstm,
    ReLU,
    Sequential,
    SiLU,
    Upsampling,
)


def sample_normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), 1e-4, 2e-5, strict=True)


def assert_matches_torch(module, inputs, outputs, backward, reference):
    """Compare the outputs and all gradients with those of ``reference(inputs, *weights)``."""
    weights = list(module.iter_weights())
    leaves = [torch.tensor(x, requires_grad=True) for x in (inputs, *(w.value for w in weights))]
    expected = reference(*leaves)
    assert_close(outputs, expected)
    gradient = sample_normal(np.random.default_rng(1), *outputs.shape)
    expected.backward(torch.from_numpy(gradient))
    gradients = [backward(gradient), *(weight.gradient for weight in weights)]
    for actual, leaf in zip(gradients, leaves, strict=True):
        assert_close(actual, torch.zeros_like(leaf) if leaf.grad is None else leaf.grad)


def test_perceptron_matches_torch():
    rng = np.random.default_rng(0)
    network = Sequential(Linear(5, 16, rng), SiLU(), BatchNorm(16), ReLU(), Linear(16, 3, rng))
    inputs = sample_normal(rng, 9, 5)
    statistics = torch.zeros(16), torch.ones(16)

    def reference(x, matrix, bias, scale, shift, output_matrix, output_bias, *, training=True):
        hidden = functional.silu(x @ matrix + bias)
        hidden = functional.batch_norm(hidden, *statistics, scale, shift, training)
        return hidden.relu() @ output_matrix + output_bias

    assert_matches_torch(network, inputs, *network(inputs, rng), reference)
    tensors = map(torch.from_numpy, [inputs, *(w.value for w in network.iter_weights())])
    assert_close(network(inputs)[0], reference(*tensors, training=False))


@settings(max_examples=10)
@given(st.integers(1, 12), st.integers(1, 5), st.integers(1, 2))
def test_convolution_matches_torch(length, size, stride):
    rng = np.random.default_rng(0)
    layer = Convolution(3, 4, rng, size=size, stride=stride)
    inputs = sample_normal(rng, 2, length, 3)

    def reference(x, matrix, bias):
        kernel = matrix.reshape(size, 3, 4).permute(2, 1, 0)
        return functional.conv1d(x.mT, kernel, bias, stride, size // 2).mT

    assert_matches_torch(layer, inputs, *layer(inputs), reference)


@pytest.mark.parametrize("length", [9, 10])
def test_upsampling_matches_transposed_convolution(length):
    rng = np.random.default_rng(0)
    layer = Upsampling(3, 4, rng)
    inputs = sample_normal(rng, 2, 5, 3)

    def reference(x, matrix, bias):
        kernel = matrix.reshape(2, 3, 2, 4).flip(0).permute(1, 3, 0, 2).reshape(3, 4, 4)
        outputs = functional.conv_transpose1d(x.mT, kernel, stride=2, padding=1).mT
        return (outputs + bias.reshape(2, 4).flip(0).repeat(5, 1))[:, :length]

    assert_matches_torch(layer, inputs, *layer(inputs, length), reference)


def test_lstm_without_values_matches_torch():
    rng = np.random.default_rng(0)
    layer = Lstm(0, 3, 16, rng)
    inputs = sample_normal(rng, 7, 2, 3)
    no_values = inputs[..., :0]
    output = layer(no_values, no_values > 0, inputs)

    def reference(x, matrix, bias, recurrent_matrix, *_):
        weights = {
            "weight_ih_l0": matrix.T,
            "weight_hh_l0": recurrent_matrix.T,
            "bias_ih_l0": bias,
            "bias_hh_l0": torch.zeros(64),
        }
        return torch.func.functional_call(torch.nn.LSTM(3, 16), weights, x)[0]

    assert_matches_torch(
        layer, inputs, output.states, lambda x: output.backward(no_values, x)[0], reference
    )


def test_dropout_preserves_the_mean_and_is_off_outside_training():
    inputs = np.ones((333, 301), np.float32)
    outputs, backward = Dropout(0.3)(inputs, np.random.default_rng(0))
    assert (outputs == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert outputs.mean() == pytest.approx(1, abs=0.01)
    np.testing.assert_array_equal(backward(inputs), outputs)
    np.testing.assert_array_equal(Dropout(0.3)(inputs)[0], inputs)


def test_adamw_matches_torch_with_gradient_clipping():
    rng = np.random.default_rng(0)
    layer = Linear(4, 3, rng)
    weights = list(layer.iter_weights())
    tensors = [torch.tensor(weight.value) for weight in weights]
    optimizer = AdamW(layer, 0.1, 0.5, max_gradient_norm=1)
    reference = torch.optim.AdamW(tensors, 0.1, weight_decay=0.5)
    for scale in (0.01, 10, 0, 0.1):
        for weight, tensor in zip(weights, tensors, strict=True):
            weight.gradient = scale * sample_normal(rng, *weight.value.shape)
            tensor.grad = torch.tensor(weight.gradient)
        optimizer.update_weights()
        torch.nn.utils.clip_grad_norm_(tensors, 1)
        reference.step()
    for weight, tensor in zip(weights, tensors, strict=True):
        assert_close(weight.value, tensor)
