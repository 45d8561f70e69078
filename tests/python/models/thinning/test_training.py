"""The batches of the encoder's training."""

import numpy as np

from scmend._models.thinning.features import EncoderFeatures, TrainingSet
from scmend._models.thinning.training import CountSplitSampler
from scmend._utils.context import open_context
from support import csr_block_to_dense, to_csr_block


def test_features_and_targets_are_complementary_halves():
    rng = np.random.default_rng(0)
    # All cells are equal, so the input counts follow from the targets in any order.
    counts = np.append(rng.poisson(rng.lognormal(0, 2, 37)), 500)
    rows = to_csr_block(np.tile(counts[:-1], (20, 1)))
    basis = rng.normal(size=(37, 20))
    training_set = TrainingSet(np.arange(37), rows, np.full(20, counts.sum(), np.float64))
    sampler = CountSplitSampler(EncoderFeatures(training_set, basis), 100.0, rng)
    with open_context("training", n_jobs=1) as context:
        batches = list(sampler.iter_batches(context))[:20]
    features = np.vstack([batch.features for batch in batches])
    totals = np.concatenate([batch.target_totals for batch in batches])

    targets = np.vstack([csr_block_to_dense(batch.targets, 38) for batch in batches])
    inputs = counts - targets
    assert min(inputs.min(), targets.min()) >= 0
    np.testing.assert_allclose(inputs.mean(0), counts / 2, rtol=0.02, atol=0.1)
    np.testing.assert_array_equal(totals, targets.sum(1))
    library_size = inputs.sum(1, keepdims=True)
    components = np.log1p(inputs[:, :-1] * 100 / library_size) @ basis
    np.testing.assert_allclose(
        features * sampler.feature_std + sampler.feature_mean,
        np.hstack([components, np.log1p(library_size)]),
        atol=1e-4,
    )
