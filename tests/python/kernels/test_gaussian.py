import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scmend._kernels.gaussian import solve_conditional_gaussian


@given(st.integers(1, 40), st.integers(0, 99))
def test_solve_conditional_gaussian_matches_matrix_inverse(n_features, seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(n_features, 2 * n_features + 3))
    precision = (factor @ factor.T).astype(np.float32)
    is_unknown = rng.random((3, n_features)) < 0.6
    values = np.zeros((3, n_features), np.float32)
    right_hand_side = rng.standard_normal((3, n_features), np.float32)
    variances = solve_conditional_gaussian(values, is_unknown, precision, right_hand_side)
    for i, mask in enumerate(is_unknown):
        inverse = np.linalg.inv(precision[np.ix_(mask, mask)].astype(float))
        np.testing.assert_allclose(values[i, mask], inverse @ right_hand_side[i, mask], atol=1e-5)
        np.testing.assert_allclose(variances[i, mask], np.diag(inverse), rtol=1e-4)
    assert not values[~is_unknown].any()
