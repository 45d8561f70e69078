"""The gradients of each network, against central differences of its documented loss."""

import numpy as np
import pytest

from scmend._missing.tabular.denoiser import Denoiser
from scmend._missing.tabular.encoding import ColumnEncoder
from scmend._missing.time_series import records, recurrent

#: Small enough that few activations cross the kink of a ReLU.
_STEP = 5e-4


def assert_gradients_match(network, batch, create_loss):
    """Check the slope along each weight's gradient, which is its norm only if it is correct.

    ``create_loss()`` returns the loss function, with its constants at the current weights.
    """
    rng = np.random.default_rng(0)
    weights = list(network.iter_weights())
    for weight in weights:
        weight.value += rng.normal(0, 0.05, weight.value.shape)
    network.compute_gradients(batch, rng)
    compute_loss = create_loss()
    for weight in weights:
        if not weight.value.size:
            continue
        norm = np.linalg.norm(weight.gradient)
        original = weight.value
        losses = []
        for step in (_STEP, -_STEP):
            weight.value = original + step * weight.gradient / norm
            losses.append(compute_loss())
        weight.value = original
        slope = (losses[0] - losses[1]) / (2 * _STEP)
        rounding_error = 2**-24 * abs(losses[0]) / _STEP
        assert slope == pytest.approx(norm, rel=0.02, abs=rounding_error)


def compute_masked_mean(values, mask):
    return np.mean(values[mask], dtype=np.float64)


def test_denoiser_gradients():
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(size=50), rng.integers(4, size=(50, 2))]
    encoder = ColumnEncoder.from_values(values, ["continuous", "ordinal", "categorical"])
    features = encoder.encode_features(values)
    classes = encoder.encode_classes(values)
    mean = rng.standard_normal(features.shape, np.float32)
    variance = rng.uniform(0.3, 1, features.shape).astype(np.float32)
    is_unknown = rng.random(values.shape) < 0.7
    is_target = is_unknown & (rng.random(values.shape) < 0.7)
    network = Denoiser(encoder, (16, 16), 0, rng)

    def create_loss():
        fixed_errors = network.predict(mean, variance, is_unknown).mean - features

        def compute_loss():
            prediction = network.predict(mean, variance, is_unknown)
            losses = (prediction.mean - features) ** 2 / variance
            losses += (fixed_errors**2 / prediction.variance + np.log(prediction.variance)) / 2
            is_target_class = classes & is_target[:, encoder.class_columns]
            total = losses[:, :2][is_target[:, :2]].sum(dtype=np.float64)
            total -= np.log(prediction.class_probabilities[is_target_class], dtype=float).sum()
            return total / is_target.sum()

        assert network.compute_validation_loss(batch) == pytest.approx(compute_loss())
        return compute_loss

    batch = mean, variance, is_unknown, is_target, features, classes
    assert_gradients_match(network, batch, create_loss)


@pytest.mark.parametrize("length", [10, 37, 64])
def test_conv_autoencoder_gradients(length):
    rng = np.random.default_rng(0)
    values, profile = rng.poisson(1, (2, 6, length)).astype(np.float32)
    is_known = rng.random(values.shape) < 0.7
    channels = records._create_channels(values, is_known, profile)
    network = records._ConvAutoencoder(rng)

    def compute_loss():
        predictions, _ = network.predict(channels)
        predictions = np.where(values > 0, predictions, np.maximum(predictions, 0))
        return compute_masked_mean((predictions - values) ** 2, ~is_known)

    assert_gradients_match(network, (channels, values, ~is_known), lambda: compute_loss)


@pytest.fixture
def series_batch():
    rng = np.random.default_rng(0)
    inputs, targets = rng.standard_normal((2, 9, 4, 3), np.float32)
    is_known = rng.random(inputs.shape) < 0.5
    return inputs, is_known, ~is_known, targets


def test_brits_gradients(series_batch):
    inputs, is_known, _, _ = series_batch
    network = recurrent.Brits(3, np.random.default_rng(0))

    def compute_loss():
        (forward, backward), _ = network._predict_directions(inputs, is_known)
        error = compute_masked_mean(abs(forward - inputs) + abs(backward - inputs), is_known)
        return 0.3 * error + 0.1 * np.mean(abs(forward - backward) * ~is_known, dtype=float)

    assert_gradients_match(network, series_batch, lambda: compute_loss)


def test_bilstm_gradients(series_batch, monkeypatch):
    monkeypatch.setattr(recurrent, "_DROPOUT_RATE", 0)
    inputs, is_known, is_target, targets = series_batch
    network = recurrent.BiLstm(3, np.random.default_rng(0))

    def compute_loss():
        forward, backward = (output.predictions for output in network._encode(inputs, is_known))
        error = compute_masked_mean(abs(forward - inputs) + abs(backward[::-1] - inputs), is_known)
        predictions = network.predict(inputs, is_known)
        return 0.1 * error + compute_masked_mean(abs(predictions - targets), is_target)

    assert_gradients_match(network, series_batch, lambda: compute_loss)
