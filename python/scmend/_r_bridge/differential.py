"""The Python side of R's ``compare_groups``."""

from functools import partial
from typing import Any

import pandas as pd

from scmend._compare import run_comparisons
from scmend._matrix import validate_counts
from scmend._r_bridge.inputs import to_count_matrix, to_gene_mask


def compare_groups(
    counts: Any,
    source: str,  # noqa: ARG001
    options: dict[str, Any],
    columns: dict[str, Any],
    column_names: list[str],
    gene_names: list[str] | None = None,
    feature_types: list[str | None] | None = None,
) -> dict[str, Any]:
    """Return the columns of the result table. Without ``gene_names``, genes are numbered from 1."""
    matrix = to_count_matrix(counts, gene_names)
    options = dict(options)
    check_counts = options.pop("check_counts", True)
    annotations = pd.DataFrame(columns)
    table, _ = run_comparisons(
        partial(
            validate_counts, matrix, to_gene_mask(matrix, feature_types), check_counts=check_counts
        ),
        lambda names: annotations.reindex(columns=names),
        column_names,
        **options,
    )
    if gene_names is None:
        table["names"] += 1
    return {
        name: column.to_numpy(copy=True) if column.dtype.kind == "f" else list(map(str, column))
        for name, column in table.items()
    }
