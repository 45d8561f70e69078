"""Rake the posterior means (iterative proportional fitting) to keep gene and cell totals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scmend._kernels.glm import CellTerms
from scmend._matrix import BlockSource
from scmend._models.thinning.group_effects import GroupEffect, match_group_totals
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.margins import MarginCalculator
from scmend._models.thinning.parameters import CellParameters, Parameters
from scmend._utils.context import ExecutionContext
from scmend._utils.types import FloatArray


class RakingResult(NamedTuple):
    """The raked parameters, and whether all totals are within the tolerance."""

    parameters: Parameters
    cells: CellParameters
    converged: bool


def rake_margins(
    counts: BlockSource,
    parameters: Parameters,
    cells: CellTerms,
    target_totals: FloatArray,
    effects: list[GroupEffect],
    context: ExecutionContext,
    *,
    tol: float = HP.raking_tol,
    max_iter: int = HP.raking_max_iter,
) -> RakingResult:
    """Alternate gene factors and row factors until the totals are within ``tol`` of the targets.

    ``target_totals`` (n_populations, n_groups + 1, n_genes) holds the structured genes' counts.
    Each iteration is one pass over the counts.
    """
    n_genes = target_totals.shape[2]
    n_strata = len(parameters.structured.raking_factors)
    unstructured_totals = parameters.unstructured.rate * cells.library_size.sum()
    is_raked = unstructured_totals >= HP.min_raked_count
    calculator = MarginCalculator(parameters)
    for n_iter in range(max_iter + 1):
        row_factors = []
        totals = np.zeros((n_strata, calculator.variable_genes.offset), np.float32)
        for factors, block_totals in counts.map_blocks(calculator.compute_margins, context, cells):
            row_factors.append(factors)
            block_totals.add_to(totals)
        fitted = totals[:, :n_genes].reshape(target_totals.shape)
        ratios, errors = match_group_totals(
            effects, target_totals, fitted, HP.min_raked_count, context
        )
        fitted = totals.sum(0)[calculator.variable_genes.rate_indices]
        unstructured_ratios = np.divide(
            unstructured_totals, fitted, out=np.ones(len(fitted)), where=is_raked
        )
        unstructured_errors = np.abs(unstructured_ratios - 1)
        converged = bool(np.all(errors < tol) and np.all(unstructured_errors < tol))
        if converged or n_iter == max_iter:
            break
        # Factors that are within the tolerance stay as they are, which keeps most of them at 1.
        parameters = _multiply_factors(
            parameters,
            np.where(errors > tol / 2, ratios.reshape(n_strata, n_genes), 1),
            np.where(unstructured_errors > tol / 2, unstructured_ratios, 1),
        )
        calculator.set_raking_factors(parameters)
    return RakingResult(parameters, CellParameters(cells, np.concatenate(row_factors)), converged)


def _multiply_factors(
    parameters: Parameters, ratios: FloatArray, unstructured_ratios: FloatArray
) -> Parameters:
    """Multiply the raking factors of the structured and the unstructured genes."""
    factors = parameters.structured.raking_factors.copy()
    factors[:, : ratios.shape[1]] *= ratios
    unstructured_factors = parameters.unstructured.raking_factors * unstructured_ratios
    return replace(
        parameters,
        structured=replace(parameters.structured, raking_factors=factors),
        unstructured=replace(parameters.unstructured, raking_factors=unstructured_factors),
    )
