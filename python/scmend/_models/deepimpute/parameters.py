"""The fitted parameters of DeepImpute."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scmend._utils.types import FloatArray, IntArray


@dataclass(frozen=True)
class SubNetworks:
    """All sub-networks, stacked along the first axis of the gene indices, means and weights."""

    #: Column indices of the counts. -1 is padding, or a gene that new counts lack.
    predictors: IntArray
    targets: IntArray
    #: The mean of ``log1p(count)`` in training, with the shape of ``predictors``.
    predictor_means: FloatArray
    #: For each layer, its matrix (n_networks, n_inputs, n_outputs) and then its bias.
    weights: list[FloatArray]
    #: The activation of each hidden layer.
    activations: list[str]
    #: (n_networks * n_neurons, n_components): the PCA of the last hidden layer.
    principal_axes: FloatArray
    #: The count whose log1p is twice the largest in training.
    max_prediction: float
    n_epochs: int
    validation_correlation: float
    validation_mse: float

    @property
    def hidden_shape(self) -> tuple[int, ...]:
        """The shape (n_networks, n_neurons) of one cell's last hidden layer."""
        return self.weights[-3].shape

    def reindex_genes(self, mapping: IntArray, n_genes: int) -> Self:
        """Return the networks for other columns; ``mapping`` has each one's index here, or -1.

        An absent predictor is fixed at its training mean, which is folded into the first bias.
        """
        # The extra entry maps -1 to -1.
        new_indices = np.full(n_genes + 1, -1)
        new_indices[mapping[mapping >= 0]] = np.flatnonzero(mapping >= 0)
        predictors = new_indices[self.predictors]
        is_absent = predictors < 0
        matrix, bias, *later_weights = self.weights
        bias = bias + np.einsum("np,nph->nh", np.where(is_absent, self.predictor_means, 0), matrix)
        return replace(
            self,
            predictors=predictors,
            targets=new_indices[self.targets],
            predictor_means=np.where(is_absent, 0, self.predictor_means),
            weights=[matrix, bias, *later_weights],
        )
