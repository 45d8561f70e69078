"""The elementwise steps of training a network, on padded float32 matrices."""

import numpy as np

from scmend._kernels.csr import CSRBlock, get_entry_range
from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, fma, lane_sum, load, splat, sqrt, store
from scmend._kernels.simd_math import exp
from scmend._utils.types import FloatArray

ADAM_BETAS = 0.9, 0.99


@jit_kernel
def differentiate_softmax(
    logits: FloatArray, bias: FloatArray, targets: CSRBlock, totals: FloatArray, weight: float
) -> None:
    """Replace ``logits`` by the gradient of ``weight`` x the cross-entropy of ``logits + bias``."""
    assert logits.shape[1] % SIMD_WIDTH == 0
    for i in range(len(logits)):
        normalizer = splat(0.0)
        for j in range(0, logits.shape[1], SIMD_WIDTH):
            # exp clips its argument, so the maximum need not be subtracted.
            value = exp(load(logits, i, j) + load(bias, 0, j))
            store(logits, i, j, value)
            normalizer = normalizer + value
        scale = splat(weight * totals[i] / lane_sum(normalizer))
        for j in range(0, logits.shape[1], SIMD_WIDTH):
            store(logits, i, j, load(logits, i, j) * scale)
        for p in get_entry_range(targets, i):
            logits[i, np.uint32(targets.indices[p])] -= np.float32(weight) * targets.data[p]


@jit_kernel
def apply_adam_step(state: FloatArray, step_size: float) -> None:
    """Update ``state``, whose rows are the weights, gradients, both moments and learning rates.

    The moments are plain decaying sums, so ``step_size`` must include their normalization.
    """
    assert state.shape[1] % SIMD_WIDTH == 0
    for j in range(0, state.shape[1], SIMD_WIDTH):
        gradient = load(state, 1, j)
        first_moment = fma(ADAM_BETAS[0], load(state, 2, j), gradient)
        second_moment = fma(ADAM_BETAS[1], load(state, 3, j), fma(gradient, gradient, 1e-18))
        step = step_size * load(state, 4, j) * first_moment / sqrt(second_moment)
        store(state, 0, j, load(state, 0, j) - step)
        store(state, 2, j, first_moment)
        store(state, 3, j, second_moment)
