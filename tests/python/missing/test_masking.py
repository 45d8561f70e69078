import numpy as np
import pytest

from scmend._missing.masking import sample_mask


def test_sample_mask_uses_pattern_and_background_probabilities():
    rng = np.random.default_rng(0)
    is_observed, patterns = rng.random((2, 400, 100)) < 0.5
    mask = sample_mask(is_observed, patterns, rng, 0.8, 0.1)
    assert mask[is_observed & patterns].mean() == pytest.approx(0.8, abs=0.015)
    assert mask[is_observed & ~patterns].mean() == pytest.approx(0.1, abs=0.015)
    assert not mask[~is_observed].any()
