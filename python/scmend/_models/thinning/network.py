"""Backpropagation and Adam for the encoder and decoder.

At this size autograd and GPU launches cost more than the arithmetic, and importing torch more than
a whole fit.
"""

import math
from typing import NamedTuple

import numpy as np

from scmend._kernels.csr import CSRBlock
from scmend._kernels.network import ADAM_BETAS, apply_adam_step, differentiate_softmax
from scmend._kernels.neural import compute_silu
from scmend._kernels.simd import aligned_zeros
from scmend._utils.types import FloatArray


class Batch(NamedTuple):
    """The input features, the target counts and their row sums, and a loss weight."""

    features: FloatArray
    targets: CSRBlock
    target_totals: FloatArray
    weight: float


class Network:
    """Hidden weights and bias, latent weights, and decoder weights and bias, with their gradients.

    The numbers of hidden units and of outputs must be multiples of the SIMD width.
    """

    def __init__(self, initial_weights: list[FloatArray], learning_rates: list[float]) -> None:
        sizes = [weights.size for weights in initial_weights]
        # One flat row for each quantity, so that one kernel call updates all layers.
        self._state = aligned_zeros(5, sum(sizes))
        self._state[0] = np.concatenate([weights.ravel() for weights in initial_weights])
        self._state[4] = np.repeat(learning_rates, sizes)

        def unflatten(flat: FloatArray) -> list[FloatArray]:
            return [
                flat[stop - weights.size : stop].reshape(weights.shape)
                for weights, stop in zip(initial_weights, np.cumsum(sizes), strict=True)
            ]

        self.weights = unflatten(self._state[0])
        self.gradients = unflatten(self._state[1])

    def compute_gradients(self, batch: Batch, ridge: float) -> None:
        """Differentiate the targets' cross-entropy plus ``ridge / 2 * |decoder_weights|^2``."""
        hidden_w, hidden_b, latent_w, decoder_w, decoder_b = self.weights
        d_hidden_w, d_hidden_b, d_latent_w, d_decoder_w, d_decoder_b = self.gradients
        hidden, slopes = compute_silu(batch.features @ hidden_w + hidden_b)
        latent = hidden @ latent_w
        d_logits = latent @ decoder_w
        differentiate_softmax(
            d_logits, decoder_b[None], batch.targets, batch.target_totals, batch.weight
        )
        ones = np.ones(len(latent), np.float32)
        np.matmul(latent.T, d_logits, out=d_decoder_w)
        d_decoder_w += ridge * decoder_w
        np.matmul(ones, d_logits, out=d_decoder_b)
        d_latent = d_logits @ decoder_w.T
        np.matmul(hidden.T, d_latent, out=d_latent_w)
        slopes *= d_latent @ latent_w.T
        np.matmul(batch.features.T, slopes, out=d_hidden_w)
        np.matmul(ones, slopes, out=d_hidden_b)

    def apply_adam_step(self, step: int, learning_rate_factor: float) -> None:
        """Update the weights with the current gradients."""
        beta1, beta2 = ADAM_BETAS
        correction = (1 - beta1) / (1 - beta1**step) * math.sqrt((1 - beta2**step) / (1 - beta2))
        apply_adam_step(self._state, learning_rate_factor * correction)
