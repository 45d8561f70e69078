"""The stages of a fit, in order."""

from dataclasses import replace

import numpy as np

from scmend._matrix import CellGroups, ValidatedCounts
from scmend._models.thinning.cell_encoder import fit_cell_structure
from scmend._models.thinning.dropout_fit import (
    fit_dropout_coefficients,
    fit_dropout_correction,
    fit_structure_with_dropout,
)
from scmend._models.thinning.gene_fit import fit_genes
from scmend._models.thinning.raking import RakingResult
from scmend._models.thinning.statistics import compute_gene_statistics
from scmend._utils.context import ExecutionContext


def fit_parameters(
    validated: ValidatedCounts,
    groups: CellGroups,
    rng: np.random.Generator,
    context: ExecutionContext,
    *,
    dropout: bool | str,
) -> RakingResult:
    """Fit the model. With dropout, fit it again with an encoder that is robust to it."""
    statistics = compute_gene_statistics(validated, rng, context)
    structure = fit_cell_structure(statistics, rng, context)
    fit = fit_genes(validated, groups, statistics, structure, context)
    if not dropout:
        return fit
    coefficients = fit_dropout_coefficients(statistics, fit, context, force=dropout != "auto")
    if coefficients is None:
        return fit
    structure = fit_structure_with_dropout(statistics, coefficients, rng, context)
    fit = fit_genes(validated, groups, statistics, structure, context)
    correction = fit_dropout_correction(statistics, fit, coefficients, context)
    # The correction raises the totals and does not use the raking factors.
    return RakingResult(
        replace(fit.parameters, dropout_correction=correction), fit.cells, converged=True
    )
