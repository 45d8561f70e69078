"""The AdamW optimizer."""

import math

import numpy as np

from scmend._kernels.neural import ADAM_BETAS, apply_adamw_step
from scmend._neural.layers import Module

_HEAP_RESERVE_BYTES = 24 * 2**20


class AdamW:
    """Adam with decoupled weight decay, and a limit on the norm of the whole gradient."""

    def __init__(
        self,
        network: Module,
        learning_rate: float,
        weight_decay: float,
        max_gradient_norm: float = math.inf,
    ) -> None:
        self._weights = list(network.iter_weights())
        self._moments = [np.zeros((2, weight.value.size), np.float32) for weight in self._weights]
        self._learning_rate = learning_rate
        self._weight_decay = weight_decay
        self._max_gradient_norm = max_gradient_norm
        self._step_count = 0
        # glibc keeps free heap memory up to twice the largest block that was ever freed. Without
        # this block, page faults on the activations would take a quarter of each step.
        np.empty(_HEAP_RESERVE_BYTES, np.uint8)

    def update_weights(self) -> None:
        """Take one step along the gradients of the last backward pass."""
        self._step_count += 1
        mean_correction, square_correction = (1 - beta**self._step_count for beta in ADAM_BETAS)
        norm = math.sqrt(sum(np.vdot(weight.gradient, weight.gradient) for weight in self._weights))
        gradient_scale = self._max_gradient_norm / norm if norm > self._max_gradient_norm else 1.0
        for weight, moments in zip(self._weights, self._moments, strict=True):
            apply_adamw_step(
                weight.value.reshape(-1),
                weight.gradient.reshape(-1),
                moments,
                np.float32(gradient_scale),
                np.float32(self._learning_rate / mean_correction),
                np.float32(1 / square_correction),
                np.float32(1 - self._learning_rate * self._weight_decay),
            )
