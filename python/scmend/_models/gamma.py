"""Elementwise gamma distributions, and their summaries with and without ``log1p``."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from scmend._utils.types import FloatArray, IntArray

#: Gauss-Hermite nodes. They give the SD of ``log1p`` to within 1% for any shape.
_N_NODES = 12


@dataclass(frozen=True)
class Gamma:
    """Gamma distributions with a float64 ``mean`` and a positive ``shape`` that broadcasts to it.

    A mean of 0 is a point mass at 0.
    """

    mean: FloatArray
    shape: FloatArray

    @property
    def scale(self) -> FloatArray:
        """The scale parameter."""
        return self.mean / self.shape

    @cached_property
    def _distinct_shapes(self) -> tuple[FloatArray, IntArray]:
        """Shapes repeat with the counts, and inverting the CDF costs far more than sorting."""
        return np.unique(self.shape, return_inverse=True)

    def multiply(self, factors: FloatArray) -> Gamma:
        """Return the distributions of the variables times ``factors``."""
        return replace(self, mean=self.mean * factors)

    def compute_quantile(self, probability: float) -> FloatArray:
        """Return the values below which the variables lie with ``probability``."""
        shapes, inverse_indices = self._distinct_shapes
        return self.scale * special.gammaincinv(shapes, probability)[inverse_indices]

    def compute_tail_probability(self, threshold: FloatArray) -> FloatArray:
        """Return the probabilities that the variables exceed the non-negative ``threshold``."""
        is_positive = self.mean > 0
        scale = np.where(is_positive, self.scale, 1)
        return np.where(is_positive, special.gammaincc(self.shape, threshold / scale), 0)

    def compute_moments(self, *, log: bool) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance of the variables or, with ``log``, of their log1p."""
        if not log:
            return self.mean, self.mean * self.scale
        scale = self.scale
        first, second = np.zeros((2, *self.mean.shape))
        # E[f(X)] = shape * E[f(Y) / Y] for the size-biased Y, which is smooth even for tiny shapes.
        for weight, node in self._iter_size_biased_nodes():
            value = np.log1p(scale * node)
            term = weight / node * value
            first += term
            second += term * value
        mean = self.shape * first
        return mean, np.maximum(self.shape * second - mean**2, 0)

    def compute_log1p_slope(self) -> FloatArray:
        """Return the slope of the linear regression of ``log1p(X)`` on X, by Stein's identity."""
        scale = self.scale
        terms = (weight / (1 + scale * node) for weight, node in self._iter_size_biased_nodes())
        return sum(terms, np.zeros_like(scale))

    def _iter_size_biased_nodes(self) -> Iterator[tuple[float, FloatArray]]:
        """Yield the quadrature weights and nodes of a gamma with ``shape + 1`` and scale 1."""
        shapes, inverse_indices = self._distinct_shapes
        normal_nodes, weights = special.roots_hermitenorm(_N_NODES)
        for normal_node, weight in zip(normal_nodes, weights / weights.sum(), strict=True):
            nodes = special.gammaincinv(shapes + 1, special.ndtr(normal_node))
            yield weight, nodes[inverse_indices]
