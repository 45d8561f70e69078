import numpy as np
import pytest
from scipy import integrate, special

from scmend._models.gamma import Gamma


@pytest.mark.parametrize("shape", [0.014, 0.3, 2, 50, 1e5])
@pytest.mark.parametrize("mean", [1e-4, 0.2, 5, 3000])
def test_log1p_moments_match_integration_over_quantiles(shape, mean):
    def integrate_power(power, center=0):
        def integrand(probability):
            quantile = mean / shape * special.gammaincinv(shape, probability)
            return (np.log1p(quantile) - center) ** power

        points = [0.5, 0.9, 0.99, 0.999]
        return integrate.quad(integrand, 0, 1, points=points, epsabs=0, epsrel=1e-4)[0]

    actual = Gamma(np.array([mean], float), np.array([shape], float)).compute_moments(log=True)
    expected_mean = integrate_power(1)
    assert actual[0] == pytest.approx(expected_mean, rel=0.01)
    assert np.sqrt(actual[1]) == pytest.approx(np.sqrt(integrate_power(2, expected_mean)), rel=0.01)
