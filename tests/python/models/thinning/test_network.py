"""The hand-written gradients and optimizer, against torch."""

import numpy as np
import torch

from scmend._models.thinning.network import Batch, Network
from support import to_csr_block


def test_gradients_match_autograd():
    rng = np.random.default_rng(0)
    shapes = [(5, 16), (16,), (16, 3), (3, 32), (32,)]
    network = Network([rng.normal(0, 0.5, shape) for shape in shapes], [1] * 5)
    features = rng.standard_normal((6, 5), np.float32)
    targets = rng.random((6, 32), np.float32)
    batch = Batch(features, to_csr_block(2 * targets), 2 * targets.sum(1, np.float64), 0.5)
    network.compute_gradients(batch, ridge=0.3)

    weights = [torch.tensor(array).requires_grad_() for array in network.weights]
    w1, b1, w2, w3, b3 = weights
    logits = torch.nn.functional.silu(torch.tensor(features) @ w1 + b1) @ w2 @ w3 + b3
    loss = -(torch.tensor(targets) * logits.log_softmax(1)).sum() + 0.3 / 2 * w3.square().sum()
    for actual, expected in zip(network.gradients, torch.autograd.grad(loss, weights), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_adam_steps_match_torch():
    rng = np.random.default_rng(0)
    network = Network([np.ones(32)], [0.1])
    weights = torch.ones(32, requires_grad=True)
    adam = torch.optim.Adam([weights], 0.05, (0.9, 0.99))
    for step in range(1, 6):
        weights.grad = torch.tensor(rng.standard_normal(32, np.float32))
        network.gradients[0][:] = weights.grad.numpy()
        network.apply_adam_step(step, 0.5)
        adam.step()
    np.testing.assert_allclose(network.weights[0], weights.detach(), rtol=1e-5)
