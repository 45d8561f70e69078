"""Simulate control genes, whose true expression is known, to append to the training counts.

Half of the lineage genes and half of the effect genes change in each direction, so the expected
library sizes do not change.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from scmend._evaluation.preprocessing import sum_axis
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: The fold change between the lineages, and between the conditions.
_FOLD_CHANGE = 4
_MIN_NULL_GENES = 20
_MAX_NULL_GENES = 500
_N_LINEAGE_GENES = 100
#: One effect gene is added for this many real genes, so that the condition stays a minor factor.
_REAL_GENES_PER_EFFECT_GENE = 500
_MIN_EFFECT_GENES = 4
_MAX_EFFECT_GENES = 10
#: The size (inverse dispersion) of the null genes' negative binomial distribution.
_NULL_GENE_SIZE = 5
#: The limits on each class's counts, as fractions of the real genes' counts.
_MAX_NULL_COUNT_FRACTION = 0.12
_MAX_SCENARIO_COUNT_FRACTION = 0.05
#: Each lineage needs this many cells, and this fraction of all cells.
_MIN_LINEAGE_SIZE = 60
_MIN_LINEAGE_FRACTION = 0.15


@dataclass(frozen=True, eq=False)
class ControlGenes:
    """Null genes, lineage genes and effect genes, in this order."""

    #: Of shape (n_cells, n_control_genes).
    counts: sparse.csr_matrix
    #: The columns of genes that depend only on library size.
    null_columns: slice
    #: The columns of genes that have one rate in the major lineage, and another in the minor one.
    #: They alternate between higher and lower in the major lineage.
    lineage_columns: slice
    #: The columns of genes that differ between the conditions in the minor lineage only. They
    #: alternate between higher and lower in the treated cells.
    effect_columns: slice
    #: Each cell's lineage. If all are in the major one, there are only null genes.
    in_major_lineage: BoolArray
    #: Each cell's random condition.
    is_treated: BoolArray

    @classmethod
    def from_counts(
        cls, counts: sparse.csr_matrix, in_major_lineage: BoolArray, rng: np.random.Generator
    ) -> Self:
        """Sample control genes at the library sizes of ``counts`` (n_cells, n_genes)."""
        n_cells, n_genes = counts.shape
        library_size = sum_axis(counts, 1)
        is_treated = rng.permutation(n_cells) % 2 == 1

        def compute_means(gene_means: FloatArray, max_fraction: float) -> FloatArray:
            factor = min(1 / library_size.mean(), max_fraction / gene_means.sum())
            return np.outer(library_size, factor * gene_means)

        n_null = int(np.clip(n_genes // 10, _MIN_NULL_GENES, _MAX_NULL_GENES))
        max_mean = max(2, float(np.quantile(sum_axis(counts, 0), 0.95)) / n_cells)
        null_means = compute_means(np.geomspace(0.02, max_mean, n_null), _MAX_NULL_COUNT_FRACTION)
        null_means *= rng.gamma(_NULL_GENE_SIZE, 1 / _NULL_GENE_SIZE, null_means.shape)
        means = [null_means]
        n_lineage = 0
        n_effect = 0
        if not in_major_lineage.all():
            n_lineage = _N_LINEAGE_GENES
            n_effect = n_genes // _REAL_GENES_PER_EFFECT_GENE // 2 * 2
            n_effect = int(np.clip(n_effect, _MIN_EFFECT_GENES, _MAX_EFFECT_GENES))
            lineage_means = np.geomspace(0.05, 2, n_lineage // 2).repeat(2)
            effect_means = np.geomspace(1, 4, n_effect // 2).repeat(2)
            effect_factors = _compute_fold_changes(is_treated, n_effect)
            effect_factors[in_major_lineage] = 1
            means += [
                compute_means(lineage_means, _MAX_SCENARIO_COUNT_FRACTION)
                * _compute_fold_changes(in_major_lineage, n_lineage),
                compute_means(effect_means, _MAX_SCENARIO_COUNT_FRACTION) * effect_factors,
            ]
        return cls(
            counts=sparse.csr_matrix(rng.poisson(np.hstack(means)), dtype=np.float32),
            null_columns=slice(0, n_null),
            lineage_columns=slice(n_null, n_null + n_lineage),
            effect_columns=slice(n_null + n_lineage, n_null + n_lineage + n_effect),
            in_major_lineage=in_major_lineage,
            is_treated=is_treated,
        )

    @property
    def names(self) -> pd.Index:
        """The names of the genes, such as ``"null-gene-1"``."""
        columns_by_class = {
            "null": self.null_columns,
            "lineage": self.lineage_columns,
            "effect": self.effect_columns,
        }
        return pd.Index(
            [
                f"{name}-gene-{index + 1}"
                for name, columns in columns_by_class.items()
                for index in range(columns.stop - columns.start)
            ]
        )


def find_major_lineage(component: FloatArray, clusters: IntArray) -> BoolArray:
    """Split the ``clusters`` in two along a principal ``component``; return the larger part's mask.

    The split maximizes the variance between the parts. If no split leaves enough cells in both
    parts, the mask selects all cells.
    """
    n_cells = len(clusters)
    sizes = np.bincount(clusters)
    sums = np.bincount(clusters, component - component.mean())
    order = np.argsort(sums / np.maximum(sizes, 1))
    lower_sizes = np.cumsum(sizes[order])
    minor_sizes = np.minimum(lower_sizes, n_cells - lower_sizes)
    cuts = np.flatnonzero(minor_sizes >= max(_MIN_LINEAGE_SIZE, _MIN_LINEAGE_FRACTION * n_cells))
    if not len(cuts):
        return np.ones(n_cells, bool)
    variances = np.cumsum(sums[order])[cuts] ** 2 / (lower_sizes * (n_cells - lower_sizes))[cuts]
    is_lower = np.isin(clusters, order[: cuts[variances.argmax()] + 1])
    return is_lower if is_lower.mean() >= 0.5 else ~is_lower


def _compute_fold_changes(mask: BoolArray, n_genes: int) -> FloatArray:
    """Return factors (n_cells, n_genes) that raise even genes in ``mask``, and odd genes outside.

    The two factors have the ratio ``_FOLD_CHANGE`` and the mean 1.
    """
    is_high = mask[:, None] == (np.arange(n_genes) % 2 == 0)
    return np.where(is_high, _FOLD_CHANGE, 1) * 2 / (_FOLD_CHANGE + 1)
