"""Compare the observed and the imputed means of genes in groups of cells."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse, special

from scmend._utils.memory import check_memory
from scmend._utils.types import FloatArray, IntArray

_FALSE_DISCOVERY_RATE = 0.05
#: Smaller sums of observed and imputed counts would only dilute the adjustment for multiple tests.
_MIN_TESTABLE_COUNT = 10
#: Molecules added to both sums in the ratio, so that it is finite.
_PSEUDOCOUNT = 0.5
#: The table and its intermediate arrays hold about 20 float64 values for each group and gene.
_BYTES_PER_ENTRY = 160


def compare_means(
    blocks: Iterable[tuple[slice, FloatArray, FloatArray]], groups: pd.DataFrame, genes: pd.Index
) -> pd.DataFrame:
    """Return the table of :func:`scmend.tl.audit`.

    ``blocks`` yields a slice of cells, with their dense counts and imputed counts of ``genes``.
    ``groups`` has a row for each cell, and its distinct rows define the groups.
    """
    from scipy import stats

    grouped = groups.groupby(list(groups), dropna=False)
    keys = grouped.size().reset_index(name="n_cells")
    shape = len(keys), len(genes)
    advice = "Select fewer genes or samples."
    check_memory(shape, _BYTES_PER_ENTRY * len(keys) * len(genes), advice, ("groups", "genes"))
    sums = _sum_by_group(blocks, grouped.ngroup().to_numpy(), shape)
    group_indices, gene_indices = np.nonzero(sums[0] + sums[1])
    observed, imputed, squared_error = sums[:, group_indices, gene_indices]
    n_cells = keys["n_cells"].to_numpy()[group_indices]
    p_values = _test_sums(observed, imputed, squared_error, n_cells)
    is_testable = observed + imputed >= _MIN_TESTABLE_COUNT
    adjusted = np.ones_like(p_values)
    adjusted[is_testable] = stats.false_discovery_control(p_values[is_testable])
    categorical_keys = keys.astype(dict.fromkeys(groups, "category"))
    table = categorical_keys.iloc[group_indices].assign(
        gene=genes[gene_indices],
        observed_mean=observed / n_cells,
        imputed_mean=imputed / n_cells,
        log2_ratio=np.log2((imputed + _PSEUDOCOUNT) / (observed + _PSEUDOCOUNT)),
        pvals=p_values,
        pvals_adj=adjusted,
        differs=adjusted < _FALSE_DISCOVERY_RATE,
    )
    return table.sort_values("pvals", kind="stable", ignore_index=True)


def _sum_by_group(
    blocks: Iterable[tuple[slice, FloatArray, FloatArray]], codes: IntArray, shape: tuple[int, int]
) -> FloatArray:
    """Return the sums of counts, imputed counts and squared residuals: (3, n_groups, n_genes)."""
    sums = np.zeros((3, *shape))
    for cells, observed, imputed in blocks:
        present_codes, rows = np.unique(codes[cells], return_inverse=True)
        membership = sparse.csr_array((np.ones(len(rows), np.float32), (rows, range(len(rows)))))
        for total, values in zip(sums, (observed, imputed, (observed - imputed) ** 2), strict=True):
            total[present_codes] += membership @ values
    return sums


def _test_sums(
    observed: FloatArray, imputed: FloatArray, squared_error: FloatArray, n_cells: IntArray
) -> FloatArray:
    """Return the p-values of a quasi-Poisson deviance test of ``observed`` against ``imputed``.

    The dispersion comes from the residuals within the group, so one outlying cell is not enough.
    """
    deviance = 2 * special.kl_div(observed, np.maximum(imputed, 1e-6))
    residual_variation = squared_error - (observed - imputed) ** 2 / n_cells
    dispersion = np.maximum(residual_variation / np.maximum(observed, imputed), 1)
    return special.erfc(np.sqrt(np.maximum(deviance, 0) / dispersion / 2))
