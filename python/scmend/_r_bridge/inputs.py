"""Convert arguments from R to the core's types."""

from typing import Any

import numpy as np
import pandas as pd

from scmend._matrix import (
    CountMatrix,
    as_count_matrix,
    check_cell_names,
    create_callback_matrix,
    find_genes,
)
from scmend._utils.types import BoolArray, IntArray


def to_count_matrix(
    counts: Any, gene_names: list[str] | None = None, outer_cell_names: list[str] | None = None
) -> CountMatrix:
    """Wrap a genes x cells matrix, or a callback that reads cells and the cells x genes shape."""
    check_cell_names(pd.Index(outer_cell_names or []))
    if isinstance(counts, tuple):
        read_cells, shape = counts
        return create_callback_matrix(read_cells, shape, gene_names)
    return as_count_matrix(counts.T, gene_names)


def to_group_labels(groups: dict[str, list[str | None]] | None) -> pd.DataFrame | None:
    """Convert columns of strings, with ``None`` for ``NA``, to a table with a row for each cell."""
    return None if groups is None else pd.DataFrame(groups).replace({None: np.nan})


def to_gene_mask(counts: CountMatrix, feature_types: Any) -> BoolArray:
    """Return which features of ``counts`` are genes, by their names and any ``feature_types``."""
    if counts.gene_names is None and feature_types is None:
        return np.ones(counts.n_genes, bool)
    return find_genes(counts.gene_names, feature_types)


def to_zero_based(indices: Any) -> IntArray:
    """Convert R's one-based indices."""
    return np.asarray(indices, np.int64) - 1
