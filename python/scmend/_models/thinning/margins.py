"""Compute the row and column sums of the posterior means, block by block."""

import numpy as np

from scmend._kernels import posterior
from scmend._kernels.csr import CSRBlock
from scmend._kernels.glm import CellTerms
from scmend._matrix import LabelSums
from scmend._matrix.primitives import compute_margins
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.parameters import Parameters, create_posterior_terms
from scmend._utils.types import FloatArray


class MarginCalculator:
    """Computes the margins of blocks of cells with all columns."""

    def __init__(self, parameters: Parameters) -> None:
        genes = parameters.structured
        self.variable_genes = posterior.VariableGenes.from_terms(
            genes.terms, genes.columns, len(parameters.count_cap)
        )
        self.set_raking_factors(parameters)

    def set_raking_factors(self, parameters: Parameters) -> None:
        """Use ``parameters``, which may differ from the previous ones in their raking factors."""
        self._parameters = parameters
        unstructured = parameters.unstructured
        self._terms = create_posterior_terms(
            parameters.structured, parameters.count_cap, unstructured.intercept, unstructured.slope
        )

    def compute_margins(self, rows: CSRBlock, cells: CellTerms) -> tuple[FloatArray, LabelSums]:
        """Return the row factors (n_cells, 2, 2), and the totals by stratum under them.

        The totals of column j are at ``variable_genes.rate_indices[j]``.
        """
        parameters = self._parameters
        totals = LabelSums.zeros(cells.stratum, self.variable_genes.offset)
        row_sums = compute_margins(
            rows,
            posterior.Runs.from_cells(cells, parameters.median_library_size),
            parameters.structured.terms,
            self.variable_genes,
            self._terms,
            HP.max_row_factor,
            totals.inverse_indices,
            totals.sums,
        )
        row_sums[:, 0, 1] += cells.library_size * parameters.unstructured.rate.sum()
        factors = posterior.compute_row_factors(
            cells.library_size[:, None], row_sums[..., 0], row_sums[..., 1], HP.max_row_factor
        )
        # float32 makes most factors of the pooled genes exactly 1.
        return np.stack(factors, -1).clip(0, 1e30).astype(np.float32).astype(np.float64), totals
