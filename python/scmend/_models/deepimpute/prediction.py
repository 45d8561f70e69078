"""Compute the imputed values of selected genes from the last hidden layer."""

import numpy as np

from scmend._kernels.csr import CSRBlock
from scmend._kernels.glm import LogLinearLayer
from scmend._kernels.output import write_counts
from scmend._models.deepimpute.parameters import SubNetworks
from scmend._utils.types import FloatArray, IntArray


class OutputLayerPredictor:
    """A ``PredictFunction`` that holds the output weights of ``genes`` only, and applies a policy.

    The output is a softplus on the log1p scale, which is ``exp`` on the count scale. The output
    layer is therefore a Poisson GLM, and runs in that kernel without torch.
    """

    def __init__(self, networks: SubNetworks, genes: IntArray, policy: str) -> None:
        self.max_prediction = np.float32(networks.max_prediction)
        self.policy = policy
        #: For each sub-network with a selected target: its index, output columns and weights.
        self.output_layers: list[tuple[int, IntArray, LogLinearLayer]] = []
        matrix, bias = networks.weights[-2:]
        for network_index, targets in enumerate(networks.targets):
            _, columns, neurons = np.intersect1d(genes, targets, return_indices=True)
            if len(columns):
                weights = matrix[network_index][:, neurons]
                layer = LogLinearLayer(weights, bias[network_index, neurons])
                self.output_layers.append((network_index, columns, layer))

    def __call__(
        self,
        rows: CSRBlock,
        cell_arguments: tuple[FloatArray, IntArray],
        multipliers: FloatArray,
        out: FloatArray,
    ) -> None:
        """Write the values of ``rows``, times ``multipliers`` (n_cells,), into ``out``."""
        hidden, _ = cell_arguments
        write_counts(rows, np.ones(out.shape[1], bool), multipliers, out)
        for network_index, columns, layer in self.output_layers:
            latent = hidden[:, network_index].astype(np.float32, order="C")
            predictions = np.minimum(layer.predict(latent)[:, : len(columns)], self.max_prediction)
            values = predictions * multipliers[:, None]
            if self.policy == "restore":
                observed = out[:, columns]
                values = np.where(observed > 0, observed, values)
            elif self.policy == "max":
                values = np.maximum(out[:, columns], values)
            out[:, columns] = values
